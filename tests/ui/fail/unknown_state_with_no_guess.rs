agent_core::machine!(
    struct Door;

    enum DoorEvent {
        Push,
        Pull,
    }

    #[initial]
    fn Closed() {
        match event {
            Push => Swinging { angle: 90 },
        }
    }

    fn Open() {
        match event {
            Pull => Closed,
        }
    }
);

fn main() {
    Door.start().send(DoorEvent::Push).unwrap();
}
