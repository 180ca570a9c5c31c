//! Rebuilds what each model turn was asked, as tables that hold each message once: see `page/prompts.js`.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::invocation::{Progress, Purpose};
use crate::machine::Persist;
use crate::model::{Message, ToolChoice};
use crate::run::exchange::{Item, List, StoredExchange, unaddressed};
use crate::run::{Happening, History};

/// Stands for a message that a step would have stored, had the run not ended or moved on first.
const NOT_KEPT: &str = "[This message was not stored.]";

#[derive(Default, Serialize)]
pub(super) struct Prompts {
    /// Messages and tools' definitions.
    parts: Vec<Part>,
    /// Each list of parts, as an earlier list and what follows that.
    lists: Vec<(Option<usize>, Ending)>,
    #[serde(skip)]
    index: Index,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Part {
    Message {
        #[serde(flatten)]
        message: Message,
        #[serde(skip_serializing_if = "Option::is_none")]
        start: Option<Start>,
    },
    Tool(Value),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize)]
#[serde(untagged)]
enum Ending {
    Part(usize),
    /// Another list, and a range of its parts.
    Range(Option<usize>, usize, usize),
}

/// What goes before a message's text: another part's own start, and so many UTF-16 units of its text.
type Start = (usize, usize);

#[derive(Default)]
struct Index {
    /// By digest, the messages that requests may refer to.
    kept: HashMap<u64, Message>,
    messages: HashMap<(Option<Start>, u64), usize>,
    tools: HashMap<String, usize>,
    lists: HashMap<(Option<usize>, Ending), usize>,
    /// What the journal's ids stand for.
    list_ids: HashMap<u64, usize>,
    text_ids: HashMap<u64, Start>,
}

/// One model turn. Its lists are numbers in [`Prompts::lists`].
#[derive(Serialize)]
pub(super) struct Asked {
    purpose: Purpose,
    instructions: Option<usize>,
    messages: Option<usize>,
    tools: Option<usize>,
    tool_choice: ToolChoice,
    #[serde(skip_serializing_if = "Option::is_none")]
    output: Option<usize>,
    /// The messages with the reply. A state's model has its reply in the step that ends its turn.
    #[serde(skip_serializing_if = "Option::is_none")]
    replied: Option<usize>,
}

impl Prompts {
    /// Gathers what requests may refer to, some of which is stored after them.
    pub fn new<M: Persist>(history: &History<M>) -> Self {
        let mut prompts = Prompts::default();
        let mut keep = |it: Message| _ = prompts.index.kept.insert(it.digest(), it);
        let last = history.steps().next_back().map_or(0, |it| it.number);
        for happening in (0..=last + 1).flat_map(|number| history.happenings(number)) {
            match happening {
                Happening::Messages(batch) => batch.messages.iter().cloned().for_each(&mut keep),
                Happening::Report(report) => {
                    if let Progress::ToolResult {
                        outcome: Ok(result),
                        ..
                    } = &report.progress
                    {
                        keep(unaddressed(result));
                    }
                }
                _ => {}
            }
        }
        let instructions = history
            .steps()
            .filter_map(|it| it.input.pointer("/model/turn/instructions"));
        instructions
            .filter_map(|it| Message::deserialize(it).ok())
            .for_each(keep);
        prompts
    }

    /// The number of `message` among the parts.
    pub fn number(&mut self, message: &Message) -> usize {
        self.message(None, message)
    }

    fn message(&mut self, start: Option<Start>, message: &Message) -> usize {
        let known = self.index.messages.entry((start, message.digest()));
        *known.or_insert_with(|| {
            let message = message.clone();
            self.parts.push(Part::Message { message, start });
            self.parts.len() - 1
        })
    }

    fn item(&mut self, item: &Item) -> Ending {
        let kept = |digest| self.index.kept.get(digest).cloned();
        let message = match item {
            &Item::Range(id, from, to) => {
                return Ending::Range(self.index.list_ids.get(&id).copied(), from, to);
            }
            Item::Kept(digest) => kept(digest).unwrap_or_else(|| Message::system(NOT_KEPT)),
            Item::Result(id, digest) => {
                Message::tool(id, kept(digest).as_ref().map_or(NOT_KEPT, Message::text))
            }
            Item::New {
                after,
                message,
                ids,
            } => {
                let start = after.and_then(|id| self.index.text_ids.get(&id).copied());
                let part = self.message(start, message);
                for &(bytes, id) in ids {
                    let units = message
                        .text()
                        .get(..bytes)
                        .unwrap_or_default()
                        .encode_utf16()
                        .count();
                    self.index.text_ids.insert(id, (part, units));
                }
                return Ending::Part(part);
            }
        };
        Ending::Part(self.number(&message))
    }

    fn tool(&mut self, tool: &Value) -> Ending {
        let known = self.index.tools.entry(tool.to_string());
        Ending::Part(*known.or_insert_with(|| {
            self.parts.push(Part::Tool(tool.clone()));
            self.parts.len() - 1
        }))
    }

    fn list<T>(&mut self, list: &List<T>, part: fn(&mut Self, &T) -> Ending) -> Option<usize> {
        let mut last = (list.after).and_then(|id| self.index.list_ids.get(&id).copied());
        for (added, count) in list.add.iter().zip(1..) {
            let link = (last, part(self, added));
            let number = *self.index.lists.entry(link).or_insert_with(|| {
                self.lists.push(link);
                self.lists.len() - 1
            });
            let ids = list.ids.iter().filter(|it| it.0 == count);
            self.index.list_ids.extend(ids.map(|it| (it.1, number)));
            last = Some(number);
        }
        last
    }

    /// Exchanges must be read in the journal's order.
    pub fn read(&mut self, exchange: &StoredExchange) -> Asked {
        let instructions = self.list(&exchange.instructions, Self::item);
        let all = self.list(&exchange.messages, Self::item);
        let replied = all.filter(|_| exchange.has_reply);
        Asked {
            purpose: exchange.purpose,
            instructions,
            messages: replied.map_or(all, |it| self.lists[it].0),
            tools: self.list(&exchange.tools, Self::tool),
            tool_choice: exchange.tool_choice,
            output: self.list(&exchange.output, Self::tool),
            replied,
        }
    }
}
