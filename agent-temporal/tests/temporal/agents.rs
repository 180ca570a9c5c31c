//! What only Temporal can do to a declared agent: queue its calls, and begin a new history.

use agent_core::invocation::{Answer, Budget, Progress};
use agent_core::model::{Scripted, Turn};
use agent_core::{Machine, Run};
use agent_temporal::temporalio_sdk::runtime::worker_tuner::{FixedSizeSlotSupplier, TunerHolder};
use agent_temporal::{Error, Stop, Workflow};
use serde_json::json;

use crate::bank::{Bank, BankEvent, BankModel, Teller, asked, outline, paying, say};
use crate::server::{Queue, eventually, patiently};

#[tokio::test]
async fn a_worker_whose_model_is_not_bound_does_not_start() {
    let queue = Queue::new().await;
    let workflow = Workflow::<Bank>::new(Teller::default()).model(Scripted::new([]));
    let error = queue
        .worker(workflow)
        .run_until(async {})
        .await
        .unwrap_err();
    let advice = "call `.model_for(BankModel::Cheap, ..)` on its `Workflow`";
    assert!(error.to_string().contains(advice), "{error}");
}

#[tokio::test]
async fn calls_that_act_each_run_once_over_many_histories() {
    let (queue, teller) = (Queue::new().await, Teller::default());
    let turns = (1..=30).map(|cents| paying("pay", cents));
    let script = Scripted::new(turns.chain([Turn::text("Paid.")]));
    let run = queue.start(asked("Pay.")).await;
    let status = queue
        .serve(teller.setup(&script).workflow(), run.idle())
        .await
        .unwrap();
    assert_eq!((status.context().paid, status.context().in_doubt), (465, 0));
    assert_eq!(
        (teller.log.lines().len(), script.requests().len()),
        (31, 31)
    );
    assert!(queue.has_continued_as_new(run.id()).await);
}

/// A bank whose model has called `pay`, which has yet to return.
async fn about_to_pay() -> Machine<Bank> {
    let (teller, script) = (Teller::default(), Scripted::new([paying("pay", 5)]));
    teller.hold("pay 5");
    let run = Run::new(asked("Pay."), teller.clone()).model(script.clone());
    let run = run.model_for(BankModel::Cheap, script);
    let handle = run.handle();
    let snapshot = async {
        teller.reaches("pay 5").await;
        handle.read(|it| it.snapshot().unwrap()).await.unwrap()
    };
    tokio::select! {
        snapshot = snapshot => Machine::restore(snapshot).unwrap(),
        _ = run.until_finished() => panic!("the call returned"),
    }
}

#[tokio::test]
async fn a_call_that_waited_for_a_worker_meets_its_guard_again() {
    let (queue, teller) = (Queue::new().await, Teller::default());
    let script = Scripted::new([Turn::text("Busy."), Turn::text("It is frozen.")]);
    let slots = FixedSizeSlotSupplier::new;
    let one_at_a_time = TunerHolder::builder()
        .activity_task_slot_supplier(slots(1))
        .workflow_task_slot_supplier(slots(10))
        .local_activity_task_slot_supplier(slots(1))
        .nexus_task_slot_supplier(slots(1));
    let worker = queue.worker(teller.setup(&script).workflow());
    let worker = worker.configure(|options| options.tuner = one_at_a_time.build().into());
    teller.hold("say Busy.");
    let other = format!("{}-other", queue.name);
    queue.temporal.start(&other, asked("Talk.")).await.unwrap();
    let test = async {
        teller.reaches("say Busy.").await;
        let run = queue.start(about_to_pay().await).await;
        assert!(!run.wait_for(|_| true).await.unwrap().is_idle);
        run.send(BankEvent::Freeze).await.unwrap();
        teller.release();
        run.idle().await.unwrap()
    };
    let status = patiently(worker.run_until(test)).await.unwrap();
    assert_eq!(teller.log.lines(), ["say Busy.", "say It is frozen."]);
    assert_eq!((status.context().paid, status.context().in_doubt), (0, 0));
}

#[tokio::test]
async fn a_turn_that_ends_after_its_interrupt_is_void_and_leaves_no_trace() {
    let (queue, teller) = (Queue::new().await, Teller::default());
    teller.hold("say Too late.");
    let mut setup = teller.setup(&Scripted::new([Turn::text("Too late.")]));
    let seen = setup.observe();
    let run = queue.start(asked("Talk.")).await;
    let voids = || {
        seen.lock()
            .unwrap()
            .iter()
            .filter(|it| it.progress == Progress::Void)
            .count()
    };
    let test = async {
        teller.reaches("say Too late.").await;
        run.send(BankEvent::Interrupt).await.unwrap();
        teller.release();
        // One is from the workflow, and one from the activity, for what it streamed since.
        eventually(|| voids() == 2).await;
        run.idle().await.unwrap()
    };
    let status = queue.serve_replaying(setup.workflow(), test).await;
    assert_eq!((outline(&status), voids()), (vec!["Talk.".to_owned()], 2));
    let seen = seen.lock().unwrap();
    assert!(
        seen.iter()
            .all(|it| it.key.starts_with(&format!("{}/Serving/1", run.id())))
    );
}

#[tokio::test]
async fn a_conversation_counts_toward_the_machines_size_and_a_full_one_stays_open() {
    let (queue, teller) = (Queue::alone().await, Teller::default());
    let script = Scripted::new([
        Turn::call("read", json!({ "bytes": 60_000 })),
        Turn::text("Hello."),
    ]);
    let run = queue.start(asked(&"x".repeat(1_870_000))).await;
    let test = async {
        let error = run.idle().await.unwrap_err();
        assert!(
            matches!(&error, Error::Stopped(Stop::Value(why)) if why.contains("the limit is 1900000")),
            "{error}"
        );
        let error = run.send(say(&"x".repeat(60_000))).await.unwrap_err();
        assert!(
            matches!(&error, Error::Refused(why) if why.contains("the limit is 1900000")),
            "{error}"
        );
        assert_eq!(run.status().await.unwrap().context().chat.len(), 2);
        run.send(BankEvent::Forget).await.unwrap();
        run.send(say("Hello?")).await.unwrap();
        run.idle().await.unwrap()
    };
    let status = queue.serve(teller.setup(&script).workflow(), test).await;
    assert_eq!(outline(&status), ["Hello?", "Hello."]);
}

#[tokio::test]
async fn a_spent_budget_holds_a_turn_back_and_cuts_off_a_call_that_has_begun() {
    let (queue, teller) = (Queue::new().await, Teller::default());
    let script = Scripted::new([Turn::call("delegate", "{}"), Turn::text("I will check.")]);
    let calls = |most| Budget::new().max_calls(most);
    let workflow = teller.setup(&script).budget(calls(0)).workflow();
    let run = queue.start(asked("Open one.")).await;
    let is_overspent = async || matches!(run.idle().await, Err(Error::Stopped(Stop::Budget(_))));
    let test = async {
        assert!(is_overspent().await && script.requests().is_empty());
        run.resume_with(calls(1)).await.unwrap();
        let request = run.idle().await.unwrap().requests.remove(0);
        run.answer(&request.key, Answer::Approve).await.unwrap();
        assert!(is_overspent().await);
        run.resume_with(calls(9)).await.unwrap();
        run.idle().await.unwrap()
    };
    let status = queue.serve_replaying(workflow, test).await;
    assert_eq!(outline(&status)[2..], ["!unknown_outcome", "I will check."]);
    assert_eq!(teller.log.lines(), ["prepare", "say I will check."]);
}
