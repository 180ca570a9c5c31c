//! What a workflow has asked of Temporal and not yet heard back about.

use std::pin::Pin;
use std::task::Poll;
use std::time::{Duration, SystemTime};

use serde_json::Value;
use temporalio_common::RetryPolicy;
use temporalio_common::error::RetryState;
use temporalio_sdk::{
    ActivityExecutionError, ActivityOptions, CancellableFuture, TimerResult, WorkflowContext,
};

use crate::erased::Input;
use crate::protocol::{LARGEST_UNRESERVED, Order, Work, size_of};
use crate::shell::Shell;

/// A machine's own timers bound its actors, but Temporal wants a limit.
const LONGEST_ACTIVITY: Duration = Duration::from_secs(10 * 365 * 24 * 60 * 60);

type Pending<'a, T> = Pin<Box<dyn CancellableFuture<Output = T> + 'a>>;

#[derive(Default)]
pub(crate) struct Outstanding<'a> {
    activities: Vec<(Order, Pending<'a, Result<Value, ActivityExecutionError>>)>,
    /// One timer stands for the earliest of the shell's.
    timer: Option<(SystemTime, Pending<'a, TimerResult>)>,
}

/// What has resolved, taken out of an [`Outstanding`].
pub(crate) struct Resolved {
    /// A result, `None` for an activity that was lost, or why one was ended from outside.
    activities: Vec<(Order, Result<Option<Value>, String>)>,
    timer: Option<SystemTime>,
}

impl Resolved {
    /// Gives it all to the shell, and says how many bytes it took of the history.
    pub fn hand_to(self, shell: &mut Shell, now: SystemTime) -> usize {
        let now = self.timer.map_or(now, |deadline| now.max(deadline));
        let results = self
            .activities
            .iter()
            .filter_map(|(_, it)| it.as_ref().ok());
        let bytes = results.map(size_of).sum();
        let read = |(order, ended)| shell.read(order, ended, now);
        let mut reports: Vec<_> = self.activities.into_iter().map(read).collect();
        // A result that came in time goes ahead of its timeout, however long both have waited.
        reports.sort_by_key(|report| report.at);
        reports.into_iter().for_each(|it| shell.end(it, now));
        shell.take(Input::Time, now, now);
        bytes
    }
}

impl<'a> Outstanding<'a> {
    pub fn has_activities(&self) -> bool {
        !self.activities.is_empty()
    }

    pub fn poll(&mut self, waker: &mut std::task::Context<'_>) -> Option<Resolved> {
        let fired = (self.timer).take_if(|(_, timer)| timer.as_mut().poll(waker).is_ready());
        let (timer, mut activities) = (fired.map(|(deadline, _)| deadline), Vec::new());
        self.activities.retain_mut(|(order, activity)| {
            let Poll::Ready(result) = activity.as_mut().poll(waker) else {
                return true;
            };
            let ended = match result {
                Err(ActivityExecutionError::Failed(failed))
                    if failed.retry_state() == RetryState::MaximumAttemptsReached =>
                {
                    Ok(None)
                }
                result => result.map(Some).map_err(|error| error.to_string()),
            };
            activities.push((order.clone(), ended));
            false
        });
        (timer.is_some() || !activities.is_empty()).then_some(Resolved { activities, timer })
    }

    /// Gives how many bytes the cancelled activities may yet add to the history, unseen.
    pub fn cancel_unwanted(&mut self, shell: &Shell) -> usize {
        let unwanted = (self.activities).extract_if(.., |(order, _)| !shell.wants(order));
        let cancelled = unwanted.map(|(_, activity)| activity.cancel()).count();
        let wanted = shell.wake_at();
        if let Some((_, timer)) = self.timer.take_if(|(at, _)| Some(*at) != wanted) {
            timer.cancel();
        }
        cancelled * LARGEST_UNRESERVED
    }

    pub fn start<W>(
        &mut self,
        ctx: &'a WorkflowContext<W>,
        order: Order,
        summary: &str,
        heartbeat_timeout: Duration,
    ) {
        // The engine must hear of each try that is lost, so Temporal makes no other.
        let once = RetryPolicy::builder().maximum_attempts(1);
        let options = ActivityOptions::with_start_to_close_timeout(LONGEST_ACTIVITY)
            .activity_id(order.task.clone())
            .summary(summary.to_owned())
            .heartbeat_timeout(heartbeat_timeout)
            .retry_policy(once.build());
        let activity = ctx.execute_activity(Work, order.clone(), options.build());
        self.activities.push((order, Box::pin(activity)));
    }

    pub fn wake_at<W>(
        &mut self,
        ctx: &'a WorkflowContext<W>,
        at: Option<SystemTime>,
        now: SystemTime,
    ) {
        if let (None, Some(at)) = (&self.timer, at) {
            let left = at.duration_since(now).unwrap_or_default();
            let timer = ctx.timer(left.max(Duration::from_millis(1)));
            self.timer = Some((at, Box::pin(timer)));
        }
    }
}
