//! A run's requests as interrupts, and resume entries as their answers.

use std::collections::HashMap;

use axum::http::StatusCode;
use serde::Deserialize;
use serde_json::{Value, json};

use super::access::MayAnswer;
use super::input::{Resume, ResumeStatus};
use super::problem::Problem;
use crate::invocation::{Answer, HostRequest, Needs, digest};
use crate::model::ToolCall;

const DECLINED: &str = "the user declined";

/// Arguments cannot be edited: the host let this person answer the request as it stands.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Approval {
    approved: bool,
    reason: Option<String>,
}

/// A request's key names its run and its state, so clients get a hash, which also covers what is asked.
pub(super) fn id_of(request: &HostRequest) -> String {
    let hash = digest(&(&request.key, request.subject()));
    format!("{:032x}", hash.unwrap_or_default())
}

/// What `resume` makes of the `requests` that wait.
#[derive(Default)]
pub(super) struct Resumed {
    /// Each with its request's key.
    pub answers: Vec<(String, Answer)>,
    /// The keys of the requests that are someone else's to answer, and that the client will wait for.
    pub awaited: Vec<String>,
}

/// Checks every entry before any is acted on. One that names no request, as when it is repeated, is skipped.
pub(super) fn resume(
    entries: &[Resume],
    requests: &[HostRequest],
    may_answer: &MayAnswer,
) -> Result<Resumed, Problem> {
    let requests: HashMap<_, _> = requests.iter().map(|it| (id_of(it), it)).collect();
    let (mut resumed, mut seen) = (Resumed::default(), Vec::new());
    for entry in entries {
        let Some(request) = requests.get(&entry.interrupt_id) else {
            continue;
        };
        if seen.contains(&&request.key) {
            return Err(Problem::invalid("an interrupt is answered twice"));
        }
        seen.push(&request.key);
        let key = request.key.clone();
        match (may_answer(request), entry.status) {
            (true, _) => resumed.answers.push((key, answer(entry, request.needs)?)),
            (false, ResumeStatus::Cancelled) => resumed.awaited.push(key),
            (false, ResumeStatus::Resolved) => {
                let message = "That request is for someone else to answer.";
                return Err(Problem::new(StatusCode::FORBIDDEN, "forbidden", message));
            }
        }
    }
    Ok(resumed)
}

fn answer(entry: &Resume, needs: Needs) -> Result<Answer, Problem> {
    Ok(match (entry.status, needs) {
        (ResumeStatus::Cancelled, _) => Answer::Deny(DECLINED.into()),
        (ResumeStatus::Resolved, Needs::Result) => Answer::Result(Ok(entry.payload.clone())),
        (ResumeStatus::Resolved, Needs::Approval) => match Approval::deserialize(&entry.payload) {
            Ok(Approval { approved: true, .. }) => Answer::Approve,
            Ok(Approval { reason, .. }) => Answer::Deny(match reason {
                Some(reason) if !reason.trim().is_empty() => format!("{DECLINED}: {reason}"),
                _ => DECLINED.into(),
            }),
            Err(error) => {
                return Err(Problem::invalid(format!(
                    "an approval's payload must be {{\"approved\": true}} or {{\"approved\": false}}: {error}"
                )));
            }
        },
    })
}

/// `calls` are those that have no result yet, each with the client's id for it.
pub(super) fn interrupts(
    requests: &[HostRequest],
    mut calls: Vec<(String, &ToolCall)>,
    may_answer: &MayAnswer,
) -> Vec<Value> {
    let interrupt = |request: &HostRequest| {
        let mut interrupt = match (may_answer(request), request.needs) {
            (false, _) => json!({
                "reason": "agent-core:waiting",
                "message": "This is waiting for someone else's answer.",
            }),
            (true, Needs::Result) => json!({"reason": "input_required", "message": request.label}),
            (true, Needs::Approval) => json!({
                "reason": "confirmation",
                "message": request.label,
                "responseSchema": {
                    "type": "object",
                    "properties": {"approved": {"type": "boolean"}, "reason": {"type": "string"}},
                    "required": ["approved"],
                    "additionalProperties": false,
                },
            }),
        };
        interrupt["id"] = id_of(request).into();
        if let Some(at) = calls.iter().position(|(_, call)| is_for(request, call)) {
            interrupt["toolCallId"] = calls.remove(at).0.into();
        }
        interrupt
    };
    requests.iter().map(interrupt).collect()
}

/// A request has the call's arguments, and the tool's `#[state]` values besides.
fn is_for(request: &HostRequest, call: &ToolCall) -> bool {
    let has = |(name, value): (&String, &Value)| request.arguments.get(name) == Some(value);
    request.name == call.name
        && crate::schema::arguments(&call.arguments)
            .is_ok_and(|it| it.as_object().is_some_and(|it| it.iter().all(has)))
}
