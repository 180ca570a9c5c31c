//! The difference between two JSON values, as changes that the page applies in order.
//!
//! JSON Patch has no way to add to a string, so it would store a growing transcript once a step.

use std::collections::HashMap;

use imara_diff::{Algorithm, Diff, InternedInput};
use serde::Serialize;
use serde_json::Value;

/// The end of a list, in items, whose changes are part of its growing: a reply that is filled in.
pub(super) const LIST_END: usize = 8;
/// A string with less than this many bytes unchanged is replaced whole, which is easier to read.
pub(super) const TEXT_END: usize = 256;

#[derive(Clone, PartialEq, Eq, Hash, Serialize)]
#[serde(untagged)]
pub(super) enum Key {
    Field(String),
    Index(usize),
}

#[derive(Serialize)]
pub(super) struct Change {
    path: Vec<Key>,
    #[serde(flatten)]
    edit: Edit,
}

#[derive(Serialize)]
#[serde(tag = "op", rename_all = "snake_case")]
pub(super) enum Edit {
    Set {
        value: Value,
    },
    Remove,
    /// Replaces `cut` items from `at`.
    Splice {
        at: usize,
        cut: usize,
        add: Vec<Value>,
    },
    /// Replaces the `cut` UTF-16 units that come before the last `keep`.
    Text {
        keep: usize,
        cut: usize,
        add: String,
    },
}

/// Collects changes.
#[derive(Default)]
pub(super) struct Differ {
    path: Vec<Key>,
    changes: Vec<Change>,
    /// For each list and string, how many times it has grown since it last changed in another way.
    growth: HashMap<Vec<Key>, u32>,
    /// How many items have been taken on trust. See [`glance`](super::glance).
    pub unread: usize,
}

impl Differ {
    pub fn take(&mut self) -> Vec<Change> {
        std::mem::take(&mut self.changes)
    }

    pub fn inside<T>(&mut self, key: Key, look: impl FnOnce(&mut Self) -> T) -> T {
        self.path.push(key);
        let seen = look(self);
        self.path.pop();
        seen
    }

    pub fn note(&mut self, edit: Edit) {
        let path = self.path.clone();
        self.changes.push(Change { path, edit });
    }

    pub fn growth(&self) -> u32 {
        self.growth.get(&self.path).copied().unwrap_or(0)
    }

    fn note_growth(&mut self, is_at_end: bool, is_longer: bool) {
        if !is_at_end {
            self.growth.remove(&self.path);
        } else if is_longer {
            *self.growth.entry(self.path.clone()).or_default() += 1;
        }
    }

    /// Makes `shown` equal to `now`, and notes how.
    pub fn update(&mut self, shown: &mut Value, now: Value) {
        self.value(shown, &now);
        *shown = now;
    }

    fn value(&mut self, old: &Value, new: &Value) {
        match (old, new) {
            (Value::Object(old), Value::Object(new)) => {
                for name in old.keys().filter(|name| !new.contains_key(*name)) {
                    self.inside(Key::Field(name.clone()), |it| it.note(Edit::Remove));
                }
                for (name, value) in new {
                    self.inside(Key::Field(name.clone()), |it| match old.get(name) {
                        Some(old) => it.value(old, value),
                        None => it.set(value.clone()),
                    });
                }
            }
            (Value::Array(old), Value::Array(new)) => self.list(0, old, new),
            (Value::String(old), Value::String(new)) => self.text(0, old, new),
            _ if old != new => self.set(new.clone()),
            _ => {}
        }
    }

    pub fn set(&mut self, value: Value) {
        self.note(Edit::Set { value });
    }

    /// Compares the items of a list from `start` on.
    pub fn list(&mut self, start: usize, old: &[Value], new: &[Value]) {
        let same = old.iter().zip(new).take_while(|(a, b)| a == b).count();
        let (start, old, new) = (start + same, &old[same..], &new[same..]);
        if old.is_empty() && new.is_empty() {
            return;
        }
        let is_at_end = old.len() <= LIST_END.min(new.len());
        self.note_growth(is_at_end, new.len() > old.len());

        let mut input = InternedInput::default();
        input.update_before(old.iter());
        input.update_after(new.iter());
        for hunk in Diff::compute(Algorithm::Myers, &input).hunks() {
            let at = start + hunk.after.start as usize;
            let old = &old[hunk.before.start as usize..hunk.before.end as usize];
            let new = &new[hunk.after.start as usize..hunk.after.end as usize];
            let paired = old.len().min(new.len());
            for (index, (old, new)) in (at..).zip(old.iter().zip(new)) {
                self.inside(Key::Index(index), |it| it.value(old, new));
            }
            if old.len() != new.len() {
                let (at, cut, add) = (at + paired, old.len() - paired, new[paired..].to_vec());
                self.note(Edit::Splice { at, cut, add });
            }
        }
    }

    /// Compares the text of a string from the byte `start` on.
    pub fn text(&mut self, start: usize, old: &str, new: &str) {
        if old == new {
            return;
        }
        let head = matching(old.bytes(), new.bytes());
        let head = old.floor_char_boundary(head);
        let (removed, added) = (&old[head..], &new[head..]);
        let tail = matching(removed.bytes().rev(), added.bytes().rev());
        let (removed, kept) = removed.split_at(removed.ceil_char_boundary(removed.len() - tail));
        let added = &added[..added.len() - kept.len()];
        self.note_growth(head == old.len(), true);
        if start + head + kept.len() < TEXT_END {
            return self.set(new.into());
        }
        self.note(Edit::Text {
            keep: kept.encode_utf16().count(),
            cut: removed.encode_utf16().count(),
            add: added.to_owned(),
        });
    }
}

fn matching(one: impl Iterator<Item = u8>, other: impl Iterator<Item = u8>) -> usize {
    one.zip(other).take_while(|(a, b)| a == b).count()
}
