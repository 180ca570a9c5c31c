agent_core::machine!(
    struct Writer {
        draft: String,
    }

    enum WriterEvent {
        Go,
    }

    trait WriterActors {
        async fn write(&self) -> String;
    }

    #[initial]
    fn Idle() {
        match event {
            Go => {
                ctx.draft = write().await;
                Done
            }
        }
    }

    #[terminal]
    fn Done();
);

fn main() {
    Writer {
        draft: String::new(),
    }
    .start()
    .send(WriterEvent::Go)
    .unwrap();
}
