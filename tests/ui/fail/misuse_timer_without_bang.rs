use std::time::Duration;

agent_core::machine!(
    struct Lamp;

    #[initial]
    fn On() {
        match event {
            after(Duration::from_secs(5)) => Off,
        }
    }

    #[terminal]
    fn Off();
);

fn main() {
    assert!(!Lamp.start().is_finished());
}
