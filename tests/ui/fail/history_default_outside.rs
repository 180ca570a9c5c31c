agent_core::machine!(
    struct Player;

    enum PlayerEvent {
        Toggle,
    }

    #[initial]
    fn Off() {
        match event {
            Toggle => Resume,
        }
    }

    fn On() {
        #[initial]
        fn Playing() {}
        #[history]
        fn Resume() {
            Off
        }
        match event {
            Toggle => Off,
        }
    }
);

fn main() {
    Player.start().send(PlayerEvent::Toggle).unwrap();
}
