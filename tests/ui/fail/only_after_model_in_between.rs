agent_core::machine!(
    struct Refund {
        cents: u32,
    }

    enum RefundEvent {
        #[host]
        SignOff,
        Amend {
            cents: u32,
        },
    }

    #[initial]
    fn Waiting() {
        match event {
            SignOff => Approved,
        }
    }

    fn Approved() {
        match event {
            Amend { cents } => {
                ctx.cents = cents;
                Paying
            }
        }
    }

    #[terminal]
    #[only_after(SignOff)]
    fn Paying();
);

fn main() {
    Refund { cents: 0 }
        .start()
        .send(RefundEvent::SignOff)
        .unwrap();
}
