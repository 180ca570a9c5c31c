agent_core::machine!(
    struct Refund;

    enum RefundEvent {
        Propose { cents: u32 },
    }

    #[initial]
    fn Deciding() {
        match event {
            Propose { cents } => Paid(cents),
        }
    }

    #[terminal]
    fn Paid(cents: u32);
);

fn main() {
    Refund
        .start()
        .send(RefundEvent::Propose { cents: 1 })
        .unwrap();
}
