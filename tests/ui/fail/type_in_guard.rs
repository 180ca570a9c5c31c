agent_core::machine!(
    struct Till {
        limit: u32,
    }

    enum TillEvent {
        Take { cents: u32 },
        Close,
    }

    #[initial]
    fn Open() {
        match event {
            Take { cents } if cents <= ctx.limt => {}
            Close if ctx.limit => Closed,
        }
    }

    #[terminal]
    fn Closed();
);

fn main() {
    Till { limit: 5 }.start().send(TillEvent::Close).unwrap();
}
