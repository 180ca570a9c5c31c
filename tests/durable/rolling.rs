//! Processes with two versions of a machine, side by side on one store.

use std::time::Duration;

use agent_core::Run;
use agent_core::run::store::{MemoryStore, Status};
use agent_core::run::{Error, SendError, Service};
use tokio::time::sleep;

use crate::errand::{Log, settle};
use crate::spy::stored;

macro_rules! release {
    ($module:ident, $version:literal, $($event:ident),+) => {
        mod $module {
            use super::*;

            agent_core::machine!(
                #[machine(version = $version)]
                #[derive(Default)]
                pub struct Job {
                    pub events: u32,
                }

                #[host]
                pub enum JobEvent {
                    $($event),+
                }

                pub trait JobActors {
                    async fn work(&self);
                }

                #[initial]
                fn Open() {
                    #[initial]
                    fn Working() {
                        match work().await {
                            () => Resting,
                        }
                    }

                    fn Resting() {
                        match event {
                            after!(Duration::from_secs(60)) => Done,
                        }
                    }

                    match event {
                        $($event => ctx.events += 1),+
                    }
                }

                #[terminal]
                fn Done();
            );

            impl JobActors for Log {
                async fn work(&self) {
                    self.push($version);
                    sleep(Duration::from_secs(10)).await;
                }
            }

            pub fn service(store: &MemoryStore, log: &Log) -> Service<Job> {
                let log = log.clone();
                let make = move |_: &str, machine| Run::new(machine, log.clone());
                Service::new(store.clone(), make).migrate(|_| Ok(()))
            }
        }
    };
}

release!(old, 1, Poke);
release!(new, 2, Poke, Prod);

#[tokio::test(start_paused = true)]
async fn reading_never_migrates_and_the_old_process_goes_on() {
    let (store, log) = (MemoryStore::new(), Log::default());
    let (old, new) = (old::service(&store, &log), new::service(&store, &log));
    let run = old.start("a", old::Job::default().start()).await.unwrap();
    for events in 0..3 {
        let seen = new.get("a").await.unwrap().read(|it| it.context().events);
        assert_eq!(seen.await.unwrap(), events);
        run.send(old::JobEvent::Poke).await.unwrap();
        sleep(Duration::from_secs(6)).await;
    }
    assert_eq!(stored(&store, "a").await.summary.version, 1);
    assert_eq!(log.lines(), ["1"]);
}

#[tokio::test(start_paused = true)]
async fn an_old_process_leaves_a_migrated_run_to_the_new_ones() {
    let (store, log) = (MemoryStore::new(), Log::default());
    let (old, new) = (old::service(&store, &log), new::service(&store, &log));
    let serving = old.clone();
    tokio::spawn(async move { serving.serve().await });
    let run = old.start("a", old::Job::default().start()).await.unwrap();
    run.idle().await.unwrap();
    let migrated = new.get("a").await.unwrap();
    migrated.send(new::JobEvent::Poke).await.unwrap();
    drop(migrated);
    let sent = run.send(old::JobEvent::Poke).await;
    assert!(
        matches!(sent, Err(SendError::Failed(Error::Version { .. }))),
        "{sent:?}"
    );
    sleep(Duration::from_secs(100)).await;
    assert_eq!(stored(&store, "a").await.summary.status, Status::Waiting);

    tokio::spawn(async move { new.serve().await });
    settle().await;
    assert_eq!(stored(&store, "a").await.summary.status, Status::Finished);
}

#[tokio::test(start_paused = true)]
async fn an_event_that_only_the_new_version_has_waits_for_the_old_ones_call() {
    let (store, log) = (MemoryStore::new(), Log::default());
    let (old, new) = (old::service(&store, &log), new::service(&store, &log));
    old.start("a", old::Job::default().start()).await.unwrap();
    settle().await;
    let run = new.get("a").await.unwrap();
    run.send(new::JobEvent::Poke).await.unwrap();
    assert_eq!(stored(&store, "a").await.summary.version, 1);
    run.send(new::JobEvent::Prod).await.unwrap();
    let seen = run.read(|it| (it.to_string(), it.context().events)).await;
    assert_eq!(seen.unwrap(), ("Resting".into(), 2));
    assert_eq!(log.lines(), ["1"]);
}
