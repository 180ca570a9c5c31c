agent_core::machine!(
    struct Door {
        uses: u32,
    }

    enum DoorEvent {
        Knock,
        Push,
    }

    #[initial]
    fn Closed() {
        match event {
            Knock => ctx.uses + 1,
            Push => Open,
        }
    }

    #[terminal]
    fn Open();
);

fn main() {
    Door { uses: 0 }.start().send(DoorEvent::Knock).unwrap();
}
