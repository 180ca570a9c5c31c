agent_core::machine!(
    #[machine(handle, verison = 2)]
    struct Door;

    #[initial]
    #[allow(dead_ends)]
    fn Closed() {}
);

fn main() {
    assert!(Door.start().at(door_states::Closed).is_some());
}
