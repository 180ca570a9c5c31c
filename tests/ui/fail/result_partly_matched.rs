#[derive(serde::Serialize, serde::Deserialize)]
enum Verdict {
    Clean,
    Suspect,
    Fraud,
}

agent_core::machine!(
    struct Order;

    trait OrderActors {
        async fn screen(&self) -> Verdict;
    }

    #[initial]
    fn Screening() {
        match screen().await {
            Verdict::Clean => Accepted,
            Verdict::Fraud => Refused,
        }
    }

    #[terminal]
    fn Accepted();

    #[terminal]
    fn Refused();
);

fn main() {
    assert!(!Order.start().is_finished());
}
