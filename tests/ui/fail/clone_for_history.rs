#[derive(Default, serde::Serialize, serde::Deserialize)]
struct Position(u32);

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
        fn Playing(#[default] position: Position) {}
        #[history]
        fn Resume();
        match event {
            Toggle => Off,
        }
    }
);

fn main() {
    Player.start().send(PlayerEvent::Toggle).unwrap();
}
