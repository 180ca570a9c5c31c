//! What a loop did, and why it stopped.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::round::Round;
use super::stuck::Repeats;
use crate::Failure;
use crate::invocation::{Answer, Attempt, HostRequest, Overspent, Spend};
use crate::model::{Message, ModelError, Usage};

/// The work of a loop, however it stopped. Store it, and hand it to the loop again to continue.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Transcript {
    /// The text of the last turn.
    pub text: String,
    /// The text of all turns, each starting on a new line. Rejected replies are left out.
    pub all_text: String,
    /// The tool calls that have ended, in the order that the model made them.
    pub calls: Vec<ExecutedCall>,
    /// The replies that were rejected.
    pub attempts: Vec<Attempt>,
    /// How many model turns were taken.
    pub turns: u32,
    /// The tokens of those turns, as the server reported them.
    pub usage: Usage,
    /// Calls, tokens and cost, with those of the tools and of any loops inside them. Those of a turn that was
    /// cut short are an estimate.
    pub spend: Spend,
    /// The history. A server will accept it: every call has its answer.
    pub messages: Vec<Message>,
    /// Why the loop stopped.
    pub stop: StopReason,
    pub(super) rounds: u32,
    pub(super) repeats: Repeats,
    /// The calls of the last turn, while the loop is paused among them.
    pub(super) paused: Option<Round>,
    /// Whether the loop ended by adding the text of an unfinished turn to `messages`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) cut: bool,
}

/// A tool call and how it ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ExecutedCall {
    /// The call's id.
    pub id: String,
    /// The tool's name.
    pub name: String,
    /// The call in words for a person.
    pub label: String,
    /// The arguments, after any edit by the host. Text that was not JSON is kept as a string.
    pub arguments: Value,
    /// The whole result, or the failure.
    pub outcome: Result<Value, Failure>,
}

/// Why a loop stopped. It displays as its name in `snake_case`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum StopReason {
    /// The model gave its answer.
    #[default]
    Completed,
    /// The host must answer [`Transcript::requests`].
    Paused,
    /// The model wanted more rounds of calls than it may have.
    MaxRounds,
    /// The same calls gave the same results three times in a row, alone or in a cycle.
    Stuck,
    /// The deadline passed.
    Deadline,
    /// The invocation was cancelled.
    Cancelled,
    /// A budget is spent.
    Budget(Overspent),
    /// The loop ended in the [`LoopError`] that holds this transcript.
    Failed,
}

impl Transcript {
    /// What a paused loop waits for. A request's key is the id of its call, or for one from inside a tool starts with that.
    pub fn requests(&self) -> Vec<HostRequest> {
        self.paused
            .iter()
            .flat_map(Round::pending)
            .cloned()
            .collect()
    }

    /// Answers one of the [`requests`](Self::requests). Run the loop on this transcript to continue.
    pub fn answer(&mut self, key: &str, answer: Answer) -> Result<(), Failure> {
        self.paused
            .as_mut()
            .and_then(|round| round.answer(key, answer))
            .unwrap_or_else(|| {
                Err(Failure::new(
                    "not_pending",
                    format!("no request {key:?} is waiting for an answer"),
                ))
            })
    }

    /// The transcript if the model gave its answer, and otherwise an error that says why not.
    pub fn completed(self) -> Result<Self, LoopError> {
        match self.stop {
            StopReason::Completed => Ok(self),
            _ => Err(LoopError {
                cause: Cause::Stopped,
                transcript: Box::new(self),
            }),
        }
    }

    /// Keeps what had arrived of an unfinished turn in the history. Servers refuse a blank message.
    pub(super) fn keep_cut_text(&mut self, text: &str) {
        if !text.trim().is_empty() {
            self.messages.push(Message::assistant(text));
            self.cut = true;
        }
    }

    /// Takes that text back if nothing has followed it, so that the turn is asked for again. Many servers refuse a
    /// history that ends with the model's own words.
    pub(super) fn retry_cut_turn(&mut self) {
        if std::mem::take(&mut self.cut) {
            self.messages
                .pop_if(|last| *last == Message::assistant(&self.text));
        }
    }

    pub(super) fn add_text(&mut self, text: &str) {
        if !text.is_empty() && !self.all_text.is_empty() && !self.all_text.ends_with('\n') {
            self.all_text.push('\n');
        }
        self.all_text.push_str(text);
        text.clone_into(&mut self.text);
    }
}

impl From<Vec<Message>> for Transcript {
    fn from(messages: Vec<Message>) -> Self {
        Self {
            messages,
            ..Self::default()
        }
    }
}

impl<const N: usize> From<[Message; N]> for Transcript {
    fn from(messages: [Message; N]) -> Self {
        Vec::from(messages).into()
    }
}

impl From<Message> for Transcript {
    fn from(message: Message) -> Self {
        vec![message].into()
    }
}

impl From<String> for Transcript {
    fn from(text: String) -> Self {
        Message::user(text).into()
    }
}

impl From<&String> for Transcript {
    fn from(text: &String) -> Self {
        Message::user(text).into()
    }
}

impl From<&str> for Transcript {
    fn from(text: &str) -> Self {
        Message::user(text).into()
    }
}

impl StopReason {
    fn explanation(&self) -> String {
        match self {
            Self::Completed => "the model had answered",
            Self::Paused => "the host must answer the transcript's pending requests",
            Self::MaxRounds => "the limit on rounds of tool calls was reached",
            Self::Stuck => "the same calls kept giving the same results",
            Self::Deadline => "the deadline passed",
            Self::Cancelled => "the work was cancelled",
            Self::Budget(overspent) => return overspent.to_string(),
            Self::Failed => "an error ended it",
        }
        .into()
    }

    /// The failure of a call that this stop kept from running or finishing.
    pub(crate) fn failure(&self, what: &str) -> Failure {
        Failure::new(self.to_string(), format!("{what}: {}", self.explanation()))
    }
}

impl fmt::Display for StopReason {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Completed => "completed",
            Self::Paused => "paused",
            Self::MaxRounds => "max_rounds",
            Self::Stuck => "stuck",
            Self::Deadline => "deadline",
            Self::Cancelled => "cancelled",
            Self::Budget(_) => "budget",
            Self::Failed => "failed",
        })
    }
}

/// A loop that gave no answer, with its work so far.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct LoopError {
    /// What went wrong.
    pub cause: Cause,
    /// The work so far. Hand it to the loop again to continue.
    pub transcript: Box<Transcript>,
}

/// What went wrong in a loop.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Cause {
    /// A model turn failed.
    Model(ModelError),
    /// Every attempt was rejected: see [`Transcript::attempts`].
    Rejected,
    /// An answer was needed, and the loop stopped first: see [`Transcript::stop`].
    Stopped,
    /// It cannot work as it was set up, as with two tools of one name, or a cost limit without prices.
    Setup(String),
}

impl std::error::Error for LoopError {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        match &self.cause {
            Cause::Model(error) => Some(error),
            _ => None,
        }
    }
}

impl fmt::Display for LoopError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.cause {
            Cause::Model(error) => error.fmt(formatter),
            Cause::Setup(problem) => formatter.write_str(problem),
            Cause::Stopped => write!(
                formatter,
                "the model gave no answer: {}",
                self.transcript.stop.explanation()
            ),
            Cause::Rejected => {
                formatter.write_str("the model gave no usable reply")?;
                let mut attempts = self.transcript.attempts.iter();
                attempts.try_for_each(|attempt| {
                    write!(
                        formatter,
                        "\n  attempt {}: {}",
                        attempt.number, attempt.problem
                    )
                })
            }
        }
    }
}

/// Leaves the conversation out, since `unwrap` and `main` print this into logs.
impl fmt::Debug for LoopError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "LoopError({self})")
    }
}

impl From<LoopError> for Failure {
    fn from(error: LoopError) -> Self {
        match error.cause {
            Cause::Model(error) => error.into(),
            Cause::Rejected => Self::new("rejected", error),
            Cause::Stopped => Self::new(error.transcript.stop.to_string(), error),
            Cause::Setup(problem) => Self::new("setup", problem),
        }
    }
}
