agent_core::machine!(
    struct Door {
        uses: u32,
    }

    enum DoorEvent {
        Push,
    }

    #[initial]
    fn Closed() {
        ctx.uses += 1;
        match event {
            Push => Open,
        }
    }

    fn Open() {
        match ctx.uses {
            0 => Closed,
            _ => Worn,
        }
    }

    #[terminal]
    fn Worn();
);

fn main() {
    Door { uses: 0 }.start().send(DoorEvent::Push).unwrap();
}
