//! Actors as activities.

use std::time::Duration;

use agent_core::invocation::{Answer, Budget, Halt, Needs, Overspent, Progress};
use agent_core::model::{Scripted, Turn};
use agent_core::{Failure, Invocation, Run, Tool, ToolLoop};
use agent_temporal::{Error, Stop};
use serde_json::{Value, json};

use crate::errand::{Body, Errand, ErrandEvent, ErrandState, Log, errand, output};
use crate::server::{Queue, eventually};

#[tokio::test]
async fn an_err_goes_to_the_retry_arm_and_each_retry_has_a_new_key() {
    let queue = Queue::new().await;
    let (workflow, log) = errand(async |call, log| {
        log.add(call.key());
        Err(Failure::new("down", "no answer"))
    });
    let run = queue
        .temporal
        .start(&queue.name, Errand::default().start())
        .await
        .unwrap();
    let ended = queue.serve(workflow, run.until_finished()).await.unwrap();
    assert!(matches!(ended.state(), ErrandState::Failed { error } if error.code == "down"));
    let keys = [1, 2, 3].map(|visit| format!("{}/Working/{visit}", queue.name));
    assert_eq!(log.lines(), keys);
}

#[tokio::test]
async fn leaving_a_state_cancels_its_actor() {
    let queue = Queue::new().await;
    let (workflow, log) = errand(async |call, log| {
        log.add("began");
        tokio::spawn(async move {
            call.cancelled().await;
            log.add("cancelled");
        });
        std::future::pending().await
    });
    let run = queue
        .temporal
        .start(&queue.name, Errand::default().start())
        .await
        .unwrap();
    let test = async {
        eventually(|| !log.lines().is_empty()).await;
        run.send(ErrandEvent::Abort).await.unwrap();
        eventually(|| log.lines().len() > 1).await;
        assert!(matches!(
            run.idle().await.unwrap().state(),
            ErrandState::Parked
        ));
    };
    queue.serve(workflow, test).await;
    assert_eq!(log.lines(), ["began", "cancelled"]);
}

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
    let run = queue
        .temporal
        .start(&queue.name, Errand::default().start())
        .await
        .unwrap();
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
async fn an_actor_that_a_shutdown_interrupts_goes_on_in_the_next_worker() {
    let queue = Queue::new().await;
    let worker = |sticks: bool| {
        errand(move |call, log| async move {
            log.step(&call, "pay").await?;
            log.add(call.key());
            if sticks {
                std::future::pending().await
            }
            Ok("sent".to_owned())
        })
    };
    let run = queue
        .temporal
        .start(&queue.name, Errand::default().start())
        .await
        .unwrap();
    let (workflow, first) = worker(true);
    let hasty = queue.temporal.worker().register(workflow);
    let hasty = hasty.configure(|options| options.graceful_shutdown_period = Some(Duration::ZERO));
    hasty
        .run_until(eventually(|| first.lines().len() == 2))
        .await
        .unwrap();

    let (workflow, second) = worker(false);
    let ended = queue.serve(workflow, run.until_finished()).await.unwrap();
    assert_eq!((output(&ended), ended.context().retries), ("sent", 0));
    assert_eq!(second.lines(), first.lines()[1..]);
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
    let run = queue
        .temporal
        .start(&queue.name, Errand::default().start())
        .await
        .unwrap();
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
async fn an_actor_sends_an_event_once_and_never_a_host_event() {
    let queue = Queue::new().await;
    let (workflow, _) = errand(async |call, _| {
        let text = "half way".to_owned();
        call.send("note", ErrandEvent::Note { text }).await?;
        call.ask(Needs::Approval, "go_on", "Go on?", Value::Null)
            .await?;
        Ok(call
            .send("abort", ErrandEvent::Abort)
            .await
            .unwrap_err()
            .message)
    });
    let run = queue
        .temporal
        .start(&queue.name, Errand::default().start())
        .await
        .unwrap();
    let test = async {
        let requests = run.idle().await.unwrap().requests;
        run.answer(&requests[0].key, Answer::Approve).await.unwrap();
        run.until_finished().await.unwrap()
    };
    let ended = queue.serve_replaying(workflow, test).await;
    assert_eq!(output(&ended), "only the host may send Abort");
    assert_eq!(ended.context().notes, ["half way"]);
}

/// Calls `pay` until it has done so `times` times.
fn payer(times: usize, log: &Log) -> (Scripted, Tool) {
    let model_log = log.clone();
    let model = Scripted::from_fn(move |request| {
        model_log.add("turn");
        let paid = request.messages.len() / 2;
        let turn = match paid < times {
            true => Turn::call("pay", json!({ "cents": paid })),
            false => Turn::text("Paid."),
        };
        Ok(turn.with_usage(10, 5))
    });
    let log = log.clone();
    let pay = move |payment: serde_json::Map<String, Value>, _| {
        log.add(format!("pay {}", payment["cents"]));
        std::future::ready(Ok("done"))
    };
    (model, Tool::new("pay", "Pays.", pay))
}

#[tokio::test]
async fn an_approval_outlasts_its_worker_and_nothing_runs_twice() {
    let queue = Queue::new().await;
    let supervised = || {
        errand(async |call, log| {
            let (model, pay) = payer(1, &log);
            let agent = ToolLoop::new().tools(pay.needs_approval());
            Ok(agent.run(&model, "Pay.", &call).await?.text)
        })
    };
    let run = queue
        .temporal
        .start(&queue.name, Errand::default().start())
        .await
        .unwrap();
    let (workflow, log) = supervised();
    let requests = queue.serve(workflow, run.idle()).await.unwrap().requests;
    assert_eq!(log.lines(), ["turn"]);
    assert_eq!(
        (&*requests[0].name, &requests[0].arguments),
        ("pay", &json!({ "cents": 0 }))
    );

    let (workflow, log) = supervised();
    let test = async {
        let unknown = run.answer("another", Answer::Approve).await.unwrap_err();
        assert!(
            unknown.to_string().contains("no request `another`"),
            "{unknown}"
        );
        let edit = Answer::Edit(json!({ "cents": 7 }));
        run.answer(&requests[0].key, edit).await.unwrap();
        let again = run.answer(&requests[0].key, Answer::Approve).await;
        assert!(matches!(again, Err(Error::Refused(_))), "{again:?}");
        run.until_finished().await.unwrap()
    };
    let ended = queue.serve(workflow, test).await;
    assert_eq!(log.lines(), ["pay 7", "turn"]);
    assert_eq!((ended.spent.calls, ended.spent.tokens()), (2, 30));
}

#[tokio::test]
async fn requests_made_side_by_side_are_all_listed_and_answered_in_any_order() {
    let queue = Queue::new().await;
    let (workflow, _) = errand(async |call, _| {
        let ask = |name| call.ask(Needs::Result, name, name, Value::Null);
        let (first, second) = tokio::try_join!(ask("first"), ask("second"))?;
        Ok(format!("{first:?} {second:?}"))
    });
    let run = queue
        .temporal
        .start(&queue.name, Errand::default().start())
        .await
        .unwrap();
    let test = async {
        let requests = run.idle().await.unwrap().requests;
        let wrong = run
            .answer(&requests[0].key, Answer::Approve)
            .await
            .unwrap_err();
        assert!(wrong.to_string().contains("cannot be approved"), "{wrong}");
        for request in requests.into_iter().rev() {
            run.answer(&request.key, Answer::Deny(request.name))
                .await
                .unwrap();
        }
        run.until_finished().await.unwrap()
    };
    let ended = queue.serve(workflow, test).await;
    assert_eq!(output(&ended), r#"Deny("first") Deny("second")"#);
}

#[tokio::test]
async fn a_child_machine_asks_through_its_parent_and_repeats_nothing() {
    let queue = Queue::new().await;
    let (workflow, log) = errand(async |call, log| {
        let inner = move |call: Invocation| {
            let log = log.clone();
            async move {
                log.step(&call, "quote").await?;
                call.ask(Needs::Approval, "pay", "Pay?", Value::Null)
                    .await?;
                Ok("paid by the child".to_owned())
            }
        };
        let child = Run::new(Errand::default().start(), Body(inner));
        Ok(output(&child.within(&call).await?).to_owned())
    });
    let run = queue
        .temporal
        .start(&queue.name, Errand::default().start())
        .await
        .unwrap();
    let test = async {
        let requests = run.idle().await.unwrap().requests;
        run.answer(&requests[0].key, Answer::Approve).await.unwrap();
        run.until_finished().await.unwrap()
    };
    let ended = queue.serve(workflow, test).await;
    assert_eq!(output(&ended), "paid by the child");
    assert_eq!(log.lines(), ["quote"]);
}

#[tokio::test]
async fn a_fan_out_reports_each_item_to_the_machine_and_keeps_their_order() {
    let queue = Queue::new().await;
    let (workflow, _) = errand(async |call, _| {
        let squares = call.fan_out(0..20_u32, 20, async |number, _| Ok(number * number));
        let note = |index: usize, _: &_| ErrandEvent::Note {
            text: format!("{index:02}"),
        };
        let squares: Result<Vec<u32>, Failure> = squares.report(note).await.into_iter().collect();
        Ok(format!("{:?}", &squares?[..4]))
    });
    let run = queue
        .temporal
        .start(&queue.name, Errand::default().start())
        .await
        .unwrap();
    let ended = queue.serve(workflow, run.until_finished()).await.unwrap();
    let mut notes = ended.context().notes.clone();
    notes.sort();
    assert_eq!(
        notes,
        (0..20)
            .map(|index| format!("{index:02}"))
            .collect::<Vec<_>>()
    );
    assert_eq!(output(&ended), "[0, 1, 4, 9]");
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
    let run = queue
        .temporal
        .start(&queue.name, Errand::default().start())
        .await
        .unwrap();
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
async fn a_value_too_large_for_temporal_stops_the_run_and_is_not_paid_for_again() {
    let queue = Queue::new().await;
    let (workflow, log) = errand(async |call, log| {
        log.add("ran");
        let large = "x".repeat(3_000_000);
        match log.lines().len() {
            1 => Ok(large),
            _ => call.step("fetch", &(), async |_| Ok(large)).await,
        }
    });
    let run = queue
        .temporal
        .start(&queue.name, Errand::default().start())
        .await
        .unwrap();
    let test = async {
        let result = run.idle().await.unwrap_err();
        assert!(
            matches!(&result, Error::Stopped(Stop::Value(it)) if it.contains("1900000")),
            "{result}"
        );
        run.resume().await.unwrap();
        let step = run.idle().await.unwrap_err();
        assert!(
            matches!(step, Error::Stopped(Stop::SubStep(Halt::Recording { .. }))),
            "{step}"
        );
    };
    queue.serve(workflow, test).await;
    assert_eq!(log.lines(), ["ran", "ran"]);
}

#[tokio::test]
async fn records_larger_together_than_a_payload_are_all_recalled() {
    let queue = Queue::new().await;
    let (workflow, log) = errand(async |call, log| {
        let mut bytes = 0;
        for _ in 0..4 {
            let fetch = async |_| {
                log.add("fetch");
                Ok("x".repeat(700_000))
            };
            bytes += call.step("fetch", &(), fetch).await?.len();
        }
        call.ask(Needs::Approval, "go_on", "Go on?", Value::Null)
            .await?;
        Ok(bytes.to_string())
    });
    let run = queue
        .temporal
        .start(&queue.name, Errand::default().start())
        .await
        .unwrap();
    let test = async {
        let requests = run.idle().await.unwrap().requests;
        run.answer(&requests[0].key, Answer::Approve).await.unwrap();
        run.until_finished().await.unwrap()
    };
    let ended = queue.serve(workflow, test).await;
    assert_eq!((output(&ended), log.lines().len()), ("2800000", 4));
}
