agent_core::machine!(
    struct Refund;

    enum RefundEvent {
        Propose { amount: Money },
    }

    trait RefundActors {
        async fn pay(&self, key: Key) -> Receipt;
    }

    #[initial]
    fn Deciding() {
        match event {
            Propose { .. } => Paying { account: todo!() },
        }
    }

    fn Paying(account: Account) {
        match pay(todo!()).await {
            _ => Paid,
        }
    }

    #[terminal]
    fn Paid();
);

fn main() {
    assert!(!Refund.start().is_finished());
}
