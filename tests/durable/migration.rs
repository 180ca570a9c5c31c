use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use agent_core::run::store::MemoryStore;
use agent_core::run::{Error, History, HostEvents, Migration};
use agent_core::{Failure, Invocation, Run};

use crate::errand::{Log, quick, settle};
use crate::spy::{Spy, copy_of, stored};

/// Declares one release of a machine named `Tab`.
macro_rules! release {
    ($module:ident, $version:literal, $total:ident, $charging:ident, $limit:literal, $($event:ident)?, $($state:tt)*) => {
        mod $module {
            use agent_core::{Failure, Invocation};

            agent_core::machine!(
                #[machine(version = $version)]
                #[derive(Default)]
                pub struct Tab {
                    pub $total: u32,
                    pub remarks: String,
                }

                pub enum TabEvent {
                    Add { amount: u32, remark: String },
                    $($event,)?
                }

                pub trait TabActors {
                    async fn charge(&self, _call: &Invocation) -> Result<(), Failure> {
                        Ok(())
                    }
                }

                #[initial]
                fn Open() {
                    match event {
                        Add { amount, remark } if amount <= $limit => {
                            ctx.$total += amount;
                            ctx.remarks += &remark;
                        }
                        Add { .. } => $charging,
                        $($event => Frozen,)?
                    }
                }

                $($state)*

                fn $charging() {
                    match charge().await {
                        _ => Closed,
                    }
                }

                #[terminal]
                fn Closed();
            );

            #[allow(dead_code, reason = "not every release is sent events")]
            pub fn add(amount: u32, remark: &str) -> TabEvent {
                TabEvent::Add { amount, remark: remark.into() }
            }
        }
    };
}

release!(first, 1, dollars, Charging, 50,,);
release!(
    with_a_new_state,
    1,
    dollars,
    Charging,
    50,
    Freeze,
    #[terminal]
    fn Frozen();
);
release!(with_another_guard, 1, dollars, Charging, 15,,);
release!(second, 2, cents, Billing, 5000,,);

async fn first_run(store: &MemoryStore, remark: &str) -> Run<first::Tab> {
    let mut run = Run::new(first::Tab::default().start(), ()).durable(store.clone(), "a");
    run.send(first::add(10, remark)).await.unwrap();
    run.send(first::add(20, "")).await.unwrap();
    run
}

fn second_run(store: &MemoryStore) -> Run<second::Tab> {
    Run::new(second::Tab::default().start(), ()).durable(store.clone(), "a")
}

fn to_cents(old: &mut Migration) -> Result<(), Failure> {
    let cents = |dollars: &serde_json::Value| dollars.as_u64().map(|dollars| dollars * 100).into();
    old.snapshot.context["cents"] = cents(&old.snapshot.context["dollars"]);
    for step in old.steps() {
        step.input["event"]["amount"] = cents(&step.input["event"]["amount"]);
    }
    old.rename_state("Charging", "Billing");
    Ok(())
}

#[tokio::test]
async fn a_new_state_does_not_stop_a_resume() {
    let store = MemoryStore::new();
    drop(first_run(&store, "").await);
    for store in [copy_of(&store, "a", String::clone).await, store] {
        let mut run = Run::new(with_a_new_state::Tab::default().start(), ()).durable(store, "a");
        run.send(with_a_new_state::TabEvent::Freeze).await.unwrap();
        assert_eq!(run.await.unwrap().context().dollars, 30);
    }
}

#[tokio::test]
async fn verify_names_the_step_that_an_edit_would_change_and_a_resume_keeps_it() {
    let store = MemoryStore::new();
    drop(first_run(&store, "").await);
    let history = History::<with_another_guard::Tab>::read(&store, "a").await;
    let error = history.unwrap().verify().unwrap_err();
    assert!(matches!(error, Error::Diverged { step: 2, .. }), "{error}");
    assert!(
        error
            .to_string()
            .contains("took [Open --Add--] and now takes [Open --Add--> Charging]")
    );

    let resumed = Run::new(with_another_guard::Tab::default().start(), ()).durable(store, "a");
    let resumed = resumed.await.unwrap();
    assert_eq!(
        (&*resumed.to_string(), resumed.context().dollars),
        ("Open", 30)
    );
}

#[tokio::test]
async fn a_migration_writes_a_new_base_once_and_keeps_the_old_entries() {
    // With the long remark there is a checkpoint, and the second step comes after it.
    for remark in [String::new(), "x".repeat(10_000)] {
        let store = MemoryStore::new();
        drop(first_run(&store, &remark).await);
        let before = stored(&store, "a").await.entries;
        let mut run = second_run(&store).migrate(to_cents);
        run.send(second::add(5, "")).await.unwrap();
        assert_eq!(second_run(&store).await.unwrap().context().cents, 3005);

        let after = stored(&store, "a").await;
        assert!(after.summary.version == 2 && after.entries.starts_with(&before));
        let history = History::<second::Tab>::read(&store, "a").await.unwrap();
        assert_eq!(
            (
                history.steps().count(),
                history.verify().unwrap().context().cents
            ),
            (3, 3005)
        );
        assert!(matches!(
            history.machine_at(1),
            Err(Error::NoSuchStep { first: 2, .. })
        ));
    }
}

#[tokio::test]
async fn a_run_that_is_not_migrated_says_why_and_is_left_alone() {
    let store = MemoryStore::new();
    drop(first_run(&store, "").await);
    let before = stored(&store, "a").await;
    let runs = [
        (second_run(&store), "give `migrate` a hook"),
        (
            second_run(&store).migrate(|_| Ok(())),
            "missing field `cents`",
        ),
        (
            second_run(&store).migrate(|_| Err(Failure::new("old", "too old"))),
            "too old",
        ),
        (
            second_run(&store).migrate(|_| panic!("oops")),
            "the migration panicked: oops",
        ),
    ];
    for (run, expected) in runs {
        let error = run.await.unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
    let other = quick().durable(store.clone(), "a").await.unwrap_err();
    assert!(matches!(other.error(), Error::OtherMachine { machine, .. } if machine == "Tab"));
    assert_eq!(stored(&store, "a").await, before);

    second_run(&store).migrate(to_cents).await.unwrap();
    let older = Run::new(first::Tab::default().start(), ())
        .durable(store, "a")
        .await
        .unwrap_err();
    assert!(matches!(
        older.error(),
        Error::Version {
            stored: 2,
            current: 1,
            ..
        }
    ));
}

impl first::TabActors for Log {
    async fn charge(&self, call: &Invocation) -> Result<(), Failure> {
        self.step(call, "reserve").await?;
        std::future::pending().await
    }
}

impl second::TabActors for Log {
    async fn charge(&self, call: &Invocation) -> Result<(), Failure> {
        self.step(call, "reserve").await?;
        self.step(call, "capture").await.map(drop)
    }
}

#[tokio::test(start_paused = true)]
async fn work_in_flight_keeps_its_key_when_its_state_is_renamed() {
    let (store, log) = (MemoryStore::new(), Log::default());
    let mut run = Run::new(first::Tab::default().start(), log.clone()).durable(store.clone(), "a");
    run.send(first::add(99, "")).await.unwrap();
    tokio::select! {
        outcome = run => panic!("{outcome:?}"),
        () = settle() => {}
    }
    let run = Run::new(second::Tab::default().start(), log.clone()).durable(store, "a");
    assert!(run.migrate(to_cents).await.unwrap().is_finished());
    assert_eq!(log.keys(), ["a/Charging/1/reserve", "a/Charging/1/capture"]);
}

mod timed {
    agent_core::machine!(
        #[machine(version = 2)]
        #[derive(Default)]
        pub struct Tab {
            pub dollars: u32,
            pub remarks: String,
        }

        pub enum TabEvent {}

        #[initial]
        fn Open() {
            match event {
                after!(std::time::Duration::from_secs(60)) => Closed,
            }
        }

        #[terminal]
        fn Closed();
    );
}

#[tokio::test(start_paused = true)]
async fn a_timer_that_a_migration_adds_counts_from_the_migration() {
    let store = MemoryStore::new();
    drop(first_run(&store, "").await);
    let run = Run::new(timed::Tab::default().start(), ()).durable(store.clone(), "a");
    let run = run.migrate(|old| {
        old.snapshot.started += 1;
        old.snapshot
            .pending
            .push(serde_json::from_value(serde_json::json!({
                "id": old.snapshot.started,
                "state": "Open",
                "targets": ["Closed"],
                "job": {"timer": {"after": {"secs": 60, "nanos": 0}}},
            }))?);
        Ok(())
    });
    let start = tokio::time::Instant::now();
    assert!(run.until_finished().await.unwrap().is_finished());
    assert_eq!(start.elapsed().as_secs(), 60);
}

#[tokio::test]
async fn renaming_a_state_renames_it_where_pending_work_leads() {
    let store = MemoryStore::new();
    let mut run = first_run(&store, "").await;
    run.send(first::add(99, "")).await.unwrap();
    let run = second_run(&store).migrate(|old| {
        old.rename_state("Closed", "Settled");
        Err(old.snapshot.pending[0].targets.join(" ").into())
    });
    let error = run.await.unwrap_err().to_string();
    assert!(error.ends_with("Settled"), "{error}");
}

#[tokio::test]
async fn a_fork_is_migrated_from_where_it_stands() {
    let store = MemoryStore::new();
    drop(first_run(&store, "").await);
    let history = History::<first::Tab>::read(&store, "a").await.unwrap();
    let forks = MemoryStore::new();
    history
        .fork(1, &forks, "a", HostEvents::Refuse)
        .await
        .unwrap();
    let run = second_run(&forks).migrate(|old| {
        old.snapshot.context["cents"] = (old.snapshot.context["dollars"].as_u64())
            .map(|it| it * 100)
            .into();
        Ok(())
    });
    assert_eq!(run.await.unwrap().context().cents, 1000);
}

#[tokio::test(start_paused = true)]
async fn a_migration_whose_write_fails_or_is_dropped_is_made_again_from_the_stored_run() {
    for setback in ["a failed send", "a failed await", "a dropped send"] {
        let store = Spy::default();
        drop(first_run(&store.inner, "").await);
        let run = Run::new(second::Tab::default().start(), ()).durable(store.clone(), "a");
        let mut run = run.migrate(to_cents);
        let fault = match setback {
            "a dropped send" => &store.is_slow,
            _ => &store.is_full,
        };
        fault.store(true, SeqCst);
        if setback == "a failed await" {
            run = run.await.unwrap_err().resume();
        } else {
            let sent = tokio::time::timeout(Duration::from_millis(1), run.send(second::add(1, "")));
            assert!(!matches!(sent.await, Ok(Ok(()))), "{setback}");
        }
        fault.store(false, SeqCst);
        run.send(second::add(5, "")).await.unwrap();
        let stored = second_run(&store.inner).await.unwrap();
        assert_eq!(stored.context().cents, 3005, "{setback}");
    }
}
