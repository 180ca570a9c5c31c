agent_core::machine!(
    struct Refund;

    enum RefundEvent {
        Propose { cents: u32 },
    }

    #[initial]
    fn Deciding() {
        match event {
            Propose { cents } => Paid,
        }
    }

    #[terminal]
    fn Paid(cents: u32, note: String);
);

fn main() {
    Refund
        .start()
        .send(RefundEvent::Propose { cents: 1 })
        .unwrap();
}
