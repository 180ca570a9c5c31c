agent_core::machine!(
    struct Refund;

    enum RefundEvent {
        #[host]
        SignOff,
        Notify,
    }

    #[initial]
    fn Waiting() {
        match event {
            SignOff => Paying,
            Notify => {}
        }
    }

    #[terminal]
    #[only_after(Signoff)]
    fn Paying() {
        fn entry() {
            raise!(Notfy);
        }
    }
);

fn main() {
    Refund.start().send(RefundEvent::SignOff).unwrap();
}
