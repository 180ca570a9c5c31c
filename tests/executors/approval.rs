//! Pausing for the host, alone and in a run.

use std::time::Duration;

use agent_core::invocation::{Answer, Halt, Needs};
use agent_core::model::{Message, Turn};
use agent_core::run::Error;
use agent_core::run::store::MemoryStore;
use agent_core::tool_loop::{StopReason, Transcript};
use agent_core::{Invocation, Tool, ToolLoop};
use serde_json::{Value, json};

use crate::actor::Actor;
use crate::fixtures::*;

fn payments(log: &Log) -> ToolLoop {
    ToolLoop::new().tools([echo(log.clone()), pay(log.clone()), wait(log.clone())])
}

fn big_payment() -> Turn {
    say("before")
        .and_call("pay", r#"{"cents": 500}"#)
        .and_call("echo", r#"{"text": "after"}"#)
}

/// Goes on in what could be another process.
async fn resume(tool_loop: &ToolLoop, paused: &Transcript) -> Transcript {
    let stored: Transcript = serde_json::from_str(&serde_json::to_string(paused).unwrap()).unwrap();
    let transcript = tool_loop
        .run(&script([]), stored, &Invocation::new())
        .await
        .unwrap();
    assert_valid(&transcript.messages);
    transcript
}

#[tokio::test]
async fn each_answer_resumes_the_loop_without_repeating_a_finished_call() {
    for (answer, paid, code, told) in [
        (Answer::Approve, Some("pay 500"), "ok", "paid 500"),
        (
            Answer::Edit(json!({"cents": 200})),
            Some("pay 200"),
            "ok",
            r#"changed to {"cents":200}"#,
        ),
        (
            Answer::Edit(json!({"cents": -1})),
            None,
            "invalid_arguments",
            "cents",
        ),
        (Answer::Deny("too much".into()), None, "denied", "too much"),
        (
            Answer::Result(Ok(json!("paid by hand"))),
            None,
            "ok",
            "paid by hand",
        ),
    ] {
        let log = Log::default();
        let mut paused = run(&payments(&log), &script([big_payment()])).await;
        let [request] = &paused.requests()[..] else {
            panic!("{paused:?}")
        };
        assert_eq!(
            (&paused.stop, &*request.label, request.needs),
            (&StopReason::Paused, "Pay 500", Needs::Approval)
        );
        assert_eq!(log.entries(), ["echo before"]);

        paused.answer(&request.key, answer).unwrap();
        let done = resume(&payments(&log), &paused).await;
        assert_eq!(
            log.entries(),
            ["echo before"]
                .into_iter()
                .chain(paid)
                .chain(["echo after"])
                .collect::<Vec<_>>()
        );
        assert_eq!(
            (codes(&done), done.turns, done.requests().len()),
            (vec!["ok", code, "ok"], 2, 0)
        );
        assert!(
            answers(&done.messages)[1].contains(told),
            "{:?}",
            done.messages
        );
    }
}

#[tokio::test]
async fn the_host_is_not_asked_about_small_or_malformed_calls() {
    let turn = Turn::call("pay", r#"{"cents": 100}"#).and_call("pay", r#"{"cents": "all"}"#);
    assert_eq!(
        codes(&run(&payments(&Log::default()), &script([turn])).await),
        ["ok", "invalid_arguments"]
    );
}

#[tokio::test]
async fn a_rule_that_panics_or_cannot_read_the_arguments_asks_the_host() {
    let echo = || echo(Log::default());
    for tool in [
        echo().needs_approval_if(|_: Value| panic!("bug")),
        echo().needs_approval_if(|_: u32| false),
    ] {
        assert_eq!(
            run(&ToolLoop::new().tools(tool), &script([say("a")]))
                .await
                .stop,
            StopReason::Paused
        );
    }
}

#[tokio::test]
async fn requests_may_be_answered_in_any_order_but_run_in_theirs() {
    let log = Log::default();
    let turn = Turn::call("pay", r#"{"cents": 300}"#).and_call("pay", r#"{"cents": 400}"#);
    let mut paused = run(&payments(&log), &script([turn])).await;
    let requests = paused.requests();
    assert_eq!(
        paused
            .answer(&requests[1].key, Answer::Edit(json!(null)))
            .unwrap_err()
            .code,
        "wrong_answer"
    );
    paused.answer(&requests[1].key, Answer::Approve).unwrap();
    assert_eq!(
        paused
            .answer(&requests[1].key, Answer::Approve)
            .unwrap_err()
            .code,
        "not_pending"
    );

    let mut paused = resume(&payments(&log), &paused).await;
    assert_eq!(
        (paused.requests(), log.entries().len()),
        (vec![requests[0].clone()], 0)
    );
    paused.answer(&requests[0].key, Answer::Approve).unwrap();
    paused.messages.push(Message::user("And hurry."));
    let done = resume(&payments(&log), &paused).await;
    assert_eq!(log.entries(), ["pay 300", "pay 400"]);
    assert_eq!(done.messages[4].text(), "And hurry.");
}

#[tokio::test]
async fn a_tool_with_no_executor_takes_its_result_from_the_host() {
    let tool_loop =
        ToolLoop::new().tools(Tool::answered_by_host::<()>("locate", "Finds the user."));
    let mut paused = run(&tool_loop, &script([Turn::call("locate", "{}")])).await;
    let key = paused.requests().remove(0).key;
    assert_eq!(
        paused.answer(&key, Answer::Approve).unwrap_err().code,
        "wrong_answer"
    );
    paused
        .answer(&key, Answer::Result(Ok(json!("Oslo"))))
        .unwrap();
    assert_eq!(
        answers(&resume(&tool_loop, &paused).await.messages),
        ["Oslo"]
    );
}

#[tokio::test(start_paused = true)]
async fn in_a_run_the_loop_waits_and_its_deadline_does_not_count_that() {
    let (actor, log, model) = (
        Actor::in_memory().await,
        Log::default(),
        script([big_payment()]),
    );
    let tool_loop = payments(&log).deadline(Duration::from_secs(5));
    let mut work = Box::pin(tool_loop.run(&model, "Go.", &actor.call));
    assert_eq!(actor.drive(&mut work).await.unwrap(), None);
    tokio::time::sleep(Duration::from_secs(86_400)).await;
    assert_eq!(
        actor.answer(Answer::Approve).await.arguments,
        json!({"cents": 500})
    );
    assert_eq!(work.await.unwrap().stop, StopReason::Completed);
    assert_eq!(log.entries(), ["echo before", "pay 500", "echo after"]);
}

/// Polls `work` until it waits for the host, and then answers it after a crash.
async fn answer_after_a_crash<T>(
    store: &MemoryStore,
    answer: Answer,
    work: impl AsyncFn(&Invocation) -> T,
) {
    let actor = Actor::durable(store).await;
    let mut work = Box::pin(work(&actor.call));
    assert!(actor.drive(&mut work).await.unwrap().is_none());
    actor.answer(answer).await;
}

#[tokio::test]
async fn in_a_durable_run_the_loop_runs_again_over_its_records() {
    let (store, log, model) = (MemoryStore::new(), Log::default(), script([big_payment()]));
    let work = async |call: &Invocation| payments(&log).run(&model, "Go.", call).await.unwrap();
    answer_after_a_crash(&store, Answer::Approve, &work).await;
    assert_eq!(work(&Actor::durable(&store).await.call).await.text, "done");
    assert_eq!(
        (log.entries().join(", "), model.requests().len()),
        ("echo before, pay 500, echo after".into(), 2)
    );
}

#[tokio::test(start_paused = true)]
async fn work_is_suspended_only_when_nothing_else_of_it_is_in_flight() {
    let (actor, log) = (Actor::durable(&MemoryStore::new()).await, Log::default());
    let asking = script([big_payment()]);
    let busy = script([
        Turn::call("wait", r#"{"seconds": 1}"#),
        Turn::call("wait", r#"{"seconds": 2}"#),
    ]);
    let (tool_loop, call) = (payments(&log), &actor.call);
    let models = [&asking, &busy, &asking];
    let work = call.fan_out(0..3_usize, 3, |index, call| {
        let tool_loop = &tool_loop;
        async move { Ok(tool_loop.run(models[index], "Go.", &call).await?.text) }
    });
    let mut work = work.into_future();
    assert_eq!(actor.drive(&mut work).await.unwrap(), None);
    assert_eq!((busy.requests().len(), actor.run.requests().len()), (3, 2));

    actor.answer(Answer::Approve).await;
    assert_eq!(
        actor.drive(&mut work).await.unwrap(),
        None,
        "one request is left"
    );
    assert_eq!(asking.requests().len(), 3);
    actor.answer(Answer::Approve).await;
    assert_eq!(work.await, vec![Ok("done".to_owned()); 3]);
}

#[tokio::test]
async fn an_approval_does_not_carry_over_to_other_arguments() {
    let store = MemoryStore::new();
    let ask = async |call: &Invocation, cents: u32| {
        call.ask(Needs::Approval, "pay", "Pay", json!(cents)).await
    };
    answer_after_a_crash(&store, Answer::Approve, async |call| ask(call, 5).await).await;
    assert_eq!(
        ask(&Actor::durable(&store).await.call, 5).await,
        Ok(Answer::Approve)
    );
    let actor = Actor::durable(&store).await;
    assert!(matches!(
        actor.drive(ask(&actor.call, 500)).await,
        Err(Error::SubStep(Halt::Diverged { .. }))
    ));
}

#[tokio::test]
async fn a_refusal_holds_though_the_tool_no_longer_needs_approval() {
    let (store, log, model) = (MemoryStore::new(), Log::default(), script([say("a")]));
    let work = async |call: &Invocation, tool: Tool| {
        ToolLoop::new()
            .tools(tool)
            .run(&model, "Go.", call)
            .await
            .unwrap()
    };
    let asks = async |call: &Invocation| work(call, echo(log.clone()).needs_approval()).await;
    answer_after_a_crash(&store, Answer::Deny("no".into()), asks).await;
    let actor = Actor::durable(&store).await;
    assert_eq!(
        codes(&work(&actor.call, echo(log.clone())).await),
        ["denied"]
    );
    assert!(log.entries().is_empty());
}
