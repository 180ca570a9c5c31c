use std::time::Duration;

agent_core::machine!(
    struct Refund;

    enum RefundEvent {
        Propose,
        #[host]
        SignOff,
    }

    #[initial]
    fn Deciding() {
        match event {
            Propose => Waiting,
        }
    }

    fn Waiting() {
        match event {
            SignOff => Paying,
            after!(Duration::from_secs(60)) => Overdue,
        }
    }

    fn Overdue() {
        Paying
    }

    #[terminal]
    #[only_after(SignOff)]
    fn Paying();
);

fn main() {
    Refund.start().send(RefundEvent::Propose).unwrap();
}
