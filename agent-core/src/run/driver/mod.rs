//! The loop that drives a run: take inputs, start work, wait.
//!
//! All that happens between two waits is one boxed future, so a waiting run holds almost nothing.

mod inputs;
mod jobs;
mod link;
mod saving;
mod signals;

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::{Duration, SystemTime};

use futures::TryFutureExt;
use futures::future::BoxFuture;
use jobs::Jobs;
pub(super) use link::Signal;
use tokio::task::coop::consume_budget;
use tokio::time::Sleep;
use tracing::field::Empty;
use tracing::{Instrument, Span, info_span};

use super::journal::{DECISION, Hook, Journal, Ledger, Source};
use super::mailbox::{Claim, Command, Delivery, Mailbox, Reply, Rest, Watcher};
use super::{Error, Runnable, Update, clock};
use crate::decide::{Prompt, Question};
use crate::invocation::{Budget, Halt, Invocation, Meter};
use crate::machine::{Definition, Machine};
use crate::model::SharedModel;
use crate::tool_loop::Transcript;

/// tokio's clock stands still while the computer sleeps, so a long wait looks at the time anew.
const LONGEST_SLEEP: Duration = Duration::from_secs(600);

pub(super) struct Driver<M: Runnable> {
    pub id: Box<str>,
    /// Shared only while the run is not being driven, so that its handles can still read it.
    pub machine: Arc<Machine<M>>,
    pub mailbox: Arc<Mailbox<M>>,
    pub meter: Meter,
    /// What `meter` was given, for a child machine to add to its parent's.
    pub budget: Option<Box<Budget>>,
    pub migrate: Option<Hook>,
    pub journal: Option<Box<Journal>>,
    /// For a child machine, its scope in the actor that runs it.
    pub parent: Option<Box<Invocation>>,
    /// Whether memory may differ from the store, as it does between a step and its commit.
    pub is_stale: bool,
    pub traces_content: bool,
    /// The last decision's, for the outcome.
    pub transcript: Option<Box<Transcript>>,
    ledger: Ledger,
    actors: Actors<M>,
    decider: Option<Decider<M>>,
    jobs: Jobs<M>,
    turn: Turn<M::Event>,
    waiting: Option<Box<Waiting<M>>>,
    sleep: Option<Pin<Box<Sleep>>>,
    has_begun: bool,
    has_announced_idle: bool,
    has_new_requests: bool,
}

type Actors<M> = Box<
    dyn Fn(<M as Definition>::Call, Invocation) -> BoxFuture<'static, <M as Definition>::Reply>
        + Send,
>;

type Prompter<M> = dyn FnMut(&Machine<M>) -> Option<Prompt<<M as Definition>::Event>> + Send;

pub(super) struct Decider<M: Runnable> {
    pub model: SharedModel,
    pub prompt: Box<Prompter<M>>,
}

/// Who is to choose the next event.
enum Turn<E> {
    Unknown,
    Host,
    Model(Box<Question<E>>),
    Asked,
}

/// The host's calls that wait for the run to get somewhere.
struct Waiting<M: Runnable> {
    deliveries: Vec<Delivery<M>>,
    watchers: Vec<Watcher<M>>,
    for_idle: Vec<Reply<()>>,
    /// In a service, the error that the run's work is paused by.
    error: Option<Error>,
    /// When to try again what failed with that error, if time may mend it.
    retry: Option<SystemTime>,
}

/// When a driver returns.
#[derive(Clone, Copy)]
pub(super) enum Until {
    Idle,
    /// Or idle with nothing left that could move it.
    Finished,
    /// Idle, with no lease on it and no timer that is near.
    Unleased,
}

/// A service keeps a run in memory whose timer is this near, so that it does not wait for a poll.
pub(super) const NEAR: Duration = Duration::from_secs(2);

impl<M: Runnable> Driver<M> {
    pub fn new(machine: Machine<M>, actors: Actors<M>, meter: Meter) -> Self {
        Driver {
            id: uuid::Uuid::new_v4().to_string().into(),
            machine: Arc::new(machine),
            mailbox: Mailbox::new(),
            meter,
            budget: None,
            migrate: None,
            journal: None,
            parent: None,
            is_stale: false,
            traces_content: false,
            transcript: None,
            ledger: Ledger::default(),
            actors,
            decider: None,
            jobs: Jobs::new(),
            turn: Turn::Unknown,
            waiting: None,
            sleep: None,
            has_begun: false,
            has_announced_idle: false,
            has_new_requests: false,
        }
    }

    pub fn set_decider(&mut self, decider: Decider<M>) {
        self.decider = Some(decider);
        self.end_job(DECISION);
    }

    pub fn span(&self) -> Span {
        let machine = M::chart().name.as_str();
        info_span!(
            "run",
            otel.name = format_args!("invoke_agent {machine}"),
            gen_ai.operation.name = "invoke_agent",
            gen_ai.agent.name = machine,
            gen_ai.conversation.id = &*self.id,
            otel.status_code = Empty,
            "error.type" = Empty,
        )
    }

    /// Leaves the run's handles knowing how driving it ended.
    pub async fn rest(&mut self, error: Option<&Error>) {
        if let Some(error) = error {
            self.pause(error).await;
            let machine = self.has_machine().then(|| self.machine.clone());
            let error = Some(error.clone());
            self.mailbox.close(Rest { machine, error });
            self.mailbox.contents().observers.clear();
        }
        (self.jobs.are_paused, self.waiting, self.sleep) = (true, None, None);
    }

    pub fn drive(&mut self, until: Until) -> impl Future<Output = Result<(), Error>> {
        let span = self.span();
        let driven = async move {
            while !Box::pin(self.catch_up(until)).await? {
                match self.suspension_in_parent() {
                    Some(suspension) => Box::pin(self.stirred_or(suspension)).await,
                    None => self.stirred().await,
                }
            }
            Ok(())
        };
        driven
            .instrument(span.clone())
            .inspect_err(move |error: &Error| {
                span.record("error.type", error.code())
                    .record("otel.status_code", "error");
            })
    }

    /// Does all that can be done now, and says whether it is time to return.
    async fn catch_up(&mut self, until: Until) -> Result<bool, Error> {
        self.get_ready().await?;
        loop {
            // Actors that are always ready must not keep other tasks from running.
            consume_budget().await;
            let now = self.ledger.now();
            if self.retry().is_some_and(|retry| retry <= now) {
                self.unpause();
            }
            if self.retry().is_none() {
                self.fire_timers(now).await?;
            }
            for _ in 0..self.mailbox.begin_round() {
                match self.mailbox.take() {
                    Some(command) => Box::pin(self.obey(command)).await?,
                    None => break,
                }
            }
            self.deliver_waiting().await?;
            self.launch()?;
            poll_fn(|cx| {
                self.jobs.poll(cx);
                Poll::Ready(())
            })
            .await;
            if self.retry().is_none() {
                self.save_if_pressed().await?;
            }
            self.check_halts()?;
            if !self.mailbox.is_quiet() {
                continue;
            }
            if !self.jobs.are_idle() {
                self.has_announced_idle = false;
                return Ok(false);
            }
            let leaving = self.leaving(until);
            self.save_at_idle(leaving).await?;
            if self.mailbox.is_quiet() {
                self.announce_idle();
                let closes = |unless| self.mailbox.try_close(&self.machine, unless);
                let has_closed = leaving.is_some_and(closes);
                // A run that stays on has no outcome to put it in, and may wait for days.
                if !has_closed && !matches!(until, Until::Idle) && !self.machine.is_finished() {
                    self.transcript = None;
                }
                return Ok(has_closed);
            }
        }
    }

    /// If an idle run may return: the kind of handle that would keep it on.
    fn leaving(&self, until: Until) -> Option<Option<Claim>> {
        let deadline = self.deadline();
        match until {
            Until::Idle => Some(None),
            Until::Finished if self.machine.is_finished() => Some(None),
            // A child's requests are answered through its parent's handles.
            Until::Finished if self.outer_waits() => None,
            Until::Finished => deadline.is_none().then_some(Some(Claim::Handle)),
            Until::Unleased => {
                let is_far = deadline.is_none_or(|deadline| deadline > clock::now() + NEAR);
                (is_far && self.retry().is_none()).then_some(Some(Claim::Lease))
            }
        }
    }

    fn outer_waits(&self) -> bool {
        let is_in_a_run = (self.parent.as_ref()).is_some_and(|parent| parent.backend().is_some());
        is_in_a_run && !self.jobs.all.is_empty() && self.jobs.are_idle()
    }

    fn announce_idle(&mut self) {
        if self.machine.is_finished() {
            self.mailbox.contents().observers.clear();
        } else if !std::mem::replace(&mut self.has_announced_idle, true) {
            self.mailbox.announce(|| Update::Idle);
        }
        if let Some(waiting) = &mut self.waiting {
            for reply in waiting.for_idle.drain(..) {
                let _ = reply.send(waiting.error.clone().map_or(Ok(()), Err));
            }
        }
        self.waiting.take_if(|waiting| {
            waiting.deliveries.is_empty() && waiting.watchers.is_empty() && waiting.error.is_none()
        });
        self.jobs.all.shrink_to_fit();
    }

    /// Waits for a command, a nudge or the next timer, and meanwhile polls the work.
    fn stirred(&mut self) -> impl Future<Output = ()> {
        let wait = self.retry().or(self.deadline()).map(|deadline| {
            let wait = deadline.duration_since(clock::now()).unwrap_or_default();
            wait.min(LONGEST_SLEEP)
        });
        self.sleep = wait.map(|wait| Box::pin(tokio::time::sleep(wait)));
        poll_fn(move |cx: &mut Context<'_>| {
            self.mailbox.stop_waiting();
            self.jobs.poll(cx);
            let sleep = self.sleep.as_mut();
            if sleep.is_some_and(|sleep| sleep.as_mut().poll(cx).is_ready()) {
                return Poll::Ready(());
            }
            self.mailbox.poll_stirred(cx)
        })
    }

    /// A child that only an answer can move tells its parent so, for as long as that is true.
    fn suspension_in_parent(&self) -> Option<BoxFuture<'static, ()>> {
        let outer = self.parent.as_ref()?.backend()?;
        (self.outer_waits() && self.deadline().is_none()).then(|| {
            let outer = outer.clone();
            Box::pin(async move { outer.halt(Halt::Suspended).await }) as _
        })
    }

    async fn stirred_or(&mut self, suspension: BoxFuture<'static, ()>) {
        tokio::select! {
            biased;
            () = self.stirred() => {}
            () = async { suspension.await; std::future::pending().await } => {}
        }
    }

    async fn obey(&mut self, command: Command<M>) -> Result<(), Error> {
        match command {
            Command::Send(delivery) => return self.deliver(delivery).await,
            Command::Signal(serial, signal) => return self.heed(serial, *signal).await,
            Command::Answer(answer, reply) => {
                let result = self.answer(&answer.0, answer.1).await;
                let error = result.as_ref().err().cloned();
                let _ = reply.send(result);
                return self.survive(error).await;
            }
            Command::Watch(mut watcher) => {
                if !watcher(Some(&self.machine)) {
                    push_pruned(&mut self.waiting().watchers, watcher, |it| it(None));
                }
            }
            Command::AwaitIdle(reply) => {
                push_pruned(&mut self.waiting().for_idle, reply, |it| it.is_closed());
            }
            Command::Refresh(stored) => return self.refresh(&stored).await,
        }
        Ok(())
    }

    fn waiting(&mut self) -> &mut Waiting<M> {
        self.waiting.get_or_insert_with(|| {
            Box::new(Waiting {
                deliveries: Vec::new(),
                watchers: Vec::new(),
                for_idle: Vec::new(),
                error: None,
                retry: None,
            })
        })
    }

    /// Starts the timers, and reads the store if memory may differ from it.
    pub async fn get_ready(&mut self) -> Result<(), Error> {
        if self.is_stale && self.has_begun && self.parent.is_none() {
            self.reload().await?;
        }
        if self.machine.is_poisoned() {
            return Err(self.machine.poisoned().into());
        }
        if !self.has_begun {
            let now = self.ledger.now();
            self.machine_mut().start_timers(now);
            self.ledger.at = clock::nanos(now);
            self.open_journal().await?;
            self.has_begun = true;
            if self.ledger.steps == 0 && !self.machine.opening().is_empty() {
                self.announce_step(now, Source::Host, None, self.machine.opening());
            }
        }
        Ok(())
    }

    /// Stops the work where it is after `error`, and keeps what it has finished.
    pub async fn pause(&mut self, error: &Error) {
        self.jobs.are_paused = true;
        self.recover().await;
        self.waiting().error = Some(error.clone());
        self.has_announced_idle = true;
        self.mailbox.announce(|| Update::Stopped(error.clone()));
    }

    /// Has a paused run try again later if the store failed, or if a timer did and is still due.
    pub fn retry_after(&mut self, error: &Error, wait: Duration) {
        let now = clock::now();
        let has_timer_failed = self.deadline().is_some_and(|deadline| deadline <= now);
        if !error.is_conflict() && (has_timer_failed || matches!(error, Error::Store(_))) {
            self.waiting().retry = Some(now + wait);
        }
    }

    fn retry(&self) -> Option<SystemTime> {
        self.waiting.as_ref()?.retry
    }

    pub fn unpause(&mut self) {
        self.jobs.unpause();
        if let Some(waiting) = &mut self.waiting {
            (waiting.error, waiting.retry) = (None, None);
        }
    }

    /// Whether the machine in memory is whole, and is the one in the store.
    pub fn has_machine(&self) -> bool {
        !self.is_stale && !self.machine.is_poisoned()
    }

    pub fn deadline(&self) -> Option<SystemTime> {
        self.machine.next_timer().map(|(_, deadline)| deadline)
    }

    fn machine_mut(&mut self) -> &mut Machine<M> {
        // A handle on another thread may be in the middle of reading it.
        while Arc::strong_count(&self.machine) > 1 {
            std::thread::yield_now();
        }
        Arc::get_mut(&mut self.machine).expect("an open mailbox does not hold the machine")
    }
}

/// Forgets the waits that were given up before the list grows, since a run may not move for days.
fn push_pruned<T>(waits: &mut Vec<T>, wait: T, is_given_up: impl Fn(&mut T) -> bool) {
    if waits.len() == waits.capacity() {
        waits.retain_mut(|wait| !is_given_up(wait));
        waits.reserve(waits.len());
    }
    waits.push(wait);
}

impl<M: Runnable> Drop for Driver<M> {
    fn drop(&mut self) {
        self.mailbox.abandon();
    }
}
