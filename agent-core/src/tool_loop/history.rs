//! Keeps a history in a form that servers accept.

use std::collections::HashSet;

use serde_json::{Value, json};

use crate::Failure;
use crate::model::{Message, Role};

/// Gives every call an answer, and drops answers to no call.
pub(super) fn mend(messages: &mut Vec<Message>) {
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

pub(super) fn failure_text(failure: &Failure) -> String {
    json!({ "error": failure }).to_string()
}

pub(super) fn result_text(result: &Value) -> String {
    match result {
        Value::String(text) if !text.is_empty() => text.clone(),
        // Through `to_string` on the value, every piece would pass through a formatter.
        other => serde_json::to_string(other).unwrap_or_default(),
    }
}

/// Cuts `text` to `limit` bytes, and says so at its end.
pub(super) fn cut(mut text: String, limit: usize) -> String {
    let length = text.len();
    if length > limit {
        text.truncate(text.floor_char_boundary(limit));
        text = format!(
            "{text}\n[Cut: these are the first {} of {length} bytes. Ask for less to see the rest.]",
            text.len()
        );
    }
    text
}

/// Cuts a quotation to `limit` bytes.
pub(super) fn shorten(text: String, limit: usize) -> String {
    if text.len() > limit {
        format!("{}…", &text[..text.floor_char_boundary(limit)])
    } else {
        text
    }
}
