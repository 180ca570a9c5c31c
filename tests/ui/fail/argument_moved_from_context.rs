agent_core::machine!(
    struct Writer {
        topic: String,
    }

    trait WriterActors {
        async fn write(&self, topic: String) -> String;
    }

    #[initial]
    fn Drafting() {
        match write(ctx.topic).await {
            _ => Done,
        }
    }

    #[terminal]
    fn Done();
);

fn main() {
    assert!(
        !Writer {
            topic: "tea".into()
        }
        .start()
        .is_finished()
    );
}
