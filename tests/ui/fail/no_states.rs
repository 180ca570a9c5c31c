agent_core::machine!(
    struct Door;

    enum DoorEvent {
        Push,
    }
);

fn main() {
    let mut door = Door.start();
    door.send(DoorEvent::Push).unwrap();
    let _: &DoorState = door.state();
}
