agent_core::machine!(
    struct Order {
        express: bool,
    }

    enum OrderEvent {
        Ship,
    }

    #[initial]
    fn Placed() {
        match event {
            Ship => Posted,
            Ship if ctx.express => Flown,
        }
    }

    #[terminal]
    fn Posted();

    #[terminal]
    fn Flown();
);

fn main() {
    Order { express: true }
        .start()
        .send(OrderEvent::Ship)
        .unwrap();
}
