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
            #[reason = "{cent} is over {ctx.limit}"]
            Take { cents } if cents <= ctx.limit => {}
            #[reason = "it is late"]
            Close => Closed,
        }
    }

    #[terminal]
    fn Closed();
);

fn main() {
    Till { limit: 5 }.start().send(TillEvent::Close).unwrap();
}
