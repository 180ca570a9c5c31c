agent_core::machine!(
    struct Refund;

    enum RefundEvent {
        Propose { note: String },
    }

    #[initial]
    fn Deciding(#[default("none")] tries: u8) {
        match event {
            Propose { note } => Paid { cents: note },
        }
    }

    #[terminal]
    fn Paid(cents: u32);
);

fn main() {
    assert!(!Refund.start().is_finished());
}
