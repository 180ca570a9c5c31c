agent_core::machine!(
    struct Door;

    enum DoorEvent {
        Push,
        Pull,
    }

    #[initial]
    fn Closed() {
        match event {
            Push => Open,
        }
    }

    fn Open() {
        match event {
            Push => Open,
        }
    }

    fn Open() {
        match event {
            Pull => Closed,
        }
    }
);

fn main() {
    Door.start().send(DoorEvent::Pull).unwrap();
}
