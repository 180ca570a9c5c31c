//! A state's model: its turns, requests and calls.

use std::time::Duration;

use agent_core::invocation::{Answer, Progress};
use agent_core::model::{ErrorKind, Message, ModelError, Scripted, ToolCall, Turn};
use agent_core::run::Stop;
use serde_json::json;

use super::{Driven, Driver};
use crate::bank::{Bank, BankEvent, Teller, asked, outline, paying, say};
use crate::server::eventually;

/// A turn with words, at which it can be held up, and calls that each pay a sum.
fn saying(text: &str, calls: &[(&str, u32)]) -> Turn {
    let call = |&(tool, cents): &(&str, u32)| {
        let mut call = ToolCall::new(tool, json!({ "cents": cents }).to_string());
        call.id = format!("call_{cents}");
        call
    };
    let mut turn = Turn::text(text);
    turn.message = Message::assistant(text).with_calls(calls.iter().map(call));
    turn
}

#[tokio::test]
async fn a_chat_outlasts_its_process_and_no_later_message_repeats_a_call() {
    let close = Turn::call("send_event_Close", "{}");
    let turns = [paying("pay", 5), Turn::text("Paid."), close];
    let script = Scripted::new(turns.map(|it| it.with_usage(10, 5)));
    let teller = Teller::default();
    let mut run = Driven::start(asked("Pay."), teller.setup(&script)).await;
    let view = run.idle().await.unwrap();
    assert_eq!(outline(&view.machine), ["Pay.", "<pay>", "pay 5", "Paid."]);

    run.restart(Duration::ZERO).await;
    run.send(say("Thanks.")).await;
    let view = run.finished().await;
    assert_eq!(teller.log.lines(), ["pay 5", "say Paid."]);
    assert_eq!((view.machine.context().paid, view.spent.tokens()), (5, 45));
    let requests = script.requests();
    assert!(requests[2].messages.starts_with(&requests[1].messages));
    assert_eq!(requests[2].messages.last().unwrap().text(), "Thanks.");
}

#[tokio::test]
async fn a_turns_approvals_wait_together_through_a_message_and_a_restart() {
    let wires = saying("", &[("wire", 1), ("wire", 2), ("wire", 3)]);
    let (teller, script) = (
        Teller::default(),
        Scripted::new([wires, Turn::text("Done.")]),
    );
    let mut run = Driven::start(asked("Wire."), teller.setup(&script)).await;
    let mut requests = run.idle().await.unwrap().requests;
    requests.sort_by_key(|it| it.label.clone());
    let labels = Vec::from_iter(requests.iter().map(|it| &it.label));
    assert_eq!(labels, ["Wire 1", "Wire 2", "Wire 3"]);

    run.send(say("Hurry.")).await;
    run.restart(Duration::ZERO).await;
    let answers = [
        Answer::Approve,
        Answer::Deny("No.".into()),
        Answer::Edit(json!({ "cents": 7 })),
    ];
    for (request, answer) in requests.iter().zip(answers).rev() {
        run.answer(&request.key, answer).await.unwrap();
    }
    run.answer(&requests[0].key, Answer::Approve)
        .await
        .unwrap_err();
    let machine = run.idle().await.unwrap().machine;
    assert_eq!(teller.log.lines(), ["wire 1", "wire 7", "say Done."]);
    assert_eq!(machine.context().paid, 8);
    assert_eq!(outline(&machine)[5..], ["Hurry.", "Done."]);
}

#[tokio::test]
async fn a_request_is_void_once_its_guard_fails() {
    let script = Scripted::new([paying("wire", 9), Turn::text("I cannot.")]);
    let teller = Teller::default();
    let run = Driven::start(asked("Wire."), teller.setup(&script)).await;
    let request = run.idle().await.unwrap().requests.remove(0);
    run.send(BankEvent::Freeze).await;
    run.answer(&request.key, Answer::Approve).await.unwrap_err();
    assert_eq!(run.idle().await.unwrap().requests, []);
    assert_eq!(teller.log.lines(), ["say I cannot."]);
}

#[tokio::test]
async fn a_call_that_acts_is_unknown_after_a_lost_process_and_never_runs_again() {
    let script = Scripted::new([paying("pay", 5), Turn::text("I will check.")]);
    let teller = Teller::default();
    teller.hold("pay 5");
    let mut run = Driven::start(asked("Pay."), teller.setup(&script)).await;
    teller.reaches("pay 5").await;
    run.restart(Duration::ZERO).await;
    let machine = run.idle().await.unwrap().machine;
    assert_eq!(
        outline(&machine)[2..],
        ["!unknown_outcome", "I will check."]
    );
    assert_eq!((machine.context().paid, machine.context().in_doubt), (0, 5));
    assert_eq!(teller.log.lines(), ["pay 5", "say I will check."]);
}

#[tokio::test]
async fn one_approval_never_runs_a_call_twice() {
    let script = Scripted::new([paying("wire", 5), Turn::text("I will check.")]);
    let teller = Teller::default();
    teller.hold("wire 5");
    let mut run = Driven::start(asked("Wire."), teller.setup(&script)).await;
    let request = run.idle().await.unwrap().requests.remove(0);
    run.answer(&request.key, Answer::Approve).await.unwrap();
    teller.reaches("wire 5").await;
    run.restart(Duration::ZERO).await;
    let view = run.idle().await.unwrap();
    assert_eq!(outline(&view.machine)[2], "!unknown_outcome");
    assert_eq!(teller.log.lines(), ["wire 5", "say I will check."]);
}

#[tokio::test]
async fn a_read_only_call_runs_again_with_its_key_after_a_lost_process() {
    let script = Scripted::new([
        Turn::call("read", json!({ "bytes": 3 })),
        Turn::text("Read."),
    ]);
    let teller = Teller::default();
    teller.hold("read");
    let mut run = Driven::start(asked("Read."), teller.setup(&script)).await;
    teller.reaches("read").await;
    run.restart(Duration::ZERO).await;
    let machine = run.idle().await.unwrap().machine;
    assert_eq!(outline(&machine), ["Read.", "<read>", "xxx", "Read."]);
    let lines = teller.log.lines();
    assert_eq!(lines[..2], lines[2..4]);
}

#[tokio::test]
async fn a_turn_that_missed_a_message_starts_no_call_that_acts() {
    let script = Scripted::new([saying("Paying.", &[("pay", 5)]), Turn::text("I have not.")]);
    let teller = Teller::default();
    teller.hold("say Paying.");
    let run = Driven::start(asked("Pay."), teller.setup(&script)).await;
    teller.reaches("say Paying.").await;
    run.send(say("Wait!")).await;
    teller.release();
    let machine = run.idle().await.unwrap().machine;
    assert_eq!(
        outline(&machine),
        [
            "Pay.",
            "Paying.<pay>",
            "!interrupted",
            "Wait!",
            "I have not."
        ]
    );
    assert_eq!(teller.log.lines(), ["say Paying.", "say I have not."]);
}

#[tokio::test]
async fn an_interrupt_answers_each_open_call_and_starts_none() {
    let calls = saying("", &[("pay", 1), ("pay", 2)]);
    let (teller, script) = (
        Teller::default(),
        Scripted::new([calls, Turn::text("Stopped.")]),
    );
    teller.hold("pay 1");
    let run = Driven::start(asked("Pay."), teller.setup(&script)).await;
    teller.reaches("pay 1").await;
    run.send(BankEvent::Interrupt).await;
    run.send(say("Leave it.")).await;
    let machine = run.idle().await.unwrap().machine;
    assert_eq!(
        outline(&machine)[2..],
        ["!interrupted", "!interrupted", "Leave it.", "Stopped."]
    );
    assert_eq!(teller.log.lines(), ["pay 1", "say Stopped."]);
}

#[tokio::test]
async fn observers_hear_that_a_dropped_turn_is_void_and_a_kept_one_is_not() {
    let script = Scripted::new([Turn::text("Dropped."), Turn::text("Kept.")]);
    let teller = Teller::default();
    teller.hold("say Dropped.");
    let mut setup = teller.setup(&script);
    let seen = setup.observe();
    let run = Driven::start(Bank::default().start(), setup).await;
    run.send(say("Talk.")).await;
    teller.reaches("say Dropped.").await;
    run.send(BankEvent::Forget).await;
    run.send(say("Again.")).await;
    assert_eq!(
        outline(&run.idle().await.unwrap().machine),
        ["Again.", "Kept."]
    );

    let standing = || {
        let mut texts = Vec::new();
        for report in seen.lock().unwrap().iter() {
            match &report.progress {
                Progress::Text { text, .. } => texts.push((report.visit, text.clone())),
                Progress::Void => texts.retain(|(visit, _)| *visit != report.visit),
                _ => {}
            }
        }
        Vec::from_iter(texts.into_iter().map(|(_, text)| text))
    };
    eventually(|| standing().last().is_some_and(|it| it == "Kept.")).await;
    assert_eq!(standing(), ["Kept."]);
}

#[tokio::test]
async fn a_long_chat_is_summarised_by_its_named_model_and_stays_whole() {
    let (teller, script) = (
        Teller::default(),
        Scripted::from_fn(|_| Ok(Turn::text("I see."))),
    );
    let mut setup = teller.setup(&script);
    let seen = setup.observe();
    let bank = Bank {
        compact_at: Some(1_000),
        ..Bank::default()
    };
    let run = Driven::start(bank.start(), setup).await;
    for number in 0..4 {
        run.send(say(&format!("{number} {}", "word ".repeat(240))))
            .await;
        run.idle().await.unwrap();
    }
    assert_eq!(outline(&run.view().await.machine).len(), 8);
    let last = script.requests().pop().unwrap().messages;
    let has = |text| last.iter().any(|it| it.text().contains(text));
    assert!(has("They talked.") && has("3 word") && !has("0 word"));
    let is_shown =
        |it: &Progress| matches!(it, Progress::Compacted { summary } if summary == "They talked.");
    eventually(|| seen.lock().unwrap().iter().any(|it| is_shown(&it.progress))).await;
}

#[tokio::test]
async fn a_model_that_fails_stops_its_work_until_the_next_message() {
    let down = Err(ModelError::new(ErrorKind::Server, "it is down"));
    let script = Scripted::from_results([Ok(paying("pay", 5)), down, Ok(Turn::text("Paid."))]);
    let teller = Teller::default();
    let run = Driven::start(asked("Pay."), teller.setup(&script)).await;
    let stop = run.idle().await.unwrap_err();
    assert!(
        matches!(&stop, Stop::Model { state, .. } if state == "Serving"),
        "{stop}"
    );
    run.send(say("Well?")).await;
    assert_eq!(
        outline(&run.idle().await.unwrap().machine)[3..],
        ["Well?", "Paid."]
    );
    assert_eq!(teller.log.lines(), ["pay 5", "say Paid."]);
}

#[tokio::test]
async fn a_sub_agent_asks_through_the_run_and_its_text_is_told_from_its_parents() {
    let script = Scripted::new([Turn::call("delegate", "{}"), Turn::text("Done.")]);
    let teller = Teller::default();
    let mut setup = teller.setup(&script);
    let seen = setup.observe();
    let mut run = Driven::start(asked("Open one."), setup).await;
    let request = run.idle().await.unwrap().requests.remove(0);
    run.restart(Duration::ZERO).await;
    run.answer(&request.key, Answer::Approve).await.unwrap();
    assert_eq!(
        outline(&run.idle().await.unwrap().machine)[2..],
        ["Opened.", "Done."]
    );
    assert_eq!(teller.log.lines(), ["prepare", "say Done."]);

    let text = |is_inner: bool| -> String {
        let seen = seen.lock().unwrap();
        let reports = seen
            .iter()
            .filter(|it| it.parent_call.is_some() == is_inner);
        let texts = reports.filter_map(|it| match &it.progress {
            Progress::Text { text, .. } => Some(text.as_str()),
            _ => None,
        });
        texts.collect()
    };
    eventually(|| text(false) == "Done.").await;
    assert_eq!(text(true), "Opened.");
}
