agent_core::machine!(
    struct Checks;

    #[initial]
    #[parallel]
    fn Checking() {
        #[initial]
        fn Fraud() {}
        fn Stock() {}
        match event {
            after!(std::time::Duration::from_secs(1)) => Done,
        }
    }

    #[terminal]
    fn Done();
);

fn main() {
    assert!(!Checks.start().is_finished());
}
