//! Outages, damage and abandoned calls, and how runs get past them.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use agent_core::Invocation;
use agent_core::run::store::{Filter, MemoryStore, Store, StoreError};
use agent_core::run::{Error, History, HostEvents, Service};
use agent_core::sqlite::SqliteStore;
use futures::FutureExt;
use tokio::time::{sleep, timeout};

use crate::errand::*;
use crate::service::{serve, service};
use crate::spy::{Spy, stored};
use crate::stores::tampered;

#[tokio::test(start_paused = true)]
async fn an_interrupted_run_that_cannot_be_read_at_start_up_is_resumed_later() {
    let store = Spy::default();
    quick()
        .durable(store.clone(), "a")
        .send(note(""))
        .await
        .unwrap();
    store.is_unreadable.store(true, SeqCst);
    serve(&service(store.clone(), &Log::default()));
    sleep(Duration::from_secs(15)).await;
    store.is_unreadable.store(false, SeqCst);
    sleep(Duration::from_secs(12)).await;
    assert_eq!(stored(&store, "a").await.summary.states, ["Open", "Review"]);
}

#[tokio::test(start_paused = true)]
async fn a_services_run_carries_on_after_its_store_was_out_of_reach() {
    let store = Spy::default();
    let service = Service::new(store.clone(), |_, machine| {
        errand_at(machine, &(), async |(), _| {
            sleep(Duration::from_secs(2)).await;
            Ok(String::new())
        })
    });
    serve(&service);
    settle().await;
    service.start("a", fresh()).await.unwrap();
    for is_down in [true, false] {
        store.is_full.store(is_down, SeqCst);
        store.is_unreadable.store(is_down, SeqCst);
        sleep(Duration::from_secs(15)).await;
    }
    assert_eq!(stored(&store, "a").await.summary.states, ["Open", "Review"]);
}

#[tokio::test]
async fn a_run_whose_summary_is_damaged_stops_no_listing_and_can_be_deleted() {
    for damage in ["states = '['", "status = 'lost'", "version = -1"] {
        let sql = format!("UPDATE runs SET {damage} WHERE id = 'a'");
        let (_folder, path) = tampered(&sql).await;
        let runs = service(SqliteStore::open(path).await.unwrap(), &Log::default());
        assert_eq!(runs.list(Filter::default()).await.unwrap().len(), 2);
        let state = Some("Review".into());
        let in_review = runs
            .list(Filter {
                state,
                ..Filter::default()
            })
            .await;
        assert_eq!(in_review.unwrap().pop().unwrap().id, "b");
        let loaded = runs.get("a").await;
        assert!(matches!(
            loaded,
            Err(Error::Store(StoreError::Damaged { .. }))
        ));
        assert!(runs.delete("a").await.unwrap());
    }
}

#[tokio::test]
async fn a_write_that_was_abandoned_does_not_race_the_next_load() {
    let (_folder, path) = tampered("").await;
    let store = SqliteStore::open(&path).await.unwrap();
    let mut run = quick().durable(store.clone(), "a").await.unwrap().resume();
    // While this holds the file, the write can be neither finished nor called off.
    let holder = rusqlite::Connection::open(&path).unwrap();
    holder.execute_batch("BEGIN IMMEDIATE").unwrap();
    assert!(run.send(note("abandoned")).now_or_never().is_none());
    drop(run);

    let mut run = quick().durable(store, "a");
    let release = async {
        sleep(Duration::from_millis(100)).await;
        drop(holder);
    };
    tokio::join!(run.send(note("next")), release).0.unwrap();
    assert_eq!(
        run.await.unwrap().context().notes[2..],
        ["abandoned", "next"]
    );
}

#[tokio::test(start_paused = true)]
async fn a_run_has_no_key_of_a_deleted_one_with_its_id() {
    let (store, log) = (MemoryStore::new(), Log::default());
    let run = || {
        let run = errand(&log, async |log: Log, call: Invocation| {
            log.step(&call, "pay").await
        });
        run.durable(store.clone(), "a")
    };
    for is_forked in [false, true, false] {
        run().await.unwrap();
        let history = History::<Errand>::read(&store, "a").await.unwrap();
        store.delete("a").await.unwrap();
        settle().await;
        if is_forked {
            history
                .fork(0, &store, "a", HostEvents::Refuse)
                .await
                .unwrap();
        }
    }
    let keys = log.lines();
    assert!(
        keys[0] != keys[1] && keys[1] != keys[2] && keys[0] != keys[2],
        "{keys:?}"
    );
}

#[tokio::test(start_paused = true)]
async fn waits_that_were_given_up_do_not_pile_up_in_a_waiting_run() {
    let run = errand(&Log::default(), Log::hang);
    let (handle, witness) = (run.handle(), std::sync::Arc::new(()));
    tokio::spawn(run.until_finished());
    for _ in 0..1000 {
        let held = witness.clone();
        let never = handle.wait_for(move |_| std::sync::Arc::strong_count(&held) == 0);
        timeout(Duration::from_secs(1), never).await.unwrap_err();
    }
    assert!(std::sync::Arc::strong_count(&witness) < 20);
}

#[tokio::test(start_paused = true)]
async fn through_any_outages_a_keyed_event_counts_once_and_the_run_gets_to_its_end() {
    for seed in 0..150 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (store, log) = (Spy::default(), Log::default());
        let work = async |log: Log, call: Invocation| {
            for name in ["quote", "pay"] {
                sleep(Duration::from_secs(3)).await;
                log.step(&call, name).await?;
                call.send(name, note(name)).await?;
            }
            Ok("done".to_owned())
        };
        let shared = log.clone();
        let service = Service::new(store.clone(), move |_, it| errand_at(it, &shared, work));
        let serving = serve(&service);
        let mut held = Some(service.start("a", fresh()).await.unwrap());
        let mut acknowledged = BTreeSet::new();
        for _ in 0..20 {
            for fault in [&store.is_full, &store.is_unreadable, &store.is_slow] {
                fault.store(random.u8(..3) == 0, SeqCst);
            }
            let key = random.u8(..8).to_string();
            let sent = async { service.get("a").await?.send_once(&key, note(&key)).await };
            let patience = Duration::from_millis(random.u64(1..2500));
            if let Ok(Ok(_)) = timeout(patience, sent).await {
                acknowledged.insert(key);
            }
            held.take_if(|_| random.u8(..8) == 0);
            sleep(Duration::from_millis(random.u64(..2000))).await;
        }
        for fault in [&store.is_full, &store.is_unreadable, &store.is_slow] {
            fault.store(false, SeqCst);
        }
        sleep(2 * REVIEW_WITHIN).await;
        serving.abort();

        let history = History::<Errand>::read(&store, "a").await.unwrap();
        let ended = history.verify().unwrap();
        assert_eq!(ended.to_string(), "Expired", "seed {seed}");
        let notes = &ended.context().notes;
        let distinct = BTreeSet::from_iter(notes.clone());
        acknowledged.extend(["quote", "pay", "done"].map(String::from));
        assert!(
            distinct.len() == notes.len() && distinct.is_superset(&acknowledged),
            "seed {seed}: {notes:?}"
        );
        assert_eq!(BTreeSet::from_iter(log.lines()).len(), 2, "seed {seed}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_commit_whose_reply_is_lost_counts_once_and_its_sender_is_told_that_it_does() {
    let (store, log) = (Spy::default(), Log::default());
    store.loses_replies.store(true, SeqCst);
    let run = errand(&log, async |log: Log, call: Invocation| {
        log.step(&call, "pay").await
    });
    let mut run = run.durable(store.clone(), "a");
    run.send(note("once")).await.unwrap();
    assert_eq!(run.await.unwrap().context().notes, ["once", "pay"]);
    let history = History::<Errand>::read(&store, "a").await.unwrap();
    assert_eq!((history.steps().count(), log.lines().len()), (2, 1));
}

#[tokio::test(start_paused = true)]
async fn events_that_come_while_the_store_is_busy_share_a_commit_and_fail_alone() {
    let store = Spy::default();
    let run = errand(&Log::default(), Log::hang).durable(store.clone(), "a");
    let handle = run.handle();
    let events = [
        note("a"),
        ErrandEvent::Explode,
        ErrandEvent::Approve,
        note("b"),
    ];
    let sends = events.map(|event| handle.send(event));
    tokio::spawn(run.until_finished());
    let sent = futures::future::join_all(sends).await;
    assert_eq!(
        sent.iter().map(Result::is_ok).collect::<Vec<_>>(),
        [true, false, false, true]
    );
    assert_eq!(store.commits.load(SeqCst), 2, "the base, and the steps");
    let history = History::<Errand>::read(&store, "a").await.unwrap();
    assert_eq!(history.verify().unwrap().context().notes, ["a", "b"]);
}
