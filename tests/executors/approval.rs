//! Pausing for the host, alone and in a run.

use std::time::Duration;

use agent_core::invocation::{Answer, Halt, Needs};
use agent_core::model::{Message, Turn};
use agent_core::tool_loop::{StopReason, Transcript};
use agent_core::{Invocation, Tool, ToolLoop};
use serde_json::{Value, json};

use crate::driver::Driver;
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
    let (driver, log, model) = (Driver::new(), Log::default(), script([big_payment()]));
    driver.state().forgets = true;
    let (tool_loop, call) = (
        payments(&log).deadline(Duration::from_secs(5)),
        driver.invocation(),
    );
    let mut actor = Box::pin(tool_loop.run(&model, "Go.", &call));
    assert_eq!(driver.drive(&mut actor).await.unwrap_err(), Halt::Suspended);
    tokio::time::sleep(Duration::from_secs(86_400)).await;
    assert_eq!(
        driver.answer(Answer::Approve).arguments,
        json!({"cents": 500})
    );
    assert_eq!(
        driver.drive(actor).await.unwrap().unwrap().stop,
        StopReason::Completed
    );
    assert_eq!(log.entries(), ["echo before", "pay 500", "echo after"]);
}

#[tokio::test]
async fn in_a_durable_run_the_loop_runs_again_over_its_records() {
    let (driver, log, model) = (Driver::new(), Log::default(), script([big_payment()]));
    let actor = async || {
        payments(&log)
            .run(&model, "Go.", &driver.invocation())
            .await
            .unwrap()
    };
    assert_eq!(driver.drive(actor()).await.unwrap_err(), Halt::Suspended);
    driver.answer(Answer::Approve);
    assert_eq!(driver.drive(actor()).await.unwrap().text, "done");
    assert_eq!(
        (log.entries().join(", "), model.requests().len()),
        ("echo before, pay 500, echo after".into(), 2)
    );
}

#[tokio::test(start_paused = true)]
async fn work_is_suspended_only_when_nothing_else_of_it_is_in_flight() {
    let (driver, log) = (Driver::new(), Log::default());
    let asking = script([big_payment()]);
    let busy = script([
        Turn::call("wait", r#"{"seconds": 1}"#),
        Turn::call("wait", r#"{"seconds": 2}"#),
    ]);
    let (tool_loop, call) = (payments(&log), driver.invocation());
    let models = [&asking, &busy, &asking];
    let work = call.fan_out(0..3_usize, 3, |index, call| {
        let tool_loop = &tool_loop;
        async move { Ok(tool_loop.run(models[index], "Go.", &call).await?.text) }
    });
    let mut actor = work.into_future();
    assert_eq!(driver.drive(&mut actor).await.unwrap_err(), Halt::Suspended);
    assert_eq!((busy.requests().len(), driver.state().asked.len()), (3, 2));

    driver.answer(Answer::Approve);
    assert_eq!(
        driver.drive(&mut actor).await.unwrap_err(),
        Halt::Suspended,
        "one request is left"
    );
    assert_eq!(asking.requests().len(), 3);
    driver.answer(Answer::Approve);
    assert_eq!(
        driver.drive(actor).await.unwrap(),
        vec![Ok("done".to_owned()); 3]
    );
}

#[tokio::test]
async fn an_approval_does_not_carry_over_to_other_arguments() {
    let driver = Driver::new();
    let ask = async |cents: u32| {
        driver
            .invocation()
            .ask(Needs::Approval, "pay", "Pay", json!(cents))
            .await
    };
    assert_eq!(driver.drive(ask(5)).await, Err(Halt::Suspended));
    driver.answer(Answer::Approve);
    assert_eq!(driver.drive(ask(5)).await, Ok(Ok(Answer::Approve)));
    assert!(matches!(
        driver.drive(ask(500)).await,
        Err(Halt::Diverged { .. })
    ));
}

#[tokio::test]
async fn a_refusal_holds_though_the_tool_no_longer_needs_approval() {
    let (driver, log, model) = (Driver::new(), Log::default(), script([say("a")]));
    let actor = async |tool: Tool| {
        ToolLoop::new()
            .tools(tool)
            .run(&model, "Go.", &driver.invocation())
            .await
            .unwrap()
    };
    assert_eq!(
        driver
            .drive(actor(echo(log.clone()).needs_approval()))
            .await,
        Err(Halt::Suspended)
    );
    driver.answer(Answer::Deny("no".into()));
    assert_eq!(codes(&actor(echo(log.clone())).await), ["denied"]);
    assert!(log.entries().is_empty());
}
