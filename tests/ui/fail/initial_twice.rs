agent_core::machine!(
    struct Door;

    enum DoorEvent {
        Push,
    }

    #[initial]
    #[terminal]
    fn Open();

    #[initial]
    fn Closed() {
        match event {
            Push => Open,
        }
    }
);

fn main() {
    Door.start().send(DoorEvent::Push).unwrap();
}
