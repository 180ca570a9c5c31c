//! What only a worker or an operator does: cancelling, resuming, and losing activities.

use std::time::Duration;

use agent_core::ToolLoop;
use agent_core::invocation::{Answer, Budget, Needs, Overspent, Progress};
use agent_core::model::{ErrorKind, ModelError, Scripted};
use agent_temporal::{Error, Stop, Workflow};
use serde_json::Value;
use temporalio_common::protos::temporal::api::history::v1::history_event::Attributes;

use crate::machines::{
    Errand, Log, Pair, Review, ReviewState, choose, errand, judged_by, output, pair, payer,
};
use crate::server::{Queue, eventually, patiently};

#[tokio::test]
async fn cancelling_a_run_ends_it_and_its_actor() {
    let queue = Queue::new().await;
    let (workflow, log) = errand(async |call, log| {
        log.add("began");
        tokio::spawn(async move {
            call.cancelled().await;
            log.add("cancelled");
        });
        std::future::pending().await
    });
    let run = queue.start(Errand::default().start()).await;
    let test = async {
        eventually(|| !log.lines().is_empty()).await;
        run.cancel().await.unwrap();
        eventually(|| log.lines().len() > 1).await;
        run.until_finished().await.unwrap_err()
    };
    let error = queue.serve(workflow, test).await;
    assert!(
        matches!(&error, Error::Ended { reason, .. } if reason.contains("cancelled")),
        "{error}"
    );
}

#[tokio::test]
async fn an_answer_that_reaches_a_worker_together_with_its_request_is_taken() {
    let queue = Queue::new().await;
    let asker = || {
        errand(async |call, log| {
            log.add("began");
            // By then its worker is stopping, and takes no more of the workflow's tasks.
            tokio::time::sleep(Duration::from_secs(2)).await;
            let answer = call.ask(Needs::Approval, "clerk", "clerk", Value::Null);
            Ok(format!("{:?}", answer.await?))
        })
    };
    let run = queue.start(Errand::default().start()).await;
    let (workflow, log) = asker();
    (queue.serve(workflow, eventually(|| !log.lines().is_empty()))).await;

    let (key, sender) = (format!("{}/Working/1/clerk", run.id()), run.clone());
    let answered = tokio::spawn(async move { sender.answer(&key, Answer::Approve).await });
    tokio::time::sleep(Duration::from_secs(1)).await;
    let test = async {
        answered.await.unwrap().unwrap();
        run.until_finished().await.unwrap()
    };
    let ended = queue.serve(asker().0, test).await;
    assert_eq!(output(&ended), "Approve");
}

#[tokio::test]
async fn a_panic_stops_the_run_and_resuming_repeats_no_sub_step() {
    let queue = Queue::new().await;
    let (workflow, log) = errand(async |call, log| {
        log.step(&call, "pay").await?;
        log.add("tried");
        assert!(log.lines().len() > 2, "out of ink");
        Ok("printed".to_owned())
    });
    let run = queue.start(Errand::default().start()).await;
    let test = async {
        let error = run.until_finished().await.unwrap_err();
        assert!(
            error
                .to_string()
                .starts_with("the actor `work` panicked: out of ink"),
            "{error}"
        );
        run.resume().await.unwrap();
        run.until_finished().await.unwrap()
    };
    let ended = queue.serve_replaying(workflow, test).await;
    assert_eq!((output(&ended), ended.context().retries), ("printed", 0));
    assert_eq!(log.lines(), ["pay", "tried", "tried"]);
}

#[tokio::test]
async fn a_spent_budget_stops_the_run_past_the_retry_arm_until_it_is_raised() {
    let queue = Queue::new().await;
    let (workflow, log) = errand(async |call, log| {
        let (model, pay) = payer(3, &log);
        Ok(ToolLoop::new()
            .tools(pay)
            .run(&model, "Pay.", &call)
            .await?
            .text)
    });
    let results = Log::default();
    let seen = results.clone();
    let workflow = workflow
        .budget(Budget::new().max_tokens(30))
        .observe(move |key, progress| {
            if let Progress::ToolResult { .. } = progress {
                seen.add(key.split('/').next().unwrap());
            }
        });
    let run = queue.start(Errand::default().start()).await;
    let test = async {
        let error = run.idle().await.unwrap_err();
        let overspent = Overspent::Tokens {
            limit: 30,
            spent: 30,
        };
        assert!(
            matches!(&error, Error::Stopped(Stop::Budget(it)) if *it == overspent),
            "{error}"
        );
        run.resume_with(Budget::new().max_tokens(60)).await.unwrap();
        run.until_finished().await.unwrap()
    };
    let ended = queue.serve(workflow, test).await;
    assert_eq!(
        log.lines(),
        ["turn", "pay 0", "turn", "pay 1", "turn", "pay 2", "turn"]
    );
    assert_eq!((ended.spent.tokens(), ended.context().retries), (60, 0));
    assert_eq!(results.lines(), [queue.name.as_str(); 3]);
}

#[tokio::test]
async fn resuming_after_an_outage_asks_again_and_keeps_the_turns_before_it() {
    let queue = Queue::new().await;
    let down = Err(ModelError::new(ErrorKind::Server, "it is down"));
    let model = Scripted::from_results([Ok(choose("Publish")), down, Ok(choose("Approve"))]);
    let run = queue.start(Review::default().start()).await;
    let test = async {
        let error = run.idle().await.unwrap_err();
        assert!(error.to_string().contains("it is down"), "{error}");
        run.resume().await.unwrap();
        run.until_finished().await.unwrap()
    };
    let ended = queue
        .serve_replaying(judged_by(model.clone()).workflow(), test)
        .await;
    assert!(matches!(ended.state(), ReviewState::Approved));
    let asked = model.requests();
    assert_eq!((asked.len(), ended.spent.calls), (3, 3));
    assert_eq!(asked[2].messages, asked[1].messages);
}

#[tokio::test]
async fn resuming_after_bad_replies_begins_the_decision_anew() {
    let queue = Queue::new().await;
    let model = Scripted::new(["Publish", "Publish", "Publish", "Approve"].map(choose));
    let run = queue.start(Review::default().start()).await;
    let test = async {
        let error = run.idle().await.unwrap_err();
        assert!(
            matches!(error, Error::Stopped(Stop::Decision(_))),
            "{error}"
        );
        run.resume().await.unwrap();
        run.until_finished().await.unwrap()
    };
    let ended = queue
        .serve_replaying(judged_by(model.clone()).workflow(), test)
        .await;
    assert!(matches!(ended.state(), ReviewState::Approved));
    assert_eq!(model.requests()[3].messages.len(), 1);
}

#[tokio::test]
async fn a_lower_budget_on_the_next_worker_does_not_change_what_a_run_has_done() {
    let queue = Queue::new().await;
    let reviser = |calls| {
        let model = Scripted::from_fn(|_| Ok(choose("Revise")));
        judged_by(model)
            .budget(Budget::new().max_calls(calls))
            .workflow()
    };
    let run = queue.start(Review::default().start()).await;
    queue
        .serve_replaying(reviser(3), run.idle())
        .await
        .unwrap_err();
    let status = queue
        .serve(reviser(1), run.wait_for(|_| true))
        .await
        .unwrap();
    assert_eq!((status.context().revisions, status.spent.calls), (3, 3));
}

#[tokio::test]
async fn the_workflow_hears_of_each_lost_activity_and_waits_longer_before_the_next() {
    let queue = Queue::new().await;
    let run = queue.start(Errand::default().start()).await;
    for _ in 0..2 {
        let (workflow, log) = errand(async |_, log| {
            log.add("began");
            std::future::pending().await
        });
        let hasty = queue.worker(workflow).configure(|options| {
            (
                options.graceful_shutdown_period,
                options.max_cached_workflows,
            ) = (Some(Duration::ZERO), 0);
        });
        hasty
            .run_until(eventually(|| !log.lines().is_empty()))
            .await
            .unwrap();
    }
    let (workflow, _) = errand(async |_, _| Ok("sent".to_owned()));
    let ended = queue.serve(workflow, run.until_finished()).await.unwrap();
    assert_eq!((output(&ended), ended.context().retries), ("sent", 0));
    let told = |event| match event {
        Attributes::ActivityTaskScheduledEventAttributes(it) => Some(it.activity_id),
        Attributes::TimerStartedEventAttributes(it) => {
            Some(format!("{} s", it.start_to_fire_timeout?.seconds))
        }
        _ => None,
    };
    let events = Vec::from_iter(queue.history(run.id()).await.into_iter().filter_map(told));
    assert_eq!(
        events,
        ["Working/1", "1 s", "Working/1", "2 s", "Working/1"]
    );
}

#[tokio::test]
async fn an_activity_that_an_operator_fails_is_stopped() {
    let queue = Queue::new().await;
    let (workflow, log) = errand(async |_, log| {
        log.add("began");
        std::future::pending().await
    });
    let run = queue.start(Errand::default().start()).await;
    let test = async {
        eventually(|| !log.lines().is_empty()).await;
        let fail = [
            "activity",
            "fail",
            "-w",
            run.id(),
            "--activity-id",
            "Working/1",
        ];
        queue.command(&fail).await.unwrap();
        run.idle().await.unwrap_err()
    };
    let error = queue.serve(workflow, test).await;
    assert!(
        matches!(error, Error::Stopped(Stop::Activity(_))),
        "{error}"
    );
}

agent_core::machine!(
    pub struct Payment {}

    pub enum PaymentEvent {}

    pub trait PaymentActors {
        async fn pay(&self);
    }

    #[initial]
    fn Paying() {
        match pay().await {
            () => Paid,
        }
        match event {
            after!(Duration::from_secs(20)) => TimedOut,
        }
    }

    #[terminal]
    fn Paid();

    #[terminal]
    fn TimedOut();
);

/// It returns just after its worker has stopped taking workflow tasks.
impl PaymentActors for Log {
    async fn pay(&self) {
        self.add("began");
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

#[tokio::test]
async fn a_result_that_came_in_time_beats_a_timeout_that_waited_with_it_for_a_worker() {
    let (queue, log) = (Queue::new().await, Log::default());
    let run = queue.start(Payment {}.start()).await;
    let workflow = || Workflow::<Payment>::new(log.clone());
    queue
        .serve_replaying(workflow(), eventually(|| !log.lines().is_empty()))
        .await;
    let has_fired = |it: &_| matches!(it, Attributes::TimerFiredEventAttributes(_));
    patiently(async {
        while !queue.history(run.id()).await.iter().any(has_fired) {
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
    })
    .await;
    let ended = queue.serve(workflow(), run.until_finished()).await.unwrap();
    assert!(matches!(ended.state(), PaymentState::Paid));
}

#[tokio::test]
async fn a_worker_that_must_replay_sees_the_last_result_before_a_new_update() {
    let queue = Queue::new().await;
    let (setup, log) = pair(async |is_left, call, log| {
        if !is_left {
            eventually(|| !log.lines().is_empty()).await;
        }
        let asked = call.ask(Needs::Approval, "go_on", "Go on?", Value::Null);
        format!("{:?}", asked.await)
    });
    let run = queue.start(Pair::default().start()).await;
    let test = async {
        // Two workflow tasks in a row take a result that starts nothing.
        // A worker with no cache can drop queries that come together, so this reads the history.
        let has_ended = |it: &_| matches!(it, Attributes::ActivityTaskCompletedEventAttributes(_));
        while !queue.history(run.id()).await.iter().any(has_ended) {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        log.add("the left one has asked");
        let requests = run.idle().await.unwrap().requests;
        run.answer(&requests[1].key, Answer::Approve).await
    };
    queue.serve_replaying(setup.workflow(), test).await.unwrap();
}
