agent_core::machine!(
    struct Order;

    enum OrderEvent {
        Next,
    }

    #[initial]
    fn Packing() {
        #[initial]
        fn Picking() {
            match event {
                Next => Boxing,
            }
        }
        fn Boxing() {
            match event {
                Next => Picking,
            }
        }
        match event {
            done!() => Shipped,
        }
    }

    #[terminal]
    fn Shipped();
);

fn main() {
    Order.start().send(OrderEvent::Next).unwrap();
}
