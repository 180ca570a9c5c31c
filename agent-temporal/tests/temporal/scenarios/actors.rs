//! Actors: their keys, their results, what stops them and what restarts them.

use std::time::Duration;

use agent_core::invocation::{Answer, Needs};
use agent_core::run::Stop;
use agent_core::{Failure, Invocation, Run};
use serde_json::Value;
use tokio::sync::Semaphore;

use super::{Driven, Driver};
use crate::drivers::View;
use crate::machines::{
    Body, Errand, ErrandEvent, ErrandState, Log, Pair, PairEvent, doing, output, pair,
};
use crate::server::eventually;

#[tokio::test]
async fn an_err_goes_to_the_retry_arm_and_each_retry_has_a_new_key() {
    let (setup, log) = doing(async |call, log| {
        log.add(call.key().split_once('/').unwrap().1);
        Err(Failure::new("down", "no answer"))
    });
    let ended = Driven::start(Errand::default().start(), setup)
        .await
        .finished()
        .await;
    assert!(matches!(ended.machine.state(), ErrandState::Failed { error } if error.code == "down"));
    assert_eq!(log.lines(), ["Working/1", "Working/2", "Working/3"]);
}

#[tokio::test]
async fn leaving_a_state_cancels_its_actor() {
    let (setup, log) = doing(async |call, log| {
        log.add("began");
        tokio::spawn(async move {
            call.cancelled().await;
            log.add("cancelled");
        });
        std::future::pending().await
    });
    let run = Driven::start(Errand::default().start(), setup).await;
    eventually(|| !log.lines().is_empty()).await;
    run.send(ErrandEvent::Abort).await;
    eventually(|| log.lines().len() > 1).await;
    assert!(matches!(
        run.idle().await.unwrap().machine.state(),
        ErrandState::Parked
    ));
    assert_eq!(log.lines(), ["began", "cancelled"]);
}

#[tokio::test]
async fn the_result_of_an_earlier_visit_does_not_land_on_a_later_one() {
    let gate = std::sync::Arc::new(Semaphore::new(0));
    let waits = gate.clone();
    let (setup, log) = doing(move |call, log| {
        let gate = waits.clone();
        async move {
            log.add("began");
            let _passed = gate.acquire().await;
            Ok(call.key().split_once('/').unwrap().1.to_owned())
        }
    });
    let run = Driven::start(Errand::default().start(), setup).await;
    eventually(|| log.lines().len() == 1).await;
    run.send(ErrandEvent::Again).await;
    gate.add_permits(1);
    assert_eq!(output(&run.finished().await.machine), "Working/2");
}

#[tokio::test]
async fn an_actor_that_a_restart_interrupts_goes_on_with_its_key_and_its_sub_steps() {
    let (setup, log) = doing(async |call, log| {
        log.step(&call, "pay").await?;
        log.add(call.key());
        if log.lines().len() == 2 {
            std::future::pending().await
        }
        Ok("sent".to_owned())
    });
    let mut run = Driven::start(Errand::default().start(), setup).await;
    eventually(|| log.lines().len() == 2).await;
    run.restart(Duration::ZERO).await;
    let ended = run.finished().await.machine;
    assert_eq!((output(&ended), ended.context().retries), ("sent", 0));
    let lines = log.lines();
    assert_eq!(lines, ["pay", &lines[1], &lines[1]]);
}

/// The left actor pays and then panics, once. The right one waits for that, and then returns or asks.
async fn after_a_panic(right_asks: bool) -> (Driven<Pair>, Log) {
    let (setup, log) = pair(move |is_left, call, log| async move {
        if is_left {
            log.step(&call, "pay").await.unwrap();
            log.add("tried");
            assert!(log.lines().len() > 2, "out of ink");
            return "left".to_owned();
        }
        eventually(|| log.lines().len() >= 2).await;
        if right_asks {
            let asked = call.ask(Needs::Approval, "go_on", "Go on?", Value::Null);
            asked.await.unwrap();
        }
        "right".to_owned()
    });
    let run = Driven::start(Pair::default().start(), setup).await;
    let right_is_done =
        |it: &View<Pair>| it.machine.context().results.len() + it.requests.len() == 1;
    let view = run
        .until(|it| it.stopped.is_some() && right_is_done(it))
        .await;
    let (what, message) = ("the actor `side`".to_owned(), "out of ink".to_owned());
    assert_eq!(view.stopped, Some(Stop::Panicked { what, message }));
    assert_eq!(log.lines(), ["pay", "tried"]);
    (run, log)
}

#[tokio::test]
async fn a_panic_stops_one_actor_and_an_event_restarts_it_over_its_sub_steps() {
    let (run, log) = after_a_panic(false).await;
    run.send(PairEvent::Poke).await;
    assert_eq!(run.idle().await.unwrap().machine.context().results, [5, 4]);
    assert_eq!(log.lines(), ["pay", "tried", "tried"]);
}

#[tokio::test]
async fn an_answer_to_other_work_restarts_a_stopped_actor() {
    let (run, log) = after_a_panic(true).await;
    let key = &run.view().await.requests[0].key;
    run.answer(key, Answer::Approve).await.unwrap();
    assert_eq!(run.idle().await.unwrap().machine.context().results.len(), 2);
    assert_eq!(log.lines(), ["pay", "tried", "tried"]);
}

#[tokio::test]
async fn a_timer_restarts_a_stopped_actor() {
    let (setup, log) = pair(async |is_left, _, log| {
        if is_left {
            log.add("tried");
            assert!(log.lines().len() > 1, "out of ink");
        }
        String::new()
    });
    let period = Some(Duration::from_secs(1));
    let run = Driven::start(
        Pair {
            period,
            ..Pair::default()
        }
        .start(),
        setup,
    )
    .await;
    run.until(|it| it.machine.context().results.len() == 2)
        .await;
    assert_eq!(log.lines(), ["tried", "tried"]);
}

#[tokio::test]
async fn an_actor_sends_an_event_once_and_never_a_host_event() {
    let (setup, _) = doing(async |call, _| {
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
    let mut run = Driven::start(Errand::default().start(), setup).await;
    let requests = run.idle().await.unwrap().requests;
    run.restart(Duration::ZERO).await;
    run.answer(&requests[0].key, Answer::Approve).await.unwrap();
    let ended = run.finished().await.machine;
    assert_eq!(output(&ended), "only the host may send Abort");
    assert_eq!(ended.context().notes, ["half way"]);
}

#[tokio::test]
async fn a_fan_out_reports_each_item_to_the_machine_and_keeps_their_order() {
    let (setup, _) = doing(async |call, _| {
        let squares = call.fan_out(0..20_u32, 20, async |number, _| Ok(number * number));
        let note = |index: usize, _: &_| ErrandEvent::Note {
            text: format!("{index:02}"),
        };
        let squares: Result<Vec<u32>, Failure> = squares.report(note).await.into_iter().collect();
        Ok(format!("{:?}", &squares?[..4]))
    });
    let ended = Driven::start(Errand::default().start(), setup)
        .await
        .finished()
        .await
        .machine;
    let mut notes = ended.context().notes.clone();
    notes.sort();
    assert_eq!(
        notes,
        Vec::from_iter((0..20).map(|index| format!("{index:02}")))
    );
    assert_eq!(output(&ended), "[0, 1, 4, 9]");
}

#[tokio::test]
async fn a_child_machine_asks_through_its_parent_and_repeats_nothing() {
    let (setup, log) = doing(async |call, log| {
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
    let mut run = Driven::start(Errand::default().start(), setup).await;
    let requests = run.idle().await.unwrap().requests;
    run.restart(Duration::ZERO).await;
    run.answer(&requests[0].key, Answer::Approve).await.unwrap();
    assert_eq!(output(&run.finished().await.machine), "paid by the child");
    assert_eq!(log.lines(), ["quote"]);
}

agent_core::machine!(
    pub struct Launch {}

    pub trait LaunchActors {
        async fn launch(&self);
    }

    #[initial]
    fn Launching() {
        match launch().await {
            () => Launched,
            unknown!() => InDoubt,
        }
    }

    #[terminal]
    fn Launched();

    #[terminal]
    fn InDoubt();
);

#[derive(Clone, Default)]
struct Pad(crate::machines::Log);

impl LaunchActors for Pad {
    async fn launch(&self) {
        self.0.add("launch");
        std::future::pending().await
    }
}

#[tokio::test]
async fn an_actor_with_an_arm_for_an_unknown_outcome_does_not_run_again() {
    let pad = Pad::default();
    let mut run = Driven::start(Launch {}.start(), super::Setup::new(pad.clone())).await;
    eventually(|| !pad.0.lines().is_empty()).await;
    run.restart(Duration::ZERO).await;
    assert!(matches!(
        run.finished().await.machine.state(),
        LaunchState::InDoubt
    ));
    assert_eq!(pad.0.lines(), ["launch"]);
}
