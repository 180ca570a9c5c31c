agent_core::machine!(
    struct Till {
        total: u32,
    }

    enum TillEvent {
        Deposit(u32),
        Close,
    }

    #[initial]
    fn Open() {
        match event {
            Deposit(cents) => ctx.total += cents,
            Close => Closed,
        }
    }

    #[terminal]
    fn Closed();
);

fn main() {
    Till { total: 0 }
        .start()
        .send(TillEvent::Deposit(5))
        .unwrap();
}
