agent_core::machine!(
    struct Order;

    enum OrderEvent {
        Cancel,
    }

    #[initial]
    fn Placed() {
        match event {
            Cancel => Cancelled,
        }
        Shipped
    }

    #[terminal]
    fn Shipped();

    #[terminal]
    fn Cancelled();
);

fn main() {
    assert!(Order.start().is_finished());
}
