//! What a loop writes into a history, which must stay in a form that servers accept.

use std::collections::HashSet;

use serde_json::{Value, json};

use crate::Failure;
use crate::invocation::Attempt;
use crate::model::{ErrorKind, Message, ModelError, Role, ask_again};
use crate::tool::Content;

/// The answer to the call that ends a loop, or that sends an event.
pub(crate) const ACCEPTED: &str = "Accepted.";

/// The most of a rejected reply, or of what was wrong with it, that is kept and repeated.
const MAX_QUOTE_BYTES: usize = 4096;

/// Whether each call is followed by its answer, in order, and no other answer is there.
pub(crate) fn is_well_formed(messages: &[Message]) -> bool {
    let mut rest = messages.iter();
    while let Some(message) = rest.next() {
        let mut calls = message.calls().iter();
        let is_answered =
            calls.all(|call| rest.next().and_then(Message::call_id) == Some(&call.id));
        if !is_answered || message.role() == Role::Tool {
            return false;
        }
    }
    true
}

/// Gives every call an answer, and drops answers to no call.
pub(crate) fn repair(messages: &mut Vec<Message>) {
    let mut rest = std::mem::replace(messages, Vec::with_capacity(messages.len() + 2))
        .into_iter()
        .peekable();
    while let Some(message) = rest.next() {
        if message.role() == Role::Tool {
            continue;
        }
        messages.push(message.clone());
        let mut unanswered: HashSet<_> = message
            .calls()
            .iter()
            .map(|call| call.id.as_str())
            .collect();
        while let Some(answer) = rest.next_if(|next| next.role() == Role::Tool) {
            if answer.call_id().is_some_and(|id| unanswered.remove(id)) {
                messages.push(answer);
            }
        }
        for call in message
            .calls()
            .iter()
            .filter(|call| unanswered.contains(call.id.as_str()))
        {
            let missing =
                Failure::new("no_result", "the result of this call is not in the history");
            messages.push(Message::tool(&call.id, failure_text(&missing)));
        }
    }
}

/// Answers all the calls of `message` alike.
pub(super) fn answer_all(messages: &mut Vec<Message>, message: &Message, text: &str) {
    messages.extend(
        message
            .calls()
            .iter()
            .map(|call| Message::tool(&call.id, text)),
    );
}

pub(crate) fn failure_text(failure: &Failure) -> String {
    json!({ "error": failure }).to_string()
}

/// What else goes into the answer to a call.
#[derive(Default)]
pub(crate) struct Notes<'a> {
    /// The result in the tool's own words.
    pub rendered: Option<String>,
    /// The host's arguments, if they took the place of the model's.
    pub edited: Option<&'a Value>,
    /// For a call that stored format 1 recorded. Later sub-steps have digests of its answer as it was then.
    pub keeps_no_tail: bool,
}

/// What the model reads and sees of a call, in at most about `limit` bytes.
pub(crate) fn answer(
    id: &str,
    outcome: &Result<Value, Failure>,
    notes: Notes<'_>,
    limit: usize,
) -> Message {
    let (text, images) = match outcome {
        Ok(result) => match Content::from_result(result).map(Content::for_model) {
            Some((text, images)) => (notes.rendered.unwrap_or(text), images),
            None => (
                notes.rendered.unwrap_or_else(|| result_text(result)),
                Vec::new(),
            ),
        },
        Err(failure) => (failure_text(failure), Vec::new()),
    };
    let text = match notes.edited {
        Some(edited) => {
            format!("[The arguments were changed to {edited} before the call ran.]\n{text}")
        }
        None => text,
    };
    let text = match (notes.keeps_no_tail, text.len()) {
        (true, length) if length > limit => {
            let head = &text[..text.floor_char_boundary(limit)];
            format!(
                "{head}\n[Cut: these are the first {} of {length} bytes. Ask for less to see the rest.]",
                head.len()
            )
        }
        _ => cut(text, limit),
    };
    images
        .into_iter()
        .fold(Message::tool(id, text), Message::with_image)
}

/// What a model reads in place of the lines that `text` sums up.
pub(crate) fn summary(text: &str) -> Message {
    Message::user(format!(
        "[A summary of the conversation before this point]\n{text}"
    ))
}

/// The record of a rejected reply, and the messages that tell the model why.
pub(crate) fn reject(
    number: u32,
    reply: Option<&Message>,
    mut problem: Failure,
) -> (Attempt, Vec<Message>) {
    problem.message = shorten(problem.message, MAX_QUOTE_BYTES);
    let mut answers = Vec::new();
    let quote = match reply {
        Some(reply) if !reply.calls().is_empty() => {
            answer_all(&mut answers, reply, &failure_text(&problem));
            let calls = reply.calls().iter();
            Vec::from_iter(calls.map(|call| format!("{}({})", call.name, call.arguments)))
                .join(", ")
        }
        _ => {
            answers.push(ask_again(&problem));
            reply.map_or("", Message::text).to_owned()
        }
    };
    let reply = shorten(quote, MAX_QUOTE_BYTES);
    (
        Attempt {
            number,
            reply,
            problem,
        },
        answers,
    )
}

/// What to tell the model, if `error` only says that its reply was bad.
pub(crate) fn bad_reply(error: &ModelError, retries_truncated: bool) -> Option<Failure> {
    if error.is_bad_reply() {
        return Some(Failure::new("malformed", &error.message));
    }
    let advice = || format!("it was cut off, so be brief ({})", error.message);
    (retries_truncated && error.kind == ErrorKind::Truncated)
        .then(|| Failure::new("truncated", advice()))
}

pub(crate) fn listing<'a>(names: impl Iterator<Item = &'a str>) -> String {
    match &Vec::from_iter(names)[..] {
        [] => "there are no tools".into(),
        names => format!("the tools are: {}", names.join(", ")),
    }
}

pub(crate) fn unknown_tool(name: &str, listing: &str) -> Failure {
    let name = &name[..name.floor_char_boundary(100)];
    Failure::new(
        "unknown_tool",
        format!("there is no tool named `{name}`; {listing}"),
    )
}

pub(crate) fn no_call(listing: &str) -> Failure {
    Failure::new(
        "no_call",
        format!("you must call a tool, not answer in words; {listing}"),
    )
}

pub(crate) fn several_calls(listing: &str) -> Failure {
    let message = format!("none of your calls was taken, because you must choose one; {listing}");
    Failure::new("several_calls", message)
}

/// For a call that would end the loop, or send an event, beside calls that do work.
pub(crate) fn not_alone(name: &str) -> Failure {
    let advice = "was not taken: read the results of your other calls, then call it alone";
    Failure::new("several_calls", format!("`{name}` {advice}"))
}

pub(crate) fn denied(reason: &str) -> Failure {
    Failure::new("denied", format!("the call was denied: {reason}"))
}

pub(crate) fn unknown_outcome() -> Failure {
    let message = "the call was under way when the run stopped, and may or may not have taken effect; find out before you repeat it";
    Failure::new("unknown_outcome", message)
}

pub(crate) fn never_begun() -> Failure {
    Failure::new(
        "interrupted",
        "the call was not run: the work was interrupted first",
    )
}

pub(crate) fn named_twice(name: &str) -> String {
    format!("two tools are named `{name}`; rename one")
}

pub(crate) fn result_text(result: &Value) -> String {
    match result {
        Value::String(text) if !text.is_empty() => text.clone(),
        // Through `to_string` on the value, every piece would pass through a formatter.
        other => serde_json::to_string(other).unwrap_or_default(),
    }
}

/// Keeps `limit` bytes of `text`, half from each end, since the failure in a log is often last.
pub(crate) fn cut(text: String, limit: usize) -> String {
    let length = text.len();
    if length <= limit {
        return text;
    }
    let head = &text[..text.floor_char_boundary(limit.div_ceil(2))];
    let tail = &text[text.ceil_char_boundary(length - (limit - head.len()))..];
    let missing = length - head.len() - tail.len();
    format!(
        "{head}\n[Cut: {missing} of {length} bytes are left out here. Ask for less to see them.]\n{tail}"
    )
}

/// Cuts a quotation to `limit` bytes.
fn shorten(text: String, limit: usize) -> String {
    if text.len() > limit {
        format!("{}…", &text[..text.floor_char_boundary(limit)])
    } else {
        text
    }
}
