agent_core::machine!(
    struct Counter;

    trait CounterActors {
        async fn count(&self) -> u32;
    }

    #[initial]
    fn Counting() {
        match count().await {
            Ok(total) => Done { total },
            Err(_) => Counting,
        }
    }

    #[terminal]
    fn Done(total: u32);
);

fn main() {
    assert!(!Counter.start().is_finished());
}
