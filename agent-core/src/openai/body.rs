//! The body of a request, in either API.

use std::borrow::Cow;

use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use super::dialect::Dialect;
use super::endpoint::bad_setting;
use super::history::{self, raw};
use super::settings::{Api, Settings};
use crate::model::{ModelError, Request, ToolChoice};
use crate::schema::ToolDefinition;

const MAX_TOOLS: usize = 128;

/// Fields that a reply cannot be read without, or that the request itself supplies.
const RESERVED_FIELDS: [&str; 6] = ["input", "messages", "model", "n", "stream", "tools"];

/// The large parts are JSON already, so writing a body only copies them.
#[derive(Serialize)]
pub(super) struct Body<'a> {
    model: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    messages: Option<Vec<Cow<'a, RawValue>>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    input: Option<Vec<Cow<'a, RawValue>>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<&'a RawValue>,
    stream: bool,
    #[serde(flatten)]
    options: Map<String, Value>,
}

impl<'a> Body<'a> {
    pub fn new(request: &Request<'a>, api: Api, dialect: Dialect, settings: &'a Settings) -> Self {
        let shape_in_words = request
            .output
            .filter(|_| dialect.has(Dialect::NO_OUTPUT_FORMAT))
            .map(|output| {
                format!(
                    "Reply with JSON alone, which must fit this JSON Schema: {}",
                    output.parameters()
                )
            });
        let history = history::write(request.messages, shape_in_words, api, dialect);
        let (messages, input, tool_json): (_, _, fn(&ToolDefinition) -> &RawValue) = match api {
            Api::ChatCompletions => (Some(history), None, ToolDefinition::json),
            Api::Responses => (None, Some(history), responses_tool),
        };
        // Without `tool_choice`, the one way to forbid calls is to offer nothing.
        let withheld =
            request.tool_choice == ToolChoice::None && dialect.has(Dialect::NO_TOOL_CHOICE);
        let tools = request
            .tools
            .iter()
            .filter(|_| !withheld)
            .map(tool_json)
            .collect();
        Self {
            model: &settings.model,
            messages,
            input,
            tools,
            stream: request.stream,
            options: options(request, api, dialect, settings),
        }
    }
}

fn options(
    request: &Request<'_>,
    api: Api,
    dialect: Dialect,
    settings: &Settings,
) -> Map<String, Value> {
    let mut options = Map::new();
    let mut put = |name: &str, value: Option<Value>| {
        options.extend(value.map(|value| (name.to_owned(), value)))
    };
    let may_choose = !request.tools.is_empty() && !dialect.has(Dialect::NO_TOOL_CHOICE);
    put(
        "tool_choice",
        (may_choose && request.tool_choice != ToolChoice::Auto).then(|| json!(request.tool_choice)),
    );
    put("temperature", settings.temperature.map(Value::from));
    put("top_p", settings.top_p.map(Value::from));
    let limit = settings.max_output_tokens.map(Value::from);
    let effort = settings.reasoning_effort.as_deref();
    let output = request
        .output
        .filter(|_| !dialect.has(Dialect::NO_OUTPUT_FORMAT));
    match api {
        Api::ChatCompletions => {
            let counted = request.stream && !dialect.has(Dialect::NO_STREAM_OPTIONS);
            put(
                "stream_options",
                counted.then(|| json!({"include_usage": true})),
            );
            put(
                if dialect.has(Dialect::MAX_COMPLETION_TOKENS) {
                    "max_completion_tokens"
                } else {
                    "max_tokens"
                },
                limit,
            );
            put("reasoning_effort", effort.map(Value::from));
            put("response_format", output.map(|output| json!({"type": "json_schema", "json_schema": described(output, "schema")})));
        }
        Api::Responses => {
            put("store", Some(false.into()));
            // With nothing stored, this is how reasoning survives from one turn to the next.
            put(
                "include",
                (!dialect.has(Dialect::NO_ENCRYPTED_REASONING))
                    .then(|| json!(["reasoning.encrypted_content"])),
            );
            put("max_output_tokens", limit);
            put("reasoning", effort.map(|effort| json!({"effort": effort})));
            put(
                "text",
                output.map(
                    |output| json!({"format": typed("json_schema", described(output, "schema"))}),
                ),
            );
        }
    }
    for (name, extra) in &settings.extra_body {
        match (options.get_mut(name), extra) {
            (Some(_), Value::Null) => drop(options.shift_remove(name)),
            (Some(Value::Object(ours)), Value::Object(theirs)) => ours.extend(theirs.clone()),
            (None, Value::Null) => {}
            _ => drop(options.insert(name.clone(), extra.clone())),
        }
    }
    options
}

/// `strict` is always spelt out, because the Responses API takes its absence as leave to turn it on.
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
    tool.responses_json()
        .get_or_init(|| raw(&typed("function", described(tool, "parameters"))))
}

pub(super) fn check_settings(settings: &Settings) -> Result<(), ModelError> {
    if let Some(name) = RESERVED_FIELDS
        .iter()
        .find(|name| settings.extra_body.contains_key(**name))
    {
        return Err(bad_setting(format!(
            "`{name}` cannot be set with `extra_body`, since each turn depends on it"
        )));
    }
    if [settings.temperature, settings.top_p]
        .into_iter()
        .flatten()
        .any(|number| !number.is_finite())
    {
        return Err(bad_setting(
            "`temperature` and `top_p` must be finite numbers",
        ));
    }
    Ok(())
}

/// Says more clearly, and for nothing, what the server would say.
pub(super) fn check_request(request: &Request<'_>) -> Result<(), ModelError> {
    if request.tools.len() > MAX_TOOLS {
        return Err(bad_setting(format!(
            "{} tools were offered, and servers take {MAX_TOOLS} at most; offer fewer",
            request.tools.len()
        )));
    }
    for definition in request.tools.iter().chain(request.output) {
        definition
            .check_name()
            .map_err(|error| bad_setting(error.to_string()))?;
    }
    let mut names: Vec<_> = request.tools.iter().map(ToolDefinition::name).collect();
    names.sort_unstable();
    match names.windows(2).find(|pair| pair[0] == pair[1]) {
        Some(pair) => Err(bad_setting(format!(
            "two tools are named `{}`; rename one",
            pair[0]
        ))),
        None => Ok(()),
    }
}
