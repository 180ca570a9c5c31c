agent_core::machine!(
    struct Refund;

    enum RefundEvent {
        Hurry,
        #[host]
        SignOff,
    }

    #[initial]
    fn Waiting() {
        match event {
            Hurry => raise!(SignOff),
            SignOff => Paying,
        }
    }

    #[terminal]
    #[only_after(SignOff)]
    fn Paying();
);

fn main() {
    Refund.start().send(RefundEvent::Hurry).unwrap();
}
