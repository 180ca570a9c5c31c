agent_core::machine!(
    struct Door { uses: u32 }

    enum DoorEvent { Push, Pull }

    #[initial]
    fn Closed() {
        match event {
            Push if ctx.uses < => Open,
        }
    }

    fn Open() {
        match event {
            Pull => {
                ctx.uses += 1
                Closed
            }
        }
    }
);

fn main() {
    Door { uses: 0 }.start().send(DoorEvent::Pull).unwrap();
}
