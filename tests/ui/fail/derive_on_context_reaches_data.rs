#[derive(Default, serde::Serialize, serde::Deserialize)]
struct Position(u32);

agent_core::machine!(
    #[derive(Debug)]
    struct Player;

    #[initial]
    #[terminal]
    fn Playing(#[default] position: Position);
);

fn main() {
    assert!(Player.start().is_finished());
}
