agent_core::machine!(
    struct Door {
        uses: u32,
    }

    enum DoorEvent {
        Push,
    }

    #[initial]
    fn Closed() {
        fn on_enter() {
            ctx.uses += 1;
        }
        match event {
            Push => wide_open,
        }
    }

    #[terminal]
    fn wide_open();
);

fn main() {
    Door { uses: 0 }.start().send(DoorEvent::Push).unwrap();
}
