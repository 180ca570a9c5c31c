use std::sync::atomic::Ordering::SeqCst;
use std::time::Instant;

use agent_core::run::Service;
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
async fn all_that_is_written_grows_in_step_with_a_conversation_and_a_resume_reads_little_more() {
    for steps in [100, 1_000] {
        let store = Spy::default();
        take(steps, true, store.clone()).await;
        let per_step = store.bytes_written.load(SeqCst) / steps;
        assert!(
            per_step < 1_500,
            "{per_step} bytes for each of {steps} steps"
        );
        let resumed = talk(store.clone()).await.unwrap();
        assert_eq!(resumed.context().conversation.len(), steps);
        let snapshot = serde_json::to_string(&*resumed).unwrap();
        assert!(store.bytes_read.load(SeqCst) < 2 * snapshot.len() + 1_000);
    }
}

machine!(
    #[derive(Default)]
    struct Chat {
        messages: Vec<String>,
    }

    enum ChatEvent {
        Say { text: String },
        Ping,
    }

    trait ChatActors {
        async fn reply(&self, _messages: Vec<String>) -> String {
            "r".repeat(100)
        }
    }

    #[initial]
    fn Listening() {
        match event {
            Say { text } => {
                ctx.messages.push(text);
                Replying
            }
            Ping => {}
        }
    }

    fn Replying() {
        match reply(ctx.messages.clone()).await {
            text => {
                ctx.messages.push(text);
                Listening
            }
        }
    }
);

#[tokio::test(start_paused = true)]
async fn a_run_that_is_loaded_for_each_event_writes_no_more_as_it_grows() {
    let says = |_| ChatEvent::Say {
        text: "u".repeat(50),
    };
    for event in [says, |_| ChatEvent::Ping] as [fn(usize) -> ChatEvent; 2] {
        let bytes_for_a_turn = async |turns: usize| {
            let store = Spy::default();
            let service = Service::new(store.clone(), |_, machine| Run::new(machine, ()));
            for turn in 0..turns {
                let run = service.start("a", Chat::default().start()).await.unwrap();
                assert!(
                    run.send_once(&format!("{turn:040}"), event(turn))
                        .await
                        .unwrap()
                );
                drop(run);
                crate::errand::settle().await;
            }
            store.bytes_written.load(SeqCst) / turns
        };
        let (short, long) = (bytes_for_a_turn(60).await, bytes_for_a_turn(600).await);
        assert!(long < 2 * short, "{short} bytes, and then {long}");
    }
}

#[tokio::test]
#[ignore = "a measurement, which --nocapture shows"]
async fn bytes_stored_and_time_to_resume() {
    let fixed = [1_000, 10_000, 100_000].map(|steps| (false, steps));
    for (grows, steps) in fixed.into_iter().chain([(true, 1_000), (true, 10_000)]) {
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
