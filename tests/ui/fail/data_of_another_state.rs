agent_core::machine!(
    struct Refund {
        paid: u32,
    }

    enum RefundEvent {
        Propose { cents: u32 },
        Go,
    }

    #[initial]
    fn Deciding() {
        match event {
            Propose { cents } => Waiting { cents },
        }
    }

    fn Waiting(cents: u32) {
        match event {
            Go => Paid,
        }
    }

    #[terminal]
    fn Paid() {
        fn entry() {
            ctx.paid = cents;
        }
    }
);

fn main() {
    Refund { paid: 0 }.start().send(RefundEvent::Go).unwrap();
}
