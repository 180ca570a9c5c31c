//! `format-1-cases.db` holds runs that the first release left in awkward places: between two
//! checkpoints, holding a NaN, inside a child machine, and after a model's outage.

use agent_core::invocation::Answer;
use agent_core::model::{Scripted, Turn};
use agent_core::run::store::{Part, Store};
use agent_core::run::{History, HostEvents};
use agent_core::sqlite::SqliteStore;
use agent_core::{Invocation, Run};
use tempfile::TempDir;

use crate::errand::*;

async fn open() -> (TempDir, SqliteStore) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("runs.db");
    std::fs::write(&path, include_bytes!("format-1-cases.db")).unwrap();
    (folder, SqliteStore::open(path).await.unwrap())
}

#[tokio::test]
async fn steps_that_no_checkpoint_covers_are_kept_and_the_run_goes_on_with_patches() {
    let (_folder, store) = open().await;
    assert_eq!(
        store
            .read("large", Part::Latest)
            .await
            .unwrap()
            .unwrap()
            .entries
            .len(),
        2
    );
    quick()
        .durable(store.clone(), "large")
        .send(note("new"))
        .await
        .unwrap();
    let run = quick().durable(store.clone(), "large");
    let repeated = run.handle().send_once("second", note("again"));
    assert_eq!(
        run.await.unwrap().context().notes[1..],
        ["first", "second", "new", "done"]
    );
    assert!(!repeated.await.unwrap());

    let history = History::<Errand>::read(&store, "large").await.unwrap();
    assert_eq!(history.verify().unwrap().context().notes.len(), 5);
    assert_eq!(
        history.machine_at(2).unwrap().context().notes[1..],
        ["first"]
    );
    history
        .fork(2, &store, "fork", HostEvents::Refuse)
        .await
        .unwrap();
    let fork = quick().durable(store, "fork").await.unwrap();
    assert_eq!(fork.context().notes[1..], ["first", "done"]);
}

#[tokio::test]
async fn a_run_that_holds_a_nan_opens_and_goes_on() {
    let (_folder, store) = open().await;
    quick()
        .durable(store.clone(), "nan")
        .send(note("new"))
        .await
        .unwrap();
    let idle = quick().durable(store, "nan").await.unwrap();
    assert!(idle.context().numbers[0].unwrap().is_nan());
    assert_eq!(idle.context().notes, ["new", "done"]);
}

#[tokio::test]
async fn a_child_machine_goes_on_from_its_request_with_nothing_repeated() {
    let ((_folder, store), log) = (open().await, Log::default());
    let parent = || parent(&log).durable(store.clone(), "child");
    let request = parent().await.unwrap().requests().remove(0);
    parent()
        .answer(&request.key, Answer::Approve)
        .await
        .unwrap();
    assert_eq!(
        parent().await.unwrap().context().notes,
        ["told, pay approved"]
    );
    assert_eq!(log.keys(), ["child/Working/1/Errand/Working.1/after"]);
}

pub fn parent(log: &Log) -> Run<Errand> {
    errand(log, async |log: Log, call: Invocation| {
        let child = errand(&log, async |log: Log, call: Invocation| {
            log.step(&call, "before").await?;
            call.send("tell", note("told")).await?;
            let answer = ask(&call, "pay").await;
            log.step(&call, "after").await.and(answer)
        });
        let model = Scripted::new([Turn::call("send_event_Approve", "{}")]);
        let ended = child.decide(model, review).within(&call).await?;
        Ok(ended.context().notes.join(", "))
    })
}

#[tokio::test]
async fn a_decision_goes_on_from_the_turn_that_met_an_outage() {
    let ((_folder, store), model) = (
        open().await,
        Scripted::new([
            Turn::call("send_event_Cancel", "{}"),
            Turn::call("send_event_Note", r#"{"text": "x"}"#),
        ]),
    );
    let prompt = |it: &agent_core::Machine<Errand>| {
        it.context()
            .notes
            .is_empty()
            .then(|| agent_core::Prompt::new("Go."))
    };
    let run = errand(&(), async |(), call| ask(&call, "wait").await).decide(model.clone(), prompt);
    let idle = run.durable(store, "outage").await.unwrap();
    assert_eq!((idle.context().notes.len(), idle.spent().calls), (1, 4));
    assert_eq!(
        model.requests()[0].messages.len(),
        3,
        "the first turn was kept"
    );
}
