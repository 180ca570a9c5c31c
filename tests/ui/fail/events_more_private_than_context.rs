agent_core::machine!(
    pub struct Door;

    enum DoorEvent {
        Push,
    }

    #[initial]
    fn Closed() {
        match event {
            Push => Open,
        }
    }

    #[terminal]
    fn Open();
);

fn main() {
    Door.start().send(DoorEvent::Push).unwrap();
}
