agent_core::machine!(
    struct Till {
        total: u32,
    }

    enum TillEvent {
        Deposit { cents: u32, note: String },
        Close,
    }

    #[initial]
    fn Open() {
        match event {
            Deposit { cents } if cents > 0 => ctx.total += cents,
            Close => Closed,
        }
    }

    #[terminal]
    fn Closed();
);

fn main() {
    Till { total: 0 }.start().send(TillEvent::Close).unwrap();
}
