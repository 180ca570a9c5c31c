//! What an exploration found.

use std::fmt;

use serde_json::Value;

use super::coverage::Coverage;
use crate::machine::{Poison, SnapshotError};

/// An exploration that found no fault. Unless it is [`complete`](Self::complete), its figures are
/// those of the part that was explored.
#[derive(Clone, Debug)]
#[non_exhaustive]
#[must_use = "a search that hit its bound finds no fault either: check `complete` or `always_ends`"]
pub struct Exploration {
    /// Whether every state that the samples lead to was explored, within `max_states`.
    pub complete: bool,
    /// Whether the search was complete, and every path finishes the machine or uses up a model's
    /// `max_rounds`. It is false if the host, a timer or an actor can keep it going.
    pub always_ends: bool,
    /// How many distinct states, with their contexts, were explored.
    pub states: usize,
    /// How many paths go through them from the start to an end, or `None` if there is a cycle.
    pub paths: Option<u128>,
    /// The most decisions of a model on any path, or `None` if there is no limit. Within a `model!`,
    /// only what leaves its state is a decision.
    pub most_decisions: Option<usize>,
    /// The states and arms that some path took.
    pub coverage: Coverage,
    /// Each actor and tool that some path calls, and that is not marked as read-only.
    pub actions: Vec<Action>,
    pub(super) is_hostile: bool,
}

/// An actor or a tool that acts, and the way to it that needs least of the host.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Action {
    /// Its name in the trait.
    pub name: &'static str,
    /// What the host does on that way. To pass on a user's message, or an `#[untrusted]` event, is no
    /// act of its own, unless an `#[only_after]` names that event.
    pub needs: Vec<String>,
    /// That way, as the text that [`follow`](super::follow) takes.
    pub path: String,
}

impl Exploration {
    /// The names of the [`actions`](Self::actions) that can happen with no action by the host.
    pub fn without_host(&self) -> Vec<&'static str> {
        let unaided = self.actions.iter().filter(|it| it.needs.is_empty());
        unaided.map(|it| it.name).collect()
    }
}

impl fmt::Display for Exploration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let states = self.states;
        match (self.complete, self.paths) {
            (false, _) => writeln!(
                f,
                "incomplete: the search hit `max_states` after {states} states"
            )?,
            (true, Some(paths)) => writeln!(
                f,
                "complete: {states} states, on {paths} paths that all end"
            )?,
            (true, None) => writeln!(f, "complete: {states} states, with a cycle among them")?,
        }
        let so_far = if self.complete { "" } else { " so far" };
        match self.most_decisions {
            Some(most) => writeln!(f, "most model decisions on a path{so_far}: {most}")?,
            None => writeln!(f, "most model decisions on a path: no limit")?,
        }
        for Action { name, needs, .. } in self.actions.iter().filter(|_| self.is_hostile) {
            match needs.is_empty() {
                true => writeln!(f, "{name} can be called with no action by the host")?,
                false => writeln!(f, "{name} can be called once {}", needs.join(", and "))?,
            }
        }
        self.coverage.fmt(f)
    }
}

/// What is wrong at the end of a [`Counterexample`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Fault {
    /// The invariant with this name does not hold.
    #[error("the invariant {0:?} is broken")]
    Invariant(String),
    /// A step panicked or did not settle.
    #[error(transparent)]
    Poisoned(Poison),
    /// The machine holds a value that a snapshot cannot.
    #[error(transparent)]
    Unsavable(SnapshotError),
    /// The machine has not finished, waits for nothing, and takes none of the events.
    #[error("the machine is stuck: it has not finished, and takes none of the events")]
    Stuck,
    /// The machine can move, but never again to a terminal state.
    #[error("the machine is stuck: no path from here finishes it")]
    CannotFinish,
    /// A model can bring the machine back to the very same state, with no host event.
    #[error("a model can keep the machine in a loop for ever")]
    Endless,
    /// A model can make more than this many decisions with no host event between them.
    #[error(
        "a model can keep the machine in a loop that looks endless: it was still going after {0} decisions (if it does end, raise `max_decisions`)"
    )]
    TooManyDecisions(usize),
}

/// The shortest way to a fault. It prints as numbered steps, then the text to give to
/// [`follow`](super::follow).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Counterexample {
    /// What is wrong.
    pub fault: Fault,
    /// The inputs from the start, as [`Input::to_json`](crate::machine::Input::to_json) writes them.
    pub inputs: Vec<Value>,
    /// For a loop, the index of the first of the inputs that repeat.
    pub loop_start: Option<usize>,
    /// The start, then each input with the state that it led to.
    pub(super) story: Vec<String>,
    pub(super) context: Option<Value>,
}

impl Counterexample {
    /// The inputs as the text that [`follow`](super::follow) takes.
    pub fn path(&self) -> String {
        Value::from(&self.inputs[..]).to_string()
    }
}

impl fmt::Display for Counterexample {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", self.fault)?;
        for (number, line) in self.story.iter().enumerate() {
            writeln!(f, "{number:>4}. {line}")?;
        }
        if let Some(start) = self.loop_start {
            writeln!(f, "      and again from step {}", start + 1)?;
        }
        if let Some(context) = &self.context {
            writeln!(f, "the context is then {context}")?;
        }
        let path = self.path();
        let mut fence = "#".to_owned();
        while path.contains(&format!("\"{fence}")) {
            fence.push('#');
        }
        write!(
            f,
            "to replay it: follow(context, r{fence}\"{path}\"{fence})"
        )
    }
}

/// Why an exploration failed, or a path could not be followed.
#[derive(thiserror::Error)]
#[non_exhaustive]
pub enum ExploreError {
    /// The machine has a fault.
    #[error("{0}")]
    Found(Box<Counterexample>),
    /// The machine takes this event, which has a payload and no sample.
    #[error("the event {0} has a payload, so give samples of it with `.events([..])`")]
    NoEvents(&'static str),
    /// The machine calls this actor or tool, which has no sample result.
    #[error("the machine calls {0}, so give samples of its result with `.results({0:?}, [..])`")]
    NoResults(&'static str),
    /// A model is offered this tool, which has arguments and no sample of them.
    #[error("a model can call {0}, so give samples of its arguments with `.calls({0:?}, [..])`")]
    NoCalls(&'static str),
    /// Calls were given for a tool that the machine does not declare.
    #[error("there is no tool {name:?}; the tools are {known:?}")]
    UnknownTool {
        /// The name that was given.
        name: String,
        /// The names that there are.
        known: Vec<&'static str>,
    },
    /// A sample does not fit its tool's parameters.
    #[error("a sample call of {tool} cannot be used: {why}")]
    BadCall {
        /// The tool.
        tool: &'static str,
        /// What does not fit.
        why: String,
    },
    /// Results were given for an actor that the machine does not declare.
    #[error("there is no actor {name:?}; the actors are {known:?}")]
    UnknownActor {
        /// The name that was given.
        name: String,
        /// The names that there are.
        known: Vec<&'static str>,
    },
    /// A sample event does not come back from its own JSON.
    #[error("a sample event cannot be used: {0}")]
    BadEvent(String),
    /// A sample is not of its actor's result type.
    #[error("a sample for {actor} is not a `{expected}`: {why}")]
    BadResult {
        /// The actor.
        actor: &'static str,
        /// Its result type.
        expected: &'static str,
        /// What does not fit.
        why: String,
    },
    /// The text given to `follow` is not a JSON list.
    #[error("the path is not a JSON list of inputs: {0}")]
    NotAPath(#[source] serde_json::Error),
    /// The machine does not take one of the inputs given to `follow`.
    #[error("the machine does not take step {step} of the path: {why}")]
    Astray {
        /// Which, from 1.
        step: usize,
        /// Why not.
        why: String,
    },
}

// `unwrap` and `?` in a test print this, and a path must be legible there.
impl fmt::Debug for ExploreError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl From<ExploreError> for crate::Failure {
    fn from(error: ExploreError) -> Self {
        Self::new("explore", error)
    }
}
