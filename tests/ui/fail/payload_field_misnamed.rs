agent_core::machine!(
    struct Till {
        total: u32,
    }

    enum TillEvent {
        Deposit { cents: u32 },
        Close,
    }

    #[initial]
    fn Open() {
        match event {
            Deposit { cent } if cent > 0 => ctx.total += cent,
            Close => Closed,
        }
    }

    #[terminal]
    fn Closed();
);

fn main() {
    Till { total: 0 }.start().send(TillEvent::Close).unwrap();
}
