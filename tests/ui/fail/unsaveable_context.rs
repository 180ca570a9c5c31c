struct Socket;

agent_core::machine!(
    struct Link {
        socket: Socket,
    }

    #[initial]
    #[terminal]
    fn Up();
);

fn main() {
    assert!(Link { socket: Socket }.start().is_finished());
}
