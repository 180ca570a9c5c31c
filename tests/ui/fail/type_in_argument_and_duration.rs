agent_core::machine!(
    struct Writer {
        tries: u8,
    }

    trait WriterActors {
        async fn write(&self, topic: String) -> String;
    }

    #[initial]
    fn Drafting() {
        match write(ctx.tries).await {
            _ => Done,
        }
        match event {
            after!(30) => Done,
        }
    }

    #[terminal]
    fn Done();
);

fn main() {
    assert!(!Writer { tries: 0 }.start().is_finished());
}
