//! Typed handles.

use agent_core::machine;

machine!(
    #[machine(handles)]
    struct Order;

    enum OrderEvent {
        Place { item: String },
        Pack { boxes: u8 },
        Cancel,
    }

    #[initial]
    fn Browsing() {
        match event {
            Place { item } => Placed { item },
        }
    }

    fn Placed(item: String) {
        #[initial]
        fn Picking(#[default(3)] room: u8) {
            match event {
                Pack { boxes } if boxes <= room => Packed,
            }
        }

        fn Packed() {}

        match event {
            Cancel => Browsing,
        }
    }
);

#[test]
fn a_handle_reads_and_sends_what_its_state_and_the_parents_have() {
    let mut machine = Order.start();
    assert!(machine.at(order_states::Picking).is_none());
    machine
        .at(order_states::Browsing)
        .unwrap()
        .send_place("tea".into())
        .unwrap();

    let picking = machine.at(order_states::Picking).unwrap();
    assert_eq!((picking.item().as_str(), *picking.room()), ("tea", 3));
    assert!(picking.send_pack(4).is_err());

    machine
        .at(order_states::Picking)
        .unwrap()
        .send_cancel()
        .unwrap();
    assert!(matches!(machine.state(), OrderState::Browsing));
}
