agent_core::machine!(
    struct Notes;

    enum NotesEvent {
        Write { text: &str },
        Close,
    }

    #[initial]
    fn Editing(#[default] title: &str) {
        match event {
            Write { text } if text != title => {}
            Close => Closed,
        }
    }

    #[terminal]
    fn Closed();
);

fn main() {
    Notes
        .start()
        .send(NotesEvent::Write { text: "tea" })
        .unwrap();
}
