agent_core::machine!(
    struct Door {
        uses: u32,
    }

    enum DoorEvent {
        Push,
    }

    #[initial]
    fn Closed() {
        match event {
            Push => {
                ctx.uses += 1;
                Open;
            }
        }
    }

    #[terminal]
    fn Open();
);

fn main() {
    Door { uses: 0 }.start().send(DoorEvent::Push).unwrap();
}
