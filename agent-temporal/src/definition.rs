//! A machine with its actors, its prompts and its limits, as a worker serves it.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use agent_core::decide::{DecisionError, Prompt, decide};
use agent_core::invocation::{Budget, Progress};
use agent_core::machine::{Bind, Definition, Input, Persist, Snapshot};
use agent_core::model::{Model, SharedModel};
use agent_core::run::{DEFAULT_CALL_LIMIT, Runnable};
use agent_core::tool_loop::Cause;
use agent_core::{Event, Invocation, Machine};
use futures::future::BoxFuture;
use serde_json::Value;

use crate::Stop;
use crate::protocol::{Duty, Outcome};
use crate::stepper::{Stepper, Typed};

type Actors<M> = Box<
    dyn Fn(<M as Definition>::Call, Invocation) -> BoxFuture<'static, <M as Definition>::Reply>
        + Send
        + Sync,
>;
type Prompts<M> =
    Arc<dyn Fn(&Machine<M>) -> Option<Prompt<<M as Definition>::Event>> + Send + Sync>;
type Observer = Box<dyn Fn(&str, Progress) + Send + Sync>;

/// A machine as a [`Worker`](crate::Worker) runs it: with the same actors, prompts and limits
/// that [`Run`](agent_core::Run) takes. One value serves all the runs of its machine.
#[must_use]
pub struct Workflow<M: Runnable + Persist> {
    actors: Actors<M>,
    decider: Option<(SharedModel, Prompts<M>)>,
    settings: Settings,
}

/// What does not depend on the machine's types.
pub(crate) struct Settings {
    pub budget: Budget,
    pub call_limit: u64,
    pub observer: Option<Observer>,
}

impl<M: Runnable + Persist> Workflow<M> {
    /// Binds the machine's actors. `()` stands in where every actor has a default body.
    pub fn new<A: Send + Sync + 'static>(actors: A) -> Self
    where
        M: Bind<A, Invocation>,
    {
        let actors = Arc::new(actors);
        Workflow {
            actors: Box::new(move |call, invocation| {
                let actors = actors.clone();
                Box::pin(async move { M::call(&actors, call, &invocation).await })
            }),
            decider: None,
            settings: Settings {
                budget: Budget::new(),
                call_limit: DEFAULT_CALL_LIMIT,
                observer: None,
            },
        }
    }

    /// Has `model` pick an event wherever `prompt` gives one. `None` waits for the host.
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
        self.settings.budget = budget;
        self
    }

    /// Limits the decisions and model calls between two acts of the host, 100 by default.
    pub fn call_limit(mut self, calls: u64) -> Self {
        self.settings.call_limit = calls;
        self
    }

    /// Shows `observer` the progress of the actors and decisions that run on this worker, streamed
    /// text included, with the key of each, which begins with the run's id. It must not block.
    pub fn observe(mut self, observer: impl Fn(&str, Progress) + Send + Sync + 'static) -> Self {
        self.settings.observer = Some(Box::new(observer));
        self
    }

    async fn choose(&self, snapshot: Snapshot, call: Invocation) -> Result<Outcome, Stop> {
        let machine = Machine::<M>::restore(snapshot)?;
        let asked = (self.decider.as_ref()).and_then(|(model, ask)| Some((model, ask(&machine)?)));
        let Some((model, prompt)) = asked else {
            return Ok(Outcome::Undecided(None));
        };
        match decide(model, &machine, prompt, &call).await {
            Ok(decision) => Ok(match decision.event {
                Some(event) => Outcome::Input(Input::<M>::Event(event).to_json()?),
                None => Outcome::Undecided(Some(decision.transcript.text)),
            }),
            Err(DecisionError::NothingToOffer(_)) => Ok(Outcome::Undecided(None)),
            // After a server's failure, the turns that were paid for are worth keeping.
            Err(DecisionError::Unanswered(error)) if matches!(error.cause, Cause::Model(_)) => {
                Err(Stop::Decision(error.into()))
            }
            Err(error) => Ok(Outcome::DeadEnd(error.into())),
        }
    }
}

impl<M: Runnable + Persist> fmt::Debug for Workflow<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Workflow<{}>", M::chart().name)
    }
}

/// A [`Workflow`] of any machine.
pub(crate) trait Served: Send + Sync {
    fn name(&self) -> &'static str;
    fn settings(&self) -> &Settings;
    fn open(&self, snapshot: Snapshot, now: SystemTime) -> Result<Box<dyn Stepper>, String>;
    fn perform(&self, duty: Duty, call: Invocation) -> BoxFuture<'_, Result<Outcome, Stop>>;
    /// The JSON of an event that an actor sends.
    fn write_event(&self, event: &dyn std::any::Any) -> Result<Value, String>;
}

impl<M: Runnable + Persist> Served for Workflow<M> {
    fn name(&self) -> &'static str {
        &M::chart().name
    }

    fn settings(&self) -> &Settings {
        &self.settings
    }

    fn open(&self, snapshot: Snapshot, now: SystemTime) -> Result<Box<dyn Stepper>, String> {
        let prompts = self.decider.as_ref().map(|(_, prompts)| prompts.clone());
        let turn = move |machine: &Machine<M>| {
            (prompts.as_ref()).is_some_and(|prompt| prompt(machine).is_some())
        };
        match Typed::open(snapshot, Arc::new(turn), now) {
            Ok(machine) => Ok(Box::new(machine)),
            Err(error) => Err(error.to_string()),
        }
    }

    fn perform(&self, duty: Duty, call: Invocation) -> BoxFuture<'_, Result<Outcome, Stop>> {
        Box::pin(async move {
            match duty {
                Duty::Decision(snapshot) => self.choose(snapshot, call).await,
                Duty::Actor {
                    id,
                    name,
                    arguments,
                } => {
                    let actor = M::chart().actors.iter().position(|it| it.name == name);
                    let actor = actor.ok_or_else(|| {
                        Stop::Value(format!("this worker's machine has no actor `{name}`"))
                    })?;
                    let reply = (self.actors)(M::load_call(actor, &arguments)?, call).await;
                    Ok(Outcome::Input(Input::<M>::Reply(id, reply).to_json()?))
                }
            }
        })
    }

    fn write_event(&self, event: &dyn std::any::Any) -> Result<Value, String> {
        let event = event.downcast_ref::<M::Event>();
        let event = event.ok_or_else(|| format!("that is not an event of {}", self.name()))?;
        event.to_json().map_err(|error| error.to_string())
    }
}

/// All that a worker serves.
pub(crate) struct Registry {
    pub machines: HashMap<&'static str, Arc<dyn Served>>,
    pub heartbeat_timeout: Duration,
}

impl Registry {
    pub(crate) fn get(&self, name: &str) -> Result<&Arc<dyn Served>, String> {
        self.machines.get(name).ok_or_else(|| {
            format!(
                "this worker has no machine {name}; register it on every worker of the task queue"
            )
        })
    }
}
