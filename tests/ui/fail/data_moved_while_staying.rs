agent_core::machine!(
    struct Notes {
        sent: Vec<String>,
    }

    enum NotesEvent {
        Send,
        Close,
    }

    #[initial]
    fn Editing(#[default] text: String) {
        match event {
            Send => ctx.sent.push(text),
            Close => Closed,
        }
    }

    #[terminal]
    fn Closed();
);

fn main() {
    Notes { sent: Vec::new() }
        .start()
        .send(NotesEvent::Send)
        .unwrap();
}
