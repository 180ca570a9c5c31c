//! The client's copy of the conversation, and the events that bring it up to date.
//!
//! A message's id is its position. So every replica gives the same ids, and a client, which merges
//! snapshots by id, keeps the right order when a turn lands ahead of a message that came meanwhile.

use serde_json::{Value, json};

use super::Shown;
use crate::model::{Message, Role, ToolCall};

/// Starts the id of each message that the endpoint sends.
pub(super) const ID_PREFIX: &str = "stored-";

pub(super) struct Mirror {
    shown: Shown,
    /// What the client has, once it has had a snapshot.
    messages: Option<Vec<Message>>,
    /// The position of the message whose text has started and not ended.
    open: Option<usize>,
    /// The id of the reasoning that has started and not ended.
    reasoning: Option<String>,
    /// Not yet sent.
    pub events: Vec<Value>,
}

impl Mirror {
    pub fn new(shown: Shown) -> Self {
        Mirror {
            shown,
            messages: None,
            open: None,
            reasoning: None,
            events: Vec::new(),
        }
    }

    /// Gives the client `messages`: as a stream if they only add to what it has, and else as a snapshot.
    pub fn show(&mut self, messages: Vec<Message>) {
        let earlier = self.messages.take().filter(|earlier| {
            earlier.len() <= messages.len() && earlier.iter().zip(&messages).all(grows_into)
        });
        match earlier {
            Some(earlier) => {
                for at in (0..messages.len()).filter(|&at| earlier.get(at) != messages.get(at)) {
                    let known = earlier.get(at).map_or(0, |it| it.text().len());
                    self.stream(&messages, at, known);
                }
            }
            None => {
                self.close();
                let all = (0..messages.len()).map(|at| self.whole(&messages, at));
                let all = Vec::from_iter(all);
                (self.events).push(json!({"type": "MESSAGES_SNAPSHOT", "messages": all}));
            }
        }
        self.messages = Some(messages);
    }

    /// Notes that the client has had `text` for the message at `at`, piece by piece.
    pub fn note_streamed(&mut self, at: usize, text: &str) {
        if let Some(message) = self.messages.as_mut().and_then(|it| it.get_mut(at)) {
            *message = Message::assistant(text);
        }
    }

    pub fn text(&mut self, at: usize, role: Role, delta: &str) {
        let id = message_id(at);
        if self.open != Some(at) {
            self.close();
            self.open = Some(at);
            (self.events)
                .push(json!({"type": "TEXT_MESSAGE_START", "messageId": id, "role": role}));
        }
        (self.events)
            .push(json!({"type": "TEXT_MESSAGE_CONTENT", "messageId": id, "delta": delta}));
    }

    pub fn reasoning(&mut self, delta: &str) {
        let id = self.reasoning.clone().unwrap_or_else(|| {
            let id = format!("reasoning-{}", uuid::Uuid::new_v4());
            self.close();
            self.events.extend([
                json!({"type": "REASONING_START", "messageId": id}),
                json!({"type": "REASONING_MESSAGE_START", "messageId": id, "role": "reasoning"}),
            ]);
            self.reasoning.insert(id).clone()
        });
        let event = json!({"type": "REASONING_MESSAGE_CONTENT", "messageId": id, "delta": delta});
        self.events.push(event);
    }

    /// Ends the text or the reasoning that has started.
    pub fn close(&mut self) {
        if let Some(at) = self.open.take() {
            (self.events).push(json!({"type": "TEXT_MESSAGE_END", "messageId": message_id(at)}));
        }
        if let Some(id) = self.reasoning.take() {
            self.events.extend([
                json!({"type": "REASONING_MESSAGE_END", "messageId": id}),
                json!({"type": "REASONING_END", "messageId": id}),
            ]);
        }
    }

    /// The calls of the last turn that have no result, each with its id.
    pub fn open_calls(&self) -> Vec<(String, &ToolCall)> {
        let messages = self.messages.as_deref().unwrap_or_default();
        let turns = messages.iter().enumerate().rev();
        let open = turns.map(|(at, turn)| {
            let results = messages[at + 1..].iter().map_while(Message::call_id);
            let calls = turn.calls().iter().enumerate();
            let open = calls.filter(|(_, call)| !results.clone().any(|id| id == call.id));
            Vec::from_iter(open.map(|(index, call)| (call_id(at, index), call)))
        });
        open.into_iter()
            .find(|it| !it.is_empty())
            .unwrap_or_default()
    }

    /// Sends the message at `at`, of whose text the client has `known` bytes.
    fn stream(&mut self, messages: &[Message], at: usize, known: usize) {
        let (message, id) = (&messages[at], message_id(at));
        if message.role() == Role::Tool {
            let (call, content) = self.result(messages, at);
            self.close();
            return self.events.push(
                json!({"type": "TOOL_CALL_RESULT", "messageId": id, "toolCallId": call, "content": content}),
            );
        }
        if known < message.text().len() {
            self.text(at, message.role(), &message.text()[known..]);
        }
        for (index, call) in message.calls().iter().enumerate() {
            let call_id = call_id(at, index);
            self.close();
            self.events.extend([
                json!({"type": "TOOL_CALL_START", "toolCallId": call_id, "toolCallName": call.name, "parentMessageId": id}),
                json!({"type": "TOOL_CALL_ARGS", "toolCallId": call_id, "delta": call.arguments}),
                json!({"type": "TOOL_CALL_END", "toolCallId": call_id}),
            ]);
        }
    }

    fn whole(&self, messages: &[Message], at: usize) -> Value {
        let message = &messages[at];
        let mut whole = json!({"id": message_id(at), "role": message.role()});
        if message.role() == Role::Tool {
            let (call, content) = self.result(messages, at);
            (whole["toolCallId"], whole["content"]) = (call.into(), content.into());
        } else if !message.text().is_empty() || message.calls().is_empty() {
            whole["content"] = message.text().into();
        }
        if !message.calls().is_empty() {
            let calls = message.calls().iter().enumerate().map(|(index, call)| {
                let function = json!({"name": call.name, "arguments": call.arguments});
                json!({"id": call_id(at, index), "type": "function", "function": function})
            });
            whole["toolCalls"] = calls.collect();
        }
        whole
    }

    /// The id of the call that the message at `at` answers, and what the client may read of the answer.
    fn result(&self, messages: &[Message], at: usize) -> (String, String) {
        let answer = &messages[at];
        let turn = messages[..at].iter().rposition(|it| !it.calls().is_empty());
        let call = turn.and_then(|turn| {
            let mut calls = messages[turn].calls().iter().enumerate();
            let (index, call) = calls.find(|(_, it)| Some(&*it.id) == answer.call_id())?;
            Some((call_id(turn, index), &*call.name))
        });
        let (id, tool) = call.unwrap_or_else(|| (call_id(at, 0), ""));
        let content = match failure_code(answer.text()) {
            Some(code) if !self.shown.errors => json!({"error": {"code": code}}).to_string(),
            None if !(self.shown.results)(tool) => "{}".to_owned(),
            _ => answer.text().to_owned(),
        };
        (id, content)
    }
}

fn message_id(at: usize) -> String {
    format!("{ID_PREFIX}{at}")
}

/// A model's own ids are distinct only within a turn.
fn call_id(turn: usize, index: usize) -> String {
    format!("{ID_PREFIX}{turn}-call-{index}")
}

fn grows_into((earlier, later): (&Message, &Message)) -> bool {
    earlier == later
        || [earlier.role(), later.role()] == [Role::Assistant; 2]
            && earlier.calls().is_empty()
            && later.text().starts_with(earlier.text())
}

/// The code of the failure that a call's answer tells of. A line about edited arguments may come
/// first, and a long message has lost its middle, so the text need not be JSON.
fn failure_code(answer: &str) -> Option<String> {
    let after_note = answer.strip_prefix('[').and_then(|it| it.split_once("]\n"));
    let text = after_note.map_or(answer, |(_, rest)| rest);
    let code = text.strip_prefix(r#"{"error":{"code":"#)?;
    let mut values = serde_json::Deserializer::from_str(code).into_iter();
    Some(values.next().and_then(Result::ok).unwrap_or_default())
}
