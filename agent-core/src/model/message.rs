//! The messages of a conversation.

use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Map, Value};

use super::Origin;

/// Who a message is from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// The host's instructions.
    System,
    /// The person, or the host on their behalf.
    User,
    /// The model.
    Assistant,
    /// The answer to one of the model's calls.
    Tool,
}

/// One message. Cheap to clone, and serialised for a server only once however often it is sent.
#[derive(Clone)]
pub struct Message(Arc<Inner>);

#[derive(Clone)]
struct Inner {
    content: Content,
    /// That of the turn in which it came.
    origin: Option<Arc<Origin>>,
    digest: OnceLock<u64>,
    #[cfg(feature = "_transport")]
    written: crate::transport::Written,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Content {
    role: Role,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    text: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    images: Vec<Image>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    calls: Vec<ToolCall>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    call_id: Option<String>,
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    echo: Map<String, Value>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    instructions: bool,
}

impl Message {
    /// Instructions for the model.
    pub fn system(text: impl Into<String>) -> Self {
        Self::plain(Role::System, text.into())
    }

    /// A system message that replaces the earlier instructions: the system messages that lead the conversation, and
    /// others made here.
    ///
    /// Adding one leaves the start of a request as it was, and so in the server's cache. For a server that takes only
    /// a leading system message, it is [folded](super::fold_system_messages) into that.
    pub fn instructions(text: impl Into<String>) -> Self {
        Self::system(text).edit(|content| content.instructions = true)
    }

    /// What the user says.
    pub fn user(text: impl Into<String>) -> Self {
        Self::plain(Role::User, text.into())
    }

    /// What the model said.
    pub fn assistant(text: impl Into<String>) -> Self {
        Self::plain(Role::Assistant, text.into())
    }

    /// The answer to the call with this id.
    pub fn tool(call_id: impl Into<String>, text: impl Into<String>) -> Self {
        Self::plain(Role::Tool, text.into()).edit(|content| content.call_id = Some(call_id.into()))
    }

    /// Adds an image, to a user's message or a tool's.
    #[must_use]
    pub fn with_image(self, image: Image) -> Self {
        self.edit(|content| content.images.push(image))
    }

    /// Replaces the text, and keeps the rest.
    #[must_use]
    pub fn with_text(self, text: impl Into<String>) -> Self {
        self.edit(|content| content.text = text.into())
    }

    /// Sets the calls of an assistant message.
    #[must_use]
    pub fn with_calls(self, calls: impl IntoIterator<Item = ToolCall>) -> Self {
        self.edit(|content| content.calls = calls.into_iter().collect())
    }

    /// Sets the provider's own fields, such as reasoning, which go back to it as they came.
    #[must_use]
    pub fn with_echo(self, echo: Map<String, Value>) -> Self {
        self.edit(|content| content.echo = echo)
    }

    /// Who it is from.
    pub fn role(&self) -> Role {
        self.0.content.role
    }

    /// Whether it was made by [`instructions`](Self::instructions).
    pub fn is_instructions(&self) -> bool {
        self.0.content.instructions
    }

    /// Its text, which may be empty.
    pub fn text(&self) -> &str {
        &self.0.content.text
    }

    /// Its images.
    pub fn images(&self) -> &[Image] {
        &self.0.content.images
    }

    /// The calls that an assistant message makes.
    pub fn calls(&self) -> &[ToolCall] {
        &self.0.content.calls
    }

    /// The id of the call that a tool message answers.
    pub fn call_id(&self) -> Option<&str> {
        self.0.content.call_id.as_deref()
    }

    /// The provider's own fields.
    pub fn echo(&self) -> &Map<String, Value> {
        &self.0.content.echo
    }

    /// What adapters have worked out from it.
    #[cfg(feature = "_transport")]
    pub(crate) fn written(&self) -> &crate::transport::Written {
        &self.0.written
    }

    /// The same for equal messages. Journals refer to messages by it, so it must never change.
    pub(crate) fn digest(&self) -> u64 {
        let whole = || crate::invocation::digest(self).unwrap_or_default();
        // Any reader of JSON has 53 bits of a number.
        *self.0.digest.get_or_init(|| (whole() >> 75) as u64)
    }

    pub(super) fn origin(&self) -> Option<&Origin> {
        self.0.origin.as_deref()
    }

    pub(super) fn with_origin(mut self, origin: Origin) -> Self {
        self.inner_mut().origin = Some(Arc::new(origin));
        self
    }

    /// A history has no use for it.
    pub(crate) fn without_origin(mut self) -> Self {
        if self.0.origin.is_some() {
            self.inner_mut().origin = None;
        }
        self
    }

    fn plain(role: Role, text: String) -> Self {
        Self::holding(Content {
            role,
            text,
            images: Vec::new(),
            calls: Vec::new(),
            call_id: None,
            echo: Map::new(),
            instructions: false,
        })
    }

    fn holding(content: Content) -> Self {
        Self(Arc::new(Inner {
            content,
            origin: None,
            digest: OnceLock::new(),
            #[cfg(feature = "_transport")]
            written: Default::default(),
        }))
    }

    fn inner_mut(&mut self) -> &mut Inner {
        Arc::make_mut(&mut self.0)
    }

    fn edit(mut self, change: impl FnOnce(&mut Content)) -> Self {
        let inner = self.inner_mut();
        change(&mut inner.content);
        inner.digest.take();
        #[cfg(feature = "_transport")]
        {
            inner.written = Default::default();
        }
        self
    }
}

impl fmt::Debug for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.content.fmt(f)
    }
}

impl PartialEq for Message {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || self.0.content == other.0.content
    }
}

impl Eq for Message {}

impl Serialize for Message {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.content.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Message {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Content::deserialize(deserializer).map(Self::holding)
    }
}

/// A model's request to run a tool. Nothing in it has been checked.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ToolCall {
    /// What the answer must quote. Distinct within a turn.
    pub id: String,
    /// The tool's name.
    pub name: String,
    /// The text that the model wrote. Read it with [`schema::arguments`](crate::schema::arguments).
    pub arguments: String,
    /// The provider's own fields, such as a signature, which go back to it as they came.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub echo: Map<String, Value>,
}

impl ToolCall {
    /// A call with a fresh id. `arguments` is JSON text, or a `serde_json::Value`.
    pub fn new(name: impl Into<String>, arguments: impl ToString) -> Self {
        Self {
            id: Self::id_from(&mut fastrand::Rng::new()),
            name: name.into(),
            arguments: arguments.to_string(),
            echo: Map::new(),
        }
    }

    /// Nine letters or digits, the one form of id that every server accepts.
    pub(crate) fn id_from(random: &mut fastrand::Rng) -> String {
        (0..9).map(|_| random.alphanumeric()).collect()
    }

    /// Such an id, and always the same one for the same `seed`.
    pub(crate) fn id_for(seed: impl Hash) -> String {
        let mut hasher = DefaultHasher::new();
        seed.hash(&mut hasher);
        Self::id_from(&mut fastrand::Rng::with_seed(hasher.finish()))
    }
}

/// An image for a model to look at.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Image {
    url: String,
}

impl Image {
    /// An image that the server fetches, or a `data:` URL.
    pub fn from_url(url: impl Into<String>) -> Self {
        Self { url: url.into() }
    }

    /// An image that travels in the request. `media_type` is `image/png` or the like.
    pub fn from_bytes(media_type: &str, bytes: &[u8]) -> Self {
        let mut url = format!("data:{media_type};base64,");
        base64::Engine::encode_string(&base64::prelude::BASE64_STANDARD, bytes, &mut url);
        Self { url }
    }

    /// Its address, or its content as a `data:` URL.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// The media type and the base64 of an image that travels in the request.
    pub(crate) fn inline(&self) -> Option<(&str, &str)> {
        self.url.strip_prefix("data:")?.split_once(";base64,")
    }
}
