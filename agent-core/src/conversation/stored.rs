//! Conversations as JSON.
//!
//! By itself a conversation is its messages. In a durable run's snapshot it is the number of a log
//! and a length, and the journal holds the log. The snapshot is written by the user's own serde
//! impls, which take no context, so the logs are lent to the thread meanwhile.

use std::cell::RefCell;
use std::collections::HashSet;
use std::{fmt, mem};

use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{Error as _, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Conversation, Kind, Line, Lineage};
use crate::model::Message;

thread_local! {
    static LENT: RefCell<Option<Logs>> = const { RefCell::new(None) };
}

/// Some lines of a conversation, in the order that they were added.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Batch {
    /// Which log they belong to.
    pub log: u64,
    /// How many lines it has before them.
    pub from: usize,
    pub messages: Vec<Message>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    marks: Vec<Mark>,
}

impl Batch {
    /// Each message, and what it is to the conversation.
    #[cfg(feature = "inspect")]
    pub fn lines(&self) -> impl Iterator<Item = (&Message, Kind)> {
        let mut marks = self.marks.iter().peekable();
        self.messages.iter().enumerate().map(move |(at, message)| {
            let mark = marks.next_if(|it| it.at == at);
            (message, mark.map_or(Kind::Said, |it| it.kind))
        })
    }

    /// The messages that were said, each with its line's number in the log.
    #[cfg(feature = "run")]
    pub fn into_said(self) -> impl Iterator<Item = (usize, Message)> {
        let Batch {
            from,
            messages,
            marks,
            ..
        } = self;
        let mut marks = marks.into_iter().peekable();
        let lines = messages.into_iter().enumerate();
        let said = lines.filter(move |(at, _)| {
            marks
                .next_if(|it| it.at == *at)
                .is_none_or(|it| is_said(&it.kind))
        });
        said.map(move |(at, message)| (from + at, message))
    }
}

/// For a line that is not plainly said and put last.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Mark {
    /// Its position among the messages.
    at: usize,
    #[serde(default, skip_serializing_if = "is_said")]
    kind: Kind,
    /// How many lines it goes ahead of.
    #[serde(default, skip_serializing_if = "is_zero")]
    ahead: usize,
}

fn is_said(kind: &Kind) -> bool {
    *kind == Kind::Said
}

fn is_zero(count: &usize) -> bool {
    *count == 0
}

/// A run's conversations, as far as its journal has them.
#[derive(Default)]
pub(crate) struct Logs {
    /// In the order of their numbers. A map's first node would outweigh the one that most runs have.
    logs: Vec<(u64, Conversation)>,
    /// No log has had this number, or a higher one.
    pub next: u64,
    /// The logs that have been forgotten, for the next checkpoint to release.
    pub forgotten: Vec<u64>,
    /// Each conversation that has been written since the last [`take_news`](Self::take_news).
    met: Vec<(u64, Conversation)>,
}

impl Logs {
    /// Runs `work`, in which conversations are written as references to these logs, and can be read from such.
    pub fn lend<T>(&mut self, work: impl FnOnce() -> T) -> T {
        struct Loan<'a>(&'a mut Logs, Option<Logs>);

        impl Drop for Loan<'_> {
            fn drop(&mut self) {
                *self.0 = LENT.replace(self.1.take()).unwrap_or_default();
            }
        }

        let outer = LENT.replace(Some(mem::take(self)));
        let _loan = Loan(self, outer);
        work()
    }

    /// Adds lines that were read from the journal. `false` if they do not follow those before.
    #[must_use]
    pub fn add(&mut self, batch: Batch) -> bool {
        self.next = self.next.max(batch.log.saturating_add(1));
        let log = self.log_mut(batch.log);
        let follows = log.size() == batch.from;
        log.add(batch.messages, &batch.marks);
        follows
    }

    /// What the conversations that were just written hold beyond their logs, which now have it too.
    /// Logs that none of them refers to are forgotten.
    pub fn take_news(&mut self) -> Vec<Batch> {
        let mut met = mem::take(&mut self.met);
        let is_unused = |(log, _): &mut (u64, _)| met.iter().all(|(it, _)| it != log);
        (self.forgotten).extend(self.logs.extract_if(.., is_unused).map(|(log, _)| log));
        met.sort_by_key(|(log, it)| (*log, usize::MAX - it.size()));
        met.dedup_by_key(|(log, _)| *log);
        let mut news = Vec::new();
        for (log, longest) in met {
            let kept = self.log_mut(log);
            if longest.size() > kept.size() {
                news.push(longest.lines_from(log, kept.size()));
                *kept = longest;
            }
        }
        news
    }

    /// Forgets all that has happened to the conversations since the last [`take_news`](Self::take_news).
    pub fn take_back(&mut self) {
        self.met.clear();
        (self.logs.iter_mut()).for_each(|(_, log)| log.lineage = Lineage::new(log.size(), None));
    }

    /// How many lines they have in all.
    pub fn lines(&self) -> usize {
        self.logs.iter().map(|(_, log)| log.size()).sum()
    }

    /// Those of the `digests` that no message of these logs has.
    pub fn lacking(&self, mut digests: HashSet<u64>) -> HashSet<u64> {
        // What is sought is nearly always among the last lines.
        let mut lines = self
            .logs
            .iter()
            .rev()
            .flat_map(|(_, it)| it.lines.iter().rev());
        while !digests.is_empty()
            && let Some(line) = lines.next()
        {
            digests.remove(&line.message.digest());
        }
        digests
    }

    /// Whether a conversation has been written since the last [`take_news`](Self::take_news).
    pub fn were_referred_to(&self) -> bool {
        !self.met.is_empty()
    }

    /// Whether this JSON, written while logs were lent, may hold a conversation that is in one.
    pub fn may_be_referred_to_in(json: &str) -> bool {
        json.contains(r#"{"log":"#)
    }

    /// Forgets what was written, since it will not be stored.
    pub fn discard(&mut self) {
        self.met.clear();
    }

    fn log_mut(&mut self, log: u64) -> &mut Conversation {
        let at = self
            .logs
            .binary_search_by_key(&log, |it| it.0)
            .unwrap_or_else(|at| {
                self.logs.reserve_exact(1);
                self.logs.insert(at, (log, Conversation::new()));
                at
            });
        &mut self.logs[at].1
    }

    fn number_of(&mut self, conversation: &Conversation) -> u64 {
        let known = self.logs.iter().chain(&self.met);
        let mut same = known.filter(|(_, it)| it.lineage.id() == conversation.lineage.id());
        let log = same.next().map_or(self.next, |&(log, _)| log);
        self.next = self.next.max(log + 1);
        self.met.push((log, conversation.clone()));
        log
    }

    fn find(&self, log: u64, length: usize) -> Option<Conversation> {
        let mut met = self.met.iter();
        if let Some((_, same)) = met.find(|(it, met)| (*it, met.size()) == (log, length)) {
            return Some(same.clone());
        }
        let (_, whole) = &self.logs[self.logs.binary_search_by_key(&log, |it| it.0).ok()?];
        let mut found = (whole.size() >= length).then(|| whole.clone())?;
        if found.size() > length {
            let earlier = found
                .lines
                .iter()
                .filter(|line| (line.arrival as usize) < length);
            found.lines = earlier.cloned().collect();
        }
        Some(found)
    }
}

impl Conversation {
    fn add(&mut self, messages: Vec<Message>, marks: &[Mark]) {
        let mut marks = marks.iter().peekable();
        for (at, message) in messages.into_iter().enumerate() {
            let mark = marks.next_if(|mark| mark.at == at);
            let (kind, ahead) = mark.map_or((Kind::Said, 0), |mark| (mark.kind, mark.ahead));
            self.insert(self.size().saturating_sub(ahead), message, kind);
        }
    }

    fn lines_from(&self, log: u64, from: usize) -> Batch {
        let is_new = |line: &Line| line.arrival as usize >= from;
        let mut new = Vec::with_capacity(self.size() - from);
        // Lines only ever go ahead of a few at the end. These are the arrivals of those passed so far.
        let mut later: Vec<u32> = Vec::new();
        for line in self.lines.iter().rev() {
            if new.len() == self.size() - from {
                break;
            }
            // Sorted downward, so that in the usual order each goes on the end.
            let place = later.partition_point(|&arrival| arrival > line.arrival);
            new.extend(is_new(line).then_some((line, later.len() - place)));
            later.insert(place, line.arrival);
        }
        new.sort_unstable_by_key(|(line, _)| line.arrival);
        let marks = new.iter().enumerate().map(|(at, &(line, ahead))| Mark {
            at,
            kind: line.kind,
            ahead,
        });
        Batch {
            log,
            from,
            marks: marks
                .filter(|it| !is_said(&it.kind) || it.ahead > 0)
                .collect(),
            messages: new.iter().map(|(line, _)| line.message.clone()).collect(),
        }
    }
}

/// A conversation that is more than a list of messages.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Object {
    #[serde(skip_serializing_if = "Option::is_none")]
    log: Option<u64>,
    #[serde(skip_serializing_if = "is_zero")]
    length: usize,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    messages: Vec<Message>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    marks: Vec<Mark>,
}

impl Serialize for Conversation {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        if let Some(messages) = self.abridged() {
            return to.collect_seq(messages);
        }
        let number = |logs: &mut Option<Logs>| {
            Some(logs.as_mut().filter(|_| self.size() > 0)?.number_of(self))
        };
        if let log @ Some(_) = LENT.with_borrow_mut(number) {
            let length = self.size();
            return Object {
                log,
                length,
                ..Object::default()
            }
            .serialize(to);
        }
        let messages = self.lines.iter().map(|line| &line.message);
        let marks = self
            .lines
            .iter()
            .enumerate()
            .filter(|(_, line)| !is_said(&line.kind));
        let marks = Vec::from_iter(marks.map(|(at, line)| Mark {
            at,
            kind: line.kind,
            ahead: 0,
        }));
        if marks.is_empty() {
            return to.collect_seq(messages);
        }
        let messages = messages.cloned().collect();
        Object {
            messages,
            marks,
            ..Object::default()
        }
        .serialize(to)
    }
}

impl<'de> Deserialize<'de> for Conversation {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        struct Either;

        impl<'de> Visitor<'de> for Either {
            type Value = Object;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a conversation, or a list of messages")
            }

            fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Object, A::Error> {
                let messages = Vec::deserialize(SeqAccessDeserializer::new(list))?;
                Ok(Object {
                    messages,
                    ..Object::default()
                })
            }

            fn visit_map<A: MapAccess<'de>>(self, fields: A) -> Result<Object, A::Error> {
                Object::deserialize(MapAccessDeserializer::new(fields))
            }
        }

        let object = from.deserialize_any(Either)?;
        let Some(log) = object.log else {
            let mut conversation = Conversation::new();
            conversation.add(object.messages, &object.marks);
            return Ok(conversation);
        };
        let found = LENT.with_borrow(|logs| logs.as_ref()?.find(log, object.length));
        found.ok_or_else(|| {
            D::Error::custom(format_args!(
                "conversation {log} is in its run's journal, which is not loaded or lacks messages"
            ))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Conversations are cloned, grown in any order and dropped, and a second `Logs` reads the news.
    #[test]
    fn a_reader_of_the_news_has_every_conversation_whole() {
        for seed in 0..300 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (mut writer, mut reader) = (Logs::default(), Logs::default());
            let (mut all, mut count) = (vec![Conversation::new()], 0);
            for _ in 0..40 {
                for _ in 0..random.usize(..4) {
                    let at = random.usize(..all.len());
                    match random.u8(..10) {
                        0 => all.push(all[at].clone()),
                        1 => all[at] = Conversation::new(),
                        2 if all.len() > 1 => drop(all.remove(at)),
                        _ => {
                            count += 1;
                            let place = all[at].size().saturating_sub(random.usize(..3));
                            let kind = [Kind::Said, Kind::Said, Kind::Aside][random.usize(..3)];
                            all[at].insert(place, Message::user(count.to_string()), kind);
                        }
                    }
                }
                let text = writer.lend(|| serde_json::to_string(&all)).unwrap();
                for batch in writer.take_news() {
                    let stored = serde_json::to_string(&batch).unwrap();
                    assert!(
                        reader.add(serde_json::from_str(&stored).unwrap()),
                        "seed {seed}"
                    );
                }
                let read: Vec<Conversation> = reader.lend(|| serde_json::from_str(&text)).unwrap();
                assert_eq!(read, all, "seed {seed}");
                let plain = serde_json::to_string(&all).unwrap();
                assert_eq!(
                    serde_json::from_str::<Vec<Conversation>>(&plain).unwrap(),
                    all
                );
            }
        }
    }

    #[test]
    fn a_copy_that_takes_over_writes_no_message_again() {
        let (mut logs, mut chat, mut written) = (Logs::default(), Conversation::new(), 0);
        for number in 0..50 {
            let kept = chat.clone();
            chat = kept.clone();
            chat.push(Message::user(number.to_string()));
            logs.lend(|| serde_json::to_string(&(&kept, &chat)))
                .unwrap();
            written += logs
                .take_news()
                .iter()
                .map(|it| it.messages.len())
                .sum::<usize>();
        }
        assert_eq!(written, 50);
    }
}
