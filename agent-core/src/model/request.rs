//! What a model is asked, and where its text goes meanwhile.

use std::fmt;

use futures::future::BoxFuture;
use serde::{Deserialize, Serialize};

use super::Message;
use crate::schema::ToolDefinition;

/// One question to a model. It only borrows, so it is free to build and to copy.
///
/// Set what you need over the defaults: `Request { tools, ..Request::new(messages) }`.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Request<'a> {
    /// The conversation so far.
    pub messages: &'a [Message],
    /// The tools that may be called now.
    pub tools: &'a [ToolDefinition],
    /// Every tool that the conversation may ever offer, in a fixed order, or none. A model may ignore it.
    ///
    /// A server that can restrict a list is sent this one on every turn, restricted to `tools`, so that a change of
    /// `tools` does not empty its cache. Any other is sent `tools`, as is every server if one of those is missing here.
    #[serde(skip)]
    pub all_tools: &'a [ToolDefinition],
    /// Whether a tool must be called. Servers may ignore it.
    pub tool_choice: ToolChoice,
    /// The shape that the reply's text should have, as JSON. Servers may ignore it.
    pub output: Option<&'a ToolDefinition>,
    /// Whether to ask the server for a stream.
    pub stream: bool,
    /// Who gets text, reasoning and calls as they arrive. An unstreamed reply arrives in one piece.
    #[serde(skip)]
    pub deltas: Option<&'a dyn DeltaSink>,
}

impl<'a> Request<'a> {
    /// An unstreamed request with no tools.
    pub fn new(messages: &'a [Message]) -> Self {
        Self {
            messages,
            tools: &[],
            all_tools: &[],
            tool_choice: ToolChoice::Auto,
            output: None,
            stream: false,
            deltas: None,
        }
    }

    /// Hands a piece of the reply to the caller, and waits if the caller is behind.
    pub async fn emit(&self, delta: Delta<'_>) {
        if !matches!(delta, Delta::Text("") | Delta::Reasoning(""))
            && let Some(room) = self.deltas.and_then(|sink| sink.send(delta))
        {
            room.await;
        }
    }
}

/// Whether the model must call a tool.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ToolChoice {
    /// It may call tools or answer in text.
    #[default]
    Auto,
    /// It must call a tool. To ask for one in particular, offer only that one.
    Required,
    /// It must answer in text.
    None,
}

/// A piece of a reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Delta<'a> {
    /// More of the answer.
    Text(&'a str),
    /// More of the reasoning that leads to it, or of the model's commentary on the way.
    Reasoning(&'a str),
    /// More of a tool call, to show while it is written. Only the calls of the finished turn count.
    Call {
        /// Which of the turn's calls it is, from 0.
        index: usize,
        /// The call's id, or empty if that has not come.
        id: &'a str,
        /// The tool's name, or empty if that has not come.
        name: &'a str,
        /// How many bytes of the arguments come before this piece. It goes back to 0 when the call starts over, as
        /// after a retry.
        offset: usize,
        /// More of the arguments' JSON, which may be nothing.
        arguments: &'a str,
    },
}

/// Takes the pieces of a reply. Any `Fn(Delta<'_>)` is one.
pub trait DeltaSink: Send + Sync {
    /// Takes a piece. To hold the model back, return a future: nothing more is read until it ends.
    fn send(&self, delta: Delta<'_>) -> Option<BoxFuture<'_, ()>>;
}

impl<F: Fn(Delta<'_>) + Send + Sync> DeltaSink for F {
    fn send(&self, delta: Delta<'_>) -> Option<BoxFuture<'_, ()>> {
        self(delta);
        None
    }
}

impl fmt::Debug for dyn DeltaSink + '_ {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("DeltaSink")
    }
}
