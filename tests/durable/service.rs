use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use agent_core::invocation::Answer;
use agent_core::model::{Model, Scripted, Turn};
use agent_core::run::store::{Filter, MemoryStore, Status, Store};
use agent_core::run::{Error, Service};
use agent_core::sqlite::SqliteStore;
use agent_core::{Invocation, Run};
use futures::{FutureExt, StreamExt};
use tokio::time::{sleep, timeout};

use crate::errand::*;
use crate::spy::{Spy, stored};

/// A service that logs each run that it loads.
pub fn service(store: impl Store, loads: &Log) -> Service<Errand> {
    let loads = loads.clone();
    Service::new(store, move |id, machine| {
        loads.push(id);
        Run::new(machine, ())
    })
}

pub fn serve(service: &Service<Errand>) -> tokio::task::AbortHandle {
    let service = service.clone();
    tokio::spawn(async move { service.serve().await }).abort_handle()
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn tasks_that_race_for_one_id_share_one_driver() {
    let folder = tempfile::tempdir().unwrap();
    let store = SqliteStore::open(folder.path().join("runs.db"))
        .await
        .unwrap();
    let service = service(store, &Log::default());
    let task = |task: usize| {
        let service = service.clone();
        tokio::spawn(async move {
            for round in 0..25 {
                let run = service
                    .start(&format!("run-{}", task % 4), fresh())
                    .await
                    .unwrap();
                run.send(note(&format!("{task} {round}"))).await.unwrap();
            }
        })
    };
    futures::future::try_join_all((0..8).map(task))
        .await
        .unwrap();
    for id in 0..4 {
        let run = service.get(&format!("run-{id}")).await.unwrap();
        run.idle().await.unwrap();
        assert_eq!(
            run.read(|machine| machine.context().notes.len())
                .await
                .unwrap(),
            51
        );
    }
}

#[tokio::test(start_paused = true)]
async fn an_idle_run_leaves_memory_unless_it_has_a_handle_or_an_observer() {
    let loads = Log::default();
    let service = service(MemoryStore::new(), &loads);
    assert!(matches!(service.get("a").await, Err(Error::NotFound(_))));
    let handle = service.start("a", fresh()).await.unwrap();
    settle().await;
    let observer = service.get("a").await.unwrap().observe();
    drop(handle);
    settle().await;
    assert!(
        service
            .get("a")
            .await
            .unwrap()
            .send_once("key", note("once"))
            .await
            .unwrap()
    );
    assert_eq!(loads.lines(), ["a"]);

    drop(observer);
    settle().await;
    assert_eq!(format!("{service:?}"), "Service<Errand>(0 runs in memory)");
    assert!(
        !service
            .get("a")
            .await
            .unwrap()
            .send_once("key", note("twice"))
            .await
            .unwrap()
    );
    assert_eq!(loads.lines(), ["a", "a"]);
}

#[tokio::test(start_paused = true)]
async fn a_timer_wakes_its_run_on_time_whoever_set_it() {
    let (store, loads) = (MemoryStore::new(), Log::default());
    serve(&service(store.clone(), &loads));
    sleep(Duration::from_millis(300)).await;
    quick().durable(store.clone(), "a").await.unwrap();
    sleep(Duration::from_secs(55)).await;
    assert!(loads.lines().is_empty());
    sleep(Duration::from_millis(4990)).await;
    assert_eq!(stored(&store, "a").await.summary.status, Status::Waiting);
    sleep(Duration::from_millis(20)).await;
    assert_eq!(stored(&store, "a").await.summary.states, ["Expired"]);
    assert_eq!(loads.lines(), ["a"]);
}

#[tokio::test(start_paused = true)]
async fn interrupted_runs_resume_at_start_up_and_waiting_ones_stay_stored() {
    let (store, log, loads) = (MemoryStore::new(), Log::default(), Log::default());
    quick().durable(store.clone(), "waiting").await.unwrap();
    let hanging = log.clone();
    let first = Service::new(store.clone(), move |_, machine| {
        errand_at(machine, &hanging, Log::hang)
    });
    first.start("interrupted", fresh()).await.unwrap();
    settle().await;
    drop(first);
    settle().await;
    assert_eq!(log.lines(), ["started", "dropped, cancelled: true"]);

    serve(&service(store.clone(), &loads));
    settle().await;
    assert_eq!(loads.lines(), ["interrupted"]);
    assert_eq!(
        stored(&store, "interrupted").await.summary.states,
        ["Open", "Review"]
    );
}

#[tokio::test(start_paused = true)]
async fn a_request_outlives_its_runs_stay_in_memory() {
    let service = Service::new(MemoryStore::new(), |_, machine| {
        errand_at(machine, &(), async |(), call: Invocation| {
            ask(&call, "pay").await
        })
    });
    service.start("a", fresh()).await.unwrap();
    settle().await;
    assert_eq!(format!("{service:?}"), "Service<Errand>(0 runs in memory)");
    let run = service.get("a").await.unwrap();
    run.answer(&run.requests()[0].key, Answer::Approve)
        .await
        .unwrap();
    run.idle().await.unwrap();
    assert_eq!(
        run.read(|machine| machine.context().notes.clone())
            .await
            .unwrap(),
        ["pay approved"]
    );
}

#[tokio::test(start_paused = true)]
async fn an_error_pauses_a_runs_work_but_not_its_events_or_timers() {
    let (store, model) = (
        MemoryStore::new(),
        Scripted::from_fn(|_| Ok(Turn::call("send_event_Redo", "{}"))),
    );
    let judge = model.clone();
    let service = Service::new(store.clone(), move |_, machine| {
        Run::new(machine, ())
            .decide(judge.clone(), review)
            .call_limit(2)
    });
    let run = service.start("a", fresh()).await.unwrap();
    assert!(matches!(run.idle().await, Err(Error::Budget(_))));
    run.send(note("go on")).await.unwrap();
    assert!(matches!(run.idle().await, Err(Error::Budget(_))));
    assert_eq!(model.requests().len(), 4);
    run.wait_for(|machine| machine.to_string() == "Expired")
        .await
        .unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_timer_that_meets_a_full_disk_fires_once_there_is_room() {
    let store = Spy::default();
    let service = service(store.clone(), &Log::default());
    serve(&service);
    service
        .start("a", fresh())
        .await
        .unwrap()
        .idle()
        .await
        .unwrap();
    store.is_full.store(true, SeqCst);
    sleep(2 * REVIEW_WITHIN).await;
    assert_eq!(stored(&store, "a").await.summary.status, Status::Waiting);
    store.is_full.store(false, SeqCst);
    sleep(Duration::from_secs(11)).await;
    assert_eq!(stored(&store, "a").await.summary.states, ["Expired"]);
}

#[tokio::test(start_paused = true)]
async fn runs_are_listed_and_deleting_one_stops_it() {
    let (store, log) = (MemoryStore::new(), Log::default());
    quick().durable(store.clone(), "shop/1").await.unwrap();
    let hanging = log.clone();
    let service = Service::new(store, move |_, machine| {
        errand_at(machine, &hanging, Log::hang)
    });
    service.start("shop/2", fresh()).await.unwrap();
    settle().await;
    let ids = async |filter| {
        service
            .list(filter)
            .await
            .unwrap()
            .into_iter()
            .map(|run| run.id)
            .collect::<Vec<_>>()
    };
    assert_eq!(
        ids(Filter {
            status: Some(Status::Running),
            ..Filter::default()
        })
        .await,
        ["shop/2"]
    );
    assert_eq!(
        ids(Filter {
            state: Some("Review".into()),
            ..Filter::default()
        })
        .await,
        ["shop/1"]
    );

    assert!(service.delete("shop/2").await.unwrap());
    assert_eq!(log.lines(), ["started", "dropped, cancelled: true"]);
    assert!(!service.delete("shop/2").await.unwrap());
    assert_eq!(
        ids(Filter {
            prefix: Some("shop/".into()),
            ..Filter::default()
        })
        .await,
        ["shop/1"]
    );
}

#[tokio::test(start_paused = true)]
async fn streams_and_waits_end_when_a_services_run_finishes() {
    let service = service(MemoryStore::new(), &Log::default());
    let run = service.start("a", fresh()).await.unwrap();
    let (early, never) = (run.observe(), run.wait_for(|_| false));
    run.send(ErrandEvent::Cancel).await.unwrap();
    settle().await;
    for updates in [early, run.observe()] {
        timeout(REVIEW_WITHIN, updates.count()).await.unwrap();
    }
    for wait in [never.boxed(), run.wait_for(|_| false).boxed()] {
        let error = timeout(REVIEW_WITHIN, wait).await.unwrap().unwrap_err();
        assert!(
            error.to_string().contains("finished in Cancelled"),
            "{error}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_service_deletes_only_runs_of_its_own_machine() {
    let store = MemoryStore::new();
    quick().durable(store.clone(), "a").await.unwrap();
    let chats = crate::example::service::chats(store.clone(), Scripted::new([]).shared());
    assert!(matches!(
        chats.delete("a").await,
        Err(Error::OtherMachine { .. })
    ));
    assert!(matches!(chats.delete("a ").await, Err(Error::InvalidId(_))));
    assert_eq!(stored(&store, "a").await.summary.states, ["Open", "Review"]);
}

#[tokio::test(start_paused = true)]
async fn a_timer_set_elsewhere_fires_in_a_run_that_is_held_in_memory() {
    let store = MemoryStore::new();
    let service = Service::new(store.clone(), |_, machine| {
        errand_at(machine, &(), async |(), call: Invocation| {
            ask(&call, "pay").await
        })
    });
    serve(&service);
    let held = service.start("a", fresh()).await.unwrap();
    held.idle().await.unwrap();
    let mut elsewhere = quick().durable(store.clone(), "a");
    elsewhere
        .answer(&held.requests()[0].key, Answer::Approve)
        .await
        .unwrap();
    elsewhere.await.unwrap();
    let expired = held.wait_for(|machine| machine.is_finished());
    timeout(REVIEW_WITHIN.mul_f32(1.01), expired)
        .await
        .unwrap()
        .unwrap();
    assert_eq!(stored(&store, "a").await.summary.states, ["Expired"]);
}
