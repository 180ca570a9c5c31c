agent_core::machine!(
    struct Door;

    #[initial]
    fn Closed() {
        fn entry() {
            Open
        }
    }

    #[terminal]
    fn Open();
);

fn main() {
    assert!(Door.start().is_finished());
}
