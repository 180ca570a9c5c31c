//! A change to a history, in a size that does not grow with the history.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::model::{Message, Role};

/// The new history, as pieces of the old one and new messages.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Change(Vec<Piece>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Piece {
    Keep(Range<usize>),
    Add(Message),
}

impl Change {
    pub(super) fn between(old: &[Message], new: &[Message]) -> Self {
        let (mut pieces, mut is_used, mut next) = (Vec::new(), vec![false; old.len()], 0);
        for message in new {
            // Messages mostly keep their order, so the search starts where the last one ended.
            let mut places = (next..old.len()).chain(0..next);
            let Some(at) = places.find(|&at| !is_used[at] && old[at] == *message) else {
                pieces.push(Piece::Add(message.clone()));
                continue;
            };
            (is_used[at], next) = (true, at + 1);
            match pieces.last_mut() {
                Some(Piece::Keep(range)) if range.end == at => range.end = next,
                _ => pieces.push(Piece::Keep(at..next)),
            }
        }
        Self(pieces)
    }

    pub(super) fn apply(&self, old: &[Message]) -> Vec<Message> {
        let pieces = self.0.iter().map(|piece| match piece {
            // After a deploy, the old history may be shorter than it was.
            Piece::Keep(range) => old
                .get(range.start..range.end.min(old.len()))
                .unwrap_or_default(),
            Piece::Add(message) => std::slice::from_ref(message),
        });
        pieces.flatten().cloned().collect()
    }

    /// The new messages that can stand anywhere: not calls, nor their answers.
    pub(super) fn additions(&self) -> impl Iterator<Item = &Message> {
        let added = self.0.iter().filter_map(|piece| match piece {
            Piece::Add(message) => Some(message),
            Piece::Keep(_) => None,
        });
        added.filter(|message| message.role() != Role::Tool && message.calls().is_empty())
    }

    fn kept(&self) -> impl Iterator<Item = usize> {
        self.0.iter().flat_map(|piece| match piece {
            Piece::Keep(range) => range.clone(),
            Piece::Add(_) => 0..0,
        })
    }

    /// Joins two changes to one history of `length` messages. What either adds is there once, and where they trim
    /// it differently, `later` holds.
    pub(super) fn merge(self, later: Self, length: usize) -> Self {
        let trims_anew = later.kept().count() < length && !later.kept().eq(self.kept());
        let (mut merged, other) = if trims_anew {
            (later, self)
        } else {
            (self, later)
        };
        let is_missing = |message: &&Message| merged.additions().all(|it| it != *message);
        let missing: Vec<_> = other.additions().filter(is_missing).cloned().collect();
        merged.0.extend(missing.into_iter().map(Piece::Add));
        merged
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_rebuilds_the_new_history_and_grows_only_with_the_edits() {
        for seed in 0..500 {
            let mut random = fastrand::Rng::with_seed(seed);
            let old: Vec<_> = (0..100).map(|it| Message::user(it.to_string())).collect();
            let (mut new, edits) = (old.clone(), random.usize(..5));
            for _ in 0..edits {
                let (from, to) = (random.usize(..new.len()), random.usize(..new.len()));
                match random.u8(..4) {
                    0 => drop(new.drain(from..new.len().min(from + 10))),
                    1 => new.insert(to, new[from].clone()),
                    2 => new.swap(from, to),
                    _ => new[to] = Message::system("edited"),
                }
            }
            let change = Change::between(&old, &new);
            assert_eq!(change.apply(&old), new, "seed {seed}");
            assert!(change.0.len() <= 1 + 4 * edits, "seed {seed}: {change:?}");
        }
    }
}
