agent_core::machine!(
    struct Writer;

    trait WriterActors {
        async fn write(&self, topic: String, tries: u8) -> String;
        async fn check(&self) -> bool;
        fn name(&self) -> String;
    }

    #[initial]
    fn Drafting() {
        match write("tea".into()).await {
            _ => Checking,
        }
    }

    fn Checking() {
        match check() {
            _ => Naming,
        }
    }

    fn Naming() {
        match name().await {
            _ => Done,
        }
    }

    #[terminal]
    fn Done();
);

fn main() {
    assert!(!Writer.start().is_finished());
}
