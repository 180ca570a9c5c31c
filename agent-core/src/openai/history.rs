//! Messages as servers take them. Each is written once, and kept with the message.

use std::borrow::Cow;
use std::hash::{DefaultHasher, Hash, Hasher};

use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Map, Value, json};

use super::dialect::Dialect;
use super::responses::OUTPUT_ITEMS;
use super::settings::Api;
use crate::model::{Message, Role, ToolCall};
use crate::schema;

/// The forms before it are those of Chat Completions, one for each mix of the two departures that change a message.
const RESPONSES_FORM: usize = 4;
const MAX_RESPONSES_ID_LENGTH: usize = 64;

pub(super) fn raw(value: &impl Serialize) -> Box<RawValue> {
    to_raw_value(value).expect("strings and JSON values serialise")
}

/// The conversation, and after it `last_word` from the user.
pub(super) fn write(
    messages: &[Message],
    last_word: Option<String>,
    api: Api,
    dialect: Dialect,
) -> Vec<Cow<'_, RawValue>> {
    let mut items = Vec::with_capacity(messages.len() + 1);
    let mut previous = Role::System;
    let mut bridge = |role: Role| {
        let needed = dialect.has(Dialect::RIGID_HISTORY)
            && interrupts(std::mem::replace(&mut previous, role), role);
        needed.then(|| Cow::Owned(raw(&json!({"role": "assistant", "content": "Noted."}))))
    };
    for message in messages.iter().filter(|message| !is_silent(message)) {
        items.extend(bridge(message.role()));
        let written = match api {
            Api::ChatCompletions => {
                let form = dialect.0 & (Dialect::RIGID_HISTORY.0 | Dialect::NO_ECHO.0);
                message
                    .wire(form.into())
                    .get_or_init(|| vec![chat_message(message, dialect)])
            }
            Api::Responses => message
                .wire(RESPONSES_FORM)
                .get_or_init(|| responses_items(message)),
        };
        items.extend(written.iter().map(|item| Cow::Borrowed(&**item)));
    }
    if let Some(text) = last_word {
        items.extend(bridge(Role::User));
        items.push(Cow::Owned(raw(&json!({"role": "user", "content": text}))));
    }
    items
}

/// Servers refuse an assistant message that says nothing.
fn is_silent(message: &Message) -> bool {
    message.role() == Role::Assistant
        && message.calls().is_empty()
        && message.text().trim().is_empty()
}

fn interrupts(previous: Role, next: Role) -> bool {
    previous == Role::Tool && matches!(next, Role::User | Role::System)
}

pub(super) fn suits_rigid_servers(messages: &[Message]) -> bool {
    let roles = || {
        messages
            .iter()
            .filter(|message| !is_silent(message))
            .map(Message::role)
    };
    messages
        .iter()
        .filter_map(Message::call_id)
        .all(is_short_id)
        && !roles()
            .zip(roles().skip(1))
            .any(|(previous, next)| interrupts(previous, next))
}

pub(super) fn has_echo(messages: &[Message]) -> bool {
    messages.iter().any(|message| {
        !message.echo().is_empty() || message.calls().iter().any(|call| !call.echo.is_empty())
    })
}

fn is_short_id(id: &str) -> bool {
    id.len() == 9 && id.bytes().all(|byte| byte.is_ascii_alphanumeric())
}

/// The same `id` always gives the same stand-in, so a call and its answer still match.
fn wire_id(id: &str, must_be_short: bool) -> Cow<'_, str> {
    if !must_be_short || is_short_id(id) {
        return id.into();
    }
    let mut hasher = DefaultHasher::new();
    id.hash(&mut hasher);
    ToolCall::id_from(&mut fastrand::Rng::with_seed(hasher.finish())).into()
}

#[derive(Serialize)]
struct Function<'a> {
    name: Cow<'a, str>,
    arguments: &'a str,
}

impl<'a> Function<'a> {
    /// A malformed call, sent back as it came, would make the server refuse every later request.
    fn mended(call: &'a ToolCall) -> Self {
        let is_object = call.arguments.trim_start().starts_with('{')
            && schema::arguments(&call.arguments).is_ok();
        Self {
            name: schema::legal_name(&call.name),
            arguments: if is_object { &call.arguments } else { "{}" },
        }
    }
}

#[derive(Serialize)]
#[serde(untagged)]
enum Content<'a> {
    Text(&'a str),
    Parts(Vec<Value>),
}

impl<'a> Content<'a> {
    fn of(message: &'a Message, api: Api) -> Self {
        if message.images().is_empty() {
            return Self::Text(message.text());
        }
        let text = Some(message.text())
            .filter(|text| !text.is_empty())
            .map(|text| match api {
                Api::ChatCompletions => json!({"type": "text", "text": text}),
                Api::Responses => json!({"type": "input_text", "text": text}),
            });
        let images = message.images().iter().map(|image| match api {
            Api::ChatCompletions => json!({"type": "image_url", "image_url": {"url": image.url()}}),
            Api::Responses => {
                json!({"type": "input_image", "image_url": image.url(), "detail": "auto"})
            }
        });
        Self::Parts(text.into_iter().chain(images).collect())
    }
}

#[derive(Serialize)]
struct ChatMessage<'a> {
    role: Role,
    content: Option<Content<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tool_calls: Vec<ChatCall<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_call_id: Option<Cow<'a, str>>,
    #[serde(flatten)]
    echo: Option<&'a Map<String, Value>>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct ChatCall<'a> {
    id: Cow<'a, str>,
    function: Function<'a>,
    #[serde(flatten)]
    echo: Option<&'a Map<String, Value>>,
}

fn chat_message(message: &Message, dialect: Dialect) -> Box<RawValue> {
    let short_ids = dialect.has(Dialect::RIGID_HISTORY);
    let echoes = !dialect.has(Dialect::NO_ECHO);
    let calls = message.calls().iter().map(|call| ChatCall {
        id: wire_id(&call.id, short_ids),
        function: Function::mended(call),
        echo: echoes.then_some(&call.echo),
    });
    let only_calls = !message.calls().is_empty() && message.text().trim().is_empty();
    raw(&ChatMessage {
        role: message.role(),
        content: (!only_calls).then(|| Content::of(message, Api::ChatCompletions)),
        tool_calls: calls.collect(),
        tool_call_id: message.call_id().map(|id| wire_id(id, short_ids)),
        echo: Some(message.echo()).filter(|echo| echoes && !echo.contains_key(OUTPUT_ITEMS)),
    })
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Item<'a> {
    Message {
        role: Role,
        content: Content<'a>,
    },
    FunctionCall {
        #[serde(skip_serializing_if = "Option::is_none")]
        id: Option<&'a str>,
        call_id: Cow<'a, str>,
        #[serde(flatten)]
        function: Function<'a>,
    },
    FunctionCallOutput {
        call_id: Cow<'a, str>,
        output: Content<'a>,
    },
}

fn responses_id(id: &str) -> Cow<'_, str> {
    wire_id(id, id.len() > MAX_RESPONSES_ID_LENGTH)
}

fn call_item(call: &ToolCall, id: Option<&str>) -> Box<RawValue> {
    raw(&Item::FunctionCall {
        id,
        call_id: responses_id(&call.id),
        function: Function::mended(call),
    })
}

fn responses_items(message: &Message) -> Vec<Box<RawValue>> {
    if let Some(items) = items_as_they_came(message) {
        return items;
    }
    let content = Content::of(message, Api::Responses);
    let first = match message.call_id() {
        Some(id) => Some(Item::FunctionCallOutput {
            call_id: responses_id(id),
            output: content,
        }),
        None if !message.calls().is_empty() && message.text().trim().is_empty() => None,
        None => Some(Item::Message {
            role: message.role(),
            content,
        }),
    };
    first
        .iter()
        .map(raw)
        .chain(message.calls().iter().map(|call| call_item(call, None)))
        .collect()
}

/// The server's own items in their order, unless the host has since changed the message.
fn items_as_they_came(message: &Message) -> Option<Vec<Box<RawValue>>> {
    let items = message.echo().get(OUTPUT_ITEMS)?.as_array()?;
    // OpenAI refuses reasoning that nothing follows.
    let items = &items[..=items.iter().rposition(|item| item["type"] != "reasoning")?];
    let mut calls = message.calls().iter();
    let mut text = String::new();
    let mut written = Vec::new();
    for item in items {
        super::responses::add_text(item, &mut text);
        written.push(if item["type"] == "function_call" {
            call_item(calls.next()?, item["id"].as_str())
        } else {
            raw(item)
        });
    }
    (calls.next().is_none() && text == message.text()).then_some(written)
}
