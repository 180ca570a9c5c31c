agent_core::machine!(
    struct Player;

    enum PlayerEvent {
        Toggle,
    }

    #[initial]
    fn On() {
        fn Playing() {
            match event {
                Toggle => Paused,
            }
        }
        fn Paused() {
            match event {
                Toggle => Playing,
            }
        }
    }
);

fn main() {
    Player.start().send(PlayerEvent::Toggle).unwrap();
}
