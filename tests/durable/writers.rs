//! Several `Run`s of one stored run, as several processes have.

use std::time::Duration;

use agent_core::Invocation;
use agent_core::run::store::{MemoryStore, Store};
use agent_core::run::{Error, History, SendError};
use agent_core::sqlite::SqliteStore;
use tokio::time::{Instant, sleep, timeout};

use crate::errand::*;

/// Ten seconds of work, which logs each time that it begins.
pub async fn slowly(log: Log, call: Invocation) -> Result<String, agent_core::Failure> {
    log.push(call.key());
    sleep(Duration::from_secs(10)).await;
    Ok("slow".to_owned())
}

pub async fn notes(store: &impl Store, id: &str) -> Vec<String> {
    let history = History::<Errand>::read(store, id).await.unwrap();
    history.verify().unwrap().context().notes.clone()
}

#[tokio::test(flavor = "multi_thread")]
async fn events_that_race_both_count_and_the_journal_never_forks() {
    let folder = tempfile::tempdir().unwrap();
    let open = async || {
        SqliteStore::open(folder.path().join("runs.db"))
            .await
            .unwrap()
    };
    let (one, other) = (open().await, open().await);
    for round in 0..25 {
        let mut first = quick().durable(one.clone(), "a").await.unwrap().resume();
        let mut second = quick().durable(other.clone(), "a").await.unwrap().resume();
        let names = [format!("first {round}"), format!("second {round}")];
        tokio::try_join!(first.send(note(&names[0])), second.send(note(&names[1]))).unwrap();
        let stored = notes(&one, "a").await;
        assert_eq!(stored.len(), 2 * round + 3);
        assert!(names.iter().all(|it| stored[2 * round..].contains(it)));
        for run in [first, second] {
            assert_eq!(run.await.unwrap().context().notes, stored);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_stale_copy_judges_an_event_by_the_stored_run() {
    let store = MemoryStore::new();
    let mut stale = quick().durable(store.clone(), "a");
    stale.send(note("still working")).await.unwrap();
    let mut other = quick().durable(store, "a").await.unwrap().resume();
    stale.send(ErrandEvent::Approve).await.unwrap();
    let refused = other.send(ErrandEvent::Redo).await;
    assert!(matches!(refused, Err(SendError::Refused { .. })));
}

#[tokio::test(start_paused = true)]
async fn a_deleted_run_cannot_write_into_its_successor() {
    let store = MemoryStore::new();
    let mut deleted = quick().durable(store.clone(), "a").await.unwrap().resume();
    store.delete("a").await.unwrap();
    settle().await;
    quick().durable(store.clone(), "a").await.unwrap();
    let sent = deleted.send(note("late")).await;
    assert!(matches!(sent, Err(SendError::Failed(Error::NotFound(_)))));
    assert_eq!(notes(&store, "a").await, ["done"]);
}

#[tokio::test(start_paused = true)]
async fn a_second_run_waits_for_the_first_ones_work_and_does_none_of_it() {
    let (store, log) = (MemoryStore::new(), Log::default());
    let run = || errand(&log, slowly).durable(store.clone(), "a");
    tokio::spawn(run().into_future());
    settle().await;
    let mut second = run();
    second.send(note("meanwhile")).await.unwrap();
    assert_eq!(second.await.unwrap().context().notes, ["meanwhile", "slow"]);
    assert_eq!(log.lines().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_run_that_is_dropped_at_work_is_taken_up_at_once() {
    let (store, log) = (MemoryStore::new(), Log::default());
    let run = || errand(&log, slowly).durable(store.clone(), "a");
    timeout(Duration::from_secs(1), run()).await.unwrap_err();
    let began = Instant::now();
    run().await.unwrap();
    assert_eq!((began.elapsed().as_secs(), log.lines().len()), (10, 2));
}
