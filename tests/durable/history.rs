use agent_core::Invocation;
use agent_core::invocation::{DecidedBy, Progress};
use agent_core::machine::Move;
use agent_core::model::{Scripted, Turn};
use agent_core::run::store::MemoryStore;
use agent_core::run::{Error, History, HostEvents, Source, Update};
use futures::StreamExt;

use crate::errand::*;

async fn read(store: &MemoryStore, id: &str) -> History<Errand> {
    History::read(store, id).await.unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_history_replays_what_observers_saw_with_each_decisions_attempts() {
    let store = MemoryStore::new();
    let replies = [
        Turn::text("Hmm.").with_usage(5, 1),
        Turn::call("send_event_Approve", "{}"),
    ];
    let run = quick()
        .decide(Scripted::new(replies), review)
        .durable(store.clone(), "a");
    let updates = run.handle().observe();
    run.await.unwrap();
    let history = read(&store, "a").await;

    let mut replay = history.replay().unwrap();
    let mut replayed = vec![(replay.at(), replay.moves())];
    while replay.advance().unwrap().is_some() {
        replayed.push((replay.at(), replay.moves()));
    }
    let seen = updates.filter_map(async |update| match update {
        Update::Transition(step) => Some((step.at, step.moves)),
        _ => None,
    });
    assert_eq!(replayed, seen.collect::<Vec<(_, Vec<Move>)>>().await);

    let sources: Vec<_> = history
        .steps()
        .map(|step| (step.source, step.event()))
        .collect();
    assert_eq!(
        sources,
        [
            (Source::Actor, None),
            (Source::Decision(DecidedBy::Model), Some("Approve"))
        ]
    );
    let reports: Vec<_> = history.reports(2).map(|report| &report.progress).collect();
    use Progress::{Decided, Offered, Rejected, Turn as Asked};
    assert!(
        matches!(reports[..], [Offered { .. }, Asked { spend, .. }, Rejected(_), Asked { .. }, Decided { .. }] if spend.tokens() == 6),
        "{reports:?}"
    );
    assert_eq!(
        [0, 1, 3, 9].map(|step| history.reports(step).count()),
        [0; 4]
    );
    assert_eq!(history.machine_at(1).unwrap().to_string(), "Review");
    assert!(matches!(
        history.machine_at(3),
        Err(Error::NoSuchStep { last: 2, .. })
    ));
}

#[tokio::test(start_paused = true)]
async fn a_live_run_has_a_history_too() {
    let store = MemoryStore::new();
    let run = errand(&Log::default(), Log::hang).durable(store.clone(), "a");
    let handle = run.handle();
    tokio::spawn(run.until_finished());
    handle.send(note("now")).await.unwrap();
    assert_eq!(
        read(&store, "a").await.verify().unwrap().context().notes,
        ["now"]
    );
}

#[tokio::test(start_paused = true)]
async fn a_fork_has_its_own_keys_and_needs_consent_to_inherit_a_host_event() {
    let (store, log) = (MemoryStore::new(), Log::default());
    let run = |id| {
        let run = errand(&log, async |log: Log, call: Invocation| {
            log.step(&call, "pay").await
        });
        run.durable(store.clone(), id)
    };
    let mut original = run("a");
    original.send(note("shared")).await.unwrap();
    original
        .send(ErrandEvent::Measure { number: None })
        .await
        .unwrap();
    original.await.unwrap();
    let history = read(&store, "a").await;

    history
        .fork(1, &store, "b", HostEvents::Refuse)
        .await
        .unwrap();
    let refused = history.fork(2, &store, "c", HostEvents::Refuse).await;
    assert!(
        matches!(refused, Err(Error::InheritsHostEvent { step: 2, event }) if event == "Measure")
    );
    history
        .fork(2, &store, "c", HostEvents::Inherit)
        .await
        .unwrap();
    let taken = history.fork(0, &store, "a", HostEvents::Refuse).await;
    assert!(matches!(taken, Err(Error::Exists(_))));
    let of_a_fork = read(&store, "c")
        .await
        .fork(2, &store, "d", HostEvents::Refuse)
        .await;
    assert!(matches!(of_a_fork, Err(Error::InheritsHostEvent { .. })));

    for (id, numbers) in [("b", 0), ("c", 1)] {
        let fork = run(id).await.unwrap();
        assert_eq!(fork.context().notes, ["shared", "pay"]);
        assert_eq!(fork.context().numbers.len(), numbers);
    }
    assert_eq!(
        log.keys(),
        ["a/Working/1/pay", "b/Working/1/pay", "c/Working/1/pay"]
    );
    assert_eq!(read(&store, "a").await.summary(), history.summary());
}

#[tokio::test(start_paused = true)]
async fn a_fork_keeps_what_was_spent_up_to_its_step() {
    let store = MemoryStore::new();
    let reply = |event| Turn::call(format!("send_event_{event}"), "{}").with_usage(7, 3);
    let run = quick().decide(Scripted::new(["Redo", "Approve"].map(reply)), review);
    run.durable(store.clone(), "a").await.unwrap();
    let history = read(&store, "a").await;
    history
        .fork(2, &store, "b", HostEvents::Refuse)
        .await
        .unwrap();
    let fork = quick().durable(store, "b").await.unwrap();
    assert_eq!(fork.spent().tokens(), 10);
}
