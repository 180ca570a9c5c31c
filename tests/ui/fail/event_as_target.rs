agent_core::machine!(
    struct Door;

    enum DoorEvent {
        Push,
        Knock,
    }

    #[initial]
    fn Closed() {
        match event {
            Knock => Push,
            Push => Open,
        }
    }

    #[terminal]
    fn Open();
);

fn main() {
    Door.start().send(DoorEvent::Knock).unwrap();
}
