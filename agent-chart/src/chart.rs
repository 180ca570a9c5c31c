//! What a machine declares, without its code.

use serde::{Deserialize, Serialize};

use crate::{Agent, Tool, ToolId};

/// An index into [`Chart::states`].
pub type StateId = usize;
/// An index into [`Chart::events`].
pub type EventId = usize;
/// An index into [`Chart::actors`].
pub type ActorId = usize;
/// An index into [`Chart::arms`].
pub type ArmId = usize;
/// An index into [`Chart::waits`].
pub type WaitId = usize;

/// The state that holds all others. It has the machine's name, and is never entered or left.
pub const ROOT: StateId = 0;

pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// A machine's declaration as data. Ids are positions in these lists, so they shift when the
/// declaration is edited: store names, not ids.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Chart {
    /// The name of the context struct.
    pub name: String,
    /// The version given by `#[machine(version = ..)]`, or 1.
    pub version: u32,
    /// [`ROOT`], then every state in declaration order, each parent before its children.
    pub states: Vec<State>,
    /// The events, in declaration order.
    pub events: Vec<Event>,
    /// The actors, in declaration order.
    pub actors: Vec<Actor>,
    /// The arms, ordered by state and then as they are tried. `A | B => ..` gives one for each event.
    pub arms: Vec<Arm>,
    /// The actor calls, timers and models that states start, ordered by state.
    pub waits: Vec<Wait>,
    /// The tools, in declaration order.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tools: Vec<Tool>,
}

/// One state.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct State {
    /// Unique in its machine.
    pub name: String,
    /// Its doc comment.
    #[serde(skip_serializing_if = "is_default")]
    pub doc: String,
    /// What sort of state it is.
    #[serde(skip_serializing_if = "is_default")]
    pub kind: Kind,
    /// The state that it is declared in. [`ROOT`] is its own parent.
    #[serde(skip_serializing_if = "is_default")]
    pub parent: StateId,
    /// The states declared in it, history states included.
    #[serde(skip_serializing_if = "is_default")]
    pub children: Vec<StateId>,
    /// A compound state's initial child, which may be a history state; or a history state's
    /// default target, which is inside its parent.
    #[serde(skip_serializing_if = "is_default")]
    pub initial: Option<StateId>,
    /// The data that exists only in this state.
    #[serde(skip_serializing_if = "is_default")]
    pub fields: Vec<Field>,
    /// Its tags.
    #[serde(skip_serializing_if = "is_default")]
    pub tags: Vec<String>,
    /// The events that its `entry` may raise.
    #[serde(skip_serializing_if = "is_default")]
    pub entry_raises: Vec<EventId>,
    /// The events that its `exit` may raise.
    #[serde(skip_serializing_if = "is_default")]
    pub exit_raises: Vec<EventId>,
    /// The events that every entry into it needs anew, from `#[only_after(..)]`.
    #[serde(skip_serializing_if = "is_default")]
    pub only_after: Vec<EventId>,
    /// The checks lifted for it and all inside it. Those of [`ROOT`] cover the whole machine.
    #[serde(skip_serializing_if = "is_default")]
    pub allow: Vec<Lint>,
}

/// The sorts of state.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// Has no states inside it.
    #[default]
    Atomic,
    /// One of its children is active at a time.
    Compound,
    /// All of its children, the regions, are active at once.
    Parallel,
    /// Completes its parent, or at the top level finishes the machine.
    Terminal,
    /// Stands for the child that its parent was last in.
    History,
    /// Stands for all the states that were active inside its parent.
    DeepHistory,
}

impl Kind {
    /// Whether this is shallow or deep history, which is a target but never active.
    pub const fn is_history(self) -> bool {
        matches!(self, Kind::History | Kind::DeepHistory)
    }
}

/// A named field of a state or an event, or a parameter of an actor.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Field {
    /// Its name in Rust.
    pub name: String,
    /// Its type, as written.
    pub ty: String,
    /// Its doc comment.
    #[serde(skip_serializing_if = "is_default")]
    pub doc: String,
}

/// One event.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Event {
    /// The name of its variant.
    pub name: String,
    /// Its `"type"` in JSON: the name after serde's renaming. Its tool is `send_event_<type>`.
    pub type_name: String,
    /// Its doc comment, which describes its tool.
    #[serde(skip_serializing_if = "is_default")]
    pub doc: String,
    /// Whether only the host may send it.
    #[serde(skip_serializing_if = "is_default")]
    pub host: bool,
    /// Its payload.
    #[serde(skip_serializing_if = "is_default")]
    pub fields: Vec<Field>,
    /// The checks lifted for it.
    #[serde(skip_serializing_if = "is_default")]
    pub allow: Vec<Lint>,
}

/// One method of the actors' trait.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Actor {
    /// The method's name.
    pub name: String,
    /// Its doc comment.
    #[serde(skip_serializing_if = "is_default")]
    pub doc: String,
    /// The parameters that a state passes.
    #[serde(skip_serializing_if = "is_default")]
    pub fields: Vec<Field>,
    /// Its result type, as written.
    pub output: String,
    /// The checks lifted for it.
    #[serde(skip_serializing_if = "is_default")]
    pub allow: Vec<Lint>,
}

/// An actor call, a timer or a model, started when its state is entered and cancelled when that is
/// left. An actor or a timer gives one input for each visit, and only its own state's arms see it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Wait {
    /// The state that starts it.
    pub state: StateId,
    /// What it waits for.
    pub kind: WaitKind,
}

/// What a [`Wait`] waits for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum WaitKind {
    /// This actor's result.
    Actor(ActorId),
    /// A duration, as written in `after!(..)`.
    Timer(String),
    /// A model, which works for as long as the state is active.
    Model(Box<Agent>),
}

/// One way to leave a state, or to act and stay in it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Arm {
    /// The state that declares it.
    pub state: StateId,
    /// What sets it off.
    pub trigger: Trigger,
    /// Its pattern as written, where that can fail to match what the trigger names, such as
    /// `Move { square: 4 }` or `Err(Busy)`.
    #[serde(skip_serializing_if = "is_default")]
    pub pattern: Option<String>,
    /// Its guard, as written.
    #[serde(skip_serializing_if = "is_default")]
    pub guard: Option<String>,
    /// Its `#[reason]`, as written.
    #[serde(skip_serializing_if = "is_default")]
    pub reason: Option<String>,
    /// The state that it names, or `None` if it stays.
    #[serde(skip_serializing_if = "is_default")]
    pub target: Option<StateId>,
    /// The events that its body may raise. A `raise!` can be under a condition, so none is certain.
    #[serde(skip_serializing_if = "is_default")]
    pub raises: Vec<EventId>,
    /// The checks lifted for it.
    #[serde(skip_serializing_if = "is_default")]
    pub allow: Vec<Lint>,
}

impl Arm {
    /// Whether its pattern or its guard can refuse its trigger.
    pub fn is_conditional(&self) -> bool {
        self.pattern.is_some() || self.guard.is_some()
    }
}

/// What sets an arm off.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Trigger {
    /// An event, sent or raised.
    Event(EventId),
    /// Nothing: it is tried after every move.
    #[default]
    Always,
    /// The completion of its state: `done!()`.
    Done,
    /// The result of this actor call.
    Actor(WaitId, Outcome),
    /// This timer.
    Timer(WaitId),
    /// A call of this tool by the state's own model. The arm offers the tool, and its guard is tried
    /// before the call.
    Tool(ToolId),
    /// The same in `match tool`, for each model in the state or inside it.
    SharedTool(ToolId),
    /// The result of a call that this arm offered: an arm of its `match run!()`.
    Returned(ArmId, Outcome),
    /// A reply in words from the state's model: `said!(..)`.
    Said,
    /// The state's model cannot go on: `failed!(..)`.
    Failed,
}

/// The results of an actor or a tool that an arm's pattern is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Outcome {
    /// `Ok(..)`.
    Ok,
    /// `Err(..)`.
    Err,
    /// Any other pattern.
    Any,
    /// `unknown!()`: the call was under way at a crash.
    Unknown,
}

/// A graph check that `#[allow(..)]` can lift.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Lint {
    /// No path from the start enters the state.
    UnreachableState,
    /// The state is not terminal and cannot be left, or cannot once an actor's or a timer's arm has
    /// stayed in it.
    DeadEnd,
    /// The machine has terminal states, and none can be reached from this one.
    CannotFinish,
    /// No state takes the event.
    UnusedEvent,
    /// No state calls the actor, or offers the tool.
    UnusedActor,
    /// `done!()` is in a state that can never complete.
    NeverDone,
    /// An earlier arm always wins over this one.
    HiddenArm,
    /// Unguarded eventless arms form a cycle.
    EventlessCycle,
    /// A model can send an event between an `#[only_after]` event and the state, or inside it.
    ModelAfterApproval,
}

impl Lint {
    /// Every check, with its name in `#[allow(..)]`.
    pub const ALL: [(Lint, &'static str); 9] = [
        (Lint::UnreachableState, "unreachable_state"),
        (Lint::DeadEnd, "dead_end"),
        (Lint::CannotFinish, "cannot_finish"),
        (Lint::UnusedEvent, "unused_event"),
        (Lint::UnusedActor, "unused_actor"),
        (Lint::NeverDone, "never_done"),
        (Lint::HiddenArm, "hidden_arm"),
        (Lint::EventlessCycle, "eventless_cycle"),
        (Lint::ModelAfterApproval, "model_after_approval"),
    ];

    /// Its name in `#[allow(..)]`.
    pub const fn name(self) -> &'static str {
        Self::ALL[self as usize].1
    }
}
