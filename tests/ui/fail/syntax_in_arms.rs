agent_core::machine!(
    struct Door { uses: u32 }

    enum DoorEvent { Push, Pull, Kick }

    #[initial]
    fn Closed() {
        match event {
            Push => Open
            Kick => Broken,
        }
    }

    fn Open() {
        match event {
            Pull -> Closed,
            Kick => Broken,
        }
    }

    #[terminal]
    fn Broken();
);

fn main() {
    Door { uses: 0 }.start().send(DoorEvent::Pull).unwrap();
}
