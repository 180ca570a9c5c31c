agent_core::machine!(
    #[machine(handles)]
    struct Order;

    enum OrderEvent {
        Pay,
        Cancel,
        Ship,
    }

    #[initial]
    fn Placed() {
        match event {
            Pay => Paid,
            Cancel => Closed,
        }
    }

    fn Paid() {
        match event {
            Ship => Closed,
        }
    }

    #[terminal]
    fn Closed();
);

fn main() {
    let mut order = Order.start();
    if let Some(placed) = order.at(order_states::Placed) {
        placed.send_ship().unwrap();
    }
    if let Some(paid) = order.at(order_states::Paid) {
        paid.send_cancel().unwrap();
    }
    if let Some(closed) = order.at(order_states::Closed) {
        closed.send_pay().unwrap();
    }
}
