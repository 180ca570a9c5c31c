//! What a machine declares, without its code.

use serde::{Deserialize, Serialize};

use crate::{Access, Agent, Allow, Lint, Tool, ToolId};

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
    /// Whether the context is `#[untrusted]`: an attacker may have written what it starts with.
    #[serde(default, skip_serializing_if = "is_default")]
    pub untrusted: bool,
    /// Each check that an `#[allow(..)]` lifts, as it was written.
    #[serde(default, skip_serializing_if = "is_default")]
    pub allows: Vec<Allow>,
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
    /// The events that it needs before each entry, from `#[only_after(..)]`.
    #[serde(skip_serializing_if = "is_default")]
    pub only_after: Vec<EventId>,
    /// Whether it is a `#[quarantine]`.
    #[serde(skip_serializing_if = "is_default")]
    pub quarantine: bool,
    /// What the code that runs on entry does: defaults, `entry`, actors' arguments and durations.
    #[serde(skip_serializing_if = "is_default")]
    pub entry: Access,
    /// What its `exit` does.
    #[serde(skip_serializing_if = "is_default")]
    pub exit: Access,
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
    /// Whether it is `#[untrusted]`: it brings text that an attacker may have written.
    #[serde(skip_serializing_if = "is_default")]
    pub untrusted: bool,
    /// Whether its payload has a `Seen`.
    #[serde(skip_serializing_if = "is_default")]
    pub seen: bool,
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
    /// The events that each call needs, from `#[only_after(..)]`.
    #[serde(skip_serializing_if = "is_default")]
    pub only_after: Vec<EventId>,
    /// Whether it is `#[read_only]`: it changes nothing, and sends nothing out.
    #[serde(skip_serializing_if = "is_default")]
    pub read_only: bool,
    /// Whether it is `#[idempotent]`: a call that is repeated has no further effect.
    #[serde(skip_serializing_if = "is_default")]
    pub idempotent: bool,
    /// Whether it is `#[untrusted]`: it brings text that an attacker may have written.
    #[serde(skip_serializing_if = "is_default")]
    pub untrusted: bool,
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
    /// Whether its pattern binds a name. Like `access`, it is filled in only where a proof needs it.
    #[serde(skip_serializing_if = "is_default")]
    pub binds: bool,
    /// What its guard and its body do.
    #[serde(skip_serializing_if = "is_default")]
    pub access: Access,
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
    Actor(WaitId, ResultPattern),
    /// This timer.
    Timer(WaitId),
    /// A call of this tool by the state's own model. The arm offers the tool, and its guard is tried
    /// before the call.
    Tool(ToolId),
    /// The same in `match tool`, for each model in the state or inside it.
    SharedTool(ToolId),
    /// The result of a call that this arm offered: an arm of its `match run!()`.
    Returned(ArmId, ResultPattern),
    /// A reply in words from the state's model: `said!(..)`.
    Said,
    /// The state's model cannot go on: `failed!(..)`.
    Failed,
}

/// The results of an actor or a tool that an arm's pattern is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ResultPattern {
    /// `Ok(..)`.
    Ok,
    /// `Err(..)`.
    Err,
    /// Any other pattern.
    Any,
    /// `unknown!()`: the call was under way at a crash.
    Unknown,
}
