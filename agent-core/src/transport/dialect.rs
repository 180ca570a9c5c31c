//! The ways in which a request bends to a server that refused it, and the memory of them.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::history;
use crate::model::{ErrorKind, Message, ModelError, Request, Role, ToolChoice};

/// One departure from the plain request. The first eight bits are for every API, and the rest are each API's own.
pub(crate) type Flag = u32;

/// Flags in these bits hold for one turn, and are not remembered.
pub(crate) const FOR_ONE_TURN: Flag = 0xff << 24;

pub(crate) const NO_TOOL_CHOICE: Flag = 1;
/// The shape of the output is asked for in words.
pub(crate) const NO_OUTPUT_FORMAT: Flag = 1 << 1;
/// There is one system message, at the start.
pub(crate) const ONE_SYSTEM_MESSAGE: Flag = 1 << 2;
/// The user gives the instructions.
pub(crate) const NO_SYSTEM_MESSAGE: Flag = 1 << 3;
/// The user never speaks twice in a row.
pub(crate) const ALTERNATING_ROLES: Flag = 1 << 4;
/// The chat template writes `<think>` itself, so a reply starts inside its reasoning.
pub(crate) const STARTS_THINKING: Flag = 1 << 5;

/// How many conversations with refused messages are remembered. Forgetting one costs it a request.
const MAX_REMEMBERED: usize = 4_096;

const SEALED_REASONING_WORDS: [&str; 8] = [
    "encrypted_content",
    "encrypted content",
    "decrypt",
    "signature",
    "item with id",
    "'reasoning' item",
    "of type 'reasoning'",
    "redacted_thinking",
];

/// How one request departs from the plain one.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Dialect {
    pub flags: Flag,
    /// The messages before this one go without their reasoning.
    pub reasoning_from: usize,
    /// The tools' messages before this one go without their images.
    pub images_from: usize,
}

/// A departure, whether it would change this request, and words by which a refusal asks for it.
pub(crate) type Remedy<'a> = (Flag, bool, &'a [&'a str]);

/// An error that another form of the request may avoid.
pub(crate) struct Refusal<'a> {
    pub error: &'a ModelError,
    /// Its message and code, in lower case.
    words: String,
}

impl<'a> Refusal<'a> {
    pub fn of(error: &'a ModelError) -> Option<Self> {
        let code = error.code.as_deref().unwrap_or_default();
        let words = format!("{} {code}", error.message).to_lowercase();
        let refusal = Self { error, words };
        let is_one = match error.kind {
            ErrorKind::BadRequest => !error.is_bad_reply(),
            ErrorKind::ContextLength => refusal.names(&["max_tokens"]),
            // Local servers report what their chat template refuses as a failure of their own.
            ErrorKind::Server => refusal.names(&[
                "jinja",
                "template",
                "system message",
                "system role",
                "must alternate",
                "not supported",
            ]),
            _ => false,
        };
        is_one.then_some(refusal)
    }

    pub fn names(&self, any: &[&str]) -> bool {
        any.iter().any(|words| self.words.contains(words))
    }
}

impl Dialect {
    pub fn has(self, flag: Flag) -> bool {
        self.flags & flag != 0
    }

    pub fn with(self, flag: Flag) -> Self {
        let flags = self.flags | flag;
        Self { flags, ..self }
    }

    /// With the first of `remedies` that is new, applies and is asked for.
    pub fn remedied(self, refusal: &Refusal<'_>, remedies: &[Remedy<'_>]) -> Option<Self> {
        let (flag, ..) = remedies
            .iter()
            .find(|(flag, applies, words)| *applies && !self.has(*flag) && refusal.names(words))?;
        Some(self.with(*flag))
    }

    /// The next dialect to try, of those that suit every API.
    pub fn adapt(self, refusal: &Refusal<'_>, request: &Request<'_>) -> Option<Self> {
        let messages = request.messages;
        let is_system = |message: &Message| message.role() == Role::System;
        let mut after_the_start = messages.iter().skip_while(|message| is_system(message));
        let remedies: [Remedy<'_>; 5] = [
            (
                NO_TOOL_CHOICE,
                request.tool_choice != ToolChoice::Auto && !request.tools.is_empty(),
                &["tool_choice", "tool choice", "toolchoice", "forced tool"],
            ),
            (
                NO_OUTPUT_FORMAT,
                request.output.is_some() && !refusal.names(&["invalid schema"]),
                &[
                    "response_format",
                    "response format",
                    "json_schema",
                    "text.format",
                ],
            ),
            (
                ONE_SYSTEM_MESSAGE,
                after_the_start.any(is_system) || messages.iter().all(is_system),
                &["system", "role", "no user query"],
            ),
            (
                NO_SYSTEM_MESSAGE,
                messages.iter().any(is_system),
                &[
                    "system role not supported",
                    "does not support 'system'",
                    "system messages are not allowed",
                    "developer instruction is not enabled",
                ],
            ),
            (
                ALTERNATING_ROLES,
                history::has_users_in_a_row(messages),
                &["alternate", "successive user"],
            ),
        ];
        // A refusal of reasoning may blame the system message, which is no reason to move it.
        self.without_refused_parts(refusal, messages)
            .or_else(|| self.remedied(refusal, &remedies))
    }

    fn without_refused_parts(self, refusal: &Refusal<'_>, messages: &[Message]) -> Option<Self> {
        let after_last = |has: fn(&Message) -> bool| Some(messages.iter().rposition(has)? + 1);
        let mut next = self;
        if refusal.names(&SEALED_REASONING_WORDS) {
            next.reasoning_from = after_last(history::has_echo)?;
        } else if refusal.names(&["image", "multimodal", "vision", "must be a string"]) {
            next.images_from = after_last(history::has_tool_images)?;
        }
        (next != self).then_some(next)
    }
}

/// What a server is known to need.
pub(super) struct Memory {
    flags: AtomicU32,
    /// By fingerprint, the last messages whose reasoning or images it refused. Other conversations keep theirs.
    refused: Mutex<HashMap<u64, Refused>>,
}

#[derive(Clone, Copy, Default)]
struct Refused {
    reasoning: bool,
    images: bool,
}

impl Memory {
    pub fn new(flags: Flag) -> Self {
        Self {
            flags: flags.into(),
            refused: Mutex::default(),
        }
    }

    pub fn recall(&self, messages: &[Message]) -> Dialect {
        let mut dialect = Dialect::default().with(self.flags.load(Ordering::Relaxed));
        let refused = self.refused();
        if refused.is_empty() {
            return dialect;
        }
        let candidates = (1..)
            .zip(messages)
            .filter(|(_, it)| history::has_echo(it) || history::has_tool_images(it));
        for (next, message) in candidates {
            let parts = refused.get(&history::fingerprint(message));
            if parts.is_some_and(|parts| parts.reasoning) {
                dialect.reasoning_from = next;
            }
            if parts.is_some_and(|parts| parts.images) {
                dialect.images_from = next;
            }
        }
        dialect
    }

    /// Keeps what `worked` has and `recalled` lacked.
    pub fn learn(&self, recalled: Dialect, worked: Dialect, messages: &[Message]) {
        if worked == recalled {
            return;
        }
        let gained = worked.flags & !recalled.flags & !FOR_ONE_TURN;
        self.flags.fetch_or(gained, Ordering::Relaxed);
        self.flags
            .fetch_and(worked.flags | !recalled.flags, Ordering::Relaxed);
        let mut refused = self.refused();
        if refused.len() >= MAX_REMEMBERED {
            refused.clear();
        }
        let before = |next: usize| history::fingerprint(&messages[next - 1]);
        if worked.reasoning_from > recalled.reasoning_from {
            let parts = refused.entry(before(worked.reasoning_from)).or_default();
            parts.reasoning = true;
        }
        if worked.images_from > recalled.images_from {
            let parts = refused.entry(before(worked.images_from)).or_default();
            parts.images = true;
        }
    }

    fn refused(&self) -> MutexGuard<'_, HashMap<u64, Refused>> {
        self.refused.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
