agent_core::machine!(
    struct Order;

    enum OrderEvent {
        Ship,
    }

    #[initial]
    fn Placed() {
        match event {
            Ship => Shipped,
        }
    }

    fn Shipped() {}
);

fn main() {
    Order.start().send(OrderEvent::Ship).unwrap();
}
