agent_core::machine!(
    struct Refund {
        limit: u32,
    }

    enum RefundEvent {
        Propose {
            cents: u32,
        },
        #[host]
        SignOff,
        Escalate,
    }

    #[initial]
    fn Deciding() {
        match event {
            Propose { cents } if cents < 100 => Paying,
            Propse { cents } if cents <= ctx.limt => Wating,
        }
    }

    fn Waiting() {
        match event {
            SignOff => Paying,
        }
    }

    fn Auditing() {
        Deciding
    }

    #[terminal]
    #[only_after(SignOff)]
    fn Paying();
);

fn main() {
    Refund { limit: 500 }
        .start()
        .send(RefundEvent::SignOff)
        .unwrap();
}
