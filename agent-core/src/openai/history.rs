//! Messages as servers take them. Each is written once, and kept with the message.

use std::borrow::Cow;

use serde::Serialize;
use serde_json::{Map, Value, json};

use super::protocol::{ALWAYS_REASONING, NO_ECHO, RIGID_HISTORY, SIGNED_CALLS};
use super::responses::add_text;
use super::settings::Api;
use crate::model::{Image, Message, Role, ToolCall};
use crate::schema;
use crate::transport::dialect::Dialect;
use crate::transport::history::echo::{CONTENT_BLOCKS, OUTPUT_ITEMS, THINK};
use crate::transport::history::{self, has_tool_images, in_place, is_silent, written};
use crate::transport::json::Json;

const MAX_RESPONSES_ID_LENGTH: usize = 64;

/// The conversation, and after it `last_word` from the user.
pub(super) fn write(
    messages: &[Message],
    last_word: Option<String>,
    api: Api,
    dialect: Dialect,
) -> Vec<Json<'_>> {
    let mut items = Items {
        written: Vec::with_capacity(messages.len() + 1),
        previous: Role::System,
        is_rigid: dialect.has(RIGID_HISTORY),
    };
    let plain = |role: Role, text: &str| Json::of(&json!({"role": role, "content": text}));
    let changes = dialect.flags & (RIGID_HISTORY | NO_ECHO | SIGNED_CALLS | ALWAYS_REASONING);
    // Nothing may come between the answers to one turn's calls.
    let mut images: Vec<&Json> = Vec::new();
    for (at, message) in messages.iter().enumerate() {
        let role = message.role();
        if is_silent(message) {
            continue;
        } else if at > 0 && message.is_instructions() {
            items.push(role, plain(role, &in_place(message)));
        } else if api == Api::Responses {
            for item in written(message, ("responses", 0), || responses_items(message)) {
                items.push(role, item.borrowed());
            }
        } else {
            let own = written(message, ("chat", changes), || {
                chat_messages(message, dialect)
            });
            items.push(role, own[0].borrowed());
            images.extend(&own[1..]);
        }
        if !images.is_empty()
            && messages
                .get(at + 1)
                .is_none_or(|it| it.role() != Role::Tool)
        {
            (images.drain(..)).for_each(|it| items.push(Role::User, it.borrowed()));
        }
    }
    if let Some(text) = last_word {
        items.push(Role::User, plain(Role::User, &text));
    }
    items.written
}

struct Items<'a> {
    written: Vec<Json<'a>>,
    previous: Role,
    is_rigid: bool,
}

impl<'a> Items<'a> {
    fn push(&mut self, role: Role, item: Json<'a>) {
        if self.is_rigid && interrupts(std::mem::replace(&mut self.previous, role), role) {
            let bridge = json!({"role": "assistant", "content": "Noted."});
            self.written.push(Json::of(&bridge));
        }
        self.written.push(item);
    }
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
        && !messages.iter().any(has_tool_images)
        && !roles()
            .zip(roles().skip(1))
            .any(|(previous, next)| interrupts(previous, next))
}

fn is_short_id(id: &str) -> bool {
    id.len() == 9 && id.bytes().all(|byte| byte.is_ascii_alphanumeric())
}

#[derive(Serialize)]
struct Function<'a> {
    name: Cow<'a, str>,
    arguments: Cow<'a, str>,
}

impl<'a> Function<'a> {
    fn of(call: &'a ToolCall) -> Self {
        Self {
            name: schema::legal_name(&call.name),
            arguments: history::arguments(call),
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
    fn of(text: &'a str, images: &[Image], api: Api) -> Self {
        if images.is_empty() {
            return Self::Text(text);
        }
        let text = (!text.is_empty()).then(|| match api {
            Api::ChatCompletions => json!({"type": "text", "text": text}),
            Api::Responses => json!({"type": "input_text", "text": text}),
        });
        let images = images.iter().map(|image| match api {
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
    echo: Map<String, Value>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct ChatCall<'a> {
    id: Cow<'a, str>,
    function: Function<'a>,
    #[serde(flatten)]
    echo: Map<String, Value>,
}

/// The message, and for a tool's images a second one from the user, since a tool's own cannot hold them.
fn chat_messages(message: &Message, dialect: Dialect) -> Vec<Json<'static>> {
    let id = |id| history::call_id(id, !dialect.has(RIGID_HISTORY) || is_short_id(id));
    let echo_of = |echo: &Map<String, Value>| -> Map<String, Value> {
        let is_sent = |name: &str| {
            !dialect.has(NO_ECHO) && ![OUTPUT_ITEMS, CONTENT_BLOCKS, THINK].contains(&name)
        };
        let fields = echo.iter().filter(|(name, _)| is_sent(name));
        fields
            .map(|(name, it)| (name.clone(), it.clone()))
            .collect()
    };
    let calls = message.calls().iter().map(|call| ChatCall {
        id: id(&call.id),
        function: Function::of(call),
        echo: echo_of(&call.echo),
    });
    let mut calls: Vec<_> = calls.collect();
    if let Some(first) = calls.first_mut().filter(|_| dialect.has(SIGNED_CALLS)) {
        let stand_in = json!({"google": {"thought_signature": "skip_thought_signature_validator"}});
        first.echo.entry("extra_content").or_insert(stand_in);
    }
    let mut echo = echo_of(message.echo());
    if dialect.has(ALWAYS_REASONING) && message.role() == Role::Assistant {
        echo.entry("reasoning_content").or_insert("".into());
    }

    let images_apart = has_tool_images(message);
    let text: Cow<'_, str> = match message.echo().get(THINK).and_then(Value::as_str) {
        Some(thought) => format!("<think>{thought}</think>\n\n{}", message.text()).into(),
        None if images_apart && message.text().is_empty() => "The images follow.".into(),
        None => message.text().into(),
    };
    let images = if images_apart { &[] } else { message.images() };
    let only_calls = !calls.is_empty() && text.trim().is_empty();
    let mut written = vec![Json::of(&ChatMessage {
        role: message.role(),
        content: (!only_calls).then(|| Content::of(&text, images, Api::ChatCompletions)),
        tool_calls: calls,
        tool_call_id: message.call_id().map(id),
        echo,
    })];
    if images_apart {
        let call = id(message.call_id().unwrap_or_default());
        let text = format!("These images are the result of the tool call {call}.");
        let content = Content::of(&text, message.images(), Api::ChatCompletions);
        written.push(Json::of(&json!({"role": "user", "content": content})));
    }
    written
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
    history::call_id(id, id.len() <= MAX_RESPONSES_ID_LENGTH)
}

fn call_item(call: &ToolCall, id: Option<&str>) -> Json<'static> {
    Json::of(&Item::FunctionCall {
        id,
        call_id: responses_id(&call.id),
        function: Function::of(call),
    })
}

fn responses_items(message: &Message) -> Vec<Json<'static>> {
    if let Some(items) = items_as_they_came(message) {
        return items;
    }
    let content = Content::of(message.text(), message.images(), Api::Responses);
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
        .map(Json::of)
        .chain(message.calls().iter().map(|call| call_item(call, None)))
        .collect()
}

/// The server's own items in their order, unless the host has since changed the message.
fn items_as_they_came(message: &Message) -> Option<Vec<Json<'static>>> {
    let items = message.echo().get(OUTPUT_ITEMS)?.as_array()?;
    // OpenAI refuses reasoning that nothing follows.
    let items = &items[..=items.iter().rposition(|item| item["type"] != "reasoning")?];
    let mut calls = message.calls().iter();
    let (mut answer, mut all_text) = (String::new(), String::new());
    let mut written = Vec::new();
    for item in items {
        add_text(item, &mut all_text);
        if item["phase"] != "commentary" {
            add_text(item, &mut answer);
        }
        written.push(if item["type"] == "function_call" {
            call_item(calls.next()?, item["id"].as_str())
        } else {
            Json::of(item)
        });
    }
    // A message that release 0.1.0 stored has its commentary in its text.
    let is_unchanged = [answer, all_text].iter().any(|text| text == message.text());
    (calls.next().is_none() && is_unchanged).then_some(written)
}
