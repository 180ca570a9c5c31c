//! Follows a run's context through a replay, and notes what each step changed in it.
//!
//! A [`glance`] misses a change far from the end of a growing list or string. So a step gets only a
//! glance once the same arms have many times made no such change. Even then the whole context is
//! read now and again, and if it differs, the steps since are read in full. All that can be missed
//! is such a change by such arms that is undone before the next whole reading.

use std::collections::HashMap;

use serde::Serialize;
use serde_json::Value;

use super::diff::{Change, Differ};
use super::glance::{STEADY, glance, read};
use crate::machine::Persist;
use crate::run::{Replay, StoredStep};

/// Whole readings are spaced so that they cost about this many items a step, however long the run.
const ITEMS_A_STEP: usize = 16;

pub(super) struct Follower<'a, M: Persist> {
    differ: Differ,
    /// For the start and each step since, what it changed.
    changes: Vec<Vec<Change>>,
    /// What those changes give.
    shown: Value,
    /// How many of `changes` are known to be right, and what they give.
    checked: (usize, Value),
    /// For the arms of a step, how many times in a row a glance has missed nothing.
    record: HashMap<&'a [String], u32>,
    /// Stays behind, to go over steps again when a glance has missed something in them.
    second: Replay<'a, M>,
    first_number: u64,
}

impl<'a, M: Persist + Serialize> Follower<'a, M> {
    /// `second` is a replay of its own, at the start.
    pub fn new(second: Replay<'a, M>) -> Self {
        let (mut differ, mut shown) = (Differ::default(), Value::Null);
        differ.update(&mut shown, read(second.machine().context()));
        Follower {
            changes: vec![differ.take()],
            differ,
            checked: (1, shown.clone()),
            shown,
            record: HashMap::new(),
            first_number: second.number(),
            second,
        }
    }

    fn trusts(&self, step: &StoredStep) -> bool {
        self.record.get(&*step.arms).is_some_and(|&it| it >= STEADY)
    }

    /// Takes the context that `step` left. `next` is the step after it.
    pub fn see(&mut self, context: &M, step: &'a StoredStep, next: Option<&StoredStep>) {
        self.differ.unread = 0;
        glance(&mut self.differ, &mut self.shown, context);
        let mut changes = self.differ.take();
        let mut unread = self.differ.unread;
        if unread > 0 && !self.trusts(step) {
            self.differ.update(&mut self.shown, read(context));
            let missed = self.differ.take();
            let record = self.record.entry(&step.arms).or_default();
            *record = if missed.is_empty() { *record + 1 } else { 0 };
            changes.extend(missed);
            unread = 0;
        }
        self.changes.push(changes);

        let unchecked = self.changes.len() - self.checked.0;
        // What a whole reading of the next step finds must be that step's own doing.
        let is_next_trusted = next.is_some_and(|next| self.trusts(next));
        if unread == 0 && unchecked == 1 {
            self.checked = (self.changes.len(), self.shown.clone());
        } else if unread <= unchecked * ITEMS_A_STEP || !is_next_trusted {
            if read(context) != self.shown {
                self.read_again();
            }
            self.checked = (self.changes.len(), self.shown.clone());
        }
    }

    /// Steps are left unchecked only if the replay has ended early.
    pub fn finish(mut self) -> Vec<Vec<Change>> {
        self.read_again();
        self.changes
    }

    fn read_again(&mut self) {
        self.shown = self.checked.1.take();
        for index in self.checked.0..self.changes.len() {
            let (second, number) = (&mut self.second, self.first_number + index as u64);
            while second.number() < number && matches!(second.advance(), Ok(Some(_))) {}
            let now = read(second.machine().context());
            self.differ.update(&mut self.shown, now);
            self.changes[index] = self.differ.take();
        }
    }
}
