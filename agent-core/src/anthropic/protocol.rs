//! The body of a request, and how it bends to a server.

use std::sync::Arc;

use reqwest::Url;
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use super::history::{Conversation, Entry, mark_for_cache};
use super::reply;
use super::settings::{Options, Thinking};
use crate::model::{ErrorKind, Request, ToolChoice};
use crate::schema::ToolDefinition;
use crate::transport::Protocol;
use crate::transport::dialect::{
    Dialect, Flag, NO_OUTPUT_FORMAT, NO_TOOL_CHOICE, ONE_SYSTEM_MESSAGE, Refusal, Remedy,
};
use crate::transport::draft::Reader;
use crate::transport::endpoint::Endpoint;
use crate::transport::history::{arrange, shape_in_words};
use crate::transport::json::{self, Json};
use crate::transport::settings::Settings;

pub(super) const RESERVED_FIELDS: [&str; 5] = ["messages", "model", "stream", "system", "tools"];

/// The API demands a limit. Every current model takes this one, and only the tokens that are used are paid for.
const DEFAULT_MAX_TOKENS: u32 = 32_000;
/// What the oldest models take.
const SMALL_MAX_TOKENS: u32 = 4_096;

const NO_CACHE: Flag = 1 << 8;
/// The model's replies cannot be as long as the default limit.
const SHORT_REPLIES: Flag = 1 << 9;
/// The conversation leaves no room for the default limit.
const LITTLE_ROOM: Flag = 1 << 24;
/// The model cannot start to think in the middle of a tool loop that was begun without.
const NO_THINKING: Flag = 1 << 25;
/// These tools are more than the server can compile a grammar for.
const NO_STRICT_TOOLS: Flag = 1 << 26;
/// This output's shape is.
const SHAPE_IN_WORDS: Flag = 1 << 27;

pub(super) struct MessagesProtocol {
    settings: Arc<Settings>,
    options: Options,
    url: Url,
}

/// The large parts are JSON already, so writing a body only copies them.
#[derive(Serialize)]
struct Body<'a> {
    model: &'a str,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Json<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    system: Vec<Json<'a>>,
    messages: Vec<Entry<'a>>,
    stream: bool,
    #[serde(flatten)]
    options: Map<String, Value>,
}

impl MessagesProtocol {
    pub fn new(settings: Arc<Settings>, options: Options, endpoint: &Endpoint) -> Self {
        // Anthropic's own clients take the address without `/v1`, and people paste it with, or whole.
        let path = endpoint.path();
        let path = path.strip_suffix("/messages").unwrap_or(path);
        let root = path.strip_suffix("/v1").unwrap_or(path);
        Self {
            url: endpoint.at(&format!("{root}/v1/messages")),
            settings,
            options,
        }
    }

    fn options(
        &self,
        request: &Request<'_>,
        dialect: Dialect,
        shape: Option<Value>,
    ) -> Map<String, Value> {
        let thinking = self.options.thinking.filter(|_| !dialect.has(NO_THINKING));
        let budget = match thinking {
            Some(Thinking::Budget(tokens)) => tokens,
            _ => 0,
        };
        let room = match dialect.has(SHORT_REPLIES | LITTLE_ROOM) {
            true => SMALL_MAX_TOKENS,
            false => DEFAULT_MAX_TOKENS,
        };
        let usual = room.max(budget.saturating_add(SMALL_MAX_TOKENS));
        let limit = self.settings.max_output_tokens.unwrap_or(usual);
        let choice = match request.tool_choice {
            _ if request.tools.is_empty() || dialect.has(NO_TOOL_CHOICE) => None,
            // A model that must think cannot also be made to call.
            ToolChoice::Required if budget == 0 => Some("any"),
            ToolChoice::None => Some("none"),
            _ => None,
        };
        let thinking = thinking.map(|thinking| match thinking {
            Thinking::Adaptive => json!({"type": "adaptive", "display": "summarized"}),
            Thinking::Budget(tokens) => json!({"type": "enabled", "budget_tokens": tokens}),
            Thinking::Off => json!({"type": "disabled"}),
        });
        let effort = self.settings.reasoning_effort.as_deref();
        let output: Map<_, _> = [
            effort.map(|effort| ("effort".into(), effort.into())),
            shape.map(|it| {
                (
                    "format".into(),
                    json!({"type": "json_schema", "schema": it}),
                )
            }),
        ]
        .into_iter()
        .flatten()
        .collect();
        self.settings.options([
            ("max_tokens", Some(limit.into())),
            ("tool_choice", choice.map(|kind| json!({"type": kind}))),
            ("thinking", thinking),
            ("output_config", (!output.is_empty()).then(|| output.into())),
        ])
    }
}

impl Protocol for MessagesProtocol {
    fn known_flags(&self) -> Flag {
        // A breakpoint of the user's own would be a fifth, which is one too many.
        let caches =
            self.options.prompt_caching && !self.settings.extra_body.contains_key("cache_control");
        // It accepts a system message in the middle, though it is not among the models that are said to follow one.
        let is_sonnet_5 = self.settings.model.ends_with("claude-sonnet-5");
        (if caches { 0 } else { NO_CACHE }) | (if is_sonnet_5 { ONE_SYSTEM_MESSAGE } else { 0 })
    }

    fn write(&self, request: &Request<'_>, dialect: Dialect) -> (&Url, Vec<u8>) {
        let shape = (request.output)
            .filter(|_| !dialect.has(NO_OUTPUT_FORMAT | SHAPE_IN_WORDS))
            .and_then(ToolDefinition::anthropic_strict);
        let in_words = request.output.filter(|_| shape.is_none());
        let messages = arrange(request.messages, dialect);
        let caches = !dialect.has(NO_CACHE);
        let conversation = Conversation::write(&messages, in_words.map(shape_in_words), caches);
        // Without `tool_choice`, the one way to forbid calls is to offer nothing.
        let withheld = request.tool_choice == ToolChoice::None && dialect.has(NO_TOOL_CHOICE);
        let offered = request.tools.iter().filter(|_| !withheld);
        let mut tools: Vec<_> = offered.map(|it| tool(it, dialect).into()).collect();
        if caches {
            mark_for_cache(&mut tools);
        }
        let body = Body {
            model: &self.settings.model,
            tools,
            system: conversation.system,
            messages: conversation.entries,
            stream: request.stream,
            options: self.options(request, dialect, shape),
        };
        (&self.url, json::write(&body, Vec::new()))
    }

    fn reader(&self, _: Dialect) -> Box<dyn Reader> {
        Box::new(reply::Reader::default())
    }

    fn adapt(
        &self,
        dialect: Dialect,
        refusal: &Refusal<'_>,
        request: &Request<'_>,
    ) -> Option<Dialect> {
        let limit_is_ours = self.settings.max_output_tokens.is_none();
        if refusal.error.kind == ErrorKind::ContextLength {
            return dialect.remedied(refusal, &[(LITTLE_ROOM, limit_is_ours, &["max_tokens"])]);
        }
        let has_shape = request.output.is_some();
        let remedies: [Remedy<'_>; 6] = [
            (NO_CACHE, true, &["cache_control"]),
            (SHORT_REPLIES, limit_is_ours, &["max_tokens"]),
            (
                NO_THINKING,
                self.options.thinking.is_some(),
                &["must start with a thinking block", "expected `thinking`"],
            ),
            (
                NO_STRICT_TOOLS,
                request.tools.iter().any(ToolDefinition::is_strict),
                &["strict", "too complex", "grammar"],
            ),
            (
                SHAPE_IN_WORDS,
                has_shape,
                &[
                    "format.schema",
                    "too complex",
                    "grammar",
                    "too many optional",
                    "union types",
                ],
            ),
            (
                NO_OUTPUT_FORMAT,
                has_shape,
                &["output_config", "output format", "structured output"],
            ),
        ];
        (dialect.remedied(refusal, &remedies)).or_else(|| dialect.adapt(refusal, request))
    }
}

fn tool(tool: &ToolDefinition, dialect: Dialect) -> &RawValue {
    let may_be_strict = tool.is_strict() && !dialect.has(NO_STRICT_TOOLS);
    tool.written(("messages", may_be_strict.into()), || {
        let mut json = json!({"name": tool.name(), "input_schema": tool.parameters()});
        if !tool.description().is_empty() {
            json["description"] = tool.description().into();
        }
        if let Some(schema) = may_be_strict.then(|| tool.anthropic_strict()).flatten() {
            (json["input_schema"], json["strict"]) = (schema, true.into());
        }
        json
    })
}
