agent_core::machine!(
    struct Rally;

    #[initial]
    fn Ping() {
        Pong
    }

    fn Pong() {
        Ping
    }
);

fn main() {
    assert!(Rally.start().is_poisoned());
}
