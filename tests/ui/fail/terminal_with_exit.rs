agent_core::machine!(
    struct Door {
        uses: u32,
    }

    #[initial]
    #[terminal]
    fn Open() {
        fn exit() {
            ctx.uses += 1;
        }
    }
);

fn main() {
    assert!(Door { uses: 0 }.start().is_finished());
}
