agent_core::machine!(
    struct Door;

    enum DoorEvent {
        #[hots]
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
