agent_core::machine!(
    struct Player;

    enum PlayerEvent {
        Play,
    }

    #[initial]
    #[parallel]
    fn Stopped() {
        match event {
            Play => Resume,
        }
    }

    #[history]
    fn Resume() {
        Stopped
    }
);

fn main() {
    Player.start().send(PlayerEvent::Play).unwrap();
}
