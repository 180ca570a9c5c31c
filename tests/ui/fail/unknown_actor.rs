agent_core::machine!(
    struct Writer {
        topic: String,
    }

    trait WriterActors {
        async fn write_draft(&self, topic: String) -> Result<String, String>;
    }

    #[initial]
    fn Drafting() {
        match write_darft(ctx.topic.clone()).await {
            Ok(draft) => Done { draft },
            Err(_) => Drafting,
        }
    }

    #[terminal]
    fn Done(draft: String);
);

fn main() {
    assert!(
        !Writer {
            topic: "tea".into()
        }
        .start()
        .is_finished()
    );
}
