agent_core::machine!(
    struct Till {
        total: u32,
    }

    enum TillEvent {
        Close,
    }

    #[initial]
    fn Open() {
        match event {
            Close => {
                if ctx.total == 0 {
                    return Empty;
                }
                Closed
            }
        }
    }

    #[terminal]
    fn Closed();

    #[terminal]
    fn Empty();
);

fn main() {
    Till { total: 0 }.start().send(TillEvent::Close).unwrap();
}
