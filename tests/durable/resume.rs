use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use agent_core::invocation::{Answer, Budget};
use agent_core::model::{ErrorKind, ModelError, Scripted, Turn};
use agent_core::run::store::{MemoryStore, Status, StoreError};
use agent_core::run::{Error, SendError};
use agent_core::{Failure, Invocation, Run};
use tokio::time::{advance, timeout};

use crate::errand::*;
use crate::spy::{Spy, stored};

fn choose(event: &str) -> Turn {
    Turn::call(format!("send_event_{event}"), "{}")
}

/// Drives the run until it hangs, then drops it.
async fn interrupt(run: Run<Errand>) {
    assert!(timeout(Duration::from_secs(10), run).await.is_err());
}

/// Hangs the first time, between its two sub-steps.
async fn two_steps(log: Log, call: Invocation) -> Result<String, Failure> {
    log.step(&call, "first").await?;
    call.send("tell", note("halfway")).await?;
    let hangs_once = |step: Invocation| async move {
        log.push(step.key());
        if log.lines().len() == 2 {
            std::future::pending::<()>().await;
        }
        Ok("second".to_owned())
    };
    call.step("second", &(), hangs_once).await
}

#[tokio::test(start_paused = true)]
async fn only_work_in_flight_runs_again_and_with_the_same_key() {
    let (store, log) = (MemoryStore::new(), Log::default());
    interrupt(errand(&log, two_steps).durable(store.clone(), "a")).await;
    assert_eq!(stored(&store, "a").await.summary.status, Status::Running);
    for _ in 0..2 {
        let idle = errand(&log, two_steps)
            .durable(store.clone(), "a")
            .await
            .unwrap();
        assert_eq!(idle.context().notes, ["halfway", "second"]);
    }
    assert_eq!(
        log.keys(),
        [
            "a/Working/1/first",
            "a/Working/1/second",
            "a/Working/1/second"
        ]
    );
    assert_eq!(log.lines()[1], log.lines()[2]);
    assert_eq!(stored(&store, "a").await.summary.status, Status::Waiting);
}

#[tokio::test(start_paused = true)]
async fn a_child_machine_resumes_where_it_was() {
    let (store, log) = (MemoryStore::new(), Log::default());
    let parent = || {
        let run = errand(&log, async |log: Log, call: Invocation| {
            Ok(errand(&log, two_steps)
                .within(&call)
                .await?
                .context()
                .notes
                .join(" "))
        });
        run.durable(store.clone(), "a")
    };
    interrupt(parent()).await;
    // This time the child's actor returns, and it is stopped 10 seconds into its timer.
    interrupt(parent()).await;
    let start = tokio::time::Instant::now();
    assert_eq!(parent().await.unwrap().context().notes, ["halfway second"]);
    assert_eq!(start.elapsed().as_secs(), 50);
    let key = |name| format!("a/Working/1/Errand/Working.1/{name}");
    assert_eq!(log.keys(), [key("first"), key("second"), key("second")]);
}

#[tokio::test(start_paused = true)]
async fn a_sub_step_replayed_with_other_input_stops_the_run() {
    let store = MemoryStore::new();
    let run = |input: u32| {
        let run = errand(&input, async |input, call: Invocation| {
            call.step("pay", &input, async |_| Ok(())).await?;
            std::future::pending().await
        });
        run.durable(store.clone(), "a")
    };
    interrupt(run(1)).await;
    let stopped = run(2).await.unwrap_err();
    assert!(matches!(stopped.error(), Error::SubStep(_)), "{stopped}");
    assert_eq!(stopped.machine().unwrap().context().retries, 0);
}

#[tokio::test(start_paused = true)]
async fn timers_keep_their_deadlines() {
    let store = MemoryStore::new();
    let deadline = quick()
        .durable(store.clone(), "a")
        .await
        .unwrap()
        .deadline();
    assert_eq!(stored(&store, "a").await.summary.deadline, deadline);
    advance(Duration::from_secs(40)).await;
    assert_eq!(
        quick()
            .durable(store.clone(), "a")
            .await
            .unwrap()
            .deadline(),
        deadline
    );
    advance(Duration::from_secs(40)).await;
    let late = quick()
        .durable(store.clone(), "a")
        .send(ErrandEvent::Approve)
        .await;
    assert!(matches!(late, Err(SendError::Refused { .. })));
    assert_eq!(stored(&store, "a").await.summary.states, ["Expired"]);
}

#[tokio::test(start_paused = true)]
async fn requests_carry_over_and_their_actor_waits_until_one_is_answered() {
    let (store, log) = (MemoryStore::new(), Log::default());
    let run = || {
        let run = errand(&log, async |log: Log, call: Invocation| {
            log.push("began");
            log.step(&call, "quote").await?;
            let (one, other) = tokio::try_join!(ask(&call, "one"), ask(&call, "other"))?;
            Ok(format!("{one}, {other}"))
        });
        run.durable(store.clone(), "a")
    };
    let requests = run().await.unwrap().requests();
    assert_eq!(stored(&store, "a").await.summary.status, Status::Waiting);
    assert_eq!(run().await.unwrap().requests(), requests);
    assert_eq!(log.keys(), ["began", "a/Working/1/quote"]);

    run()
        .answer(&requests[1].key, Answer::Deny("no".into()))
        .await
        .unwrap();
    assert_eq!(stored(&store, "a").await.summary.status, Status::Running);
    assert_eq!(run().await.unwrap().requests(), requests[..1]);
    run()
        .answer(&requests[0].key, Answer::Approve)
        .await
        .unwrap();
    assert_eq!(
        run().await.unwrap().context().notes,
        ["one approved, other denied"]
    );
    assert_eq!(log.keys(), ["began", "a/Working/1/quote", "began", "began"]);
}

#[tokio::test(start_paused = true)]
async fn budgets_and_the_call_limit_carry_over() {
    let store = MemoryStore::new();
    let model = Scripted::from_fn(|_| Ok(choose("Redo").with_usage(7, 3)));
    let run = || {
        quick()
            .decide(model.clone(), review)
            .durable(store.clone(), "a")
    };
    for _ in 0..2 {
        assert_eq!(run().call_limit(3).await.unwrap_err().spent().tokens(), 30);
    }
    let stopped = run()
        .budget(Budget::new().max_tokens(50))
        .await
        .unwrap_err();
    assert!(matches!(stopped.error(), Error::Budget(_)));
    assert_eq!(model.requests().len(), 5);
}

#[tokio::test(start_paused = true)]
async fn a_declined_decision_stays_declined_and_a_failed_one_is_asked_afresh() {
    let store = MemoryStore::new();
    let outage = Err(ModelError::new(ErrorKind::Server, "down"));
    let bad = || Ok(choose("Nothing"));
    let model = Scripted::from_results([bad(), outage, bad(), bad(), Ok(Turn::text("I pass."))]);
    let run = || {
        let run = quick().decide(model.clone(), |machine| {
            Some(review(machine)?.may_decline())
        });
        run.durable(store.clone(), "a")
    };
    run().await.unwrap_err();
    let stopped = run().await.unwrap_err();
    assert!(matches!(stopped.error(), Error::Decision(error) if error.attempts().len() == 3));
    assert_eq!(
        model.requests().len(),
        4,
        "the turn before the outage was kept"
    );
    for _ in 0..2 {
        assert_eq!(run().await.unwrap().to_string(), "Review");
    }
    assert_eq!(model.requests().len(), 5);
    assert_eq!(stored(&store, "a").await.summary.status, Status::Waiting);
}

#[tokio::test(start_paused = true)]
async fn a_decision_whose_prompt_was_edited_is_reported_once_and_then_asked_afresh() {
    let store = MemoryStore::new();
    let outage = Err(ModelError::new(ErrorKind::Server, "down"));
    let model = Scripted::from_results([Ok(choose("Nothing")), outage, Ok(choose("Approve"))]);
    let run = |text: &'static str| {
        let prompt = move |machine: &_| review(machine).map(|_| agent_core::Prompt::new(text));
        quick()
            .decide(model.clone(), prompt)
            .durable(store.clone(), "a")
    };
    run("old").await.unwrap_err();
    assert!(matches!(
        run("new").await.unwrap_err().error(),
        Error::SubStep(_)
    ));
    assert_eq!(run("new").await.unwrap().to_string(), "Approved");
}

#[tokio::test(start_paused = true)]
async fn nothing_is_started_shown_or_acknowledged_before_its_commit() {
    let (store, log) = (Spy::default(), Log::default());
    let run = errand(&log, async |log: Log, _| {
        log.push("ran");
        Ok(String::new())
    });
    let run = run.durable(store.clone(), "a").await.unwrap().resume();
    let (handle, mut updates) = (run.handle(), run.handle().observe());
    tokio::spawn(run.until_finished());
    store.is_slow.store(true, SeqCst);
    let mut sent = Box::pin(handle.send(ErrandEvent::Redo));
    let early = Duration::from_millis(400);
    assert!(timeout(early, &mut sent).await.is_err());
    assert!(timeout(early, updates.recv()).await.is_err());
    assert_eq!(log.lines().len(), 1);
    sent.await.unwrap();
    assert_eq!(
        stored(&store, "a").await.summary.states,
        ["Open", "Working"]
    );
}

#[tokio::test(start_paused = true)]
async fn a_failed_or_abandoned_commit_leaves_the_run_as_stored() {
    let store = Spy::default();
    let run = quick().durable(store.clone(), "a").await.unwrap().resume();
    store.is_full.store(true, SeqCst);
    let sent = run.handle().send(note("lost"));
    let stopped = run.await.unwrap_err();
    assert!(matches!(
        sent.await,
        Err(SendError::Failed(Error::Store(StoreError::Full)))
    ));
    assert_eq!(stopped.machine().unwrap().context().notes, ["done"]);

    store.is_full.store(false, SeqCst);
    store.is_slow.store(true, SeqCst);
    let mut run = stopped.resume();
    assert!(
        timeout(Duration::from_millis(1), run.send(note("abandoned")))
            .await
            .is_err()
    );
    run.send(note("kept")).await.unwrap();
    assert_eq!(run.await.unwrap().context().notes, ["done", "kept"]);
}

#[tokio::test(start_paused = true)]
async fn a_sub_step_that_finished_on_a_full_disk_is_not_paid_for_again() {
    let (store, log) = (Spy::default(), Log::default());
    let run = errand(
        &(store.clone(), log.clone()),
        async |(store, log): (Spy, Log), call: Invocation| {
            store.is_full.store(true, SeqCst);
            log.step(&call, "pay").await
        },
    );
    let stopped = run.durable(store.clone(), "a").await.unwrap_err();
    store.is_full.store(false, SeqCst);
    assert_eq!(stopped.resume().await.unwrap().context().notes, ["pay"]);
    assert_eq!(log.lines().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_host_event_that_panics_fails_alone() {
    let log = Log::default();
    let run = errand(&log, Log::hang).durable(MemoryStore::new(), "a");
    let handle = run.handle();
    tokio::spawn(run.until_finished());
    settle().await;
    let error = handle.send(ErrandEvent::Explode).await.unwrap_err();
    assert!(error.to_string().starts_with("a step panicked"), "{error}");
    assert!(matches!(error, SendError::Failed(Error::Poisoned(_))));
    handle.send(note("still here")).await.unwrap();
    assert_eq!(log.lines(), ["started"]);
}

#[tokio::test(start_paused = true)]
async fn numbers_come_back_exactly_or_are_refused() {
    let store = MemoryStore::new();
    let mut run = quick().durable(store.clone(), "a");
    let mut random = fastrand::Rng::with_seed(5);
    let edges = [f64::NAN, f64::INFINITY, -0.0, 5.0, f64::MAX, 5e-324];
    let mut kept = Vec::new();
    for number in edges
        .into_iter()
        .chain((0..400).map(|_| f64::from_bits(random.u64(..))))
    {
        let sent = run
            .send(ErrandEvent::Measure {
                number: Some(number),
            })
            .await;
        assert_eq!(
            !matches!(sent, Err(SendError::Failed(Error::Value(_)))),
            number.is_finite()
        );
        kept.extend(sent.map(|()| number.to_bits()));
    }
    let by_an_arm = run.send(ErrandEvent::Divide { by: 0.0 }).await;
    assert!(matches!(by_an_arm, Err(SendError::Failed(Error::Value(_)))));
    run.await.unwrap();
    let resumed = quick().durable(store, "a").await.unwrap();
    let numbers: Vec<_> = resumed
        .context()
        .numbers
        .iter()
        .map(|number| number.unwrap())
        .collect();
    assert_eq!(
        numbers.into_iter().map(f64::to_bits).collect::<Vec<_>>(),
        kept
    );
}

#[tokio::test(start_paused = true)]
async fn an_id_with_stray_space_is_refused_and_not_taken_as_a_new_run() {
    for id in ["", "a ", "a\n", &"a".repeat(513)] {
        let stopped = quick().durable(MemoryStore::new(), id).await.unwrap_err();
        assert!(matches!(stopped.error(), Error::InvalidId(_)) && stopped.machine().is_none());
    }
}

#[tokio::test(start_paused = true)]
async fn a_run_that_is_reloaded_at_random_ends_as_one_that_is_not() {
    for seed in 0..40 {
        let mut random = fastrand::Rng::with_seed(seed);
        let store = MemoryStore::new();
        let (mut plain, mut durable) = (quick(), quick().durable(store.clone(), "a"));
        for _ in 0..30 {
            let (kind, text) = (random.u8(..3), "x".repeat(random.usize(..1500)));
            let event = || {
                if kind == 0 {
                    ErrandEvent::Redo
                } else {
                    note(&text)
                }
            };
            assert_eq!(
                plain.send(event()).await.is_ok(),
                durable.send(event()).await.is_ok()
            );
            advance(Duration::from_secs(random.u64(..12))).await;
            if random.bool() {
                durable = quick().durable(store.clone(), "a");
            }
            if random.bool() {
                let (plain_idle, durable_idle) = (plain.await.unwrap(), durable.await.unwrap());
                assert_eq!(
                    plain_idle.snapshot(),
                    durable_idle.snapshot(),
                    "seed {seed}"
                );
                (plain, durable) = (plain_idle.resume(), durable_idle.resume());
            }
        }
    }
}
