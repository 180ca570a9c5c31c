agent_core::machine!(
    struct Counter;

    trait CounterActors {
        async fn count(&self) -> u32 {
            "many"
        }
    }

    #[initial]
    fn Counting() {
        match count().await {
            _ => Done,
        }
    }

    #[terminal]
    fn Done();
);

fn main() {
    assert!(!Counter.start().is_finished());
}
