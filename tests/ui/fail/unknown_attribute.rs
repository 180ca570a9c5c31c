agent_core::machine!(
    struct Door;

    enum DoorEvent {
        Push,
    }

    #[intial]
    fn Closed() {
        match event {
            Push => Open,
        }
    }

    #[end]
    fn Open();
);

fn main() {
    Door.start().send(DoorEvent::Push).unwrap();
}
