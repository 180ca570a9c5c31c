agent_core::machine!(
    struct Till {
        total: u32,
    }

    enum TillEvent {
        Close,
        Quit,
    }

    #[initial]
    fn Open() {
        match event {
            Close | Quit => {
                ctx.total = "none";
                Closed
            }
        }
    }

    #[terminal]
    fn Closed();
);

fn main() {
    Till { total: 5 }.start().send(TillEvent::Close).unwrap();
}
