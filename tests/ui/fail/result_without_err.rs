agent_core::machine!(
    struct Writer;

    trait WriterActors {
        async fn write(&self) -> Result<String, String>;
    }

    #[initial]
    fn Drafting() {
        match write().await {
            Ok(draft) => Done { draft },
        }
    }

    #[terminal]
    fn Done(draft: String);

    #[terminal]
    fn Failed();
);

fn main() {
    assert!(!Writer.start().is_finished());
}
