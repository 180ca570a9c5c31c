//! Three real processes serve one store, and a ledger outside it shows what they did.
//!
//! The tests on PostgreSQL need a server, so `.ci/postgres` runs them.
#![cfg(unix)]

mod audit;
mod fleet;
mod ledger;
mod measure;
mod order;
#[cfg(feature = "postgres")]
mod postgres;
#[cfg_attr(not(feature = "postgres"), expect(dead_code))]
mod proxy;
mod replica;
mod trial;

use fleet::Database;

/// Not a test: the other tests start this program again, and name this to make it a replica.
#[tokio::test]
#[ignore = "it is what the other tests' processes run"]
async fn be_a_replica() {
    if let Ok(settings) = std::env::var(replica::SETTINGS) {
        replica::main(serde_json::from_str(&settings).unwrap()).await;
    }
}

#[tokio::test]
async fn with_no_fault_no_effect_is_doubled_and_no_caller_sees_an_error() {
    trial::calm(Database::Sqlite).await;
}

#[tokio::test]
async fn faults_lose_nothing_repeat_no_finished_call_and_strand_no_run() {
    trial::faulty(Database::Sqlite).await;
}

#[tokio::test]
async fn the_work_of_a_killed_process_goes_on_before_its_lease_ends() {
    let a_day = std::time::Duration::from_secs(24 * 3600);
    measure::takeover(Database::Sqlite, Some(a_day)).await;
}
