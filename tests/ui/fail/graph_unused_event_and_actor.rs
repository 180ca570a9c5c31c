agent_core::machine!(
    struct Order;

    enum OrderEvent {
        Ship,
        Cancel,
    }

    trait OrderActors {
        async fn charge(&self, cents: u32) -> bool;
    }

    #[initial]
    fn Placed() {
        match event {
            Ship => Shipped,
        }
    }

    #[terminal]
    fn Shipped();
);

fn main() {
    Order.start().send(OrderEvent::Cancel).unwrap();
}
