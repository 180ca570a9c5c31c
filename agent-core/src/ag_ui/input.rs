//! The parts of a `RunAgentInput` that are used. Its state, tools and context are never read.

use serde::Deserialize;
use serde_json::Value;

use super::mirror::ID_PREFIX;
use super::problem::Problem;

/// Leaves room for the sender's name in a run's id or an event's key.
const MAX_ID_BYTES: usize = 256;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Input {
    pub thread_id: String,
    pub run_id: String,
    messages: Vec<Message>,
    resume: Option<Vec<Resume>>,
}

#[derive(Deserialize)]
struct Message {
    id: String,
    role: String,
    #[serde(default)]
    content: Value,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Resume {
    pub interrupt_id: String,
    pub status: ResumeStatus,
    #[serde(default)]
    pub payload: Value,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum ResumeStatus {
    Resolved,
    Cancelled,
}

/// A message that the user has written, under the client's id for it.
pub(super) struct Said<'a> {
    pub id: &'a str,
    pub text: String,
}

impl Input {
    pub fn check(&self) -> Result<(), Problem> {
        check_id("threadId", &self.thread_id)?;
        check_id("runId", &self.run_id)
    }

    pub fn resume(&self) -> &[Resume] {
        self.resume.as_deref().unwrap_or_default()
    }

    /// The last message, if it is the user's and did not come from this endpoint.
    pub fn said(&self) -> Result<Option<Said<'_>>, Problem> {
        let is_new = |it: &&Message| it.role == "user" && !it.id.starts_with(ID_PREFIX);
        let Some(Message { id, content, .. }) = self.messages.last().filter(is_new) else {
            return Ok(None);
        };
        check_id("the last message's id", id)?;
        let text = match content {
            Value::String(text) => text.clone(),
            Value::Array(parts) => {
                let texts = parts.iter().filter(|part| part["type"] == "text");
                let texts = Vec::from_iter(texts.filter_map(|part| part["text"].as_str()));
                // The protocol has parts that are of no use skipped, and the run go on.
                if texts.is_empty() && !parts.is_empty() {
                    tracing::warn!("an AG-UI message with no text was skipped");
                    return Ok(None);
                }
                texts.join("\n")
            }
            _ => {
                let why = "the last message's content must be text, or a list of parts";
                return Err(Problem::invalid(why));
            }
        };
        if text.trim().is_empty() {
            return Err(Problem::invalid("the last message is blank"));
        }
        Ok(Some(Said { id, text }))
    }
}

fn check_id(name: &str, id: &str) -> Result<(), Problem> {
    let id = id.trim();
    if !(1..=MAX_ID_BYTES).contains(&id.len()) || id.contains(char::is_control) {
        return Err(Problem::invalid(format!(
            "{name} must be 1 to {MAX_ID_BYTES} bytes, with no control characters"
        )));
    }
    Ok(())
}
