//! What running work tells those who watch it.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Spend;
use crate::Failure;

/// How much progress a listener wants. Work that nobody watches builds none, and does not stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[doc(hidden)]
pub enum Interest {
    /// No progress.
    Nothing,
    /// All but the pieces of a reply.
    Milestones,
    /// Text, reasoning and arguments too, as they arrive.
    Everything,
}

/// One thing that happened inside an actor, a decision or a tool loop. Replayed sub-steps report nothing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Progress {
    /// A piece of the model's answer.
    Text {
        /// Counts from 1, and rises when a reply is rejected and asked for again: drop the text of the earlier one.
        attempt: u32,
        /// The new piece.
        text: String,
    },
    /// A piece of the model's reasoning.
    Reasoning {
        /// As for [`Progress::Text`].
        attempt: u32,
        /// The new piece.
        text: String,
    },
    /// A piece of a tool call's arguments, to show while the model writes them. Nothing has run, and
    /// the call may yet be refused.
    Arguments {
        /// Which of the turn's calls it is, from 0.
        index: usize,
        /// The call's id, or empty if that has not come.
        id: String,
        /// The tool's name, or empty if that has not come.
        name: String,
        /// How many bytes come before this piece. It goes back to 0 if the call starts over.
        offset: usize,
        /// The new piece of JSON.
        text: String,
    },
    /// Discard what was streamed of the last turn: the reply was rejected, or its work was dropped. In
    /// a run it comes under the same key as the pieces.
    Void,
    /// The older part of a state's conversation was summarised, and its model is asked again.
    Compacted {
        /// What the model now reads in its place.
        summary: String,
    },
    /// A model turn ended.
    Turn {
        /// The model's name.
        model: String,
        /// All the text of the turn.
        text: String,
        /// Its tokens and cost.
        spend: Spend,
        /// How long it took.
        elapsed: Duration,
        /// Why it failed, if it did.
        failure: Option<Failure>,
    },
    /// A tool call begins.
    ToolCall {
        /// The call's id.
        id: String,
        /// The tool's name.
        name: String,
        /// The call in words for a person.
        label: String,
        /// The arguments, as JSON text.
        arguments: String,
    },
    /// A tool or an actor reported its progress.
    Note {
        /// The id of the tool call that said so, if one did.
        call: Option<String>,
        /// What it said.
        message: String,
    },
    /// A tool call ended.
    ToolResult {
        /// The call's id.
        id: String,
        /// The tool's name.
        name: String,
        /// The call in words for a person.
        label: String,
        /// Its result or its failure.
        outcome: Result<Value, Failure>,
        /// How long it took.
        elapsed: Duration,
    },
    /// A decision begins.
    Offered {
        /// The types of the events that the model may choose from.
        events: Vec<String>,
        /// The events and candidates that it may not.
        withheld: Vec<Withheld>,
    },
    /// A reply to a decision, or one that had to fit a type, was rejected.
    Rejected(Attempt),
    /// A decision ended with a choice.
    Decided {
        /// The event's type, or `None` if the model declined.
        event: Option<String>,
        /// Who chose.
        by: DecidedBy,
    },
}

impl Progress {
    /// Whether it is about a reply that is still arriving. No journal keeps those.
    pub(crate) fn is_piece(&self) -> bool {
        matches!(
            self,
            Self::Text { .. } | Self::Reasoning { .. } | Self::Arguments { .. } | Self::Void
        )
    }
}

/// An event that a model was not offered.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Withheld {
    /// The event's type, or a candidate's JSON.
    pub event: String,
    /// Why not.
    pub reason: String,
}

/// A reply that was rejected.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Attempt {
    /// Counts from 1.
    pub number: u32,
    /// The model's calls, or else its text.
    pub reply: String,
    /// What the model was told. Its code is one of `no_call`, `several_calls`, `unknown_tool`,
    /// `invalid_arguments`, `refused`, `malformed`, `truncated` and `invalid_output`.
    pub problem: Failure,
}

/// Who made a decision.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum DecidedBy {
    /// The model.
    Model,
    /// Nobody: there was one legal event, and no request was made.
    OnlyChoice,
    /// The prompt's fallback, after the decision failed.
    Fallback,
}
