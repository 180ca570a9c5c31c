agent_core::machine!(
    struct Door;

    enum DoorEvent {
        Push,
        Pull,
    }

    #[initial]
    fn Closed() {
        match event {
            Push => Opne,
        }
    }

    fn Open() {
        match event {
            Pull => Closed,
        }
    }
);

fn main() {
    let mut door = Door.start();
    door.send(DoorEvent::Push).unwrap();
    assert!(matches!(door.state(), DoorState::Open));
}
