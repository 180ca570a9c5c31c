//! Rounds, deadlines, timeouts, cancellation and stuck loops.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use agent_core::model::{Message, Turn};
use agent_core::tool_loop::{StopReason, Transcript};
use agent_core::{Failure, Invocation, Tool, ToolLoop};
use serde_json::Value;
use tokio::time::{Instant, sleep};

use crate::fixtures::*;

const SECOND: Duration = Duration::from_secs(1);

#[tokio::test]
async fn the_model_reads_the_last_round_but_gets_no_more() {
    let tool_loop = ToolLoop::new().tools(echo(Log::default())).max_rounds(2);
    let within = run(&tool_loop, &script([say("1"), say("2")])).await;
    assert_eq!((within.stop, within.turns), (StopReason::Completed, 3));
    let beyond = run(&tool_loop, &script([say("1"), say("2"), say("3")])).await;
    assert_eq!(
        (&beyond.stop, beyond.calls.len()),
        (&StopReason::MaxRounds, 2)
    );
    assert_eq!(
        Failure::from(beyond.completed().unwrap_err()).code,
        "max_rounds"
    );
}

#[tokio::test(start_paused = true)]
async fn a_deadline_interrupts_a_hung_model_and_keeps_its_text() {
    let (call, began) = (Invocation::new().with_observer(|_| {}), Instant::now());
    let transcript = ToolLoop::new()
        .deadline(5 * SECOND)
        .run(&Hung, "Go.", &call)
        .await
        .unwrap();
    assert_eq!(
        (transcript.stop, &*transcript.text, began.elapsed()),
        (StopReason::Deadline, "Well", 5 * SECOND)
    );
}

#[tokio::test(start_paused = true)]
async fn a_deadline_interrupts_a_hung_tool_and_starts_no_other() {
    let log = Log::default();
    let tool_loop = ToolLoop::new()
        .tools([wait(log.clone()), echo(log.clone())])
        .deadline(5 * SECOND);
    let turn = say("a")
        .and_call("wait", r#"{"seconds": 999}"#)
        .and_call("echo", r#"{"text": "b"}"#);
    let transcript = run(&tool_loop, &script([turn])).await;
    assert_eq!(
        (&transcript.stop, codes(&transcript)),
        (&StopReason::Deadline, vec!["ok", "deadline"])
    );
    assert_eq!(log.entries(), ["echo a", "begin 999"]);
    let answers = answers(&transcript.messages);
    assert!(answers[1].contains("may have taken effect") && answers[2].contains("was not run"));
}

#[tokio::test]
async fn the_longest_deadline_and_timeout_are_no_limit() {
    let tool_loop = ToolLoop::new()
        .tools(echo(Log::default()).timeout(Duration::MAX))
        .deadline(Duration::MAX);
    assert_eq!(codes(&run(&tool_loop, &script([say("a")])).await), ["ok"]);
}

#[tokio::test(start_paused = true)]
async fn cancellation_interrupts_a_hung_model_or_tool() {
    let tool_loop = ToolLoop::new().tools(wait(Log::default()));
    let cancelled_soon = || {
        let call = Invocation::new();
        let clone = call.clone();
        tokio::spawn(async move {
            sleep(SECOND).await;
            clone.cancel();
        });
        call
    };
    assert_eq!(
        tool_loop
            .run(&Hung, "Go.", &cancelled_soon())
            .await
            .unwrap()
            .stop,
        StopReason::Cancelled
    );
    let model = script([Turn::call("wait", r#"{"seconds": 999}"#)]);
    let transcript = tool_loop
        .run(&model, "Go.", &cancelled_soon())
        .await
        .unwrap();
    assert_eq!(
        (&transcript.stop, codes(&transcript)),
        (&StopReason::Cancelled, vec!["cancelled"])
    );
    assert_valid(&transcript.messages);
}

#[tokio::test(start_paused = true)]
async fn a_timeout_fails_one_call_and_tells_what_it_spawned() {
    let slow = Tool::new("slow", "", async |(), call| {
        let watcher = call.clone();
        tokio::spawn(async move {
            watcher.cancelled().await;
            watcher.charge(1.0);
        });
        std::future::pending::<Result<(), Failure>>().await
    });
    let tool_loop = ToolLoop::new().tools([slow.timeout(SECOND), wait(Log::default())]);
    let transcript = run(
        &tool_loop,
        &script([Turn::call("slow", "{}").and_call("wait", r#"{"seconds": 2}"#)]),
    )
    .await;
    assert_eq!(
        (&transcript.stop, codes(&transcript)),
        (&StopReason::Completed, vec!["timeout", "ok"])
    );
    assert_eq!(transcript.spend.cost, 1.0);
}

#[tokio::test]
async fn stuck_is_three_passes_of_any_cycle() {
    for (letters, stuck_at) in [
        ("aaaaa", Some(3)),
        ("xyaaa", Some(5)),
        ("abababab", Some(6)),
        ("abcabcabcabc", Some(9)),
        ("aabaabaab", Some(9)),
        ("aabba", None),
        ("ababac", None),
        ("axayazaw", None),
    ] {
        let model = script(letters.chars().map(|letter| say(&letter.to_string())));
        let transcript = run(&ToolLoop::new().tools(echo(Log::default())), &model).await;
        assert_eq!(
            (transcript.stop == StopReason::Stuck).then_some(transcript.turns),
            stuck_at,
            "{letters}"
        );
    }
}

#[tokio::test]
async fn stuck_ignores_the_order_of_keys_and_of_calls() {
    let mirror = Tool::from_schema("echo", "", serde_json::json!({}), async |it: Value, _| {
        Ok(it)
    })
    .unwrap();
    let (one, same, other) = (
        r#"{"a":1,"b":{"c":2,"d":3}}"#,
        r#"{ "b": {"d":3,"c":2}, "a":1 }"#,
        r#"{"z":0}"#,
    );
    let turns = [(one, other), (other, same), (same, other)]
        .map(|(a, b)| Turn::call("echo", a).and_call("echo", b));
    assert_eq!(
        run(&ToolLoop::new().tools(mirror), &script(turns))
            .await
            .stop,
        StopReason::Stuck
    );
}

#[tokio::test]
async fn changing_results_and_polled_tools_are_not_stuck() {
    let count = Arc::new(AtomicU32::new(0));
    let counter = Tool::new("echo", "", move |(), _| {
        std::future::ready(Ok(count.fetch_add(1, Ordering::Relaxed)))
    });
    for tool in [counter, echo(Log::default()).polled()] {
        let transcript = run(&ToolLoop::new().tools(tool), &script(vec![say("a"); 6])).await;
        assert_eq!(
            (codes(&transcript), &transcript.stop),
            (vec!["ok"; 6], &StopReason::Completed)
        );
    }
}

#[tokio::test]
async fn each_question_of_a_chat_gets_its_rounds_anew() {
    let tool_loop = ToolLoop::new().tools(echo(Log::default())).max_rounds(1);
    let model = script([say("a"), Turn::text("A.")].into_iter().cycle().take(8));
    let mut transcript = Transcript::default();
    for _ in 0..4 {
        transcript.messages.push(Message::user("Again?"));
        transcript = tool_loop
            .run(&model, transcript, &Invocation::new())
            .await
            .unwrap();
        assert_eq!(transcript.stop, StopReason::Completed);
    }
}
