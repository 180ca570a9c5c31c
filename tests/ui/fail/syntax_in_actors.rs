agent_core::machine!(
    struct Writer;

    trait WriterActors {
        async fn write(&self) -> String
        async fn count(&self) -> u32 {
            1 +
        }
    }

    #[initial]
    fn Drafting() {
        match write().await {
            _ => Counting,
        }
    }

    fn Counting() {
        match self.count().await {
            _ => Done,
        }
    }

    #[final]
    fn Done();
);

fn main() {
    assert!(!Writer.start().is_finished());
}
