//! What each model turn was asked and what it answered, with nothing written that the journal has.
//!
//! A request mostly repeats an earlier one. So each list in it, and each long text, is stored as the
//! id of its longest known prefix and what follows that. The ledger remembers a few such ids, which
//! lets a run that has been resumed go on from what it stored before. Where `before_turn` edits a
//! history, the parts that it left alone are stored as ranges of the turn before.

use std::collections::{HashMap, HashSet};
use std::hash::Hasher;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use siphasher::sip::SipHasher13;

use super::ledger::{Ledger, Unfinished, is_default};
use crate::conversation::Logs;
use crate::invocation::{Exchange, Purpose};
use crate::model::instructions::leading_count;
use crate::model::{Message, Role, ToolChoice};
use crate::schema::ToolDefinition;
use crate::tool_loop::history;

/// A text shares its start with an earlier one in pieces of this many bytes.
const CHUNK: usize = 256;
/// How many conversations are remembered, besides one for each record of unfinished work.
const THREADS: usize = 8;
const MOST_THREADS: usize = 256;
/// How many sets of instructions and of tools are remembered.
const SETTINGS: usize = 32;
/// How far back in a visit's records a tool's result is looked for.
const RECORDS_SEARCHED: usize = 64;

/// One model turn, as the journal holds it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct StoredExchange {
    pub visit: u64,
    pub key: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parent_call: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub purpose: Purpose,
    /// The system messages that lead the request.
    #[serde(default, skip_serializing_if = "is_default")]
    pub instructions: List<Item>,
    /// Its other messages, and then the reply if `has_reply`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub messages: List<Item>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub has_reply: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub tools: List<Value>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub tool_choice: ToolChoice,
    /// The shape that the reply should have, if any.
    #[serde(default, skip_serializing_if = "is_default")]
    pub output: List<Value>,
    /// The bytes of text in `messages`. Of the older conversations, the smallest is forgotten first.
    bytes: usize,
}

/// The list that has the id `after`, and then `add`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct List<T> {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub after: Option<u64>,
    #[serde(default = "Vec::new", skip_serializing_if = "Vec::is_empty")]
    pub add: Vec<T>,
    /// An id for the list as far as so many of `add`. The longest is first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ids: Vec<(usize, u64)>,
}

/// A message of a request, or a run of them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Item {
    /// The digest of one that a conversation or a step's input holds.
    Kept(u64),
    /// The id of a call, and the digest of the [`unaddressed`] answer that a reported result makes.
    Result(String, u64),
    /// The id of an earlier list, and a range of its messages.
    Range(u64, usize, usize),
    New {
        /// The id of a text that goes before the message's.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        after: Option<u64>,
        message: Message,
        /// An id for the text as far as so many bytes of the message's.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        ids: Vec<(usize, u64)>,
    },
}

/// The ids in a run's journal that its next requests are likely to start with.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct KnownPrompts {
    /// Those of whole sets of instructions and tools, oldest first.
    settings: Vec<u64>,
    /// Those of each conversation's latest request, oldest first.
    threads: Vec<Thread>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Thread {
    bytes: usize,
    /// Those of its messages, the longest first, and then those of its texts.
    ids: Vec<u64>,
}

impl<T> Default for List<T> {
    fn default() -> Self {
        let (after, add, ids) = Default::default();
        List { after, add, ids }
    }
}

impl<T> List<T> {
    /// The id of each prefix that has one, the longest first.
    fn prefixes(&self) -> impl Iterator<Item = u64> {
        self.ids.iter().map(|it| it.1).chain(self.after)
    }

    /// Only the whole of a set of tools or instructions is remembered.
    fn with_one_id(mut self) -> Self {
        self.ids.truncate(1);
        self
    }
}

impl Item {
    fn prefixes(&self) -> Vec<u64> {
        match self {
            Item::Kept(_) | Item::Result(..) | Item::Range(..) => Vec::new(),
            Item::New { after, ids, .. } => ids.iter().map(|it| it.1).chain(*after).collect(),
        }
    }
}

impl StoredExchange {
    /// `logs` are the conversations that the journal holds.
    pub(super) fn new(visit: u64, exchange: Exchange, ledger: &Ledger, logs: &Logs) -> Self {
        let known = ledger.prompts.iter().flat_map(|it| it.ids()).collect();
        let (purpose, mut messages) = (exchange.purpose, exchange.messages);
        let lead = leading_count(&messages);
        let has_step = purpose == Purpose::State && exchange.reply.is_some();
        let has_reply = exchange.reply.is_some() && !has_step;
        messages.extend(exchange.reply.filter(|_| has_reply));

        let list = |messages: &[Message], earlier: &[Message]| {
            let new = split(messages, Message::digest, &known);
            let others = (new.add.iter()).filter(|it| !has_step || it.role() != Role::System);
            let absent = logs.lacking(others.map(|it| it.digest()).collect());
            let item = |it: &Message| match absent.contains(&it.digest()) {
                true => {
                    as_result(it, ledger.work.get(&visit)).unwrap_or_else(|| spell_out(it, &known))
                }
                false => Item::Kept(it.digest()),
            };
            with_ranges(new, earlier, &known, item)
        };
        StoredExchange {
            visit,
            key: exchange.key,
            parent_call: exchange.parent_call,
            purpose,
            instructions: list(&messages[..lead], &[]).with_one_id(),
            messages: list(
                &messages[lead..],
                &exchange.earlier[leading_count(&exchange.earlier)..],
            ),
            has_reply,
            tools: definitions(&exchange.tools, &known),
            tool_choice: exchange.tool_choice,
            output: definitions(exchange.output.as_slice(), &known),
            bytes: messages[lead..].iter().map(|it| it.text().len()).sum(),
        }
    }

    /// Has the ledger remember this request in place of the one that it goes on from.
    pub(super) fn apply(&self, ledger: &mut Ledger) {
        let records: usize = ledger.work.values().map(|it| it.records.len()).sum();
        let KnownPrompts { settings, threads } = &mut **ledger.prompts.get_or_insert_default();
        let wholes = [
            self.instructions.prefixes().next(),
            self.tools.prefixes().next(),
            self.output.prefixes().next(),
        ];
        settings.retain(|id| !wholes.contains(&Some(*id)));
        settings.extend(wholes.into_iter().flatten());
        settings.drain(..settings.len().saturating_sub(SETTINGS));

        let items = self.instructions.add.iter().chain(&self.messages.add);
        // Of many new texts, only the first and the last are likely to be written again, longer.
        let mut texts = items.map(Item::prefixes).filter(|it| !it.is_empty());
        let texts = [texts.next(), texts.next_back(), texts.next_back()];
        let ids = (self.messages.prefixes()).chain(texts.into_iter().flatten().flatten());
        let (bytes, ids) = (self.bytes, ids.collect());
        // A request goes on from the last with its reply, or without.
        let edited = self.messages.add.iter().find_map(|it| match it {
            Item::Range(id, ..) => Some(*id),
            _ => None,
        });
        let earlier = edited.or(self.messages.after);
        threads.retain(|it| !it.ids.iter().take(2).any(|&id| Some(id) == earlier));
        threads.push(Thread { bytes, ids });
        while threads.len() > (THREADS + records).min(MOST_THREADS) {
            let smallest = (0..threads.len() / 2).min_by_key(|&at| threads[at].bytes);
            threads.remove(smallest.unwrap_or(0));
        }
    }
}

impl KnownPrompts {
    fn ids(&self) -> impl Iterator<Item = u64> {
        let threads = self.threads.iter().flat_map(|it| &it.ids);
        self.settings.iter().chain(threads).copied()
    }
}

/// The id of each prefix of `parts`, the shortest first.
fn prefix_ids<T>(parts: &[T], digest: fn(&T) -> u64) -> impl Iterator<Item = u64> {
    let extend = move |id: &mut u64, part| {
        *id = (id.rotate_left(23) ^ digest(part)).wrapping_mul(0x9E37_79B9_7F4A_7C15);
        // Any reader of JSON has 53 bits of a number.
        Some(*id >> 11)
    };
    parts.iter().scan(1, extend)
}

/// Takes the longest `known` prefix off `parts`, and gives ids to the last few prefixes that are new.
fn split<'a, T>(parts: &'a [T], digest: fn(&T) -> u64, known: &HashSet<u64>) -> List<&'a T> {
    let ids = Vec::from_iter(prefix_ids(parts, digest));
    let last_known = ids.iter().rposition(|id| known.contains(id));
    let from = last_known.map_or(0, |at| at + 1);
    // The next request may differ in its last few parts, so these are 0, 1, 2, 4, .. from the end.
    let distances = std::iter::successors(Some(0), |&it: &usize| Some((2 * it).max(1)));
    let new = &ids[from..];
    let counts = distances.map_while(|back| new.len().checked_sub(back).filter(|&it| it > 0));
    List {
        after: last_known.map(|at| ids[at]),
        add: parts[from..].iter().collect(),
        ids: counts.map(|count| (count, new[count - 1])).collect(),
    }
}

/// Puts ranges in the place of the messages that `earlier` has, if the journal has that. `item` gives the others.
fn with_ranges(
    list: List<&Message>,
    earlier: &[Message],
    known: &HashSet<u64>,
    item: impl Fn(&Message) -> Item,
) -> List<Item> {
    let base = prefix_ids(earlier, Message::digest)
        .last()
        .filter(|id| known.contains(id));
    let places: HashMap<_, _> = earlier.iter().map(Message::digest).zip(0..).collect();
    let (mut add, mut ids) = (Vec::new(), Vec::new());
    for (&message, count) in list.add.iter().zip(1..) {
        // The last may be the reply, which a reader takes off.
        let place = places
            .get(&message.digest())
            .filter(|_| count < list.add.len());
        match (base.zip(place), add.last_mut()) {
            (Some(_), Some(Item::Range(_, _, end))) if earlier.get(*end) == Some(message) => {
                *end += 1;
                ids.retain(|&(items, _)| items < add.len());
            }
            (Some((id, &at)), _) => add.push(Item::Range(id, at, at + 1)),
            (None, _) => add.push(item(message)),
        }
        let id = list.ids.iter().find(|it| it.0 == count);
        ids.extend(id.map(|it| (add.len(), it.1)));
    }
    ids.reverse();
    let after = list.after;
    List { after, add, ids }
}

fn hash(bytes: &[u8]) -> u64 {
    let mut hasher = SipHasher13::new();
    hasher.write(bytes);
    hasher.finish()
}

fn definitions(tools: &[ToolDefinition], known: &HashSet<u64>) -> List<Value> {
    let digest = |it: &ToolDefinition| hash(&serde_json::to_vec(it).unwrap_or_default());
    let List { after, add, ids } = split(tools, digest, known).with_one_id();
    let function = |it| serde_json::to_value(it).unwrap_or_default()["function"].take();
    let add = add.into_iter().map(function).collect();
    List { after, add, ids }
}

/// A message that the journal does not have, less any start of its text that it does.
fn spell_out(message: &Message, known: &HashSet<u64>) -> Item {
    let (mut chunks, mut rest) = (Vec::new(), message.text());
    while rest.len() >= CHUNK {
        let chunk;
        (chunk, rest) = rest.split_at(rest.floor_char_boundary(CHUNK));
        chunks.push(chunk);
    }
    let List { after, add, ids } = split(&chunks, |it| hash(it.as_bytes()), known);
    let bytes = |count: usize| add[..count].iter().map(|it| it.len()).sum();
    let text = add.iter().map(|it| **it).chain([rest]);
    Item::New {
        after,
        message: message.clone().with_text(String::from_iter(text)),
        ids: ids.iter().map(|&(count, id)| (bytes(count), id)).collect(),
    }
}

/// What a model usually reads of a tool's result, as the answer to no call in particular.
pub(crate) fn unaddressed(result: &Value) -> Message {
    Message::tool("", history::result_text(result))
}

/// `message` as a reference, if it is no more than a result that `work` has recorded, and so reported.
fn as_result(message: &Message, work: Option<&Unfinished>) -> Option<Item> {
    let id = message.call_id()?;
    let records = work?.records.values().rev().take(RECORDS_SEARCHED);
    let results = records.filter_map(|it| it.output.pointer("/outcome/Ok"));
    let answer = results
        .map(unaddressed)
        .find(|it| it.text() == message.text())?;
    let is_plain = Message::tool(id, answer.text()) == *message;
    is_plain.then(|| Item::Result(id.to_owned(), answer.digest()))
}
