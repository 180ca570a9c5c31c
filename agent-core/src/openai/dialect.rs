//! The ways in which a request bends to a server that refused it.

use super::endpoint::Endpoint;
use super::history;
use super::settings::{Api, Settings};
use crate::model::{ErrorKind, ModelError, Request, ToolChoice};

/// A set of departures from the plain request.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Dialect(pub u8);

impl Dialect {
    /// Call ids are nine letters or digits, and only the assistant speaks after a tool.
    pub const RIGID_HISTORY: Self = Self(1);
    /// Reasoning is not sent back.
    pub const NO_ECHO: Self = Self(1 << 1);
    pub const NO_TOOL_CHOICE: Self = Self(1 << 2);
    pub const NO_STREAM_OPTIONS: Self = Self(1 << 3);
    /// The token limit is not called `max_tokens`.
    pub const MAX_COMPLETION_TOKENS: Self = Self(1 << 4);
    /// The shape of the output is asked for in words.
    pub const NO_OUTPUT_FORMAT: Self = Self(1 << 5);
    pub const NO_ENCRYPTED_REASONING: Self = Self(1 << 6);

    /// What is known of a host before it has refused anything.
    pub fn of(endpoint: &Endpoint) -> Self {
        if endpoint.is_in_domain("mistral.ai") {
            Self::RIGID_HISTORY
        } else if endpoint.is_in_domain("api.openai.com") {
            Self::MAX_COMPLETION_TOKENS
        } else {
            Self(0)
        }
    }

    pub fn has(self, departure: Self) -> bool {
        self.0 & departure.0 != 0
    }

    /// The dialect to try next, if `error` names something that the request held and can do without.
    pub fn adapt(
        self,
        error: &ModelError,
        request: &Request<'_>,
        api: Api,
        settings: &Settings,
    ) -> Option<Self> {
        if error.kind != ErrorKind::BadRequest || error.is_bad_reply() {
            return None;
        }
        let words = error.message.to_lowercase();
        let chat = api == Api::ChatCompletions;
        let remedies: [(Self, bool, &[&str]); 7] = [
            (
                Self::NO_TOOL_CHOICE,
                request.tool_choice != ToolChoice::Auto && !request.tools.is_empty(),
                &["tool_choice", "tool choice", "toolchoice"],
            ),
            (
                Self::NO_STREAM_OPTIONS,
                chat && request.stream,
                &["stream_options", "include_usage"],
            ),
            (
                Self::MAX_COMPLETION_TOKENS,
                chat && settings.max_output_tokens.is_some(),
                &["max_completion_tokens"],
            ),
            (
                Self::NO_OUTPUT_FORMAT,
                request.output.is_some() && !words.contains("invalid schema"),
                &[
                    "response_format",
                    "response format",
                    "json_schema",
                    "text.format",
                ],
            ),
            (
                Self::NO_ENCRYPTED_REASONING,
                !chat,
                &[
                    "encrypted content is not",
                    "'include'",
                    "\"include\"",
                    "`include`",
                    ": include",
                ],
            ),
            (
                Self::RIGID_HISTORY,
                chat && !history::suits_rigid_servers(request.messages),
                &["call id", "call_id", "].id", "role"],
            ),
            (
                Self::NO_ECHO,
                chat && history::has_echo(request.messages),
                &[
                    "reasoning_content",
                    "reasoning_details",
                    "extra_content",
                    "'reasoning'",
                    "\"reasoning\"",
                    ".reasoning",
                ],
            ),
        ];
        let named = |names: &[&str]| names.iter().any(|name| words.contains(name));
        let (remedy, ..) = remedies
            .iter()
            .find(|(remedy, applies, names)| *applies && !self.has(*remedy) && named(names))?;
        Some(Self(self.0 | remedy.0))
    }
}
