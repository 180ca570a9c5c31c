//! The ready-made error of actors and tools.

use std::error::Error;

use serde::{Deserialize, Serialize};

/// Why an actor or a tool failed, as a value that can be stored and that a model can read.
///
/// `?` turns the errors of models, decisions and tool loops into one.
///
/// ```
/// use agent_core::Failure;
///
/// let failure = Failure::new("not_found", "no such invoice").with_status(404);
/// assert_eq!(failure.to_string(), "not_found: no such invoice");
/// ```
#[derive(
    Clone,
    Debug,
    PartialEq,
    Eq,
    Hash,
    Serialize,
    Deserialize,
    schemars::JsonSchema,
    thiserror::Error,
)]
#[error("{code}: {message}")]
pub struct Failure {
    /// A short name for programs to match on, such as `not_found`.
    pub code: String,
    /// What went wrong, for a person or a model.
    pub message: String,
    /// The HTTP status, where there was one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub status: Option<u16>,
}

impl Failure {
    /// A failure with no status. Any error serves as the message.
    pub fn new(code: impl Into<String>, message: impl ToString) -> Self {
        Self {
            code: code.into(),
            message: message.to_string(),
            status: None,
        }
    }

    /// Adds an HTTP status.
    #[must_use]
    pub fn with_status(mut self, status: u16) -> Self {
        self.status = Some(status);
        self
    }
}

impl From<String> for Failure {
    fn from(message: String) -> Self {
        Self::new("error", message)
    }
}

/// The message is the error's own, followed by those of its causes. A [`Failure`] among them gives its code.
impl From<Box<dyn Error>> for Failure {
    fn from(error: Box<dyn Error>) -> Self {
        let chain = || std::iter::successors(Some(&*error), |&error| error.source()).take(32);
        let mut message = String::new();
        for cause in chain() {
            let failure = cause.downcast_ref::<Failure>();
            let text = failure.map_or_else(|| cause.to_string(), |it| it.message.clone());
            // Many errors repeat their cause in their own message.
            if !message.ends_with(&text) {
                message.extend([if message.is_empty() { "" } else { ": " }, &text]);
            }
        }
        match chain().find_map(|cause| cause.downcast_ref::<Failure>()) {
            Some(failure) => Failure {
                message,
                ..failure.clone()
            },
            None => message.into(),
        }
    }
}

impl From<Box<dyn Error + Send + Sync>> for Failure {
    fn from(error: Box<dyn Error + Send + Sync>) -> Self {
        Self::from(error as Box<dyn Error>)
    }
}

impl From<std::io::Error> for Failure {
    fn from(error: std::io::Error) -> Self {
        Self::new("io", error)
    }
}

impl From<serde_json::Error> for Failure {
    fn from(error: serde_json::Error) -> Self {
        Self::new("json", error)
    }
}

/// The text that a panic was raised with.
pub(crate) fn panic_message(panic: &(dyn std::any::Any + Send)) -> String {
    let literal = panic.downcast_ref::<&str>().copied();
    let text = literal.or_else(|| panic.downcast_ref::<String>().map(String::as_str));
    text.unwrap_or("no message").to_owned()
}
