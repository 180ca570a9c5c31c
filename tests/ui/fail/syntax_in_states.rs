agent_core::machine!(
    struct Door;

    enum DoorEvent { Push }

    #[terminal]
    fn Open()

    #[initial]
    fn Shut() {
        #[initial]
        Latched() {
            match event {
                Push => Open,
            }
        }
    }
);

fn main() {
    Door.start().send(DoorEvent::Push).unwrap();
}
