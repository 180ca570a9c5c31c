struct Address;

agent_core::machine!(
    struct Link;

    enum LinkEvent {
        Connect { to: Address },
    }

    #[initial]
    fn Down() {
        match event {
            Connect { .. } => Up,
        }
    }

    #[terminal]
    fn Up();
);

fn main() {
    Link.start()
        .send(LinkEvent::Connect { to: Address })
        .unwrap();
}
