//! Time limits that pause while all the work under them waits for the host.
//!
//! They nest as the work does: a loop's deadline, a tool's timeout, the deadline of a loop in that tool.

use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

use super::Invocation;

#[derive(Clone)]
pub(super) struct Clock(watch::Sender<State>);

#[derive(Default)]
struct State {
    outer: Option<Clock>,
    deadline: Option<Instant>,
    stopped_since: Option<Instant>,
    /// The clocks directly inside this one that are running.
    running: isize,
    /// Those that are stopped. A wait for the host is one.
    stopped: isize,
}

/// Owns a clock, and takes it out of the one around it when dropped.
pub(crate) struct Timer(Option<Clock>);

impl Clock {
    /// Locks go from the inside out, so they cannot cross.
    fn count(&self, running: isize, stopped: isize) {
        self.0.send_if_modified(|state| {
            state.running += running;
            state.stopped += stopped;
            let stops = state.stopped > 0 && state.running == 0;
            if stops == state.stopped_since.is_some() {
                return false;
            }
            match state.stopped_since.take() {
                Some(since) => {
                    state.deadline = state
                        .deadline
                        .and_then(|due| due.checked_add(since.elapsed()))
                }
                None => state.stopped_since = Some(Instant::now()),
            }
            if let Some(outer) = &state.outer {
                let change = if stops { 1 } else { -1 };
                outer.count(-change, change);
            }
            true
        });
    }
}

impl Invocation {
    /// Starts to time the work done through this invocation. Without a limit here or further out it costs nothing.
    pub(crate) fn time(&mut self, limit: Option<Duration>) -> Timer {
        if limit.is_some() || self.clock.is_some() {
            let outer = self.clock.take().inspect(|outer| outer.count(1, 0));
            let deadline = limit.and_then(|limit| Instant::now().checked_add(limit));
            self.clock = Some(Clock(watch::Sender::new(State {
                outer,
                deadline,
                ..State::default()
            })));
        }
        Timer(self.clock.clone())
    }

    /// Counts as a wait for the host until the result is dropped.
    pub(super) fn stop_the_clock(&self) -> Timer {
        let timer = self.clone().time(None);
        if let Some(clock) = &timer.0 {
            clock.count(0, 1);
        }
        timer
    }
}

impl Timer {
    pub(crate) fn is_up(&self) -> bool {
        self.0.as_ref().is_some_and(|clock| {
            let state = clock.0.borrow();
            state
                .deadline
                .is_some_and(|due| due <= state.stopped_since.unwrap_or_else(Instant::now))
        })
    }

    /// Resolves when the time is up.
    pub(crate) async fn expired(&self) {
        let Some(clock) = &self.0 else {
            return std::future::pending().await;
        };
        let mut changes = clock.0.subscribe();
        while !self.is_up() {
            let due = {
                let state = changes.borrow();
                state.deadline.filter(|_| state.stopped_since.is_none())
            };
            tokio::select! {
                _ = changes.changed() => {}
                () = async { sleep_until(due.unwrap_or_else(Instant::now)).await }, if due.is_some() => {}
            }
        }
    }
}

impl Drop for Timer {
    fn drop(&mut self) {
        let Some(clock) = &self.0 else { return };
        clock
            .0
            .send_modify(|state| match (state.outer.take(), state.stopped_since) {
                (Some(outer), Some(_)) => outer.count(0, -1),
                (Some(outer), None) => outer.count(-1, 0),
                (None, _) => {}
            });
    }
}
