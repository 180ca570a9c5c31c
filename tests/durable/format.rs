//! Each `format-N.db` was written by the release that brought in that format, and every later one
//! must open it. When the format changes, add a file with `NEW_FIXTURE=PATH`, and change no other.

use agent_core::invocation::Answer;
use agent_core::model::{Scripted, Turn};
use agent_core::run::History;
use agent_core::run::store::{MemoryStore, Part, Store};
use agent_core::sqlite::SqliteStore;
use agent_core::{Failure, Invocation, Prompt, Run, Tool, ToolLoop, machine};

use crate::errand::Log;
use crate::spy::{copy_of, stored};

machine!(
    #[derive(Default)]
    struct Claim {
        notes: Vec<String>,
        amount: f64,
    }

    enum ClaimEvent {
        #[host]
        File {
            text: String,
        },
        Assess {
            amount: f64,
        },
    }

    trait ClaimActors {
        async fn settle(&self, amount: f64, call: &Invocation) -> Result<String, Failure>;
    }

    #[initial]
    fn New() {
        match event {
            File { text } => {
                ctx.notes.push(text);
                Cooling
            }
        }
    }

    fn Cooling() {
        match event {
            after!(std::time::Duration::from_millis(1)) => Assessing,
        }
    }

    fn Assessing() {
        match event {
            Assess { amount } => {
                ctx.amount = amount;
                Settling
            }
        }
    }

    fn Settling() {
        match settle(ctx.amount).await {
            result => Settled { result },
        }
        match event {
            after!(std::time::Duration::MAX) => New,
        }
    }

    #[terminal]
    fn Settled(result: Result<String, Failure>);
);

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Nothing {}

struct Clerk(Scripted, Log);

impl ClaimActors for Clerk {
    async fn settle(&self, amount: f64, call: &Invocation) -> Result<String, Failure> {
        let tool = |name: &'static str| {
            let log = self.1.clone();
            Tool::new(name, "", move |_: Nothing, _| {
                log.push(name);
                async move { Ok(name) }
            })
        };
        self.1.step(call, "reserve").await?;
        let tools = ToolLoop::new().tools([
            tool("look"),
            tool("sign").needs_approval(),
            tool("pay").needs_approval(),
        ]);
        Ok(tools
            .run(&self.0, format!("Settle {amount}."), call)
            .await?
            .text)
    }
}

fn claim(store: impl Store, model: Scripted, log: &Log) -> Run<Claim> {
    let run = Run::new(Claim::default().start(), Clerk(model.clone(), log.clone()));
    let run = run.decide(model, |machine| {
        matches!(machine.state(), ClaimState::Assessing).then(|| Prompt::new("Assess."))
    });
    run.durable(store, "claim-1")
}

/// Leaves the run waiting for its second approval.
async fn write(store: impl Store) {
    let assess =
        Turn::call("send_event_Assess", r#"{"amount": 0.30000000000000004}"#).with_usage(20, 5);
    let model = Scripted::new([
        assess,
        Turn::call("look", "{}"),
        Turn::call("sign", "{}"),
        Turn::call("pay", "{}"),
    ]);
    let run = claim(store, model, &Log::default());
    let handle = run.handle();
    let running = tokio::spawn(run.until_finished());
    handle
        .send_once(
            "form-1",
            ClaimEvent::File {
                text: "Ünïcode ✓".into(),
            },
        )
        .await
        .unwrap();
    handle
        .wait_for(|machine| matches!(machine.state(), ClaimState::Settling))
        .await
        .unwrap();
    handle.idle().await.unwrap();
    handle
        .answer(&handle.requests()[0].key, Answer::Approve)
        .await
        .unwrap();
    handle.idle().await.unwrap();
    running.abort();
    running.await.unwrap_err();
}

async fn finish(store: impl Store + Clone) {
    let (model, log) = (Scripted::new([Turn::text("Settled.")]), Log::default());
    let idle = claim(store.clone(), model.clone(), &log).await.unwrap();
    assert_eq!((idle.spent().calls, idle.spent().input_tokens), (4, 20));
    let request = idle.requests().remove(0);
    let mut run = idle.resume();
    let repeated = run.handle().send_once(
        "form-1",
        ClaimEvent::File {
            text: String::new(),
        },
    );
    run.answer(&request.key, Answer::Approve).await.unwrap();
    let outcome = run.await.unwrap();
    assert!(
        matches!(outcome.state(), ClaimState::Settled { result: Ok(text) } if text == "Settled.")
    );
    assert!(!repeated.await.unwrap());
    assert_eq!(
        (log.lines(), model.requests().len()),
        (vec!["pay".to_owned()], 1)
    );

    let replayed = History::<Claim>::read(&store, "claim-1")
        .await
        .unwrap()
        .verify()
        .unwrap();
    assert_eq!(replayed.context().amount, 0.1 + 0.2);
    assert_eq!(replayed.context().notes, ["Ünïcode ✓"]);
}

#[tokio::test]
async fn a_file_of_each_format_still_resumes_with_nothing_repeated() {
    for file in [
        &include_bytes!("format-1.db")[..],
        include_bytes!("format-2.db"),
    ] {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("runs.db");
        std::fs::write(&path, file).unwrap();
        let store = SqliteStore::open(path).await.unwrap();
        finish(copy_of(&store, "claim-1", String::clone).await).await;
        finish(store).await;
    }
}

#[tokio::test]
async fn the_same_run_written_now_has_only_documented_entries() {
    let folder = tempfile::tempdir().unwrap();
    let path = std::env::var("NEW_FIXTURE").map_or(folder.path().join("runs.db"), Into::into);
    let store = SqliteStore::open(path).await.unwrap();
    write(store.clone()).await;
    for entry in stored(&store, "claim-1").await.entries {
        let row = format!("| `{}` |", entry.split('"').nth(1).unwrap());
        assert!(
            include_str!("../../docs/stored-format.md").contains(&row),
            "{entry}"
        );
    }
    finish(copy_of(&store, "claim-1", String::clone).await).await;
}

#[tokio::test]
async fn every_field_of_a_checkpoint_is_documented() {
    let store = MemoryStore::new();
    write(store.clone()).await;
    let stored = store.read("claim-1", Part::Latest).await.unwrap().unwrap();
    let base: serde_json::Value = serde_json::from_str(&stored.checkpoint.unwrap()).unwrap();
    let snapshot = &base["snapshot"];
    for part in [snapshot, &snapshot["pending"][1], &base["ledger"]] {
        for field in part.as_object().unwrap().keys() {
            let row = format!("| `{field}` |");
            let manual = include_str!("../../docs/stored-format.md");
            assert!(manual.contains(&row), "{field}");
        }
    }
}
