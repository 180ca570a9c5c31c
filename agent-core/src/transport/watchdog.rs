//! The time limits of one turn.

use std::pin::{Pin, pin};
use std::time::Duration;

use tokio::time::{Instant, Sleep, sleep_until};

use super::settings::Settings;
use crate::model::{ErrorKind, ModelError};

/// Longer limits would overflow an `Instant`, and mean the same.
const FOREVER: Duration = Duration::from_secs(30 * 365 * 24 * 3_600);

/// Times every wait of a turn with one timer, which is moved only when it rings or must ring sooner.
/// A timer for each chunk would cost more than parsing the chunk.
pub(super) struct Watchdog {
    owner: &'static str,
    limit: Duration,
    deadline: Instant,
    alarm: Pin<Box<Sleep>>,
}

impl Watchdog {
    pub fn new(settings: &Settings) -> Self {
        let deadline = Instant::now() + settings.timeout.min(FOREVER);
        Self {
            owner: settings.owner,
            limit: settings.timeout,
            deadline,
            alarm: Box::pin(sleep_until(deadline)),
        }
    }

    pub fn has_time_for(&self, wait: Duration) -> bool {
        wait < self.deadline.saturating_duration_since(Instant::now())
    }

    /// Waits for `work` for at most `patience`, and never past the end of the turn.
    pub async fn wait<T>(
        &mut self,
        patience: Duration,
        work: impl Future<Output = T>,
    ) -> Result<T, ModelError> {
        let now = Instant::now();
        let due = self.deadline.min(now + patience.min(FOREVER));
        if due < self.alarm.deadline() {
            self.alarm.as_mut().reset(due);
        }
        let mut work = pin!(work);
        let mut overdue = self.deadline <= now;
        while !overdue {
            tokio::select! {
                biased;
                done = &mut work => return Ok(done),
                () = &mut self.alarm => overdue = due <= self.alarm.deadline(),
            }
            self.alarm.as_mut().reset(due);
        }
        let owner = self.owner;
        let message = if due == self.deadline {
            format!(
                "the turn took over {:?}; raise `{owner}::timeout` if the model needs longer",
                self.limit
            )
        } else {
            format!(
                "it sent nothing for {patience:?}; raise `{owner}::idle_timeout` if the model needs longer"
            )
        };
        Err(ModelError::new(ErrorKind::Timeout, message))
    }
}
