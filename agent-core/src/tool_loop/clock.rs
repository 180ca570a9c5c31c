//! A loop's deadline and its cancellation.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::time::Instant;

use super::StopReason;
use crate::invocation::Invocation;

pub(super) struct Clock {
    deadline: Mutex<Option<Instant>>,
}

impl Clock {
    pub(super) fn start(allowed: Option<Duration>) -> Self {
        Self {
            deadline: Mutex::new(allowed.and_then(|allowed| Instant::now().checked_add(allowed))),
        }
    }

    fn deadline(&self) -> MutexGuard<'_, Option<Instant>> {
        self.deadline.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Whether new work may begin.
    pub(super) fn check(&self, call: &Invocation) -> Result<(), StopReason> {
        if call.is_cancelled() {
            return Err(StopReason::Cancelled);
        }
        match *self.deadline() {
            Some(deadline) if deadline <= Instant::now() => Err(StopReason::Deadline),
            _ => Ok(()),
        }
    }

    /// Runs `work` until it ends, the deadline passes or the call is cancelled.
    pub(super) async fn limit<T>(
        &self,
        call: &Invocation,
        work: impl Future<Output = T>,
    ) -> Result<T, StopReason> {
        let deadline = *self.deadline();
        let late = async {
            match deadline {
                Some(deadline) => tokio::time::sleep_until(deadline).await,
                None => std::future::pending().await,
            }
        };
        tokio::select! {
            biased;
            output = work => Ok(output),
            () = call.cancelled() => Err(StopReason::Cancelled),
            () = late => Err(StopReason::Deadline),
        }
    }

    /// Waits for the host with the clock stopped, as it would be if the loop had been stored meanwhile.
    pub(super) async fn excuse<T>(
        &self,
        call: &Invocation,
        wait: impl Future<Output = T>,
    ) -> Result<T, StopReason> {
        let began = self.deadline().map(|deadline| (deadline, Instant::now()));
        let output = tokio::select! {
            biased;
            output = wait => output,
            () = call.cancelled() => return Err(StopReason::Cancelled),
        };
        if let Some((deadline, began)) = began {
            let mut current = self.deadline();
            *current = deadline.checked_add(began.elapsed()).max(*current);
        }
        Ok(output)
    }
}
