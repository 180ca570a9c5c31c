agent_core::machine!(
    struct Reader;

    trait ReaderActors {
        async fn read(&self) -> Result<String, std::io::Error>;
    }

    #[initial]
    fn Reading() {
        match read().await {
            Ok(_) => Done,
            Err(_) => Reading,
        }
    }

    #[terminal]
    fn Done();
);

fn main() {
    assert!(!Reader.start().is_finished());
}
