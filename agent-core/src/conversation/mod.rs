//! The messages that a state's model works on.

mod abridged;
mod lineage;
mod lines;
mod prompt;
mod stored;

use std::fmt;
use std::hash::{Hash, Hasher};

pub(crate) use abridged::Abridged;
use lineage::Lineage;
pub(crate) use lineage::Place;
use lines::Lines;
use serde::{Deserialize, Serialize};
pub(crate) use stored::{Batch, Logs};

use crate::model::{Message, Role, ToolCall};
use crate::tool_loop::{MAX_RESULT_BYTES, history};

/// The messages of a chat, which only grow. Give one to [`model!`](crate::machine!), in the context
/// or in a state's data.
///
/// The model speaks whenever it ends in something that the model has not answered. Its turns, its
/// calls and their results join it as they are committed, and a durable run stores each once.
///
/// ```
/// use agent_core::Conversation;
/// use agent_core::model::Message;
///
/// let mut chat = Conversation::new();
/// chat.push(Message::user("Where is my order?"));
/// assert_eq!(chat.last().map(Message::text), Some("Where is my order?"));
/// ```
#[derive(Clone, Default)]
pub struct Conversation {
    /// In the order that they are read.
    lines: Lines,
    lineage: Lineage,
}

#[derive(Clone)]
struct Line {
    message: Message,
    kind: Kind,
    /// How many lines were added before it. A turn's lines go ahead of those that came meanwhile.
    arrival: u32,
}

/// What a message is to its conversation. Only what was said shows outside.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Kind {
    #[default]
    Said,
    /// For the model alone: a reply that was rejected, or why.
    Aside,
    /// A state's instructions, from here on.
    Instructions,
    /// Stands for this many lines from the start.
    Summary(u32),
}

impl Conversation {
    /// A conversation with no messages.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a message. If the model is in the middle of a turn, that turn will go before it.
    pub fn push(&mut self, message: Message) {
        self.insert(self.lines.len(), message, Kind::Said);
    }

    /// Tells the model how some work of the machine's ended, such as an actor's.
    ///
    /// It reads as a call of a tool `name` and its result, which no user's text can imitate. A
    /// string goes as it is, anything else as JSON, and more than 64 KiB loses its middle.
    pub fn report(&mut self, name: &str, outcome: &(impl Serialize + ?Sized)) {
        let is_allowed = |letter: char| letter.is_ascii_alphanumeric() || letter == '-';
        let name = name.replace(|letter| !is_allowed(letter), "_");
        let mut call = ToolCall::new(&name[..name.len().min(64)], "{}");
        // Nine letters or digits, which every server takes.
        call.id = format!("r{:08}", self.lines.len());
        let outcome = crate::exact::to_value(outcome).map_err(Into::into);
        let answer = history::answer(&call.id, &outcome, Default::default(), MAX_RESULT_BYTES);
        self.extend([Message::assistant("").with_calls([call]), answer]);
    }

    /// All that was said, oldest first, even where the model now reads a summary in its place.
    ///
    /// Instructions are not among them, nor replies that were rejected.
    pub fn messages(&self) -> impl DoubleEndedIterator<Item = &Message> + Clone {
        let said = self.lines.iter().filter(|line| line.kind == Kind::Said);
        said.map(|line| &line.message)
    }

    /// The last of the [`messages`](Self::messages).
    pub fn last(&self) -> Option<&Message> {
        self.messages().next_back()
    }

    /// How many [`messages`](Self::messages) there are.
    pub fn len(&self) -> usize {
        self.messages().count()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.last().is_none()
    }

    /// How many lines there are, of every kind.
    pub(crate) fn size(&self) -> usize {
        self.lines.len()
    }

    pub(crate) fn line(&self, at: usize) -> Option<&Message> {
        self.lines.get(at).map(|line| &line.message)
    }

    pub(crate) fn insert(&mut self, at: usize, message: Message, kind: Kind) {
        let size = self.lines.len();
        self.lineage.grow_from(size);
        let arrival = size as u32;
        let line = Line {
            message,
            kind,
            arrival,
        };
        self.lines.insert(at.min(size), line);
    }

    /// Whether it ends in something that the model has not answered.
    pub(crate) fn is_unanswered(&self) -> bool {
        let mut spoken = self.lines.iter().rev();
        let last = spoken.find(|line| matches!(line.kind, Kind::Said | Kind::Aside));
        last.is_some_and(|line| {
            line.message.role() != Role::Assistant || !line.message.calls().is_empty()
        })
    }

    /// Whether a user has spoken in the lines from `at` on.
    pub(crate) fn has_user_from(&self, at: usize) -> bool {
        let mut later = self.lines.range(at..self.size());
        later.any(|line| line.kind == Kind::Said && line.message.role() == Role::User)
    }
}

impl Extend<Message> for Conversation {
    fn extend<I: IntoIterator<Item = Message>>(&mut self, messages: I) {
        messages.into_iter().for_each(|message| self.push(message));
    }
}

impl FromIterator<Message> for Conversation {
    fn from_iter<I: IntoIterator<Item = Message>>(messages: I) -> Self {
        let mut conversation = Self::new();
        conversation.extend(messages);
        conversation
    }
}

impl PartialEq for Conversation {
    fn eq(&self, other: &Self) -> bool {
        let is_same =
            |(one, other): (&Line, &Line)| (one.kind, &one.message) == (other.kind, &other.message);
        self.size() == other.size() && self.lines.iter().zip(other.lines.iter()).all(is_same)
    }
}

impl Eq for Conversation {}

impl Hash for Conversation {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.size(), self.last().map(Message::text)).hash(state);
    }
}

impl fmt::Debug for Conversation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.messages()).finish()
    }
}
