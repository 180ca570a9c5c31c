use std::time::Duration;

use agent_core::Invocation;
use agent_core::run::store::{MemoryStore, Store};
use agent_core::run::{History, SendError, Service};
use agent_core::sqlite::SqliteStore;
use tokio::time::{sleep, timeout};

use crate::errand::*;

fn is_conflict<T>(sent: &Result<T, SendError<ErrandEvent>>) -> bool {
    matches!(sent, Err(SendError::Failed(error)) if error.is_conflict())
}

#[tokio::test(flavor = "multi_thread")]
async fn each_step_has_one_winner_and_the_journal_never_forks() {
    let folder = tempfile::tempdir().unwrap();
    let open = async || {
        SqliteStore::open(folder.path().join("runs.db"))
            .await
            .unwrap()
    };
    let (one, other) = (open().await, open().await);
    let mut winners = vec!["done".to_owned()];
    for round in 0..25 {
        let mut first = quick().durable(one.clone(), "a").await.unwrap().resume();
        let mut second = quick().durable(other.clone(), "a").await.unwrap().resume();
        let names = [format!("first {round}"), format!("second {round}")];
        let sent = tokio::join!(first.send(note(&names[0])), second.send(note(&names[1])));
        assert!(
            sent.0.is_ok() && is_conflict(&sent.1) || sent.1.is_ok() && is_conflict(&sent.0),
            "{sent:?}"
        );
        winners.push(names[usize::from(sent.1.is_ok())].clone());
        for run in [first, second] {
            assert_eq!(run.await.unwrap().context().notes, winners);
        }
    }
    let history = History::<Errand>::read(&one, "a").await.unwrap();
    assert_eq!(history.verify().unwrap().context().notes, winners);
}

#[tokio::test(start_paused = true)]
async fn the_loser_starts_no_work_for_its_step() {
    let (store, log) = (MemoryStore::new(), Log::default());
    let mut winner = quick().durable(store.clone(), "a").await.unwrap().resume();
    let loser = errand(&log, Log::hang)
        .durable(store, "a")
        .await
        .unwrap()
        .resume();
    winner.send(ErrandEvent::Redo).await.unwrap();
    let sent = loser.handle().send(ErrandEvent::Redo);
    let stopped = loser.await.unwrap_err();
    assert!(is_conflict(&sent.await) && stopped.error().is_conflict());
    assert!(log.lines().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_refusal_by_a_stale_copy_is_a_conflict() {
    let store = MemoryStore::new();
    let mut stale = quick().durable(store.clone(), "a");
    stale.send(note("still working")).await.unwrap();
    quick().durable(store, "a").await.unwrap();
    assert!(is_conflict(&stale.send(ErrandEvent::Approve).await));
    stale.send(ErrandEvent::Approve).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_deleted_run_cannot_write_into_its_successor() {
    let store = MemoryStore::new();
    let mut deleted = quick().durable(store.clone(), "a").await.unwrap().resume();
    store.delete("a").await.unwrap();
    settle().await;
    quick().durable(store, "a").await.unwrap();
    assert!(is_conflict(&deleted.send(ErrandEvent::Approve).await));
}

/// A service whose run `a` has begun ten seconds of work, and the log of each time that it did.
async fn at_work(store: &MemoryStore) -> (Service<Errand>, Log) {
    let log = Log::default();
    let shared = log.clone();
    let service = Service::new(store.clone(), move |_, machine| {
        errand_at(machine, &shared, async |log: Log, call: Invocation| {
            log.push(call.key());
            sleep(Duration::from_secs(10)).await;
            Ok("slow".to_owned())
        })
    });
    service.start("a", fresh()).await.unwrap();
    settle().await;
    (service, log)
}

#[tokio::test(start_paused = true)]
async fn a_service_goes_on_with_its_work_after_another_process_only_sent_an_event() {
    let store = MemoryStore::new();
    let (_service, log) = at_work(&store).await;
    quick()
        .durable(store.clone(), "a")
        .send(note("elsewhere"))
        .await
        .unwrap();
    sleep(Duration::from_secs(30)).await;
    let history = History::<Errand>::read(&store, "a").await.unwrap();
    assert_eq!(
        history.verify().unwrap().context().notes,
        ["elsewhere", "slow"]
    );
    assert!(log.lines().iter().all(|key| *key == log.lines()[0]));
}

#[tokio::test(start_paused = true)]
async fn a_service_leaves_the_work_to_another_process_that_is_doing_it() {
    let store = MemoryStore::new();
    let (_service, log) = at_work(&store).await;
    let elsewhere = errand(&Log::default(), async |log: Log, call: Invocation| {
        log.step(&call, "first").await?;
        std::future::pending().await
    });
    timeout(Duration::from_secs(30), elsewhere.durable(store, "a"))
        .await
        .unwrap_err();
    assert_eq!(log.lines().len(), 1);
}
