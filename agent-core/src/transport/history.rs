//! Fits a conversation to a server, whatever its API. The caller's own copy stays as it was.

use std::borrow::Cow;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::OnceLock;

use serde_json::json;

use super::dialect::{ALTERNATING_ROLES, Dialect, NO_SYSTEM_MESSAGE, ONE_SYSTEM_MESSAGE};
use super::json::Json;
use crate::forms::{Form, Forms};
use crate::model::instructions::{leading_count, merge_leading};
use crate::model::{Message, Role, ToolCall, fold_system_messages};
use crate::schema::{self, ToolDefinition};

/// The fields of a message's echo that are for one API alone. Any other is a field of Chat Completions.
pub(crate) mod echo {
    /// The Responses API's items, in order.
    #[cfg(feature = "openai")]
    pub const OUTPUT_ITEMS: &str = "output_items";
    /// The Messages API's blocks, in order.
    pub const CONTENT_BLOCKS: &str = "content_blocks";
    /// Reasoning that came in the text, between `<think>` tags.
    pub const THINK: &str = "think";
}

/// The most of a malformed call's arguments that is sent back.
const MAX_QUOTE_BYTES: usize = 4_096;

/// What has been worked out from a message, kept with it since it is sent again on every turn.
#[derive(Default)]
pub(crate) struct Written {
    forms: Forms<Vec<Json<'static>>>,
    fingerprint: OnceLock<u64>,
}

impl Clone for Written {
    /// A message is copied only to be changed.
    fn clone(&self) -> Self {
        Self::default()
    }
}

pub(crate) fn written(
    message: &Message,
    form: Form,
    write: impl Fn() -> Vec<Json<'static>>,
) -> &[Json<'static>] {
    message.written().forms.get(form, write)
}

/// The same for a message and its stored copy.
pub(super) fn fingerprint(message: &Message) -> u64 {
    *message.written().fingerprint.get_or_init(|| {
        let mut hasher = DefaultHasher::new();
        Json::of(message).hash(&mut hasher);
        hasher.finish()
    })
}

/// The messages to send in `dialect`. At most one system message leads them.
pub(crate) fn arrange(messages: &[Message], dialect: Dialect) -> Cow<'_, [Message]> {
    let mut messages = Cow::Borrowed(messages);
    for at in 0..dialect.reasoning_from {
        if has_echo(&messages[at]) {
            messages.to_mut()[at] = without_echo(&messages[at]);
        }
    }
    for at in 0..dialect.images_from {
        if has_tool_images(&messages[at]) {
            messages.to_mut()[at] = without_images(&messages[at]);
        }
    }
    if dialect.has(ONE_SYSTEM_MESSAGE | NO_SYSTEM_MESSAGE) {
        messages = fold_system_messages(&messages).into();
    } else if leading_count(&messages) > 1 {
        merge_leading(messages.to_mut());
    }
    if dialect.has(NO_SYSTEM_MESSAGE) && leading_count(&messages) == 1 {
        messages.to_mut()[0] = Message::user(messages[0].text());
    }
    if dialect.has(ALTERNATING_ROLES | NO_SYSTEM_MESSAGE) {
        messages = merge_users(&messages).into();
    }
    messages
}

/// The text of a system message that is sent in the middle, where what it replaces is still visible.
pub(crate) fn in_place(message: &Message) -> Cow<'_, str> {
    match message.is_instructions() {
        true => format!(
            "These instructions replace the earlier ones.\n\n{}",
            message.text()
        )
        .into(),
        false => message.text().into(),
    }
}

/// What the user says where the server cannot be given the output's shape.
pub(crate) fn shape_in_words(output: &ToolDefinition) -> String {
    let schema = output.parameters();
    format!("Reply with JSON alone, which must fit this JSON Schema: {schema}")
}

/// Servers refuse an assistant message that says nothing.
pub(crate) fn is_silent(message: &Message) -> bool {
    message.role() == Role::Assistant
        && message.calls().is_empty()
        && message.text().trim().is_empty()
}

pub(crate) fn has_echo(message: &Message) -> bool {
    !message.echo().is_empty() || message.calls().iter().any(|call| !call.echo.is_empty())
}

pub(crate) fn has_tool_images(message: &Message) -> bool {
    message.role() == Role::Tool && !message.images().is_empty()
}

pub(super) fn has_users_in_a_row(messages: &[Message]) -> bool {
    merge_users(messages).len() < messages.iter().filter(|it| !is_silent(it)).count()
}

fn without_echo(message: &Message) -> Message {
    let calls = message.calls().iter().map(|call| ToolCall {
        echo: Default::default(),
        ..call.clone()
    });
    Message::assistant(message.text()).with_calls(calls)
}

fn without_images(message: &Message) -> Message {
    let note = "[The result has images, which this model could not be shown.]";
    let text = format!("{}\n{note}", message.text());
    Message::tool(message.call_id().unwrap_or_default(), text.trim_start())
}

fn merge_users(messages: &[Message]) -> Vec<Message> {
    let spoken: Vec<_> = messages.iter().filter(|it| !is_silent(it)).collect();
    let runs = spoken.chunk_by(|one, next| (one.role(), next.role()) == (Role::User, Role::User));
    runs.map(|run| match run {
        [only] => (*only).clone(),
        run => {
            let texts: Vec<_> = run.iter().map(|it| it.text()).collect();
            let images = run.iter().flat_map(|it| it.images()).cloned();
            images.fold(Message::user(texts.join("\n\n")), Message::with_image)
        }
    })
    .collect()
}

/// `id` if the server takes it. Otherwise a placeholder that is always the same, so a call and its answer still match.
pub(crate) fn call_id(id: &str, is_taken: bool) -> Cow<'_, str> {
    match is_taken {
        true => id.into(),
        false => ToolCall::id_for(id).into(),
    }
}

/// A call's arguments as a JSON object. Anything else would make the server refuse every later request, so it is
/// quoted inside one, where the model can still see what it wrote.
pub(crate) fn arguments(call: &ToolCall) -> Cow<'_, str> {
    let text = call.arguments.trim();
    match schema::arguments(text) {
        Ok(_) if text.starts_with('{') => call.arguments.as_str().into(),
        Ok(blank) if blank.is_object() => "{}".into(),
        _ => {
            let quote = &text[..text.floor_char_boundary(MAX_QUOTE_BYTES)];
            json!({"invalid_arguments": quote}).to_string().into()
        }
    }
}
