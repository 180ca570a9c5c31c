agent_core::machine!(
    struct Door;

    enum DoorEvent {
        Push,
    }

    #[initial]
    fn Closed() {
        match event {
            Push => Open,
            _ => {}
        }
    }

    #[terminal]
    fn Open();
);

fn main() {
    Door.start().send(DoorEvent::Push).unwrap();
}
