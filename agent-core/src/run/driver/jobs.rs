//! Starting, polling and stopping actors and decisions.
//!
//! They are polled inside the driver's task. So a step needs no other thread, and work has stopped
//! by the time that its state has been left or its run dropped.

use std::future::{pending, poll_fn};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::sync::Arc;
use std::task::Context;

use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::sync::oneshot;
use tracing::{Instrument, info_span};

use super::link::{Link, Signal};
use super::{Driver, Turn};
use crate::decide::Question;
use crate::invocation::{Answer, CancellationToken, Invocation};
use crate::machine::{self, WorkId};
use crate::run::journal::{DECISION, Entry};
use crate::run::{Error, Runnable};

/// An actor call or a decision that has been started.
pub(super) struct Job<M: Runnable> {
    pub link: Arc<Link<M>>,
    invocation: Invocation,
    /// `None` once it has posted its last signal.
    future: Option<BoxFuture<'static, ()>>,
    /// By key, the requests whose answers it waits for.
    pub asking: Vec<(String, oneshot::Sender<Answer>)>,
}

impl<M: Runnable> Drop for Job<M> {
    /// Tells whatever the work spawned.
    fn drop(&mut self) {
        self.invocation.cancel();
    }
}

pub(super) struct Jobs<M: Runnable> {
    pub all: Vec<Job<M>>,
    started: u64,
    /// While the run is not being driven, or an error has stopped it, its work stands still.
    pub are_paused: bool,
}

impl<M: Runnable> Jobs<M> {
    pub fn new() -> Self {
        Jobs {
            all: Vec::new(),
            started: 0,
            are_paused: true,
        }
    }

    pub fn of_visit(&mut self, visit: u64) -> Option<&mut Job<M>> {
        self.all.iter_mut().find(|job| job.link.visit == visit)
    }

    pub fn visit_of(&self, serial: u64) -> Option<u64> {
        let job = self.all.iter().find(|job| job.link.serial == serial);
        job.map(|job| job.link.visit)
    }

    pub fn retain(&mut self, mut keep: impl FnMut(u64) -> bool) {
        self.all.retain(|job| keep(job.link.visit));
    }

    pub fn are_idle(&self) -> bool {
        self.are_paused || self.all.iter().all(|job| job.link.is_suspended())
    }

    pub fn unpause(&mut self) {
        if std::mem::take(&mut self.are_paused) {
            self.all.iter().for_each(|job| job.link.lift_halts());
        }
    }

    pub fn poll(&mut self, cx: &mut Context<'_>) {
        if !self.are_paused {
            for job in &mut self.all {
                (job.future).take_if(|future| future.poll_unpin(cx).is_ready());
            }
        }
    }

    /// Keeps the work going while `future` waits, since that may be for something the work holds.
    pub async fn alongside<T>(&mut self, future: impl Future<Output = T>) -> T {
        let mut future = pin!(future);
        poll_fn(|cx| {
            let poll = future.as_mut().poll(cx);
            if poll.is_pending() {
                self.poll(cx);
            }
            poll
        })
        .await
    }
}

impl<M: Runnable> Driver<M> {
    /// Starts whatever the machine waits for and is not under way.
    pub(super) fn launch(&mut self) -> Result<(), Error> {
        if self.jobs.are_paused {
            return Ok(());
        }
        let machine = self.machine.clone();
        for work in machine.pending() {
            if let machine::Job::Actor(call) = &work.job
                && self.jobs.of_visit(work.id.0).is_none()
                && !self.ledger.is_suspended(work.id.0)
            {
                self.start_actor(work, call.clone());
            }
        }
        if self.wants_decision()?
            && !self.ledger.is_suspended(DECISION)
            && let Turn::Model(question) = std::mem::replace(&mut self.turn, Turn::Asked)
        {
            self.start_decision(*question);
        }
        Ok(())
    }

    /// Whether it is a model's turn. The host is asked once for each step.
    pub(super) fn wants_decision(&mut self) -> Result<bool, Error> {
        if let Turn::Unknown = self.turn {
            let machine = &*self.machine;
            let is_open = !machine.is_finished() && !self.ledger.declined;
            let decider = self.decider.as_mut().filter(|_| is_open);
            let question = catch_unwind(AssertUnwindSafe(|| {
                let question = Question::new(
                    machine.as_of(self.ledger.now()),
                    (decider?.prompt)(machine)?,
                );
                (!question.is_empty()).then(|| Box::new(question))
            }));
            let question = question.map_err(|panic| Error::panicked("the prompt", panic))?;
            self.turn = question.map_or(Turn::Host, Turn::Model);
        }
        Ok(!matches!(self.turn, Turn::Host))
    }

    /// Fails with the first reason that any job has given to stop the run.
    pub(super) fn check_halts(&mut self) -> Result<(), Error> {
        let halted = |job: &Job<M>| Some((job.link.visit, job.link.halted_by()?));
        let halted = self.jobs.all.iter().find_map(halted);
        let Some((visit, halt)) = halted.filter(|_| !self.jobs.are_paused) else {
            return Ok(());
        };
        let error = Error::from(halt);
        // Only a budget can be lifted. Other work must begin again over its records.
        if !matches!(error, Error::Budget(_)) {
            self.end_job(visit);
            // Its prompt may have been edited, so that its records will never fit again.
            if visit == DECISION {
                self.note_request(Entry::Undecided { declined: false })?;
            }
        }
        Err(error)
    }

    /// Ends the job of this visit. It is started again if it is still wanted.
    pub(super) fn end_job(&mut self, visit: u64) {
        self.jobs.retain(|other| other != visit);
        if visit == DECISION {
            self.turn = Turn::Unknown;
        }
    }

    /// Ends the work that the last step left behind, which includes any decision.
    pub(super) fn cancel_left_behind(&mut self) {
        let machine = &self.machine;
        (self.jobs).retain(|visit| machine.work(WorkId(visit)).is_some());
    }

    fn start_actor(&mut self, work: &machine::Work<M>, call: M::Call) {
        let (chart, visit) = (M::chart(), work.id.0);
        let began_in = (self.ledger.work.get(&visit)).and_then(|work| work.began_in.as_deref());
        let state = began_in
            .unwrap_or(&chart.states[work.state].name)
            .to_owned();
        let (link, invocation) = self.link(visit, &state, visit);
        let actor = chart.wait_name(work.wait);
        let span = info_span!(
            "actor",
            otel.name = actor,
            actor,
            state,
            visit,
            key = invocation.key()
        );
        let returned = (self.actors)(call, invocation.clone()).map(Signal::Returned);
        let what = move || format!("the actor `{actor}`");
        self.start(link, invocation, returned.instrument(span), what);
    }

    fn start_decision(&mut self, question: Question<M::Event>) {
        let Some(model) = self.decider.as_ref().map(|decider| decider.model.clone()) else {
            return;
        };
        let moment = match (self.ledger.steps, self.ledger.undecided) {
            (step, 0) => step.to_string(),
            (step, undecided) => format!("{step}.{undecided}"),
        };
        let (link, invocation) = self.link(DECISION, "decision", moment);
        let span = info_span!("decision", states = %self.machine, key = invocation.key());
        let (driver, call) = (link.clone(), invocation.clone());
        let decided = async move {
            let check = |event| async {
                match driver.request(|reply| Signal::Check(event, reply)).await {
                    Some(verdict) => verdict,
                    None => pending().await,
                }
            };
            Signal::Decided(Box::new(Box::pin(question.ask(&model, &call, check)).await))
        };
        let what = || "the decision".to_owned();
        self.start(link, invocation, decided.instrument(span), what);
    }

    fn link(
        &mut self,
        visit: u64,
        name: &str,
        number: impl std::fmt::Display,
    ) -> (Arc<Link<M>>, Invocation) {
        self.jobs.started += 1;
        let earlier = (self.ledger.work.get(&visit)).map_or(&[][..], |work| &work.records);
        let earlier = self.journal.is_some().then_some(earlier);
        let outer = self.parent.as_ref().and_then(|parent| parent.backend());
        let numbers = (self.jobs.started, visit);
        let link = Link::new(self.mailbox.clone(), numbers, earlier, outer.cloned());
        let link = Arc::new(link);
        let invocation = match &self.parent {
            Some(parent) => (parent.child(&format!("{name}.{number}"))).with_backend(link.clone()),
            None => {
                let key = match &self.journal {
                    Some(journal) => format!("{}/{name}/{number}", journal.key()),
                    None => format!("{}/{name}/{number}", self.id),
                };
                let meter = self.meter.clone();
                Invocation::driven(key, link.clone(), meter, CancellationToken::new())
            }
        };
        match self.traces_content {
            true => (link, invocation.with_traced_content()),
            false => (link, invocation),
        }
    }

    fn start(
        &mut self,
        link: Arc<Link<M>>,
        invocation: Invocation,
        work: impl Future<Output = Signal<M>> + Send + 'static,
        what: impl FnOnce() -> String + Send + 'static,
    ) {
        let driver = link.clone();
        let future = AssertUnwindSafe(work).catch_unwind().map(move |ended| {
            let panicked = |panic| Signal::Panicked(Error::panicked(what(), panic));
            driver.signal(ended.unwrap_or_else(panicked));
        });
        self.jobs.all.push(Job {
            link,
            invocation,
            future: Some(Box::pin(future)),
            asking: Vec::new(),
        });
    }
}
