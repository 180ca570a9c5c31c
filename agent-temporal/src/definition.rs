//! A machine with its actors, its models and its limits, as a worker serves it.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use agent_core::invocation::{Budget, Progress};
use agent_core::machine::{Bind, Definition, ModelName, Persist, Snapshot, SnapshotError};
use agent_core::model::{Model, SharedModel};
use agent_core::run::engine::{Engine, Home, Ledger, Limits};
use agent_core::run::{Report, Runnable, Tasks};
use agent_core::{Invocation, Machine, Prompt};

use crate::erased::{AnyEngine, Typed};
use crate::observer::Observer;
use crate::protocol::LARGEST_VALUE;

type Prompts<M> =
    Arc<dyn Fn(&Machine<M>) -> Option<Prompt<<M as Definition>::Event>> + Send + Sync>;

/// A machine as a [`Worker`](crate::Worker) runs it: with the same actors, models and limits
/// that [`Run`](agent_core::Run) takes. One value serves all the runs of its machine.
#[must_use]
pub struct Workflow<M: Runnable + Persist> {
    actors: Box<dyn Fn() -> Tasks<M> + Send + Sync>,
    /// By name. The usual one has none.
    models: Vec<(Option<&'static str>, SharedModel)>,
    decider: Option<(SharedModel, Prompts<M>)>,
    pub(crate) limits: Limits,
    pub(crate) observer: Option<Observer>,
}

impl<M: Runnable + Persist> Workflow<M> {
    /// Binds the machine's actors. `()` stands in where every actor has a default body.
    pub fn new<A: Send + Sync + 'static>(actors: A) -> Self
    where
        M: Bind<A, Invocation>,
    {
        let actors = Arc::new(actors);
        Workflow {
            actors: Box::new(move || Tasks::new(actors.clone())),
            models: Vec::new(),
            decider: None,
            limits: Limits::default(),
            observer: None,
        }
    }

    /// Gives the machine's [`model!`](agent_core::machine!)s their model, other than those that name one.
    pub fn model(mut self, model: impl Model + 'static) -> Self {
        self.models.push((None, model.shared()));
        self
    }

    /// Binds a model that the machine names with `using = Name` or `compact_using = Name`.
    pub fn model_for(mut self, name: impl ModelName<M>, model: impl Model + 'static) -> Self {
        self.models.push((Some(name.name()), model.shared()));
        self
    }

    /// For a machine with no `model!`: has `model` pick an event wherever `prompt` gives one. `None`
    /// waits for the host.
    ///
    /// `prompt` is called more than once for a decision, and on replay. Whether it gives `Some`
    /// must depend on the machine alone.
    pub fn decide(
        mut self,
        model: impl Model + 'static,
        prompt: impl Fn(&Machine<M>) -> Option<Prompt<M::Event>> + Send + Sync + 'static,
    ) -> Self {
        self.decider = Some((model.shared(), Arc::new(prompt)));
        self
    }

    /// Limits what each run may spend over its whole life. By default there is no limit.
    pub fn budget(mut self, budget: Budget) -> Self {
        self.limits.budget = budget;
        self
    }

    /// Limits the decisions and model calls between two acts of the host, 100 by default.
    pub fn call_limit(mut self, calls: u64) -> Self {
        self.limits.call_limit = calls;
        self
    }

    /// Shows `observer` the progress of the work that this worker does, streamed text included,
    /// with the key of each piece of work, which begins with the run's id. It must not block.
    pub fn observe(self, observer: impl Fn(&str, Progress) + Send + Sync + 'static) -> Self {
        self.observe_reports(move |report| observer(&report.key, report.progress.clone()))
    }

    /// In place of [`observe`](Self::observe), with each whole report. Its `parent_call` tells a
    /// sub-agent's text from its parent's.
    pub fn observe_reports(mut self, observer: impl Fn(&Report) + Send + Sync + 'static) -> Self {
        self.observer = Some(Observer(Arc::new(observer)));
        self
    }

    pub(crate) fn tasks(&self) -> Tasks<M> {
        let mut tasks = (self.actors)();
        for (name, model) in &self.models {
            tasks.bind(*name, model.clone());
        }
        if let Some((model, prompt)) = self.decider.clone() {
            tasks.decide(model, Box::new(move |machine| prompt(machine)));
        }
        tasks
    }
}

pub(crate) fn restore<M: Persist>(
    machine: Snapshot,
    ledger: Ledger,
) -> Result<Engine<M>, SnapshotError> {
    let home = Home::Inside(String::new(), LARGEST_VALUE);
    Ok(Engine::durable(Machine::restore(machine)?, ledger, home))
}

impl<M: Runnable + Persist> fmt::Debug for Workflow<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Workflow<{}>", M::chart().name)
    }
}

/// A [`Workflow`] of any machine, as the workflow needs it.
pub(crate) trait Open: Send + Sync {
    fn open(
        &self,
        machine: Snapshot,
        ledger: Ledger,
        is_first_release: bool,
    ) -> Result<Box<dyn AnyEngine>, SnapshotError>;

    fn observer(&self) -> Option<Observer>;
}

impl<M: Runnable + Persist> Open for Workflow<M> {
    fn open(
        &self,
        machine: Snapshot,
        ledger: Ledger,
        is_first_release: bool,
    ) -> Result<Box<dyn AnyEngine>, SnapshotError> {
        let mut engine = restore::<M>(machine, ledger)?;
        if is_first_release {
            engine.use_first_release_rules();
        }
        engine.drive(true);
        let prompt = self.decider.as_ref().map(|(_, prompt)| prompt.clone());
        let asks = move |machine: &_| prompt.as_ref().is_some_and(|it| it(machine).is_some());
        Ok(Box::new(Typed(engine, asks)))
    }

    fn observer(&self) -> Option<Observer> {
        self.observer.clone()
    }
}

/// A worker's machines, by name.
pub(crate) type Machines<T> = HashMap<&'static str, Arc<T>>;

pub(crate) fn find<'a, T: ?Sized>(machines: &'a Machines<T>, name: &str) -> Result<&'a T, String> {
    machines.get(name).map(Arc::as_ref).ok_or_else(|| {
        format!("this worker has no machine {name}; register it on every worker of the task queue")
    })
}
