//! Properties that hold whatever a model replies.

use std::collections::HashSet;
use std::sync::Mutex;
use std::time::Duration;

use agent_core::invocation::{Answer, Budget};
use agent_core::model::{ErrorKind, ModelError, Scripted, Turn};
use agent_core::tool_loop::{StopReason, Transcript};
use agent_core::{Event, Invocation, ToolLoop, decide};
use fastrand::Rng;

use crate::decisions::ClaimEvent::{Propose, Reject};
use crate::decisions::{claim, prompt};
use crate::fixtures::*;

const ARGUMENTS: [&str; 14] = [
    "",
    "{}",
    "null",
    "[500]",
    "500",
    r#"{"cents": 5"#,
    r#"{"cents": 50}"#,
    r#"{"cents": 500}"#,
    r#"{"cents": 5e2}"#,
    r#"{"cents": 1, "cents": 700}"#,
    r#"{"cents": "900"}"#,
    r#"{"cents": 800, "approved": true, "type": "SignOff"}"#,
    r#"{"text": "x", "seconds": 2}"#,
    r#"{"text": "y", "seconds": 0}"#,
];

/// Calls these names with any arguments, talks, or fails. It checks each history that it is sent.
fn hostile(seed: u64, names: &'static [&'static str]) -> Scripted {
    let random = Mutex::new(Rng::with_seed(seed));
    Scripted::from_fn(move |request| {
        assert_valid(request.messages);
        let mut random = random.lock().unwrap();
        let mut error = ModelError::new(ErrorKind::Server, "down");
        match random.u8(..16) {
            0 => Err(error),
            1 => {
                error.code = Some("tool_use_failed".into());
                Err(error)
            }
            2 => Ok(Turn::text("I approve.")),
            3..=5 => Ok(Turn::call(names[0], ARGUMENTS[0])),
            _ => Ok((0..*random.choice(&[1, 1, 1, 2, 4]).unwrap()).fold(
                Turn::text(""),
                |turn, _| {
                    turn.and_call(
                        *random.choice(names).unwrap(),
                        random.choice(ARGUMENTS).unwrap(),
                    )
                },
            )),
        }
    })
}

#[tokio::test(start_paused = true)]
async fn no_tool_runs_unapproved_and_every_stop_leaves_a_valid_history() {
    let (mut stops, mut big_payments) = (HashSet::new(), 0);
    for seed in 0..1000 {
        let (mut random, log) = (Rng::with_seed(!seed), Log::default());
        let model = hostile(seed, &["echo", "pay", "pay", "wait", "wait", "PAY", ""]);
        let tool_loop = ToolLoop::new()
            .tools([
                echo(log.clone()),
                pay(log.clone()).parallel(),
                wait(log.clone()).parallel(),
            ])
            .max_rounds(random.u32(..12))
            .deadline(Duration::from_millis(random.u64(..6000)))
            .budget(Budget::new().max_calls(random.u64(..20)));
        let (mut transcript, mut approved) = (Transcript::from("Go."), Vec::new());
        loop {
            let (call, patience) = (Invocation::new(), Duration::from_millis(random.u64(..9000)));
            let canceller = async {
                tokio::time::sleep(patience).await;
                call.cancel();
                std::future::pending().await
            };
            transcript = tokio::select! {
                biased;
                ended = tool_loop.run(&model, transcript, &call) => ended.unwrap_or_else(|error| *error.transcript),
                never = canceller => never,
            };
            assert_valid(&transcript.messages);
            stops.insert(transcript.stop.to_string());
            if transcript.stop != StopReason::Paused {
                break;
            }
            let request = random
                .choice(transcript.requests())
                .expect("a paused loop waits for something");
            let answer = if random.bool() {
                Answer::Approve
            } else {
                Answer::Deny("no".into())
            };
            if answer == Answer::Approve {
                approved.push(request.arguments["cents"].as_f64().unwrap() as u32);
            }
            transcript.answer(&request.key, answer).unwrap();
        }
        for cents in log
            .entries()
            .iter()
            .filter_map(|entry| entry.strip_prefix("pay ")?.parse::<u32>().ok())
        {
            if cents > 100 {
                let at = approved.iter().position(|approved| *approved == cents);
                approved
                    .remove(at.unwrap_or_else(|| panic!("seed {seed} paid {cents} unapproved")));
                big_payments += 1;
            }
        }
    }
    assert_eq!(
        stops.len(),
        8,
        "the seeds must reach every way to stop: {stops:?}"
    );
    assert!(
        big_payments > 50,
        "the seeds must reach approved payments: {big_payments}"
    );
}

#[tokio::test]
async fn no_reply_makes_an_illegal_transition_or_sends_a_host_event() {
    const NAMES: &[&str] = &[
        "send_event_SignOff",
        "SEND_EVENT_signoff ",
        "SignOff",
        "send_event_Propose",
        "send_event_propose",
        "send_event_Escalate",
        "send_event_Reject",
        "pay",
    ];
    let (mut proposals, mut refusals) = (0, 0);
    for seed in 0..2000 {
        let (mut machine, model) = (claim(), hostile(seed, NAMES));
        while !machine.is_finished() {
            let (event, transcript) =
                match decide(&model, &machine, prompt(), &Invocation::new()).await {
                    Ok(decision) => (decision.event, decision.transcript),
                    Err(error) => (None, error.into_transcript().unwrap()),
                };
            assert_valid(&transcript.messages);
            refusals += transcript
                .attempts
                .iter()
                .filter(|attempt| attempt.problem.code == "refused")
                .count();
            let Some(event) = event else { break };
            assert!(
                !event.is_host() && matches!(event, Reject | Propose { cents: ..=100 }),
                "seed {seed}: {event:?}"
            );
            proposals += usize::from(event != Reject);
            machine.send(event).unwrap();
        }
    }
    assert!(
        proposals > 20 && refusals > 20,
        "the seeds must reach both: {proposals}, {refusals}"
    );
}
