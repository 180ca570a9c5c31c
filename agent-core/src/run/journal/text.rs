//! A snapshot's JSON text, with its large collections set aside, so that a step which only adds to
//! them neither reads nor compares what they already hold.

use std::ops::Range;

use agent_chart::{Chart, ROOT};
use foldhash::HashMap;
use serde_json::Value;
use serde_json::value::RawValue;

use super::patch::{Cut, Patch};
use super::writer::unsavable;
use crate::conversation::Logs;
use crate::machine::{Collection, Definition, Machine, Move, Omissions, Snapshot, SnapshotError};

/// A shorter collection takes less time to save than to find in the text.
const LEAST_SET_ASIDE: usize = 1024;

#[derive(Default)]
pub(super) struct SnapshotText {
    /// The text, in which each collection that is set aside is empty.
    rest: String,
    /// In the order of their places.
    aside: Vec<Aside>,
}

struct Aside {
    collection: &'static Collection,
    /// Its place in `rest`.
    at: usize,
    /// What stands between its brackets or quotes.
    text: String,
    /// Its items, or the bytes of a `String`.
    count: usize,
}

/// The next snapshot, without what is set aside.
pub(super) struct Draft {
    text: String,
    /// In the order of their places.
    found: Vec<Found>,
}

/// A collection in a draft that is set aside, or may be.
struct Found {
    collection: &'static Collection,
    /// What stands between its brackets or quotes.
    inside: Range<usize>,
    count: usize,
    /// What goes between the items that are set aside and these.
    separator: &'static str,
}

impl From<String> for SnapshotText {
    fn from(rest: String) -> Self {
        let aside = Vec::new();
        SnapshotText { rest, aside }
    }
}

impl SnapshotText {
    /// All of the text. The next step saves all of the machine.
    pub fn whole(&mut self) -> &mut String {
        self.put_back(|_| true);
        &mut self.rest
    }

    fn put_back(&mut self, is_wanted: impl Fn(&Collection) -> bool) {
        let mut added = 0;
        self.aside.retain_mut(|it| {
            it.at += added;
            if is_wanted(it.collection) {
                self.rest.insert_str(it.at, &it.text);
                added += it.text.len();
                return false;
            }
            true
        });
    }

    /// Saves `machine`, which has changed by `moves` alone, if those are known. Gives the length of
    /// the whole text too.
    pub fn draft<M: Definition>(
        &mut self,
        machine: &Machine<M>,
        moves: Option<&[Move]>,
    ) -> Result<(Draft, usize), SnapshotError> {
        let is_rewritten =
            |it: &Collection| moves.is_none_or(|moves| it.may_be_rewritten_by(moves));
        self.put_back(is_rewritten);
        loop {
            let omissions = self.aside.iter().map(|it| (it.collection, it.count));
            let saved = machine.snapshot_without(Omissions::from_iter(omissions));
            let drafted = saved.and_then(|snapshot| {
                let text = serde_json::to_string(&snapshot).map_err(unsavable)?;
                let kept = M::COLLECTIONS.iter().filter(|it| !is_rewritten(it));
                let found = match self.aside.is_empty() && text.len() < LEAST_SET_ASIDE {
                    true => Vec::new(),
                    false => locate(kept.collect(), M::chart(), &snapshot, &text),
                };
                Ok(Draft { text, found })
            });
            match drafted {
                Ok(draft) if self.aside.iter().all(|it| draft.find(it).is_some()) => {
                    let aside = self
                        .aside
                        .iter()
                        .filter_map(|it| Some(it.text.len() + draft.find(it)?.separator.len()));
                    let length = draft.text.len() + aside.sum::<usize>();
                    return Ok((draft, length));
                }
                Err(error) if self.aside.is_empty() => return Err(error),
                // An error must count items from the start.
                _ => self.put_back(|_| true),
            }
        }
    }

    /// What makes `draft` of this.
    pub fn patch_to(&self, draft: &Draft) -> Patch {
        let cuts = self.aside.iter().filter_map(|it| {
            let found = draft.find(it)?;
            Some(Cut {
                old_at: it.at,
                new_at: found.inside.start,
                length: it.text.len(),
                separator: found.separator,
            })
        });
        Patch::around(&self.rest, &draft.text, cuts.collect())
    }

    /// Becomes `draft`.
    pub fn accept(&mut self, Draft { mut text, found }: Draft) {
        let (mut earlier, mut removed) = (std::mem::take(&mut self.aside), 0);
        for Found {
            collection,
            inside,
            count,
            separator,
        } in found
        {
            let (at, end) = (inside.start - removed, inside.end - removed);
            let known = earlier.iter().position(|it| it.collection.is(collection));
            let mut aside = match known.map(|nth| earlier.swap_remove(nth)) {
                Some(mut aside) => {
                    aside.text.push_str(separator);
                    Aside { at, ..aside }
                }
                None if inside.len() < LEAST_SET_ASIDE => continue,
                None => Aside {
                    collection,
                    at,
                    text: String::new(),
                    count: 0,
                },
            };
            aside.text.push_str(text.drain(at..end).as_str());
            aside.count += count;
            removed += inside.len();
            self.aside.push(aside);
        }
        text.shrink_to_fit();
        self.rest = text;
    }
}

impl Draft {
    fn find(&self, aside: &Aside) -> Option<&Found> {
        self.found
            .iter()
            .find(|it| it.collection.is(aside.collection))
    }
}

/// The JSON text of each member of `object`, as a part of that.
fn members(object: &str) -> HashMap<&str, &str> {
    let members: HashMap<&str, &RawValue> = serde_json::from_str(object).unwrap_or_default();
    members
        .into_iter()
        .map(|(name, it)| (name, it.get()))
        .collect()
}

/// Finds `collections` in `text`, which is `snapshot`.
fn locate(
    mut collections: Vec<&'static Collection>,
    chart: &Chart,
    snapshot: &Snapshot,
    text: &str,
) -> Vec<Found> {
    collections.retain(|it| {
        it.owner == ROOT || snapshot.states.contains_key(&chart.states[it.owner].name)
    });
    if collections.is_empty() {
        return Vec::new();
    }
    let top = members(text);
    let (states, mut found) = (members(top["states"]), Vec::new());
    for owned in collections.chunk_by(|one, other| one.owner == other.owner) {
        let (values, texts) = match (owned[0].owner, chart.states[owned[0].owner].name.as_str()) {
            (ROOT, _) => (&snapshot.context, members(top["context"])),
            (_, state) => (&snapshot.states[state], members(states[state])),
        };
        found.extend(owned.iter().filter_map(|&collection| {
            // A log lasts only while a conversation that refers to it is saved.
            let own = texts
                .get(collection.name)
                .filter(|it| !Logs::may_be_referred_to_in(it))?;
            let (count, separator) = match &values[collection.name] {
                Value::String(text) => (text.len(), ""),
                Value::Array(items) => (items.len(), ","),
                Value::Object(entries) => (entries.len(), ","),
                _ => return None,
            };
            let start = own.as_ptr().addr() - text.as_ptr().addr();
            Some(Found {
                collection,
                inside: start + 1..start + own.len() - 1,
                count,
                separator: if count == 0 { "" } else { separator },
            })
        }));
    }
    found.sort_by_key(|it| it.inside.start);
    found
}
