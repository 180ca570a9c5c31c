//! Why a turn failed.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::origin::Attached;
use super::{Origin, Usage};

/// A failed turn. Plain data, so that a machine can hold it and a journal can keep it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[non_exhaustive]
pub struct ModelError {
    /// What sort of failure it was.
    pub kind: ErrorKind,
    /// The server's words, or ours where it had none.
    pub message: String,
    /// The HTTP status, if there was a reply. An error that came under 200 with a status of its own has that one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub status: Option<u16>,
    /// The server's own name for the error.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub code: Option<String>,
    /// How long the server asked us to wait.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retry_after: Option<Duration>,
    /// Tokens that were paid for all the same, as when a reply hits the token limit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub usage: Option<Box<Usage>>,
    #[serde(skip)]
    origin: Attached,
}

/// The sorts of [`ModelError`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ErrorKind {
    /// The key is missing, wrong or not allowed to do this.
    Auth,
    /// The account has no credit left.
    Quota,
    /// Too many requests or tokens for now.
    RateLimit,
    /// The request, or the settings that it was made from, cannot be accepted.
    BadRequest,
    /// The conversation is too long for the model.
    ContextLength,
    /// The server failed.
    Server,
    /// The reply stopped early: at the token limit, or because the stream was cut.
    Truncated,
    /// A filter blocked the prompt or the reply.
    ContentFilter,
    /// The reply is not of the API that was spoken, or is past a limit of size.
    Protocol,
    /// The server took too long.
    Timeout,
    /// The server could not be reached.
    Connection,
}

impl ModelError {
    /// An error with no status or code.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self {
            kind,
            message: message.into(),
            status: None,
            code: None,
            retry_after: None,
            usage: None,
            origin: Attached::default(),
        }
    }

    /// Who gave this error, as far as that is known.
    pub fn origin(&self) -> Option<&Origin> {
        self.origin.0.as_deref()
    }

    /// Says who gave this error.
    #[must_use]
    pub fn with_origin(mut self, origin: Origin) -> Self {
        self.origin.0 = Some(origin.into());
        self
    }

    /// Whether the server turned the model's own malformed call or JSON into this error.
    ///
    /// That is a bad reply like any other: explain it to the model and ask again.
    pub fn is_bad_reply(&self) -> bool {
        matches!(
            self.code.as_deref(),
            Some(
                "tool_use_failed"
                    | "json_validate_failed"
                    | "output_parse_failed"
                    | "malformed_function_call"
            )
        )
    }
}

impl fmt::Display for ModelError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (what, advice) = match self.kind {
            ErrorKind::Auth => ("the model server refused access", "; check the API key"),
            ErrorKind::Quota => ("the account is out of credit", "; check its billing"),
            ErrorKind::RateLimit => ("the model server's rate limit was reached", ""),
            ErrorKind::BadRequest if matches!(self.status, Some(404 | 405)) => (
                "the model request was refused",
                "; check the model's name, and the base URL, which often ends in /v1",
            ),
            ErrorKind::BadRequest => ("the model request was refused", ""),
            ErrorKind::ContextLength => (
                "the conversation is too long for the model",
                "; trim the history",
            ),
            ErrorKind::Server => ("the model server failed", ""),
            ErrorKind::Truncated => ("the model's reply was cut off", ""),
            ErrorKind::ContentFilter => ("a content filter stopped the turn", ""),
            ErrorKind::Protocol => ("the model server's reply cannot be used", ""),
            ErrorKind::Timeout => ("the model server timed out", ""),
            ErrorKind::Connection => (
                "the model server cannot be reached",
                "; check the base URL and that the server is running",
            ),
        };
        f.write_str(what)?;
        if let Some(status) = self.status.filter(|status| *status != 200) {
            write!(f, " (HTTP {status})")?;
        }
        write!(f, ": {}{advice}", self.message.trim_end_matches('.'))?;
        match self.retry_after {
            Some(wait) => write!(f, "; try again in {wait:?}"),
            None => Ok(()),
        }
    }
}
