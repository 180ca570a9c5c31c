agent_core::machine!(
    struct Order;

    enum OrderEvent {
        Ship,
        Dispute,
        Reply,
    }

    #[initial]
    fn Placed() {
        match event {
            Ship => Shipped,
            Dispute => OurTurn,
        }
    }

    fn OurTurn() {
        match event {
            Reply => TheirTurn,
        }
    }

    fn TheirTurn() {
        match event {
            Reply => OurTurn,
        }
    }

    #[terminal]
    fn Shipped();
);

fn main() {
    Order.start().send(OrderEvent::Ship).unwrap();
}
