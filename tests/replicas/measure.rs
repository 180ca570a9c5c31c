//! The figures in `docs/stores.md`. They are printed and not judged:
//! `.ci/postgres measure:: --nocapture`.

use std::time::{Duration, Instant, SystemTime};

use agent_core::run::store::{Commit, Status, Summary};
use futures::StreamExt;
use tokio::time::sleep;

use crate::fleet::{Database, Fleet};
use crate::ledger::{self, Line};
use crate::replica::Request;
use crate::trial::FOR_EVER;

const DATABASES: &[Database] = &[
    Database::Sqlite,
    #[cfg(feature = "postgres")]
    Database::Postgres,
];
const DAY: Duration = Duration::from_secs(24 * 3600);

async fn until_effects(fleet: &Fleet, count: usize) {
    let began = Instant::now();
    let is_effect = |(_, line): &(u64, Line)| matches!(line, Line::Effect { .. });
    while ledger::read(&fleet.ledger)
        .into_iter()
        .filter(is_effect)
        .count()
        < count
    {
        assert!(began.elapsed() < FOR_EVER, "the work did not go on");
        sleep(Duration::from_millis(5)).await;
    }
}

/// The time from the kill of a process in the middle of a call until another makes that call.
pub async fn takeover(database: Database, lease: Option<Duration>) -> Duration {
    let fleet = Fleet::start(database, 3, lease, 100 * DAY).await;
    let (owner, run) = (&fleet.replicas[0], "order".into());
    owner.ask(Request::Start { run }).await.unwrap();
    until_effects(&fleet, 1).await;
    if lease.is_none() {
        // Anywhere between two renewals.
        sleep(Duration::from_millis(fastrand::u64(..5000))).await;
    }
    let killed = Instant::now();
    owner.seize().await.kill().await;
    until_effects(&fleet, 2).await;
    killed.elapsed()
}

#[tokio::test]
#[ignore = "a measurement"]
async fn the_time_from_a_kill_to_the_takeover() {
    for &database in DATABASES {
        let mut times = futures::future::join_all((0..5).map(|_| takeover(database, None))).await;
        times.sort();
        println!("{database:?}: taken over after {times:.2?}");
    }
}

#[tokio::test]
#[ignore = "a measurement"]
async fn the_queries_of_an_idle_service_with_100_000_waiting_runs() {
    for &database in DATABASES {
        let fleet = Fleet::start(database, 1, None, DAY).await;
        let (store, replica) = (fleet.store().await, &fleet.replicas[0]);
        // None is loaded, so their summaries are enough. Every other one has a timer.
        let add = async |number: u32| {
            let mut run = Summary::default();
            (run.id, run.machine) = (number.to_string(), "Order".into());
            run.deadline = (number.is_multiple_of(2)).then(|| SystemTime::now() + DAY);
            (run.status, run.due) = (Status::Waiting, run.deadline);
            store.commit(Commit::new(run)).await.unwrap();
        };
        (futures::stream::iter(0..100_000).for_each_concurrent(1000, add)).await;
        let sent = || replica.proxy.as_ref().map(|it| it.requests());
        let (before, seconds) = ((replica.calls().await, sent()), 10);
        sleep(Duration::from_secs(seconds)).await;
        let calls = replica.calls().await - before.0;
        let sent = sent().zip(before.1).map(|(now, before)| now - before);
        println!(
            "{database:?}: in {seconds} s, {calls} calls of the store and {sent:?} queries sent"
        );
    }
}
