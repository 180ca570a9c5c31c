agent_core::machine!(
    struct Door {
        uses: u32
        locked: bool,
    }

    enum DoorEvent {
        Push
        Pull,
    }

    #[initial]
    fn Closed() {
        match event {
            Push if !ctx.locked => Open { by: ctx.uses },
        }
    }

    fn Open(by) {
        match event {
            Pull if by > 0 => Closed,
        }
    }
);

fn main() {
    Door {
        uses: 0,
        locked: false,
    }
    .start()
    .send(DoorEvent::Pull)
    .unwrap();
}
