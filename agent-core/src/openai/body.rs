//! The body of a request, in either API.

use std::collections::HashMap;

use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use super::history;
use super::protocol::{
    MAX_COMPLETION_TOKENS, NO_ALLOWED_TOOLS, NO_ENCRYPTED_REASONING, NO_STREAM_OPTIONS,
};
use super::settings::Api;
use crate::model::{Request, ToolChoice};
use crate::schema::ToolDefinition;
use crate::transport::dialect::{Dialect, NO_OUTPUT_FORMAT, NO_TOOL_CHOICE};
use crate::transport::history::{arrange, shape_in_words};
use crate::transport::json::{self, Json};
use crate::transport::settings::Settings;

pub(super) const RESERVED_FIELDS: [&str; 6] =
    ["input", "messages", "model", "n", "stream", "tools"];

/// Room for what a body usually holds besides its messages and tools.
const SMALL_FIELDS_BYTES: usize = 256;

/// The large parts are JSON already, so writing a body only copies them.
#[derive(Serialize)]
pub(super) struct Body<'a> {
    model: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    messages: Option<Vec<Json<'a>>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    input: Option<Vec<Json<'a>>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Json<'a>>,
    stream: bool,
    #[serde(flatten)]
    options: Map<String, Value>,
}

impl Body<'_> {
    pub fn write(
        model: &str,
        request: &Request<'_>,
        api: Api,
        dialect: Dialect,
        settings: &Settings,
    ) -> Vec<u8> {
        let in_words = request.output.filter(|_| dialect.has(NO_OUTPUT_FORMAT));
        let arranged = arrange(request.messages, dialect);
        let history = history::write(&arranged, in_words.map(shape_in_words), api, dialect);
        let (messages, input, tool_json): (_, _, fn(&ToolDefinition) -> &RawValue) = match api {
            Api::ChatCompletions => (Some(history), None, ToolDefinition::json),
            Api::Responses => (None, Some(history), responses_tool),
        };
        let (tools, tool_choice) = offer(request, api, dialect);
        let body = Body {
            model,
            messages,
            input,
            tools: tools.iter().map(|it| tool_json(it).into()).collect(),
            stream: request.stream,
            options: options(request, tool_choice, api, dialect, settings),
        };
        let history = body.messages.iter().chain(&body.input).flatten();
        // Sized at the start, or the history would be copied again as the buffer grows.
        let large: usize = history
            .chain(&body.tools)
            .map(|it| it.as_bytes().len() + 1)
            .sum();
        // Rounded up, so that the allocator can give the next turn the same pages.
        let capacity = (large + SMALL_FIELDS_BYTES).next_power_of_two();
        json::write(&body, Vec::with_capacity(capacity))
    }
}

/// The tools to list, and the `tool_choice` that goes with them.
fn offer<'a>(
    request: &Request<'a>,
    api: Api,
    dialect: Dialect,
) -> (&'a [ToolDefinition], Option<Value>) {
    let (tools, all, choice) = (request.tools, request.all_tools, request.tool_choice);
    if dialect.has(NO_TOOL_CHOICE) {
        // The one way left to forbid calls is to offer nothing.
        return (
            if choice == ToolChoice::None {
                &[]
            } else {
                tools
            },
            None,
        );
    }
    let plain = (!tools.is_empty() && choice != ToolChoice::Auto).then(|| json!(choice));
    let are_all_listed = || {
        let listed: HashMap<_, _> = all.iter().map(|tool| (tool.name(), tool)).collect();
        tools.iter().all(|it| listed.get(it.name()) == Some(&it))
    };
    if all.is_empty() || dialect.has(NO_ALLOWED_TOOLS) || !are_all_listed() {
        return (tools, plain);
    }
    if tools.is_empty() || choice == ToolChoice::None {
        return (all, Some("none".into()));
    }
    if tools.len() == all.len() {
        return (all, plain);
    }
    let names = tools.iter().map(|tool| match api {
        Api::ChatCompletions => json!({"type": "function", "function": {"name": tool.name()}}),
        Api::Responses => json!({"type": "function", "name": tool.name()}),
    });
    let allowed = json!({"mode": choice, "tools": names.collect::<Value>()});
    let allowed = match api {
        Api::ChatCompletions => json!({"allowed_tools": allowed}),
        Api::Responses => allowed,
    };
    (all, Some(typed("allowed_tools", allowed)))
}

fn options(
    request: &Request<'_>,
    tool_choice: Option<Value>,
    api: Api,
    dialect: Dialect,
    settings: &Settings,
) -> Map<String, Value> {
    let limit = settings.max_output_tokens.map(Value::from);
    let effort = settings.reasoning_effort.as_deref();
    let output = request.output.filter(|_| !dialect.has(NO_OUTPUT_FORMAT));
    let output = output.map(|output| described(output, "schema"));
    match api {
        Api::ChatCompletions => {
            let counted = request.stream && !dialect.has(NO_STREAM_OPTIONS);
            let limit_name = match dialect.has(MAX_COMPLETION_TOKENS) {
                true => "max_completion_tokens",
                false => "max_tokens",
            };
            let format = output.map(|it| json!({"type": "json_schema", "json_schema": it}));
            settings.options([
                ("tool_choice", tool_choice),
                (
                    "stream_options",
                    counted.then(|| json!({"include_usage": true})),
                ),
                (limit_name, limit),
                ("reasoning_effort", effort.map(Value::from)),
                ("response_format", format),
            ])
        }
        Api::Responses => {
            // With nothing stored, this is how reasoning survives from one turn to the next.
            let sealed = !dialect.has(NO_ENCRYPTED_REASONING);
            settings.options([
                ("tool_choice", tool_choice),
                ("store", Some(false.into())),
                (
                    "include",
                    sealed.then(|| json!(["reasoning.encrypted_content"])),
                ),
                ("max_output_tokens", limit),
                ("reasoning", effort.map(|effort| json!({"effort": effort}))),
                (
                    "text",
                    output.map(|it| json!({"format": typed("json_schema", it)})),
                ),
            ])
        }
    }
}

/// `strict` is always spelt out, because the Responses API takes its absence as permission to turn it on.
fn described(definition: &ToolDefinition, schema_field: &str) -> Value {
    let mut fields = json!({"name": definition.name(), schema_field: definition.parameters(), "strict": definition.is_strict()});
    if !definition.description().is_empty() {
        fields["description"] = definition.description().into();
    }
    fields
}

fn typed(kind: &str, mut fields: Value) -> Value {
    fields["type"] = kind.into();
    fields
}

fn responses_tool(tool: &ToolDefinition) -> &RawValue {
    tool.written(("responses", 0), || {
        typed("function", described(tool, "parameters"))
    })
}
