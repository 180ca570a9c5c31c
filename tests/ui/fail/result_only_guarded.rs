agent_core::machine!(
    struct Writer {
        retries: u8,
    }

    trait WriterActors {
        async fn write(&self) -> Result<String, String>;
    }

    #[initial]
    fn Drafting() {
        match write().await {
            Ok(_) => Done,
            Err(_) if ctx.retries < 2 => Drafting,
        }
    }

    #[terminal]
    fn Done();
);

fn main() {
    assert!(!Writer { retries: 0 }.start().is_finished());
}
