agent_core::machine!(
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
    let _ = (DoorEvent::Push, DoorState::Open);
}
