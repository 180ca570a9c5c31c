agent_core::machine!(
    struct Door {
        tries: u32,
    }

    enum DoorEvent {
        Push,
        Kick,
    }

    #[initial]
    fn Closed() {
        match event {
            Push if {
                ctx.tries += 1;
                ctx.tries > 2
            } =>
            {
                Open
            }
            Kick if ctx.tries = 3 => Open,
        }
    }

    #[terminal]
    fn Open();
);

fn main() {
    Door { tries: 0 }.start().send(DoorEvent::Push).unwrap();
}
