agent_core::machine!(
    struct Inbox;

    enum InboxEvent {
        #[serde(rename = "mail.file")]
        File,
    }

    #[initial]
    fn Open() {
        match event {
            File => Filed,
        }
    }

    #[terminal]
    fn Filed();
);

fn main() {
    Inbox.start().send(InboxEvent::File).unwrap();
}
