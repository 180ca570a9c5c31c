//! Several services on one store, as the replicas of a server are.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use agent_core::model::{ErrorKind, ModelError, Scripted, Turn};
use agent_core::run::store::{Filter, MemoryStore, Status, Store};
use agent_core::run::{DEFAULT_LEASE, Error, SendError, Service, Update};
use agent_core::{Failure, Invocation, Run};
use futures::future::try_join_all;
use tokio::time::{Instant, sleep, timeout};

use crate::errand::*;
use crate::service::{serve, service};
use crate::spy::{Spy, stored};
use crate::writers::{notes, slowly};

pub const SECOND: Duration = Duration::from_secs(1);

/// A service whose actor is `work`.
pub fn replica<F: Future<Output = Result<String, Failure>> + Send + 'static>(
    store: &(impl Store + Clone),
    log: &Log,
    work: fn(Log, Invocation) -> F,
) -> Service<Errand> {
    let log = log.clone();
    Service::new(store.clone(), move |_, it| errand_at(it, &log, work))
}

pub async fn start(service: &Service<Errand>, count: usize) -> Vec<String> {
    let ids = Vec::from_iter((0..count).map(|number| format!("{number:04}")));
    for id in &ids {
        service.start(id, fresh()).await.unwrap();
    }
    settle().await;
    ids
}

pub async fn count(service: &Service<Errand>, status: Status) -> usize {
    let filter = Filter {
        status: Some(status),
        ..Filter::default()
    };
    service.list(filter).await.unwrap().len()
}

/// Two ways to one store.
fn connections() -> (Spy, Spy) {
    let first = Spy::default();
    let second = Spy {
        inner: first.inner.clone(),
        ..Spy::default()
    };
    (first, second)
}

#[tokio::test(start_paused = true)]
async fn a_second_process_that_starts_or_reads_doubles_no_work() {
    let (store, log) = (MemoryStore::new(), Log::default());
    let (first, second) = (replica(&store, &log, slowly), replica(&store, &log, slowly));
    let ids = start(&first, 50).await;
    serve(&second);
    for id in &ids {
        second.get(id).await.unwrap().read(|_| ()).await.unwrap();
        second.start(id, fresh()).await.unwrap();
    }
    sleep(11 * SECOND).await;
    assert_eq!(count(&second, Status::Waiting).await, 50);
    assert_eq!(log.lines().len(), 50);
}

#[tokio::test(start_paused = true)]
async fn reading_a_run_that_nobody_has_starts_no_work_and_writes_nothing() {
    let (store, log) = (Spy::default(), Log::default());
    let mut interrupted = quick().durable(store.clone(), "a");
    interrupted.send(note("")).await.unwrap();
    let (service, commits) = (replica(&store, &log, slowly), store.commits.load(SeqCst));
    let run = service.get("a").await.unwrap();
    let _observer = run.observe();
    run.read(|_| ()).await.unwrap();
    sleep(3600 * SECOND).await;
    assert_eq!(
        (log.lines().len(), store.commits.load(SeqCst)),
        (0, commits)
    );
}

#[tokio::test(start_paused = true)]
async fn events_through_three_processes_all_count_and_disturb_no_work() {
    let (store, log) = (MemoryStore::new(), Log::default());
    let replicas = [(); 3].map(|()| replica(&store, &log, slowly));
    let ids = start(&replicas[0], 20).await;
    let sends = (ids.iter()).flat_map(|id| replicas.iter().cycle().take(9).map(move |it| (id, it)));
    let send = async |(id, replica): (&String, &Service<Errand>)| {
        replica.get(id).await?.send(note("hello")).await
    };
    let sent = timeout(SECOND, try_join_all(sends.map(send))).await;
    sent.unwrap().unwrap();
    sleep(11 * SECOND).await;
    for id in &ids {
        assert_eq!(
            notes(&store, id).await,
            [&["hello"; 9][..], &["slow"]].concat()
        );
    }
    assert_eq!(log.lines().len(), 20);
}

#[tokio::test(start_paused = true)]
async fn a_sender_gets_the_verdict_of_the_process_that_has_the_run() {
    let (store, log) = (MemoryStore::new(), Log::default());
    let [first, second] = [(); 2].map(|()| replica(&store, &log, Log::hang));
    first.start("a", fresh()).await.unwrap();
    let run = second.get("a").await.unwrap();
    let refusal = |sent: Result<(), SendError<ErrandEvent>>| match sent {
        Err(SendError::Refused { refusal, .. }) => refusal.to_string(),
        other => panic!("{other:?}"),
    };
    let near = first.get("a").await.unwrap().send(ErrandEvent::Approve);
    assert_eq!(
        refusal(run.send(ErrandEvent::Approve).await),
        refusal(near.await)
    );
    for is_new in [true, false] {
        assert_eq!(run.send_once("key", note("")).await.unwrap(), is_new);
    }
    let exploded = run.send(ErrandEvent::Explode).await.unwrap_err();
    assert!(exploded.to_string().contains("boom"), "{exploded}");

    run.send(ErrandEvent::Cancel).await.unwrap();
    assert_eq!(log.lines(), ["started", "dropped, cancelled: true"]);
}

#[tokio::test(start_paused = true)]
async fn the_runs_of_a_process_that_exits_are_finished_by_another() {
    let (store, log) = (MemoryStore::new(), Log::default());
    let (old, new) = (replica(&store, &log, slowly), replica(&store, &log, slowly));
    start(&old, 50).await;
    serve(&new);
    sleep(5 * SECOND).await;
    drop(old);
    sleep(12 * SECOND).await;
    assert_eq!(count(&new, Status::Waiting).await, 50);
}

#[tokio::test(start_paused = true)]
async fn a_process_that_is_cut_off_stops_its_work_before_another_begins_it() {
    let ((near, far), log) = (connections(), Log::default());
    let (old, new) = (
        replica(&near, &log, Log::hang),
        replica(&far, &log, Log::hang),
    );
    serve(&new);
    settle().await;
    old.start("a", fresh()).await.unwrap();
    sleep(100 * SECOND).await;
    assert_eq!(log.lines(), ["started"]);

    for is_down in [true, false] {
        near.is_full.store(is_down, SeqCst);
        near.is_unreadable.store(is_down, SeqCst);
        sleep(DEFAULT_LEASE + SECOND).await;
        assert_eq!(
            log.lines(),
            ["started", "dropped, cancelled: true", "started"]
        );
    }
}

#[tokio::test(start_paused = true)]
async fn an_event_whose_owner_dies_is_taken_by_its_sender() {
    let ((near, far), log) = (connections(), Log::default());
    let old = replica(&near, &log, Log::hang);
    old.start("a", fresh()).await.unwrap();
    settle().await;
    near.is_full.store(true, SeqCst);
    drop(old);
    let new = service(far.clone(), &log);
    let sent = new.get("a").await.unwrap().send(note("posted"));
    timeout(DEFAULT_LEASE + SECOND, sent)
        .await
        .unwrap()
        .unwrap();
    settle().await;
    assert_eq!(notes(&far, "a").await, ["posted", "done"]);
}

/// A service whose reviewer fails in this way until `until`.
fn reviewed(store: &MemoryStore, kind: ErrorKind, until: Instant) -> (Service<Errand>, Scripted) {
    let model = Scripted::from_fn(move |_| match Instant::now() < until {
        true => Err(ModelError::new(kind, "it is down")),
        false => Ok(Turn::call("send_event_Approve", "{}")),
    });
    let judge = model.clone();
    let make = move |_: &str, machine| Run::new(machine, ()).decide(judge.clone(), review);
    (Service::new(store.clone(), make), model)
}

#[tokio::test(start_paused = true)]
async fn work_that_met_an_outage_is_tried_again_less_and_less_often() {
    for (outage, most_requests) in [(1, 3), (20, 6)] {
        let until = Instant::now() + outage * SECOND;
        let (service, model) = reviewed(&MemoryStore::new(), ErrorKind::Server, until);
        serve(&service);
        let ids = start(&service, 50).await;
        assert_eq!(count(&service, Status::Stopped).await, 50);
        for id in &ids {
            service.get(id).await.unwrap().read(|_| ()).await.unwrap();
        }
        assert_eq!(model.requests().len(), 50, "a look asked the model");
        sleep(REVIEW_WITHIN - SECOND).await;
        assert_eq!(count(&service, Status::Finished).await, 50);
        assert!(model.requests().len() <= 50 * most_requests);
    }
}

#[tokio::test(start_paused = true)]
async fn a_permanent_failure_waits_for_an_operator_who_can_see_why() {
    let until = Instant::now() + SECOND;
    let (service, model) = reviewed(&MemoryStore::new(), ErrorKind::Auth, until);
    serve(&service);
    let run = service.start("a", fresh()).await.unwrap();
    sleep(50 * SECOND).await;
    let listed = service.list(Filter::default()).await.unwrap().remove(0);
    assert_eq!(
        (listed.status, model.requests().len()),
        (Status::Stopped, 1)
    );
    assert!(listed.stop.unwrap().contains("it is down"));
    run.retry().await.unwrap();
    run.idle().await.unwrap();
    assert_eq!(run.read(|it| it.to_string()).await.unwrap(), "Approved");
}

#[tokio::test(start_paused = true)]
async fn a_restart_with_many_interrupted_runs_works_on_a_few_at_a_time_oldest_first() {
    let (store, log) = (MemoryStore::new(), Log::default());
    let ids = Vec::from_iter((0..300).rev().map(|number| format!("{number:03}")));
    for id in &ids {
        let mut run = quick().durable(store.clone(), id);
        run.send(note("")).await.unwrap();
        settle().await;
    }
    let service = replica(&store, &log, slowly).concurrency(100);
    serve(&service);
    sleep(5 * SECOND).await;
    for batch in ids.chunks(100).zip(0..) {
        let mut begun = log.keys().split_off(batch.1 * 100);
        begun.sort_by(|one, other| other.cmp(one));
        assert_eq!(Vec::from_iter(begun.iter().map(|it| &it[..3])), batch.0);
        sleep(10 * SECOND).await;
    }
    assert_eq!(count(&service, Status::Running).await, 0);
}

#[tokio::test(start_paused = true)]
async fn a_run_that_never_rests_makes_way_for_one_that_waits() {
    let (store, turns) = (MemoryStore::new(), Arc::new(AtomicUsize::new(0)));
    let (log, counted) = (Log::default(), turns.clone());
    let model = Scripted::from_fn(move |_| {
        counted.fetch_add(1, SeqCst);
        Ok(Turn::call("send_event_Redo", "{}"))
    });
    let shared = log.clone();
    let service = Service::new(store, move |_, machine| {
        errand_at(machine, &shared, slowly).decide(model.clone(), review)
    });
    let service = service.concurrency(1);
    serve(&service);
    start(&service, 2).await;
    sleep(95 * SECOND).await;
    let begun_by = |id| log.keys().iter().filter(|it| it.starts_with(id)).count();
    assert_eq!(log.lines().len(), 10);
    assert!(
        begun_by("0000").abs_diff(begun_by("0001")) <= 2,
        "{:?}",
        log.keys()
    );
}

#[tokio::test(start_paused = true)]
async fn without_serve_runs_past_the_limit_still_get_their_turn() {
    let (store, log) = (MemoryStore::new(), Log::default());
    let service = replica(&store, &log, slowly).concurrency(2);
    start(&service, 5).await;
    assert_eq!(log.lines().len(), 2);
    sleep(31 * SECOND).await;
    assert_eq!(count(&service, Status::Waiting).await, 5);
}

#[tokio::test(start_paused = true)]
async fn a_process_that_holds_an_observer_sees_what_others_commit() {
    let store = MemoryStore::new();
    let [here, there] = [(); 2].map(|()| service(store.clone(), &Log::default()));
    let run = here.start("a", fresh()).await.unwrap();
    run.idle().await.unwrap();
    let mut observer = run.observe();
    let elsewhere = there.get("a").await.unwrap();
    elsewhere.send(note("elsewhere")).await.unwrap();
    let seen = run.read(|it| it.context().notes.clone()).await;
    assert_eq!(seen.unwrap(), ["done", "elsewhere"]);
    elsewhere.send(ErrandEvent::Approve).await.unwrap();
    let mut events = Vec::new();
    while let Some(update) = timeout(SECOND, observer.recv()).await.unwrap() {
        if let Update::Transition(step) = update {
            events.extend(step.event);
        }
    }
    assert_eq!(events, ["Note", "Approve"]);
}

#[tokio::test(start_paused = true)]
async fn a_run_that_is_deleted_stops_in_whichever_process_has_it() {
    let (store, log) = (Spy::default(), Log::default());
    let [first, second] = [(); 2].map(|()| replica(&store, &log, Log::hang));
    let run = first.start("a", fresh()).await.unwrap();
    settle().await;
    assert!(second.delete("a").await.unwrap());
    settle().await;
    assert_eq!(log.lines(), ["started", "dropped, cancelled: true"]);
    let sent = run.send(note("late")).await;
    assert!(
        matches!(sent, Err(SendError::Failed(Error::NotFound(_)))),
        "{sent:?}"
    );
}

#[tokio::test(start_paused = true)]
async fn a_delete_that_is_given_up_halfway_still_stops_the_actor() {
    let (store, log) = (Spy::default(), Log::default());
    let service = replica(&store, &log, Log::hang);
    service.start("a", fresh()).await.unwrap();
    settle().await;
    store.is_slow.store(true, SeqCst);
    timeout(SECOND / 2, service.delete("a")).await.unwrap_err();
    assert_eq!(log.lines(), ["started", "dropped, cancelled: true"]);
}

#[tokio::test(start_paused = true)]
async fn shutting_down_lets_calls_end_and_hands_each_run_over_at_once() {
    let (store, log) = (MemoryStore::new(), Log::default());
    let (old, new) = (replica(&store, &log, slowly), replica(&store, &log, slowly));
    serve(&old);
    start(&old, 3).await;
    sleep(7 * SECOND).await;
    old.start("late", fresh()).await.unwrap();
    let began = Instant::now();
    old.shutdown(5 * SECOND).await;
    assert_eq!(began.elapsed().as_secs(), 5);
    assert_eq!(count(&old, Status::Waiting).await, 3);
    assert_eq!(stored(&store, "late").await.summary.lease.owner(), None);

    let run = old.get("0000").await.unwrap();
    run.send(ErrandEvent::Redo).await.unwrap();
    settle().await;
    assert_eq!(log.lines().len(), 4);
    serve(&new);
    settle().await;
    assert_eq!(log.lines().len(), 6);
}
