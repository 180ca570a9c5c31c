agent_core::machine!(
    struct Till {
        total: u32,
    }

    enum TillEvent {
        Enter { text: String },
    }

    #[initial]
    fn Open() {
        match event {
            Enter { text } => {
                ctx.total = text.parse()?;
                Closed
            }
        }
    }

    #[terminal]
    fn Closed();
);

fn main() {
    Till { total: 0 }
        .start()
        .send(TillEvent::Enter { text: "5".into() })
        .unwrap();
}
