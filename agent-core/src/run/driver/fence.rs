//! Keeping a stored run's tasks within its lease.
//!
//! This cannot be left to the engine, whose driver may be waiting for a store that never answers.

use std::pin::Pin;
use std::task::Context;
use std::time::{Duration, SystemTime};

use tokio::time::{Instant, Sleep, sleep_until};

use crate::run::clock;

pub(in crate::run) struct Fence {
    /// How long work pauses, for the lease to be taken again, before it is dropped.
    grace: Duration,
    /// By both clocks, since one pauses while the computer sleeps and the other can be set.
    open_until: Option<(SystemTime, Instant)>,
    /// When to drop the work that pauses.
    drop_at: Option<Instant>,
    alarm: Option<Pin<Box<Sleep>>>,
}

/// Whether the lease allows the tasks to be polled.
pub(super) enum FenceState {
    Open,
    Closed,
    /// Those that are at work must be dropped.
    Lost,
}

impl Fence {
    pub fn new(lease_time: Duration) -> Box<Self> {
        Box::new(Fence {
            grace: lease_time / 10,
            open_until: None,
            drop_at: None,
            alarm: None,
        })
    }

    /// Says for how much longer the lease is held.
    pub(super) fn set(&mut self, left: Option<Duration>) {
        self.open_until = left.map(|left| (clock::now() + left, Instant::now() + left));
    }

    /// Forgets for how long work has been paused, since it is meant to.
    pub(super) fn rest(&mut self) {
        (self.drop_at, self.alarm) = (None, None);
    }

    pub(super) fn is_open(&self) -> bool {
        (self.open_until)
            .is_some_and(|(time, instant)| Instant::now() < instant && clock::now() < time)
    }

    /// Has `cx` woken when the answer may differ.
    pub(super) fn poll(&mut self, is_at_work: bool, cx: &mut Context<'_>) -> FenceState {
        let (passage, next) = match self.open_until.filter(|_| self.is_open()) {
            Some((_, end)) => {
                self.drop_at = None;
                (FenceState::Open, end)
            }
            // From now, so that a process which was only paused can take its lease again.
            None if is_at_work => (
                FenceState::Closed,
                *self.drop_at.get_or_insert(Instant::now() + self.grace),
            ),
            None => {
                self.rest();
                return FenceState::Closed;
            }
        };
        let alarm = self
            .alarm
            .get_or_insert_with(|| Box::pin(sleep_until(next)));
        if alarm.deadline() != next {
            alarm.as_mut().reset(next);
        }
        match (alarm.as_mut().poll(cx).is_ready(), passage) {
            (true, FenceState::Closed) => FenceState::Lost,
            (true, _) => {
                self.open_until = None;
                self.poll(is_at_work, cx)
            }
            (false, passage) => passage,
        }
    }
}
