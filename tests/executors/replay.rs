//! Recorded sub-steps and fan-out.

use std::time::Duration;

use agent_core::invocation::{Budget, Halt};
use agent_core::model::Turn;
use agent_core::run::Error;
use agent_core::run::store::{Commit, MemoryStore, Part, Store};
use agent_core::tool_loop::StopReason;
use agent_core::{Failure, Invocation, ToolLoop};
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::actor::{Actor, LenderEvent, entries};
use crate::fixtures::*;

fn is_a_record(entry: &str) -> bool {
    entry.starts_with(r#"{"record""#)
}

#[tokio::test]
async fn sub_steps_are_found_by_name_and_their_failures_are_kept_too() {
    let (store, log) = (MemoryStore::new(), Log::default());
    for order in [["good", "bad"], ["bad", "good"]] {
        let actor = Actor::durable(&store).await;
        for name in order {
            let outcome = if name == "good" {
                Ok(1)
            } else {
                Err(Failure::new("no", "never"))
            };
            let work = async |step: Invocation| {
                log.push(step.key().split_once('/').unwrap().1);
                outcome.clone()
            };
            assert_eq!(actor.call.step(name, &(), work).await, outcome);
        }
    }
    assert_eq!(log.entries(), ["Working/1/good", "Working/1/bad"]);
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
    let store = MemoryStore::new();
    let step = async |input| {
        let actor = Actor::durable(&store).await;
        actor
            .drive(actor.call.step("s", &input, async |_| Ok(1)))
            .await
    };
    assert_eq!(step(json!({"a": 1, "b": 2})).await.unwrap(), Some(Ok(1)));
    assert_eq!(step(json!({"b": 2, "a": 1})).await.unwrap(), Some(Ok(1)));
    let other = step(json!({"a": 1, "b": 3})).await;
    assert!(
        matches!(other, Err(Error::SubStep(Halt::Diverged { key })) if key.ends_with("/Working/1/s"))
    );
    assert!(
        entries(&store).await[1].contains("6dc3bcc5ef30df8781b9f4775d2d718e"),
        "stored runs depend on the digest"
    );
}

#[tokio::test]
async fn a_result_that_would_not_read_back_halts() {
    let store = MemoryStore::new();
    let actor = Actor::durable(&store).await;
    let step = actor.call.step("s", &(), async |_| Ok(Some(f64::NAN)));
    assert!(matches!(
        actor.drive(step).await,
        Err(Error::SubStep(Halt::Recording { .. }))
    ));
    assert!(!entries(&store).await.iter().any(|it| is_a_record(it)));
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
    let actor = Actor::in_memory().await;
    for call in [Invocation::new(), actor.call.clone()] {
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
    let play = async |store: &MemoryStore| {
        let (log, model) = (Log::default(), script(turns.clone()));
        let (actor, tools) = (Actor::durable(store).await, echo(log.clone()).cost(0.5));
        let ended = ToolLoop::new()
            .tools(tools)
            .run(&model, "Go.", &actor.call)
            .await;
        assert_eq!(
            (ended.unwrap().text, actor.call.spent()),
            (whole.text.clone(), whole.spend)
        );
        actor.run.send(LenderEvent::Nudge).await.unwrap();
        log.entries().len() + model.requests().len()
    };
    let store = MemoryStore::new();
    assert_eq!(play(&store).await, 6);
    let stored = store.read("run", Part::Journal).await.unwrap().unwrap();
    // A commit ends with its record, or with the spending that follows that.
    let ends = stored
        .entries
        .iter()
        .enumerate()
        .filter(|(_, it)| is_a_record(it));
    let ends =
        ends.map(|(at, _)| at + 1 + usize::from(stored.entries[at + 1].starts_with(r#"{"spent""#)));
    for (length, left) in ends.zip((0..6).rev()) {
        let (cut, mut summary) = (MemoryStore::new(), stored.summary.clone());
        summary.length = length as u64;
        summary.lease = agent_core::run::store::Lease::Free;
        let mut commit = Commit::new(summary);
        commit.entries = stored.entries[..length].to_vec();
        cut.commit(commit).await.unwrap();
        assert_eq!(play(&cut).await, left);

        let reports = async || {
            entries(&cut)
                .await
                .iter()
                .filter(|it| it.starts_with(r#"{"progress""#))
                .count()
        };
        let reported = reports().await;
        assert_eq!(
            (play(&cut).await, reports().await),
            (0, reported),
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
        let (store, model) = (
            MemoryStore::new(),
            script(vec![Turn::call("wait", r#"{"seconds": 2}"#); 9]),
        );
        let first = tool_loop
            .run(&model, "Go.", &Actor::durable(&store).await.call)
            .await
            .unwrap();
        assert_ne!(first.stop, StopReason::Completed);
        assert_eq!(
            tool_loop
                .run(&model, "Go.", &Actor::durable(&store).await.call)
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
        let (store, model) = (
            MemoryStore::new(),
            script((0..rounds).map(|n| say(&format!("{n:>200}")))),
        );
        let actor = Actor::start(|run| run.call_limit(1000).durable(store.clone(), "run")).await;
        let tool_loop = ToolLoop::new().tools(echo(Log::default())).max_rounds(1000);
        tool_loop.run(&model, "Go.", &actor.call).await.unwrap();
        entries(&store).await.concat().len()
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
    let (store, log) = (MemoryStore::new(), Log::default());
    let work = |seconds: u32, _| {
        let wait = wait(log.clone());
        async move {
            wait.call(&json!({ "seconds": seconds }), &Invocation::new())
                .await
        }
    };
    let play = async || {
        let actor = Actor::durable(&store).await;
        let each = actor.call.fan_out([9, 2, 1], 3, work);
        let results = each.report(|item, _| LenderEvent::Heard { item }).await;
        (
            results,
            actor
                .run
                .read(|it| it.context().heard.clone())
                .await
                .unwrap(),
        )
    };
    tokio::time::timeout(Duration::from_secs(5), play())
        .await
        .unwrap_err();
    assert_eq!(
        play().await,
        (
            vec![Ok(json!(9)), Ok(json!(2)), Ok(json!(1))],
            vec![2, 1, 0]
        )
    );
    assert_eq!(log.entries()[5..], ["begin 9", "end 9"]);
}

#[tokio::test]
async fn an_actor_cannot_send_a_host_event() {
    let actor = Actor::in_memory().await;
    let sent = actor.call.send("nudge", LenderEvent::Nudge).await;
    assert_eq!(sent.unwrap_err().code, "host_event");
}
