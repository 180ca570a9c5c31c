//! Tools and models that several areas use.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use agent_core::model::{Delta, Message, Model, ModelError, Request, Role, Scripted, Turn};
use agent_core::tool_loop::Transcript;
use agent_core::{Invocation, ToolLoop, tool};

/// What tools did, in order.
#[derive(Clone, Default)]
pub struct Log(Arc<Mutex<Vec<String>>>);

impl Log {
    pub fn push(&self, entry: impl Into<String>) {
        self.0.lock().unwrap().push(entry.into());
    }

    pub fn entries(&self) -> Vec<String> {
        self.0.lock().unwrap().clone()
    }
}

/// Says the text back.
#[tool]
pub async fn echo(#[state] log: Log, text: String) -> String {
    log.push(format!("echo {text}"));
    text
}

/// Waits.
#[tool]
pub async fn wait(#[state] log: Log, seconds: u32) -> u32 {
    log.push(format!("begin {seconds}"));
    tokio::time::sleep(Duration::from_secs(seconds.into())).await;
    log.push(format!("end {seconds}"));
    seconds
}

/// Pays.
#[tool(needs_approval_if = cents > 100, label = "Pay {cents}")]
pub async fn pay(#[state] log: Log, cents: u32) -> String {
    log.push(format!("pay {cents}"));
    format!("paid {cents}")
}

pub fn say(text: &str) -> Turn {
    Turn::call("echo", serde_json::json!({ "text": text }))
}

/// Gives these turns and then "done", by how many turns the conversation has had, so it suits a resumed loop too.
pub fn script(turns: impl IntoIterator<Item = Turn>) -> Scripted {
    let turns: Vec<_> = turns.into_iter().collect();
    Scripted::from_fn(move |request| {
        let taken = request
            .messages
            .iter()
            .filter(|message| message.role() == Role::Assistant)
            .count();
        Ok(turns
            .get(taken)
            .cloned()
            .unwrap_or_else(|| Turn::text("done")))
    })
}

/// Says a word and never finishes.
pub struct Hung;

impl Model for Hung {
    async fn turn(&self, request: Request<'_>) -> Result<Turn, ModelError> {
        request.emit(Delta::Text("Well")).await;
        std::future::pending().await
    }
}

pub async fn run(tool_loop: &ToolLoop, model: &impl Model) -> Transcript {
    let transcript = tool_loop
        .run(model, "Go.", &Invocation::new())
        .await
        .unwrap();
    assert_valid(&transcript.messages);
    transcript
}

/// Each call's failure code, or "ok".
pub fn codes(transcript: &Transcript) -> Vec<&str> {
    transcript
        .calls
        .iter()
        .map(|call| {
            call.outcome
                .as_ref()
                .err()
                .map_or("ok", |failure| &failure.code)
        })
        .collect()
}

pub fn answers(messages: &[Message]) -> Vec<&str> {
    messages
        .iter()
        .filter(|message| message.role() == Role::Tool)
        .map(Message::text)
        .collect()
}

/// Every call is answered straight after it is made, and nothing else is.
#[track_caller]
pub fn assert_valid(messages: &[Message]) {
    let mut open: Vec<&str> = Vec::new();
    for message in messages {
        if let Some(id) = message.call_id() {
            let at = open.iter().position(|open| *open == id);
            open.remove(at.unwrap_or_else(|| panic!("an answer to no call in {messages:#?}")));
        } else {
            assert!(open.is_empty(), "a call with no answer in {messages:#?}");
            open = message
                .calls()
                .iter()
                .map(|call| call.id.as_str())
                .collect();
        }
    }
    assert!(
        open.is_empty(),
        "a last call with no answer in {messages:#?}"
    );
}
