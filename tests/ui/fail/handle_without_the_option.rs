agent_core::machine!(
    struct Order;

    #[initial]
    #[terminal]
    fn Placed();
);

fn main() {
    assert!(Order.start().at(OrderState::Placed).is_some());
}
