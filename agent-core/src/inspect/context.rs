//! Follows a run's context through a replay, and notes what each step changed in it.

use serde::Serialize;
use serde_json::Value;

use super::diff::{Change, Differ};
use super::glance::{glance, read};
use crate::machine::Persist;
use crate::run::Replay;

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
            first_number: second.number(),
            second,
        }
    }

    /// Takes the context after the next step.
    pub fn see(&mut self, context: &M) {
        self.differ.unread = 0;
        glance(&mut self.differ, &mut self.shown, context);
        self.changes.push(self.differ.take());
        let unchecked = self.changes.len() - self.checked.0;
        if self.differ.unread == 0 && unchecked == 1 {
            self.checked = (self.changes.len(), self.shown.clone());
        } else if self.differ.unread <= unchecked * ITEMS_A_STEP {
            self.check(Some(context));
        }
    }

    /// `last` is the context that was last seen, if the replay still has it.
    pub fn finish(mut self, last: Option<&M>) -> Vec<Vec<Change>> {
        self.check(last);
        self.changes
    }

    fn check(&mut self, context: Option<&M>) {
        if context.is_none_or(|context| read(context) != self.shown) {
            self.shown = self.checked.1.take();
            for index in self.checked.0..self.changes.len() {
                let number = self.first_number + index as u64;
                while self.second.number() < number && matches!(self.second.advance(), Ok(Some(_)))
                {
                }
                let now = read(self.second.machine().context());
                self.differ.update(&mut self.shown, now);
                self.changes[index] = self.differ.take();
            }
        }
        self.checked = (self.changes.len(), self.shown.clone());
    }
}
