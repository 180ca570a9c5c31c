//! The ways into the stepper: starting, sending by hand, and a driver's `step`.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, SystemTime};

use agent_chart::table::uses;
use agent_chart::{ResultPattern, Trigger};

use super::definition::{ActionInput, Definition, GuardInput, Parts};
use super::event::Event;
use super::refusal::{Cause, Poison, StepError, TransitionError};
use super::select::{Many, One, Selection, Selector};
use super::stepper::{Stepper, Trace, Unsettled};
use super::value::Machine;
use super::work::{Agenda, Effect, Input, Job, Move, Step, Work, WorkId};
use crate::failure::panic_message;

/// How an actor call or a timer ends.
enum Ending<R> {
    Reply(R),
    Unknown,
    Due,
}

impl<M: Definition> Machine<M> {
    /// Starts a machine at a given time. The context's own `start()` is the usual way; this one
    /// is for a driver or a test that keeps its own clock.
    pub fn start_at(context: M, now: SystemTime) -> Self {
        Self::open(context, Some(now))
    }

    pub(super) fn open(context: M, now: Option<SystemTime>) -> Self {
        let mut machine = Self::assemble(context, None, M::Memory::default(), Agenda::new(0));
        machine.begin_run(false);
        let mut moves = Vec::new();
        // A failure stays in the machine, and its next call reports it.
        let _ = machine.advance(now, &mut moves, |stepper| match M::TABLE.parallel {
            true => stepper.open::<Many>(),
            false => stepper.open::<One>(),
        });
        machine.opening = moves.into();
        machine
    }

    pub(super) fn assemble(
        context: M,
        state: Option<M::State>,
        memory: M::Memory,
        agenda: Agenda<M>,
    ) -> Self {
        Machine {
            parts: Parts {
                context,
                state,
                memory,
                agenda,
            },
            poison: None,
            opening: Box::default(),
        }
    }

    /// Takes an event, and all that follows from it.
    ///
    /// This is for using a machine by hand: it runs no actor or model and fires no timer. Those that the
    /// new state starts stay [`pending`](Self::pending) for a driver.
    ///
    /// # Errors
    /// A refusal says why and hands the event back. Nothing has changed then.
    #[inline]
    pub fn send(&mut self, event: M::Event) -> Result<(), TransitionError<M::Event>> {
        if M::TABLE.parallel {
            self.take_event::<Many>(event, Self::clock(), &mut ())
        } else {
            self.take_event::<One>(event, Self::clock(), &mut ())
        }
    }

    /// Takes one input, stamped `now`, and says what that did and what to start and cancel.
    ///
    /// Every driver is built on this function, which reads no clock and does no I/O. A driver
    /// gives each timer that is due by `now` before any other input. A timer's arm sees its
    /// deadline as `now!()`, and the states that it enters late count their timers from `now`.
    pub fn step(&mut self, input: Input<M>, now: SystemTime) -> Result<Step, StepError<M>> {
        let deadline = match input {
            Input::Timer(id) => self.work(id).and_then(Work::deadline),
            _ => None,
        };
        let at = deadline.unwrap_or(now);
        self.step_late(input, at, now.duration_since(at).unwrap_or_default())
    }

    /// Takes an input that was stamped `at`, and has waited for `lag` since.
    pub(crate) fn step_late(
        &mut self,
        input: Input<M>,
        at: SystemTime,
        lag: Duration,
    ) -> Result<Step, StepError<M>> {
        self.parts.agenda.lag = lag;
        let step = match M::TABLE.parallel {
            true => self.step_with::<Many>(input, at),
            false => self.step_with::<One>(input, at),
        };
        self.parts.agenda.lag = Duration::ZERO;
        step
    }

    fn step_with<S: Selection>(
        &mut self,
        input: Input<M>,
        now: SystemTime,
    ) -> Result<Step, StepError<M>> {
        let newest = WorkId(self.parts.agenda.started);
        let answered = match input {
            Input::Event(_) => None,
            Input::Reply(id, _) | Input::Timer(id) | Input::Unknown(id) => Some(id),
            #[cfg(feature = "run")]
            Input::Model(..) => None,
        };
        let waiting = self.pending().iter().map(|work| work.id);
        let waiting = waiting.filter(|&id| Some(id) != answered);
        let mut effects: Vec<Effect> = waiting.map(Effect::Cancel).collect();
        let mut moves = Vec::new();
        match input {
            Input::Event(event) => self.take_event::<S>(event, Some(now), &mut moves)?,
            Input::Reply(id, reply) => {
                self.take_result::<S>(id, Ending::Reply(reply), now, &mut moves)?
            }
            Input::Timer(id) => self.take_result::<S>(id, Ending::Due, now, &mut moves)?,
            #[cfg(feature = "run")]
            Input::Model(id, input) => {
                self.take_model_input::<S>(id, Some(*input), now, &mut moves)?
            }
            #[cfg(feature = "run")]
            Input::Unknown(id) if self.work(id).is_none() => {
                self.take_model_input::<S>(id, None, now, &mut moves)?
            }
            Input::Unknown(id) => self.take_result::<S>(id, Ending::Unknown, now, &mut moves)?,
        }
        effects.retain(|effect| matches!(*effect, Effect::Cancel(id) if self.work(id).is_none()));
        let started = self.pending().iter().filter(|work| work.id > newest);
        effects.extend(started.map(|work| Effect::Start(work.id)));
        Ok(Step { moves, effects })
    }

    #[inline(always)]
    fn take_event<S: Selection>(
        &mut self,
        event: M::Event,
        now: Option<SystemTime>,
        trace: &mut impl Trace,
    ) -> Result<(), TransitionError<M::Event>> {
        let cue = Self::cue(event.index(), Some(&event), now);
        let selection = match self.select::<S>(&cue) {
            Ok(selection) => selection,
            Err((Cause::Poisoned, _)) => return Err(TransitionError::Poisoned(self.poisoned())),
            Err(miss) => {
                let refusal = self.refusal(miss, &cue);
                return Err(TransitionError::Refused { refusal, event });
            }
        };
        let cargo = ActionInput {
            event: Some(event),
            reply: None,
        };
        self.advance(now, trace, |stepper| {
            stepper.run::<S>(selection.arms(), cargo)
        })
        .map_err(TransitionError::Poisoned)
    }

    #[cfg(feature = "run")]
    fn take_model_input<S: Selection>(
        &mut self,
        id: WorkId,
        input: Option<super::agent::ModelInput>,
        now: SystemTime,
        trace: &mut Vec<Move>,
    ) -> Result<(), StepError<M>> {
        if self.is_poisoned() {
            return Err(StepError::Poisoned(self.poisoned()));
        }
        if const { !M::TABLE.models } {
            return Err(StepError::Stale(id));
        }
        let state = self
            .taker_of(id, input.as_ref())
            .ok_or(StepError::Stale(id))?;
        self.advance(Some(now), trace, |stepper| {
            stepper.take_model_input::<S>((state, id), input)
        })
        .map_err(StepError::Poisoned)
    }

    fn take_result<S: Selection>(
        &mut self,
        id: WorkId,
        ending: Ending<M::Reply>,
        now: SystemTime,
        trace: &mut Vec<Move>,
    ) -> Result<(), StepError<M>> {
        if self.is_poisoned() {
            return Err(StepError::Poisoned(self.poisoned()));
        }
        let work = self.work(id).ok_or(StepError::Stale(id))?;
        let (trigger, reply) = match (&work.job, ending) {
            (Job::Actor(_), Ending::Reply(reply)) => {
                (Trigger::Actor(work.wait, ResultPattern::Any), Some(reply))
            }
            (Job::Actor(_), Ending::Unknown) => {
                (Trigger::Actor(work.wait, ResultPattern::Unknown), None)
            }
            (Job::Timer { .. }, Ending::Due) => (Trigger::Timer(work.wait), None),
            _ => return Err(StepError::Stale(id)),
        };
        let (at, signal) = (work.state, trigger.signal());
        let mut fits = true;
        self.advance(Some(now), trace, |stepper| {
            let cue = GuardInput {
                signal,
                event: None,
                reply: reply.as_ref(),
                now: Some(now),
            };
            let Some(state) = &stepper.parts.state else {
                return Ok(());
            };
            let mut selector = Selector::<M, S>::new(&stepper.parts.context, state, &cue);
            // Arms cover every result of their actor, so one that none takes is another actor's.
            // A timer whose guards all fail is spent.
            fits = selector.ask(at) || matches!(trigger, Trigger::Timer(_));
            let selection = selector.selection;
            if !fits {
                return Ok(());
            }
            stepper.parts.agenda.work.retain(|work| work.id != id);
            stepper.run::<S>(selection.arms(), ActionInput { event: None, reply })
        })
        .map_err(StepError::Poisoned)?;
        fits.then_some(()).ok_or(StepError::Stale(id))
    }

    /// Runs the user's actions, and poisons the machine if they do not settle.
    #[inline(always)]
    fn advance<T: Trace>(
        &mut self,
        now: Option<SystemTime>,
        trace: &mut T,
        moves: impl FnOnce(&mut Stepper<'_, M, T>) -> Result<(), Unsettled>,
    ) -> Result<(), Poison> {
        if M::TABLE.uses(uses::TIME | uses::WAITS) {
            self.parts.agenda.now = now;
        }
        // Nobody takes the news of a machine that is used by hand.
        #[cfg(feature = "run")]
        if const { M::TABLE.models } {
            self.take_news();
        }
        let before = const { M::TABLE.seen }.then(|| self.before_step());
        let parts = &mut self.parts;
        match catch_unwind(AssertUnwindSafe(|| moves(&mut Stepper { parts, trace }))) {
            Ok(Ok(())) => {
                if let Some(before) = before {
                    self.after_step(before);
                }
                Ok(())
            }
            Ok(Err(Unsettled(at))) => {
                Err(self.set_poison(Poison::Unsettled(M::chart().states[at].name.clone())))
            }
            Err(panic) => Err(self.set_poison(Poison::Panicked(panic_message(&*panic)))),
        }
    }

    #[cold]
    fn set_poison(&mut self, poison: Poison) -> Poison {
        self.parts.state = None;
        self.parts.agenda.work.clear();
        self.parts.agenda.queue.clear();
        #[cfg(feature = "run")]
        self.parts.agenda.agents.take();
        self.poison = Some(Box::new(poison.clone()));
        poison
    }
}
