agent_core::machine!(
    struct Refund;

    enum RefundEvent {
        #[host]
        SignOff,
    }

    trait RefundActors {
        async fn pay(&self) -> Result<(), String>;
    }

    #[initial]
    fn Waiting() {
        match event {
            SignOff => Paying,
        }
    }

    #[only_after(SignOff)]
    fn Paying() {
        match pay().await {
            Ok(()) => Paid,
            Err(_) => Retrying,
        }
    }

    fn Retrying() {
        Paying
    }

    #[terminal]
    fn Paid();
);

fn main() {
    Refund.start().send(RefundEvent::SignOff).unwrap();
}
