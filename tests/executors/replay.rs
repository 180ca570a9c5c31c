//! Recorded sub-steps and fan-out.

use std::time::Duration;

use agent_core::invocation::{Budget, Halt, Spend};
use agent_core::model::Turn;
use agent_core::tool_loop::StopReason;
use agent_core::{Failure, Invocation, ToolLoop};
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::decisions::ClaimEvent::{self, Propose, SignOff};
use crate::driver::Driver;
use crate::fixtures::*;

#[tokio::test]
async fn sub_steps_are_found_by_name_and_their_failures_are_kept_too() {
    let (driver, log) = (Driver::new(), Log::default());
    for order in [["good", "bad"], ["bad", "good"]] {
        let call = driver.invocation();
        for name in order {
            let outcome = if name == "good" {
                Ok(1)
            } else {
                Err(Failure::new("no", "never"))
            };
            let work = async |step: Invocation| {
                log.push(step.key());
                outcome.clone()
            };
            assert_eq!(call.step(name, &(), work).await, outcome);
        }
    }
    assert_eq!(log.entries(), ["run/Working/1/good", "run/Working/1/bad"]);
}

#[test]
fn no_name_can_take_the_key_of_another() {
    let call = Invocation::keyed("k");
    let keys = [
        call.child("a"),
        call.child("a"),
        call.child("a#2"),
        call.child("b").child("c"),
        call.child("b/c"),
    ];
    assert_eq!(
        keys.each_ref().map(Invocation::key),
        ["k/a", "k/a#2", "k/a%232", "k/b/c", "k/b%2Fc"]
    );
}

#[tokio::test]
async fn a_replay_with_other_input_halts_and_the_order_of_keys_is_no_difference() {
    let driver = Driver::new();
    let step = async |input| {
        driver
            .drive(driver.invocation().step("s", &input, async |_| Ok(1)))
            .await
    };
    assert_eq!(step(json!({"a": 1, "b": 2})).await, Ok(Ok(1)));
    assert_eq!(step(json!({"b": 2, "a": 1})).await, Ok(Ok(1)));
    assert_eq!(
        step(json!({"a": 1, "b": 3})).await,
        Err(Halt::Diverged {
            key: "run/Working/1/s".into()
        })
    );
    assert_eq!(
        driver.state().records["run/Working/1/s"].digest,
        "6dc3bcc5ef30df8781b9f4775d2d718e",
        "stored runs depend on the digest"
    );
}

#[tokio::test]
async fn a_result_that_would_not_read_back_halts() {
    let driver = Driver::new();
    let halt = driver
        .drive(
            driver
                .invocation()
                .step("s", &(), async |_| Ok(Some(f64::NAN))),
        )
        .await;
    assert!(matches!(halt, Err(Halt::Recording { .. })) && driver.state().records.is_empty());
}

#[tokio::test]
async fn nothing_is_serialised_when_nothing_records() {
    #[derive(Debug, PartialEq, serde::Deserialize)]
    struct Touchy;
    impl serde::Serialize for Touchy {
        fn serialize<S: serde::Serializer>(&self, _: S) -> Result<S::Ok, S::Error> {
            panic!("serialised")
        }
    }
    let driver = Driver::new();
    driver.state().forgets = true;
    for call in [Invocation::new(), driver.invocation()] {
        assert_eq!(
            call.step("s", &Touchy, async |_| Ok(Touchy)).await,
            Ok(Touchy)
        );
        assert_eq!(
            call.fan_out([Touchy], 1, async |item, _| Ok(item)).await,
            [Ok(Touchy)]
        );
    }
}

#[tokio::test]
async fn a_loop_cut_off_at_any_record_ends_the_same_and_repeats_only_what_was_in_flight() {
    let turns = [
        say("a")
            .and_call("echo", r#"{"text": "b"}"#)
            .with_usage(5, 1),
        say("c").with_usage(7, 1),
    ];
    let whole = run(
        &ToolLoop::new().tools(echo(Log::default()).cost(0.5)),
        &script(turns.clone()),
    )
    .await;
    for room in 0..6 {
        let (driver, log, model) = (Driver::new(), Log::default(), script(turns.clone()));
        let tool_loop = ToolLoop::new().tools(echo(log.clone()).cost(0.5));
        let actor = async || {
            driver
                .drive(tool_loop.run(&model, "Go.", &driver.invocation()))
                .await
        };
        driver.state().room = Some(room);
        assert!(matches!(actor().await, Err(Halt::Recording { .. })));
        driver.state().room = None;
        assert_eq!(actor().await, Ok(Ok(whole.clone())));
        assert_eq!(log.entries().len() + model.requests().len(), 6 + 1);

        let mut recorded = Spend::default();
        driver
            .state()
            .records
            .values()
            .for_each(|record| recorded += record.spend);
        assert_eq!(recorded, whole.spend);
        let (spent, reported) = (driver.meter.spent(), driver.state().progress.len());
        assert_eq!(actor().await, Ok(Ok(whole.clone())));
        assert_eq!(
            (driver.meter.spent(), driver.state().progress.len()),
            (spent, reported),
            "a replay is free and silent"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_replay_stops_where_a_deadline_or_the_loops_own_budget_stopped_the_first_try() {
    let tool_loop = ToolLoop::new().tools(wait(Log::default()).polled());
    for tool_loop in [
        tool_loop.clone().deadline(Duration::from_secs(5)),
        tool_loop.budget(Budget::new().max_calls(3)),
    ] {
        let (driver, model) = (
            Driver::new(),
            script(vec![Turn::call("wait", r#"{"seconds": 2}"#); 9]),
        );
        let first = tool_loop
            .run(&model, "Go.", &driver.invocation())
            .await
            .unwrap();
        assert_ne!(first.stop, StopReason::Completed);
        assert_eq!(
            tool_loop
                .run(&model, "Go.", &driver.invocation())
                .await
                .unwrap(),
            first
        );
        assert_eq!(model.requests().len(), 3);
    }
}

#[tokio::test]
async fn what_a_loop_stores_grows_in_step_with_it() {
    let stored = async |rounds: usize| {
        let (driver, model) = (
            Driver::new(),
            script((0..rounds).map(|n| say(&format!("{n:>200}")))),
        );
        let tool_loop = ToolLoop::new().tools(echo(Log::default())).max_rounds(1000);
        tool_loop
            .run(&model, "Go.", &driver.invocation())
            .await
            .unwrap();
        serde_json::to_string(&driver.state().records)
            .unwrap()
            .len()
    };
    assert!(stored(200).await < 11 * stored(20).await);
}

#[tokio::test(start_paused = true)]
async fn a_fan_out_is_bounded_and_gives_each_item_its_result_in_order() {
    let began = Instant::now();
    let results = Invocation::new()
        .fan_out([5, 1, 2, 3], 2, async |seconds: u64, _| {
            sleep(Duration::from_secs(seconds)).await;
            if seconds == 2 {
                Err(Failure::new("two", ""))
            } else {
                Ok(began.elapsed().as_secs())
            }
        })
        .await;
    assert_eq!(results, [Ok(5), Ok(1), Err(Failure::new("two", "")), Ok(6)]);
}

#[tokio::test(start_paused = true)]
async fn a_fan_out_reports_each_result_as_it_arrives_and_once_over_a_resume() {
    let (driver, log) = (Driver::new(), Log::default());
    let actor = || {
        let work = |seconds: u32, _| {
            let wait = wait(log.clone());
            async move {
                wait.call(&json!({ "seconds": seconds }), &Invocation::new())
                    .await
            }
        };
        driver
            .invocation()
            .fan_out([9, 2, 1], 3, work)
            .report(|index, _| Propose {
                cents: index as u32,
            })
    };
    assert!(
        tokio::time::timeout(std::time::Duration::from_secs(5), actor())
            .await
            .is_err()
    );
    assert_eq!(actor().await, [Ok(json!(9)), Ok(json!(2)), Ok(json!(1))]);

    let events: Vec<ClaimEvent> = driver
        .state()
        .events
        .drain(..)
        .map(|event| *event.downcast().unwrap())
        .collect();
    assert_eq!(events, [2, 1, 0].map(|cents| Propose { cents }));
    assert_eq!(log.entries()[5..], ["begin 9", "end 9"]);
}

#[tokio::test]
async fn an_actor_cannot_send_a_host_event() {
    let driver = Driver::new();
    assert_eq!(
        driver
            .invocation()
            .send("sign", SignOff)
            .await
            .unwrap_err()
            .code,
        "host_event"
    );
    assert!(driver.state().events.is_empty());
}
