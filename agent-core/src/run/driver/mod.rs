//! The engine's shell on tokio: it feeds in letters and the time, and carries out the actions.
//!
//! All that happens between two waits is one boxed future, so a waiting run holds almost nothing.

mod actions;
mod fence;
mod keeper;
mod letters;
mod link;
mod ownership;
mod seat;
mod sharing;
mod task_waker;
mod tasks;
mod waiting;

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use futures::future::BoxFuture;
pub(super) use keeper::Keeper;
pub use link::Outbox;
pub(super) use ownership::new_owner;
pub(super) use seat::{Permit, Seat, Seats};
pub(super) use tasks::Scope;
pub use tasks::Tasks;
use tokio::task::coop::consume_budget;
use tokio::time::Sleep;
use tracing::field::Empty;
use tracing::instrument::Instrumented;
use tracing::{Instrument, Span, info_span};
use waiting::Waiting;

use super::engine::{Engine, Limits, Ticket};
use super::error::Error;
use super::journal::Hook;
use super::mailbox::{HandleKind, Mailbox};
use super::observer::Update;
use super::runnable::Runnable;
use crate::invocation::Halt;
use crate::machine::Machine;
use crate::tool_loop::Transcript;

/// tokio's clock pauses while the computer sleeps, so a long wait looks at the time again.
const LONGEST_SLEEP: Duration = Duration::from_secs(600);

/// A service keeps a run in memory whose timer is this near, so that it does not wait for a poll.
const NEAR: Duration = Duration::from_secs(2);

pub(super) struct Driver<M: Runnable> {
    pub engine: Engine<M>,
    pub shell: Shell<M>,
}

/// All of a driver but its engine, which handles may be reading after the run has returned.
pub(super) struct Shell<M: Runnable> {
    pub mailbox: Arc<Mailbox<M>>,
    pub tasks: Tasks<M>,
    pub keeper: Option<Box<Keeper>>,
    pub migrate: Option<Hook>,
    /// `None` for the defaults.
    pub limits: Option<Box<Limits>>,
    /// The last decision's, for the outcome.
    pub transcript: Option<Box<Transcript>>,
    /// What a task last stopped with, which says more than the journal keeps.
    last_stop: Option<Box<Error>>,
    /// An error that whoever drives the run has yet to be given.
    unreported: Option<Box<Error>>,
    waiting: Option<Box<Waiting<M>>>,
    sleep: Option<Pin<Box<Sleep>>>,
    last_ticket: Ticket,
    has_announced_idle: bool,
    /// Whether the engine has been told of a waiting task that was woken.
    has_reported_wake: bool,
}

/// When a driver returns.
#[derive(Clone, Copy)]
pub(super) enum Until {
    Idle,
    /// Or idle with nothing left that could move it.
    Finished,
    /// Not at work here, with no handle from its service, no timer that is near, and nothing to try again.
    Unneeded,
}

impl<M: Runnable> Driver<M> {
    pub fn new(machine: Machine<M>, tasks: Tasks<M>) -> Self {
        let shell = Shell {
            mailbox: Mailbox::new(),
            tasks,
            keeper: None,
            migrate: None,
            limits: None,
            transcript: None,
            last_stop: None,
            unreported: None,
            waiting: None,
            sleep: None,
            last_ticket: 0,
            has_announced_idle: false,
            has_reported_wake: false,
        };
        let engine = Engine::new(machine);
        Driver { engine, shell }
    }

    pub fn span(&self) -> Span {
        let machine = M::chart().name.as_str();
        info_span!(
            "run",
            otel.name = format_args!("invoke_agent {machine}"),
            gen_ai.operation.name = "invoke_agent",
            gen_ai.agent.name = machine,
            gen_ai.conversation.id = self.shell.tasks.run_id(),
            otel.status_code = Empty,
            "error.type" = Empty,
        )
    }

    /// Reads the run if it needs that, and tries again whatever it has failed with.
    pub async fn get_ready(&mut self) -> Result<(), Error> {
        self.shell.tasks.check_models()?;
        self.shell.unreported = None;
        self.engine.set_migration(self.shell.migrate.clone());
        self.engine.retry(self.shell.now());
        self.settle().await;
        self.take_error()
    }

    /// As [`get_ready`](Self::get_ready), and a run that has work takes its lease in the same commit.
    pub async fn get_ready_to_drive(&mut self) -> Result<(), Error> {
        self.set_driven(true);
        self.engine.hold_starts(true);
        let ready = self.get_ready().await;
        self.engine.hold_starts(false);
        ready
    }

    /// Drives the run. With `is_resumed`, what had failed or stopped is tried again first.
    #[expect(
        clippy::manual_async_fn,
        reason = "an `async fn` keeps each argument twice, in every waiting run"
    )]
    pub fn drive(
        &mut self,
        until: Until,
        is_resumed: bool,
    ) -> impl Future<Output = Result<(), Error>> {
        async move {
            let mut driven = pin!(self.drive_in_span(until, is_resumed));
            driven.as_mut().await.inspect_err(|error: &Error| {
                (driven.span().record("error.type", error.code()))
                    .record("otel.status_code", "error");
            })
        }
    }

    fn drive_in_span(
        &mut self,
        until: Until,
        is_resumed: bool,
    ) -> Instrumented<impl Future<Output = Result<(), Error>>> {
        let span = self.span();
        let driven = async move {
            if is_resumed {
                self.engine.doubt(self.shell.now());
                Box::pin(self.get_ready_to_drive()).await?;
                self.engine.restart_stopped();
            }
            while !Box::pin(self.catch_up(until)).await? {
                match self.suspension_in_parent() {
                    Some(suspension) => Box::pin(self.wait_suspended(suspension)).await,
                    None => self.wait().await,
                }
            }
            Ok(())
        };
        driven.instrument(span)
    }

    /// Leaves the tasks where they are, and the handles knowing how driving the run ended.
    pub fn rest(&mut self, error: Option<&Error>) {
        self.set_driven(false);
        self.shell.sleep = None;
        if let Some(error) = error {
            self.shell.mailbox.close(error.clone());
        }
        self.shell
            .waiting
            .iter_mut()
            .for_each(|it| it.reject_callers());
    }

    /// Gives up the lease of a run that is about to [`rest`](Self::rest) with work unfinished.
    pub async fn release_lease(&mut self) {
        self.set_driven(false);
        self.settle().await;
    }

    /// Whether the run cannot be loaded, and there is nothing to wait for.
    pub fn is_unloadable(&self) -> bool {
        !self.engine.is_ready()
            && self.engine.retry_at().is_none()
            && !self.engine.awaits_verdicts()
    }

    fn set_driven(&mut self, is_driven: bool) {
        self.engine.drive(is_driven);
        self.shell.tasks.are_polled = is_driven;
    }

    fn take_error(&mut self) -> Result<(), Error> {
        self.shell
            .unreported
            .take()
            .map_or(Ok(()), |error| Err(*error))
    }

    /// Does all that can be done now, and says whether it is time to return.
    async fn catch_up(&mut self, until: Until) -> Result<bool, Error> {
        loop {
            // Actors that are always ready must not keep other tasks from running.
            consume_budget().await;
            self.take_letters().await;
            self.settle().await;
            self.take_error()?;
            let now = self.shell.now();
            poll_fn(|cx| {
                self.shell.tasks.poll(cx);
                self.shell.tasks.stop_waiting();
                Poll::Ready(())
            })
            .await;
            // What has arrived goes ahead of the timers that fell due after it.
            if !self.shell.mailbox.is_quiet() || self.fire_timers(now).await {
                continue;
            }
            // Another process may have taken a step that an event waits for.
            self.after_input().await;
            self.settle().await;
            self.take_error()?;
            if !self.shell.mailbox.is_quiet() || self.release_resources() {
                continue;
            }
            if self.is_unloadable()
                || self.engine.ledger().cancelled && !matches!(until, Until::Unneeded)
            {
                self.announce_idle();
                return Err(self.engine.failure().cloned().unwrap_or(Error::Cancelled));
            }
            self.answer_waits_for_idle();
            if !self.engine.is_idle() || self.engine.awaits_verdicts() {
                self.shell.has_announced_idle &= self.engine.is_idle();
                let may_leave = matches!(until, Until::Unneeded) && self.is_left_to_others();
                return Ok(may_leave && self.shell.mailbox.try_close(Some(HandleKind::Residence)));
            }
            self.announce_idle();
            let has_closed = self.try_close(until);
            // A run that keeps waiting has no outcome to put it in, and may wait for days.
            if !has_closed && !matches!(until, Until::Idle) && !self.engine.machine().is_finished()
            {
                self.shell.transcript = None;
            }
            return Ok(has_closed);
        }
    }

    /// Closes the mailbox of an idle run if it may return, and says whether it did.
    fn try_close(&self, until: Until) -> bool {
        let wake_at = self.engine.wake_at();
        let close_unless = |handle| self.shell.mailbox.try_close(handle);
        match until {
            Until::Idle => close_unless(None),
            Until::Finished if self.engine.machine().is_finished() => close_unless(None),
            // A child's requests are answered through its parent's handles.
            Until::Finished if self.waits_in_parent() => false,
            Until::Finished => wake_at.is_none() && close_unless(Some(HandleKind::Handle)),
            Until::Unneeded => {
                let is_far = || wake_at.is_none_or(|at| at > self.shell.now() + NEAR);
                (self.engine.is_passive() || is_far() && self.engine.retry_at().is_none())
                    && close_unless(Some(HandleKind::Residence))
            }
        }
    }

    fn waits_in_parent(&self) -> bool {
        let tasks = &self.shell.tasks;
        let is_in_a_run = tasks.parent().is_some_and(|it| it.backend().is_some());
        is_in_a_run && !tasks.is_empty() && self.engine.is_idle()
    }

    fn answer_waits_for_idle(&mut self) {
        let Some(waiting) = &mut self.shell.waiting else {
            return;
        };
        let stop = self.engine.ledger().stopped().map(|stop| {
            let last = self.shell.last_stop.as_deref();
            let same = last.filter(|&error| *stop == error.clone().into());
            same.cloned().unwrap_or_else(|| stop.clone().into())
        });
        let cancelled = self.engine.ledger().cancelled.then_some(Error::Cancelled);
        cancelled.iter().for_each(|error| waiting.fail(error));
        let failure = self.engine.failure().filter(|_| self.engine.is_idle());
        let error = failure.cloned().or(stop).or(cancelled);
        if error.is_some() || self.engine.is_idle() {
            for replier in waiting.for_idle.drain(..) {
                let _ = replier.send(error.clone().map_or(Ok(()), Err));
            }
        }
        waiting.forget_closed_tickets();
        self.shell.waiting.take_if(|waiting| waiting.is_empty());
    }

    fn announce_idle(&mut self) {
        let mailbox = &self.shell.mailbox;
        if self.engine.has_ended() {
            if self.engine.ledger().cancelled {
                mailbox.announce(|| Update::Stopped(Error::Cancelled));
            }
            mailbox.contents().observers.clear();
        } else if !std::mem::replace(&mut self.shell.has_announced_idle, true) {
            mailbox.announce(|| Update::Idle);
        }
    }

    /// Waits for a letter or the next timer, and meanwhile polls the tasks.
    fn wait(&mut self) -> impl Future<Output = ()> {
        let shell = &mut self.shell;
        shell.sleep = self.engine.wake_at().map(|at| {
            let wait = at.duration_since(shell.now()).unwrap_or_default();
            Box::pin(tokio::time::sleep(wait.min(LONGEST_SLEEP)))
        });
        (shell.sharing().into_iter()).for_each(|it| it.listen(self.engine.mark()));
        let watches_wakes = self.engine.held_until().is_none() && !shell.has_reported_wake;
        let poll = move |shell: &mut Shell<M>, cx: &mut Context<'_>| {
            shell.mailbox.stop_waiting();
            shell.tasks.poll(cx);
            if (shell.sleep.as_mut()).is_some_and(|sleep| sleep.as_mut().poll(cx).is_ready()) {
                return Poll::Ready(());
            }
            if shell.sharing().is_some_and(|it| it.poll(cx))
                || watches_wakes && shell.tasks.has_woken_task()
            {
                return Poll::Ready(());
            }
            shell.mailbox.poll_news(cx)
        };
        poll_fn(move |cx| poll(shell, cx).map(|()| shell.tasks.stop_waiting()))
    }

    /// A child that only an answer can move tells its parent so, for as long as that is true.
    fn suspension_in_parent(&self) -> Option<BoxFuture<'static, ()>> {
        let outer = self.shell.tasks.parent()?.backend()?;
        (self.waits_in_parent() && self.engine.wake_at().is_none()).then(|| {
            let outer = outer.clone();
            Box::pin(async move { outer.halt(Halt::Suspended).await }) as _
        })
    }

    async fn wait_suspended(&mut self, suspension: BoxFuture<'static, ()>) {
        tokio::select! {
            biased;
            () = self.wait() => {}
            () = async { suspension.await; std::future::pending().await } => {}
        }
    }
}

impl<M: Runnable> Drop for Shell<M> {
    fn drop(&mut self) {
        self.mailbox.abandon();
    }
}
