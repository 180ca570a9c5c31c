agent_core::machine!(
    struct Writer {
        topic: String,
    }

    trait WriterActors {
        async fn write(&mut self) -> String;
        async fn check(&self, topic: &str) -> bool;
    }

    #[initial]
    fn Drafting() {
        match write().await {
            _ => Checking,
        }
    }

    fn Checking() {
        match check(&ctx.topic).await {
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
