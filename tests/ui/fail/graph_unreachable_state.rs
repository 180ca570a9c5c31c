agent_core::machine!(
    struct Order;

    enum OrderEvent {
        Ship,
        Refund,
    }

    #[initial]
    fn Placed() {
        match event {
            Ship => Shipped,
        }
    }

    fn Returned() {
        match event {
            Refund => Refunded,
        }
    }

    #[terminal]
    fn Shipped();

    #[terminal]
    fn Refunded();
);

fn main() {
    Order.start().send(OrderEvent::Ship).unwrap();
}
