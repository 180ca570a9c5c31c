agent_core::machine!(
    struct Refund;

    enum RefundEvent {
        Propose {
            cents: u32,
        },
        #[host]
        SignOff,
    }

    #[initial]
    fn Deciding() {
        match event {
            Propose { cents } if cents < 500 => Paying,
            Propose { .. } => Waiting,
        }
    }

    fn Waiting() {
        match event {
            SignOff => Paying,
        }
    }

    #[terminal]
    #[only_after(SignOff)]
    fn Paying();
);

fn main() {
    Refund
        .start()
        .send(RefundEvent::Propose { cents: 1 })
        .unwrap();
}
