agent_core::machine!(
    struct Door {
        uses: u32,
    }

    const MOST: u32 = 3;

    fn is_worn(uses: u32) -> bool {
        uses > MOST
    }

    #[initial]
    fn Closed() {
        if is_worn(ctx.uses) {
            Worn
        }
    }

    #[terminal]
    fn Worn();
);

fn main() {
    assert!(Door { uses: MOST + 1 }.start().is_finished());
}
