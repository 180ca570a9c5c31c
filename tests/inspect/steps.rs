//! What a page tells of each step.

use agent_core::inspect::{self, Error};
use agent_core::machine::Definition;
use agent_core::run::store::MemoryStore;
use agent_core::{Run, run};
use serde_json::{Value, json};

use crate::desk::*;
use crate::reader::{list, page, run_in, values};

fn reports<'a>(step: &'a Value, kind: &str) -> Vec<&'a Value> {
    let all = list(&step["reports"]).iter().map(|report| &report[2]);
    all.filter(|progress| progress["type"] == kind).collect()
}

fn states(ids: &Value) -> Vec<&'static str> {
    let name = |id: &Value| &*Desk::chart().states[id.as_u64().unwrap() as usize].name;
    list(ids).iter().map(name).collect()
}

#[tokio::test]
async fn an_actors_step_has_its_turns_tool_calls_and_approvals() {
    let run = run_in(&page::<Desk>(&finished().await, ID).await);
    let step = &run["steps"][1];
    assert_eq!(step["input"]["result"], json!({"Ok": HOSTILE}));
    assert_eq!(states(&step["entered"]), ["Noted", "Deciding"]);
    let footing = &run["footings"][step["footing"].as_u64().unwrap() as usize];
    assert_eq!(states(&footing["active"]), ["Deciding"]);
    let turns = reports(step, "turn").into_iter();
    let tokens: Vec<_> = turns.map(|turn| &turn["spend"]["input_tokens"]).collect();
    assert_eq!(tokens, [11, 20]);
    let found = format!("found {HOSTILE}");
    assert_eq!(reports(step, "tool_result")[0]["outcome"]["Ok"], found);
    assert_eq!(reports(step, "request")[0]["request"], 0);
    assert_eq!(run["requests"][0]["answer"], "approve");
}

#[tokio::test]
async fn a_decisions_step_has_the_offer_what_was_withheld_and_each_attempt() {
    let run = run_in(&page::<Desk>(&finished().await, ID).await);
    let step = &run["steps"][2];
    let offer = reports(step, "offered")[0];
    assert_eq!(offer["events"], json!(["Pay"]));
    assert_eq!(offer["withheld"][0]["event"], "Escalate");
    assert!(
        offer["withheld"][0]["reason"]
            .to_string()
            .contains("nobody is")
    );
    assert!(
        reports(step, "rejected")[0]["problem"]
            .to_string()
            .contains("500 is")
    );
    let paid = json!({"Paid": {"cents": 40, "memo": HOSTILE}});
    let data: Vec<_> = values(&run, "data").collect();
    assert_eq!(data, [json!({}), json!({}), paid, json!({})]);
}

#[tokio::test]
async fn a_decision_that_failed_is_shown_after_the_last_step() {
    let store = MemoryStore::new();
    let run = approved(desk(&store, [pay(500), pay(600)])).await;
    run.await.unwrap_err();
    let run = run_in(&page::<Desk>(&store, ID).await);
    assert_eq!(reports(&run["since"], "rejected").len(), 2);
}

#[tokio::test]
async fn a_live_run_is_shown_as_far_as_it_has_got() {
    let store = MemoryStore::new();
    let run = desk(&store, []);
    let handle = run.handle();
    let driving = tokio::spawn(run.until_finished());
    handle.idle().await.unwrap();
    let run = run_in(&page::<Desk>(&store, ID).await);
    assert!(!driving.is_finished());
    assert_eq!(run["status"], "waiting");
    assert_eq!(reports(&run["since"], "request")[0]["request"], 0);
    assert_eq!(run["requests"][0]["name"], "look_up");
    assert_eq!(run["requests"][0]["is_open"], true);
}

#[tokio::test]
async fn users_and_models_text_makes_no_markup() {
    let page = page::<Desk>(&finished().await, ID).await;
    assert_eq!(page.matches("</script").count(), 2);
    assert_eq!(page.matches("</svg").count(), 1);
    for markup in ["<img", "<!--", "<b>"] {
        assert!(!page.contains(markup), "{markup} is in the page");
    }
    let run = run_in(&page);
    assert_eq!(run["id"], ID);
    assert_eq!(values(&run, "context").last().unwrap()["note"], HOSTILE);
}

#[tokio::test]
async fn saving_writes_the_page_or_says_what_is_wrong() {
    let (store, folder) = (finished().await, tempfile::tempdir().unwrap());
    let file = folder.path().join("run.html");
    inspect::save::<Desk>(&store, ID, &file).await.unwrap();
    let missing = inspect::save::<Desk>(&store, "other", &file).await;
    assert!(matches!(missing, Err(Error::Read(run::Error::NotFound(_)))));
    let written = std::fs::read_to_string(&file).unwrap();
    assert_eq!(written, page::<Desk>(&store, ID).await);

    let error = inspect::save::<Desk>(&store, ID, file.join("inside")).await;
    assert!(error.unwrap_err().to_string().contains("run.html"));
}

/// The same machine as three releases would declare it.
macro_rules! release {
    ($module:ident, $version:literal, $limit:literal) => {
        pub mod $module {
            agent_core::machine!(
                #[derive(Default)]
                #[machine(version = $version)]
                pub struct Counter {
                    count: u32,
                }

                pub enum Count {
                    /// Adds one.
                    Add,
                }

                #[initial]
                #[allow(dead_end)]
                fn Counting() {
                    match event {
                        Add if ctx.count < $limit => ctx.count += 1,
                    }
                }
            );
        }
    };
}
release!(first, 1, 9);
release!(stricter, 1, 2);
release!(second, 2, 9);

pub async fn counted_to_three() -> MemoryStore {
    let store = MemoryStore::new();
    let mut run = Run::new(first::Counter::default().start(), ()).durable(store.clone(), "n");
    for _ in 0..3 {
        run.send(first::Count::Add).await.unwrap();
    }
    store
}

fn replayed(run: &Value) -> Vec<bool> {
    let steps = list(&run["steps"]).iter();
    steps.map(|step| step.get("footing").is_some()).collect()
}

#[tokio::test]
async fn steps_that_no_longer_replay_are_shown_as_recorded_with_the_reason() {
    let run = run_in(&page::<stricter::Counter>(&counted_to_three().await, "n").await);
    assert_eq!(replayed(&run), [true, true, true, false]);
    assert_eq!(run["steps"][3]["input"]["event"]["type"], "Add");
    assert!(
        run["problem"].to_string().contains("step 3"),
        "{}",
        run["problem"]
    );
}

#[tokio::test]
async fn a_migrated_run_has_its_context_from_the_migration_on() {
    let store = counted_to_three().await;
    let run = run_in(&page::<second::Counter>(&store, "n").await);
    assert_eq!(replayed(&run), [false; 4]);
    assert!(run["problem"].to_string().contains("version"));

    let run = Run::new(second::Counter::default().start(), ()).migrate(|_| Ok(()));
    let mut run = run.durable(store.clone(), "n");
    run.send(second::Count::Add).await.unwrap();
    let run = run_in(&page::<second::Counter>(&store, "n").await);
    assert_eq!(replayed(&run), [false, false, false, true, true]);
    assert_eq!(values(&run, "context").last(), Some(json!({"count": 4})));
}
