agent_core::machine!(
    struct Job;

    trait JobActors {
        async fn work(&self) -> u32;
    }

    #[initial]
    fn Working() {
        let total = work().await;
        Finished { total }
    }

    #[terminal]
    fn Finished(total: u32);
);

fn main() {}
