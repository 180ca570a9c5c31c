//! A model's answer, and what it cost.

use std::ops::{Add, AddAssign};

use serde::{Deserialize, Serialize};

use super::{Message, Origin, ToolCall};

/// A whole answer.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Turn {
    /// The assistant message, with its text and calls, ready to join the history.
    pub message: Message,
    /// The tokens used, if the server said.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
}

impl Turn {
    /// An answer in words.
    pub fn text(text: impl Into<String>) -> Self {
        Message::assistant(text).into()
    }

    /// An answer that calls one tool. `arguments` is JSON text, or a `serde_json::Value`.
    pub fn call(name: impl Into<String>, arguments: impl ToString) -> Self {
        Self::text("").and_call(name, arguments)
    }

    /// Adds a call.
    #[must_use]
    pub fn and_call(self, name: impl Into<String>, arguments: impl ToString) -> Self {
        let mut calls = self.message.calls().to_vec();
        calls.push(ToolCall::new(name, arguments));
        Self {
            message: self.message.with_calls(calls),
            ..self
        }
    }

    /// Who gave this turn, as far as that is known.
    pub fn origin(&self) -> Option<&Origin> {
        self.message.origin()
    }

    /// Says who gave this turn.
    #[must_use]
    pub fn with_origin(self, origin: Origin) -> Self {
        Self {
            message: self.message.with_origin(origin),
            ..self
        }
    }

    /// Says how many tokens were read and written.
    #[must_use]
    pub fn with_usage(self, input: u64, output: u64) -> Self {
        Self {
            usage: Some(Usage {
                input,
                output,
                ..Usage::default()
            }),
            ..self
        }
    }
}

impl From<Message> for Turn {
    fn from(message: Message) -> Self {
        Self {
            message,
            usage: None,
        }
    }
}

/// Token counts. Sums saturate, since the numbers come from a server.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Usage {
    /// Tokens read, cached ones included.
    pub input: u64,
    /// Tokens written, reasoning included.
    pub output: u64,
    /// The part of `input` that came from the server's cache.
    pub cached_input: u64,
    /// The part of `input` that was written to the server's cache.
    #[serde(skip_serializing_if = "is_zero")]
    pub cache_write: u64,
    /// The part of `output` that was reasoning.
    pub reasoning: u64,
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

impl Usage {
    /// Tokens read and written.
    pub fn total(&self) -> u64 {
        self.input.saturating_add(self.output)
    }
}

impl Add for Usage {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            input: self.input.saturating_add(other.input),
            output: self.output.saturating_add(other.output),
            cached_input: self.cached_input.saturating_add(other.cached_input),
            cache_write: self.cache_write.saturating_add(other.cache_write),
            reasoning: self.reasoning.saturating_add(other.reasoning),
        }
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

/// What a million tokens cost, in the currency of your budgets.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Prices {
    /// For tokens read.
    pub input: f64,
    /// For tokens written.
    pub output: f64,
    /// For tokens read from the server's cache.
    pub cached_input: f64,
    /// For tokens written to the server's cache.
    #[serde(default)]
    pub cache_write: f64,
}

impl Prices {
    /// Prices with no discount for reading from a cache, and the usual quarter more for writing to one.
    pub fn per_million(input: f64, output: f64) -> Self {
        Self {
            input,
            output,
            cached_input: input,
            cache_write: input * 1.25,
        }
    }

    /// What `usage` costs.
    pub fn cost(&self, usage: Usage) -> f64 {
        let cached = usage.cached_input.min(usage.input);
        let written = usage.cache_write.min(usage.input - cached);
        let read = (usage.input - cached - written) as f64 * self.input
            + cached as f64 * self.cached_input
            + written as f64 * self.cache_write;
        (read + usage.output as f64 * self.output) / 1e6
    }

    /// A negative or NaN price would switch a cost limit off.
    pub(crate) fn is_usable(&self) -> bool {
        [self.input, self.cached_input, self.cache_write, self.output]
            .iter()
            .all(|price| price.is_finite() && *price >= 0.0)
    }
}
