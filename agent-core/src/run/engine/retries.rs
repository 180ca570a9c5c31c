//! Trying a stored run's work again, after a transient failure.

use std::time::{Duration, SystemTime};

use backon::{BackoffBuilder, ExponentialBuilder};

use super::Engine;
use crate::machine::Definition;
use crate::run::clock;
use crate::run::journal::Entry;

const SHORTEST: Duration = Duration::from_secs(1);
const LONGEST: Duration = Duration::from_secs(300);

impl<M: Definition> Engine<M> {
    /// Notes when to try again, in the commit that records the failure.
    pub(super) fn back_off(&mut self, now: SystemTime) {
        let Some(owner) = self.lease_state().map(|it| it.owner.id) else {
            return;
        };
        if self.ledger.backoff.is_some() || !self.ledger.has_transient_stop() || !self.can_take() {
            return;
        }
        let mut waits = ExponentialBuilder::new()
            .with_min_delay(SHORTEST)
            .with_max_delay(LONGEST)
            .without_max_times()
            .with_jitter()
            .with_jitter_seed(owner ^ clock::nanos(now) as u64)
            .build();
        let wait = waits
            .nth(self.ledger.retries.min(16) as usize)
            .unwrap_or(LONGEST);
        self.note(Entry::Backoff {
            until: clock::nanos(now + wait),
        });
    }

    /// Has the failed work run again if its time has come, and says whether it had.
    pub(super) fn end_backoff(&mut self, now: SystemTime) -> bool {
        let is_over = self
            .ledger
            .backoff
            .is_some_and(|until| clock::time(until) <= now);
        if is_over {
            self.note(Entry::Retried {});
        }
        is_over
    }
}
