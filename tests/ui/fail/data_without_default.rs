#[derive(serde::Serialize, serde::Deserialize)]
struct Ticket(u32);

agent_core::machine!(
    struct Desk;

    #[initial]
    #[terminal]
    fn Serving(#[default] ticket: Ticket);
);

fn main() {
    assert!(Desk.start().is_finished());
}
