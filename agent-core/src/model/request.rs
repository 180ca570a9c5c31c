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
    /// The tools on offer.
    pub tools: &'a [ToolDefinition],
    /// Whether a tool must be called. Servers may ignore it.
    pub tool_choice: ToolChoice,
    /// The shape that the reply's text should have, as JSON. Servers may ignore it.
    pub output: Option<&'a ToolDefinition>,
    /// Whether to ask the server for a stream.
    pub stream: bool,
    /// Who gets text and reasoning as they arrive. An unstreamed reply arrives in one piece.
    #[serde(skip)]
    pub deltas: Option<&'a dyn DeltaSink>,
}

impl<'a> Request<'a> {
    /// An unstreamed request with no tools.
    pub fn new(messages: &'a [Message]) -> Self {
        Self {
            messages,
            tools: &[],
            tool_choice: ToolChoice::Auto,
            output: None,
            stream: false,
            deltas: None,
        }
    }

    /// Hands a piece of the reply to the caller, and waits if the caller is behind.
    pub async fn emit(&self, delta: Delta<'_>) {
        let (Delta::Text(piece) | Delta::Reasoning(piece)) = delta;
        if !piece.is_empty()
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
pub enum Delta<'a> {
    /// More of the answer.
    Text(&'a str),
    /// More of the reasoning that leads to it.
    Reasoning(&'a str),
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
