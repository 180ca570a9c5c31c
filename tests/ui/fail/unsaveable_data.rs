#[derive(Default)]
struct Socket;

agent_core::machine!(
    struct Link;

    #[initial]
    #[terminal]
    fn Up(#[default] socket: Socket);
);

fn main() {
    assert!(Link.start().is_finished());
}
