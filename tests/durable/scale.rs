use std::sync::atomic::Ordering::SeqCst;
use std::time::Instant;

use agent_core::run::store::Store;
use agent_core::sqlite::SqliteStore;
use agent_core::{Run, machine};

use crate::spy::Spy;

machine!(
    #[derive(Default)]
    struct Talk {
        turns: u32,
        conversation: Vec<String>,
    }

    enum TalkEvent {
        Count,
        Say { text: String },
    }

    #[initial]
    #[allow(dead_end)]
    fn Talking() {
        match event {
            Count => ctx.turns += 1,
            Say { text } => {
                ctx.turns += 1;
                ctx.conversation.push(text);
            }
        }
    }
);

fn talk(store: impl Store) -> Run<Talk> {
    Run::new(Talk::default().start(), ()).durable(store, "a")
}

/// Ends as a crash would, with no last checkpoint.
async fn take(steps: usize, grows: bool, store: impl Store) {
    let mut run = talk(store);
    for _ in 0..steps {
        let text = "word ".repeat(40);
        run.send(if grows {
            TalkEvent::Say { text }
        } else {
            TalkEvent::Count
        })
        .await
        .unwrap();
    }
}

#[tokio::test]
async fn all_that_is_written_grows_in_step_with_a_conversation_and_little_is_replayed() {
    for steps in [1_000, 8_000] {
        let store = Spy::default();
        take(steps, true, store.clone()).await;
        let per_step = store.bytes_written.load(SeqCst) / steps;
        assert!(
            per_step < 2_500,
            "{per_step} bytes for each of {steps} steps"
        );
        assert_eq!(
            talk(store.clone())
                .await
                .unwrap()
                .context()
                .conversation
                .len(),
            steps
        );
        assert!(store.entries_read.load(SeqCst) < steps / 5);
    }
}

#[tokio::test]
async fn a_run_that_returned_resumes_with_no_replay() {
    let store = Spy::default();
    let mut run = talk(store.clone());
    for _ in 0..200 {
        run.send(TalkEvent::Say {
            text: "word ".repeat(40),
        })
        .await
        .unwrap();
    }
    run.await.unwrap();
    assert_eq!(talk(store.clone()).await.unwrap().context().turns, 200);
    assert_eq!(store.entries_read.load(SeqCst), 0);
}

#[tokio::test]
#[ignore = "a measurement, which --nocapture shows"]
async fn bytes_stored_and_time_to_resume() {
    for (grows, steps) in [false, true]
        .into_iter()
        .flat_map(|grows| [1_000, 10_000, 100_000].map(|steps| (grows, steps)))
    {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("runs.db");
        take(steps, grows, SqliteStore::open(&path).await.unwrap()).await;
        let bytes = std::fs::metadata(&path).unwrap().len();
        let mut run = talk(SqliteStore::open(&path).await.unwrap());
        let start = Instant::now();
        run.send(TalkEvent::Count).await.unwrap();
        println!(
            "grows: {grows}, {steps} steps, {bytes} bytes, resumed and stepped in {:.1?}",
            start.elapsed()
        );
        assert_eq!(run.await.unwrap().context().turns as usize, steps + 1);
    }
}
