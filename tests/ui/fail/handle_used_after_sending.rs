agent_core::machine!(
    #[machine(handles)]
    struct Order;

    enum OrderEvent {
        Pay,
    }

    #[initial]
    fn Placed() {
        match event {
            Pay => Paid,
        }
    }

    #[terminal]
    fn Paid();
);

fn main() {
    let mut order = Order.start();
    let placed = order.at(order_states::Placed).unwrap();
    placed.send_pay().unwrap();
    placed.send_pay().unwrap();
}
