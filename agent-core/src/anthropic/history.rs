//! A conversation as the Messages API takes it. Each message's blocks are written once, and kept with the message.

use std::borrow::Cow;

use serde::Serialize;
use serde_json::{Value, json};

use crate::model::instructions::GO_ON;
use crate::model::{Image, Message, Role, ToolCall};
use crate::schema;
use crate::transport::history::echo::CONTENT_BLOCKS;
use crate::transport::history::{self, in_place, is_silent, written};
use crate::transport::json::Json;

type Blocks<'a> = Vec<Json<'a>>;

#[derive(Default)]
pub(super) struct Conversation<'a> {
    pub system: Blocks<'a>,
    pub entries: Vec<Entry<'a>>,
    /// System messages in the middle. They may stand only after the user, and before the model or at the end.
    waiting: Blocks<'a>,
}

/// All that one side says before the other speaks. Tools speak as the user.
#[derive(Serialize)]
pub(super) struct Entry<'a> {
    role: Role,
    content: Blocks<'a>,
}

impl<'a> Conversation<'a> {
    /// `messages`, and after them `last_word` from the user.
    pub fn write(messages: &'a [Message], last_word: Option<String>, caches: bool) -> Self {
        let mut this = Self::default();
        for (at, message) in messages.iter().enumerate() {
            let own = || {
                let own = written(message, ("messages", 0), || blocks(message));
                own.iter().map(Json::borrowed)
            };
            match message.role() {
                _ if is_silent(message) => {}
                Role::System if at == 0 => this.system.extend(own()),
                Role::System => this.waiting.extend(text(&in_place(message))),
                Role::User | Role::Tool => this.add(Role::User, own()),
                Role::Assistant => {
                    if this.entries.is_empty() || !this.waiting.is_empty() {
                        this.hand_over();
                    }
                    this.add(Role::Assistant, own());
                }
            }
        }
        if let Some(words) = last_word.as_deref().and_then(text) {
            this.add(Role::User, [words]);
        }
        this.hand_over();
        if caches {
            mark_for_cache(&mut this.system);
            // The last is for the next request to read. The one before is where the previous request ended, which
            // the server would not find by itself after a turn of many calls.
            let users = (this.entries.iter_mut().rev()).filter(|it| it.role == Role::User);
            users.take(2).for_each(|it| mark_for_cache(&mut it.content));
        }
        this
    }

    fn add(&mut self, role: Role, blocks: impl IntoIterator<Item = Json<'a>>) {
        match self.entries.last_mut().filter(|last| last.role == role) {
            Some(last) => last.content.extend(blocks),
            None => self.entries.push(Entry {
                role,
                content: blocks.into_iter().collect(),
            }),
        }
    }

    /// Makes it the model's turn. After its own words it would carry on with them, or refuse to.
    fn hand_over(&mut self) {
        if self.entries.last().is_none_or(|it| it.role != Role::User) {
            let has_system = !self.system.is_empty() || !self.waiting.is_empty();
            let words = if has_system { GO_ON } else { "Go on." };
            self.add(Role::User, text(words));
        }
        if !self.waiting.is_empty() {
            let waiting = std::mem::take(&mut self.waiting);
            self.add(Role::System, waiting);
        }
    }
}

/// Sets a cache breakpoint on the last of some JSON objects.
pub(super) fn mark_for_cache(objects: &mut [Json<'_>]) {
    if let Some(last) = objects.last_mut() {
        last.add_member(r#""cache_control":{"type":"ephemeral"}"#);
    }
}

/// The server refuses a block with nothing to read in it.
fn text(text: &str) -> Option<Json<'static>> {
    (!text.trim().is_empty()).then(|| Json::of(&json!({"type": "text", "text": text})))
}

fn image(image: &Image) -> Json<'static> {
    let source = match image.inline() {
        Some((media_type, data)) => {
            json!({"type": "base64", "media_type": media_type, "data": data})
        }
        None => json!({"type": "url", "url": image.url()}),
    };
    Json::of(&json!({"type": "image", "source": source}))
}

/// Other providers' ids may hold dots and colons.
fn call_id(id: &str) -> Cow<'_, str> {
    let is_legal = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-');
    history::call_id(id, !id.is_empty() && id.bytes().all(is_legal))
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Block<'a> {
    ToolUse {
        id: Cow<'a, str>,
        name: Cow<'a, str>,
        input: Value,
    },
    ToolResult {
        tool_use_id: Cow<'a, str>,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        content: Vec<Json<'static>>,
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        is_error: bool,
    },
}

fn tool_use(call: &ToolCall) -> Json<'static> {
    Json::of(&Block::ToolUse {
        id: call_id(&call.id),
        name: schema::legal_name(&call.name),
        input: schema::arguments(&history::arguments(call)).unwrap_or_default(),
    })
}

fn blocks(message: &Message) -> Vec<Json<'static>> {
    let images = message.images().iter().map(image);
    let content = text(message.text()).into_iter().chain(images);
    match (message.role(), message.call_id()) {
        (_, Some(id)) => vec![Json::of(&Block::ToolResult {
            tool_use_id: call_id(id),
            content: content.collect(),
            // How the tool loop writes a failure.
            is_error: message.text().starts_with(r#"{"error":{"code":"#),
        })],
        (Role::Assistant, _) => as_they_came(message).unwrap_or_else(|| {
            let thinking = kept_blocks(message).iter().filter(|it| is_thinking(it));
            let calls = message.calls().iter().map(tool_use);
            (thinking
                .map(Json::of)
                .chain(text(message.text()))
                .chain(calls))
            .collect()
        }),
        (Role::User, _) if message.text().trim().is_empty() && message.images().is_empty() => {
            text("(empty)").into_iter().collect()
        }
        _ => content.collect(),
    }
}

fn kept_blocks(message: &Message) -> &[Value] {
    let blocks = message.echo().get(CONTENT_BLOCKS);
    blocks.and_then(Value::as_array).map_or(&[], Vec::as_slice)
}

fn is_thinking(block: &Value) -> bool {
    block["type"] == "thinking" || block["type"] == "redacted_thinking"
}

/// The server's own blocks in their order, unless the message has since been changed.
fn as_they_came(message: &Message) -> Option<Vec<Json<'static>>> {
    let mut calls = message.calls().iter();
    let mut all_text = String::new();
    let mut written = Vec::new();
    for block in kept_blocks(message) {
        match (block["type"].as_str(), block["text"].as_str()) {
            (Some("tool_use"), _) => written.push(tool_use(calls.next()?)),
            (Some("text"), Some(text)) => {
                all_text.push_str(text);
                written.extend((!text.trim().is_empty()).then(|| Json::of(block)));
            }
            _ => written.push(Json::of(block)),
        }
    }
    (calls.next().is_none() && all_text == message.text()).then_some(written)
}
