//! A loop's deadline and its cancellation.

use super::StopReason;
use crate::invocation::{Invocation, Timer};

pub(super) struct Clock(pub(super) Timer);

impl Clock {
    /// Whether new work may begin.
    pub(super) fn check(&self, call: &Invocation) -> Result<(), StopReason> {
        match (call.is_cancelled(), self.0.is_up()) {
            (true, _) => Err(StopReason::Cancelled),
            (_, true) => Err(StopReason::Deadline),
            _ => Ok(()),
        }
    }

    /// Runs `work` until it ends, the deadline passes or the call is cancelled.
    pub(super) async fn limit<T>(
        &self,
        call: &Invocation,
        work: impl Future<Output = T>,
    ) -> Result<T, StopReason> {
        tokio::select! {
            biased;
            output = work => Ok(output),
            () = call.cancelled() => Err(StopReason::Cancelled),
            () = self.0.expired() => Err(StopReason::Deadline),
        }
    }
}

/// For waits that no deadline ends, such as one for the host.
pub(super) async fn unless_cancelled<T>(
    call: &Invocation,
    wait: impl Future<Output = T>,
) -> Result<T, StopReason> {
    tokio::select! {
        biased;
        output = wait => Ok(output),
        () = call.cancelled() => Err(StopReason::Cancelled),
    }
}
