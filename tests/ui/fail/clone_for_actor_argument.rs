#[derive(serde::Serialize, serde::Deserialize)]
struct Brief(String);

agent_core::machine!(
    struct Writer;

    trait WriterActors {
        async fn write(&self, brief: Brief) -> String;
    }

    #[initial]
    fn Drafting() {
        match write(Brief("tea".into())).await {
            _ => Done,
        }
    }

    #[terminal]
    fn Done();
);

fn main() {
    assert!(!Writer.start().is_finished());
}
