//! The engine behind JSON, since the SDK's workflows cannot be generic.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::SystemTime;

use agent_core::invocation::{Budget, Progress};
use agent_core::machine::{Persist, SnapshotError, WorkId};
use agent_core::run::engine::{
    Action, Command, DECISION, Engine, Envelope, Ledger, Payload, Signal, TaskId,
};
use agent_core::run::{Error, SendError, Stop};
use agent_core::{Event, Machine, Seen};
use serde_json::Value;

use crate::protocol::{Answered, Delivery, Verdict, View, clip};

pub(crate) enum Input {
    Send(Delivery),
    Answer(Answered),
    Resume(Option<Budget>),
    Signal(TaskId, Signal<Value>),
    Time,
}

/// What followed from an input.
pub(crate) enum Effect {
    ModelsTurn,
    Start {
        task: TaskId,
        visit: u64,
        name: String,
        kind: Kind,
        runs_once: bool,
    },
    Cancel(TaskId),
    /// What this task has streamed is void.
    Void(TaskId),
    Progress(News),
    Verdict(Verdict),
    /// Some work has stopped, other than by a model's failure.
    Stopped(String),
    /// The step of a timer cannot be taken.
    Failed(String),
}

/// What a task does.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    Actor(&'static str),
    Decision,
    /// A turn, a request or a call of a state's model.
    Model,
}

impl Kind {
    pub fn of<M: Persist>(machine: &Machine<M>, visit: u64) -> Self {
        match machine.work(WorkId(visit)) {
            Some(work) => Kind::Actor(M::chart().wait_name(work.wait)),
            None if visit == DECISION => Kind::Decision,
            None => Kind::Model,
        }
    }

    /// For Temporal's UI.
    pub fn summary(self) -> &'static str {
        match self {
            Kind::Actor(name) => name,
            Kind::Decision => "decision",
            Kind::Model => "model",
        }
    }
}

/// Progress that the engine itself reports.
pub(crate) struct News {
    /// The work's key, less the run's id.
    pub name: String,
    pub visit: u64,
    pub progress: Progress,
}

pub(crate) trait AnyEngine {
    fn name(&self) -> &'static str;
    fn ledger(&self) -> &Ledger;
    fn view(&self) -> Result<View, SnapshotError>;
    fn accepted_events(&self) -> Vec<&'static str>;
    fn seen(&self) -> Seen;
    fn deadline(&self) -> Option<SystemTime>;
    fn is_finished(&self) -> bool;
    /// As [`Engine::hand_over`].
    fn hand_over(&self, task: TaskId, ledger: &mut Ledger);
    /// Says why the event would be refused `now`, as far as that is known without a step.
    fn check_event(&self, delivery: &Delivery, now: SystemTime) -> Result<(), String>;
    fn check_answer(&self, answered: &Answered) -> Result<(), String>;
    /// Takes an input that arrived `at` this time.
    fn take(&mut self, input: Input, at: SystemTime, now: SystemTime) -> Vec<Effect>;
}

/// An engine, and what says whether it is a model's turn.
pub(crate) struct Typed<M: Persist, F>(pub Engine<M>, pub F);

fn read_event<M: Persist>(delivery: &Delivery) -> Result<M::Event, String> {
    let name = &M::chart().name;
    if let Some(meant) = delivery.machine.as_ref().filter(|&meant| meant != name) {
        return Err(format!("this is a run of {name}, and not of {meant}"));
    }
    M::Event::from_value(delivery.event.clone()).map_err(|error| error.to_string())
}

impl<M: Persist, F: Fn(&Machine<M>) -> bool> AnyEngine for Typed<M, F> {
    fn name(&self) -> &'static str {
        &M::chart().name
    }

    fn ledger(&self) -> &Ledger {
        self.0.ledger()
    }

    fn view(&self) -> Result<View, SnapshotError> {
        let ledger = self.ledger();
        Ok(View {
            machine: self.0.machine().snapshot()?,
            is_idle: self.0.is_idle(),
            deadline: self.deadline(),
            requests: ledger.requests().map(|(_, it)| it.clone()).collect(),
            stopped: ledger.stopped().cloned(),
            reply: ledger.reply.as_deref().map(str::to_owned),
            spent: ledger.spent,
        })
    }

    fn accepted_events(&self) -> Vec<&'static str> {
        self.0.machine().accepted_events().collect()
    }

    fn seen(&self) -> Seen {
        self.0.machine().seen()
    }

    fn deadline(&self) -> Option<SystemTime> {
        self.0.wake_at()
    }

    fn is_finished(&self) -> bool {
        self.0.machine().is_finished()
    }

    fn hand_over(&self, task: TaskId, ledger: &mut Ledger) {
        self.0.hand_over(task, ledger);
    }

    fn check_event(&self, delivery: &Delivery, now: SystemTime) -> Result<(), String> {
        let event = read_event::<M>(delivery)?;
        let is_new = (delivery.key.as_ref()).map_or(Ok(true), |key| self.0.is_new_key(key));
        // After a timer that is due the answer may differ, and only the handler can fire it.
        // An approval must hold now as well: a replay of the first release's takes one with no `Seen`.
        let is_known = event.seen().is_some() || self.deadline().is_none_or(|at| at > now);
        if is_new.map_err(|error| error.to_string())? && is_known {
            let verdict = self.0.machine().as_of(now).check(&event);
            verdict.map_err(|refusal| refusal.to_string())?;
        }
        Ok(())
    }

    fn check_answer(&self, Answered { key, answer }: &Answered) -> Result<(), String> {
        let fitted = self.0.fit_answer(key, answer);
        fitted.map(drop).map_err(|error| error.to_string())
    }

    fn take(&mut self, input: Input, at: SystemTime, now: SystemTime) -> Vec<Effect> {
        let Typed(engine, is_models_turn) = self;
        // Each input is settled before the next, so its verdict needs no ticket.
        let (mut effects, ticket) = (Vec::new(), 0);
        let mut command = |command| engine.command(command, ticket, at, now);
        match input {
            Input::Send(delivery) => match read_event::<M>(&delivery) {
                Ok(event) => command(Command::Send(event, delivery.key)),
                Err(reason) => effects.push(Effect::Verdict(Err(Stop::Value(reason)))),
            },
            Input::Answer(it) => command(Command::Answer(it.key, Box::new(it.answer), None)),
            Input::Resume(budget) => command(Command::Resume(budget.map(Box::new))),
            Input::Signal(task, signal) => {
                let signal = match signal {
                    Signal::Step(json, role) => Signal::Step(Payload::Json(json), role),
                    Signal::Note(note) => Signal::Note(note),
                };
                engine.signal(Envelope { at, task, ticket }, signal, now);
            }
            Input::Time => engine.advance(at, now),
        }
        while let Some(action) = engine.next(now, &mut |machine| {
            // A prompt that panics does so again in the activity, which reports it.
            let asks = catch_unwind(AssertUnwindSafe(|| is_models_turn(machine))).unwrap_or(true);
            effects.extend(asks.then_some(Effect::ModelsTurn));
            asks
        }) {
            match action {
                // The history is the journal.
                Action::Read(_) => engine.read(Ok(None), now),
                Action::Commit(_) => engine.committed(Ok(())),
                Action::Start(task, visit) => {
                    let (state, number) = engine.name_of(visit);
                    effects.push(Effect::Start {
                        task,
                        visit,
                        name: format!("{state}/{number}"),
                        kind: Kind::of(engine.machine(), visit),
                        runs_once: engine.runs_at_most_once(visit),
                    });
                }
                Action::Cancel(task) => effects.push(Effect::Cancel(task)),
                Action::Reply(_, verdict) | Action::Tell(_, verdict) => {
                    effects.push(Effect::Verdict(verdict.map_err(|error| match error {
                        SendError::Failed(Error::Budget(overspent)) => Stop::Budget(overspent),
                        error => Stop::Value(clip(error)),
                    })));
                }
                Action::Void(task) => effects.push(Effect::Void(task)),
                Action::Progress(state, visit, progress) => effects.push(Effect::Progress(News {
                    name: format!("{state}/{visit}"),
                    visit,
                    progress: *progress,
                })),
                Action::Stopped(Error::Model { .. }) => {}
                Action::Stopped(error) => effects.push(Effect::Stopped(error.to_string())),
                Action::Failed(error) => effects.push(Effect::Failed(error.to_string())),
                Action::Transition(_)
                | Action::Post(..)
                | Action::Appended(_)
                | Action::Requests(_) => {}
            }
        }
        effects
    }
}
