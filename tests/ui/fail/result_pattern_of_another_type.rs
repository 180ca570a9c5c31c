agent_core::machine!(
    struct Search;

    trait SearchActors {
        async fn find(&self) -> Result<u32, String>;
    }

    #[initial]
    fn Looking() {
        match find().await {
            Ok((id, _)) => Found { id },
            Err(_) => Looking,
        }
    }

    #[terminal]
    fn Found(id: u32);
);

fn main() {
    assert!(!Search.start().is_finished());
}
