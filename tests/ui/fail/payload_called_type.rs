agent_core::machine!(
    struct Inbox;

    enum InboxEvent {
        File { r#type: String },
    }

    #[initial]
    fn Open() {
        match event {
            File { r#type } if r#type == "bill" => Filed,
        }
    }

    #[terminal]
    fn Filed();
);

fn main() {
    Inbox
        .start()
        .send(InboxEvent::File {
            r#type: "bill".into(),
        })
        .unwrap();
}
