//! The traits that `machine!` implements.

use std::borrow::Cow;
use std::time::SystemTime;

#[cfg(feature = "run")]
use agent_chart::ToolId;
use agent_chart::table::Table;
use agent_chart::{ActorId, ArmId, Chart, StateId};
use serde_json::Value;

#[cfg(feature = "run")]
use super::agent::{Fallible, Returned, Settings, ToolSet};
use super::codec::{Loader, Saver};
use super::collection::Collection;
use super::event::Event;
use super::snapshot::SnapshotError;
#[cfg(feature = "run")]
use super::support::{Tools, impossible_state};
use super::work::Agenda;
#[cfg(feature = "run")]
use crate::{Conversation, Failure, Invocation, Tool};

/// A machine's declaration. [`machine!`](crate::machine!) implements it on the context struct;
/// name it only as a bound, in code that works on any machine.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a machine",
    note = "declare it as the struct of a `machine!`"
)]
pub trait Definition: Sized + 'static {
    /// The enum of its states.
    type State;
    /// The enum of its events.
    type Event: Event;
    /// The enum of its tags.
    type Tag: Copy;
    /// A call to one of its actors, with the arguments.
    type Call: Clone;
    /// The result of one of its actors.
    type Reply;

    /// The declaration as data.
    fn chart() -> &'static Chart {
        Self::Event::chart()
    }

    /// What history states restore.
    #[doc(hidden)]
    type Memory: Default + Clone;

    #[doc(hidden)]
    const TABLE: Table;

    /// Those of one owner stand together.
    #[doc(hidden)]
    const COLLECTIONS: &'static [Collection] = &[];

    #[doc(hidden)]
    fn initial(parts: &Parts<Self>) -> Self::State;

    /// The innermost active state under `top` that is not inside a parallel state there. `top` is
    /// the root or an active compound region.
    #[doc(hidden)]
    fn tip(state: &Self::State, top: StateId) -> StateId;

    /// Tries the arms that the active state `at` has for the input.
    #[doc(hidden)]
    fn select(
        context: &Self,
        state: &Self::State,
        at: StateId,
        on: &GuardInput<'_, Self>,
    ) -> Choice;

    /// Runs an arm's body, and puts its target in place.
    #[doc(hidden)]
    fn act(parts: &mut Parts<Self>, arm: ArmId, cargo: &mut ActionInput<Self>);

    #[doc(hidden)]
    fn enter(_: &mut Parts<Self>, _: StateId) {}

    #[doc(hidden)]
    fn exit(_: &mut Parts<Self>, _: StateId) {}

    /// The `#[reason]` of the first arm of `at` whose pattern matches the event.
    #[doc(hidden)]
    fn reason(
        _: &Self,
        _: &Self::State,
        _: StateId,
        _: &GuardInput<'_, Self>,
    ) -> Option<Cow<'static, str>> {
        None
    }

    #[doc(hidden)]
    fn tagged(_: Self::Tag, _: StateId) -> bool {
        false
    }

    #[doc(hidden)]
    fn save(
        _: &Self,
        _: &Self::State,
        _: &Self::Memory,
        _: &mut Saver,
    ) -> Result<(), SnapshotError> {
        Err(SnapshotError::opted_out::<Self>())
    }

    #[doc(hidden)]
    fn load(_: &Loader<'_>) -> Result<(Self, Self::State, Self::Memory), SnapshotError> {
        Err(SnapshotError::opted_out::<Self>())
    }

    /// An actor's arguments, as an object.
    #[doc(hidden)]
    fn save_call(_: &Self::Call) -> Result<Value, SnapshotError> {
        Err(SnapshotError::opted_out::<Self>())
    }

    #[doc(hidden)]
    fn load_call(_: ActorId, _: &Value) -> Result<Self::Call, SnapshotError> {
        Err(SnapshotError::opted_out::<Self>())
    }

    #[doc(hidden)]
    fn save_reply(_: &Self::Reply) -> Result<Value, SnapshotError> {
        Err(SnapshotError::opted_out::<Self>())
    }

    #[doc(hidden)]
    fn load_reply(_: ActorId, _: &Value) -> Result<Self::Reply, SnapshotError> {
        Err(SnapshotError::opted_out::<Self>())
    }

    /// The conversation that the `model!` of this state names.
    #[doc(hidden)]
    #[cfg(feature = "run")]
    fn conversation<'a>(_: &'a Self, _: &'a Self::State, _: StateId) -> Option<&'a Conversation> {
        None
    }

    #[doc(hidden)]
    #[cfg(feature = "run")]
    fn conversation_mut<'a>(
        _: &'a mut Self,
        _: &'a mut Self::State,
        _: StateId,
    ) -> Option<&'a mut Conversation> {
        None
    }

    #[doc(hidden)]
    #[cfg(feature = "run")]
    fn instructions(_: &Self, _: &Self::State, _: StateId, _: &GuardInput<'_, Self>) -> String {
        impossible_state()
    }

    #[doc(hidden)]
    #[cfg(feature = "run")]
    fn settings(_: &Self, _: &Self::State, _: StateId, _: &GuardInput<'_, Self>, _: &mut Settings) {
    }

    /// The `#[reason]` on this state's `match model!`.
    #[doc(hidden)]
    #[cfg(feature = "run")]
    fn why_not_offered(
        _: &Self,
        _: &Self::State,
        _: StateId,
        _: &GuardInput<'_, Self>,
    ) -> Option<Cow<'static, str>> {
        None
    }

    /// What a `said!` arm is given.
    #[doc(hidden)]
    #[cfg(feature = "run")]
    fn said(_: String) -> Self::Reply {
        impossible_state()
    }

    /// What a `failed!` arm is given.
    #[doc(hidden)]
    #[cfg(feature = "run")]
    fn failed(_: Failure) -> Self::Reply {
        impossible_state()
    }

    /// Each tool that is not a group, with its id, in order.
    #[doc(hidden)]
    #[cfg(feature = "run")]
    fn tool_definitions() -> Tools {
        &[]
    }

    /// A tool with its options, given the values of its `#[state]` parameters.
    #[doc(hidden)]
    #[cfg(feature = "run")]
    fn tool(_: ToolId, _: &Value) -> Result<Tool, SnapshotError> {
        impossible_state()
    }

    /// The values of the `#[state]` parameters of the tool that this arm offers.
    #[doc(hidden)]
    #[cfg(feature = "run")]
    fn tool_state(_: &Self, _: &Self::State, _: ArmId) -> Result<Value, SnapshotError> {
        impossible_state()
    }

    /// What a tool's arm is given, from the arguments.
    #[doc(hidden)]
    #[cfg(feature = "run")]
    fn read_call(_: ToolId, _: &Value) -> Fallible<Self::Reply> {
        impossible_state()
    }

    /// What the arms of `match run!()` are given, from the arguments and the result.
    #[doc(hidden)]
    #[cfg(feature = "run")]
    fn read_result(_: ToolId, _: &Value, _: &Returned) -> Fallible<Self::Reply> {
        impossible_state()
    }
}

/// A name that the machine `M` gives a model, as in `using = Cheap`. `machine!` implements it on the
/// enum `<Machine>Model`.
pub trait ModelName<M>: Copy {
    /// The name as it is written.
    fn name(self) -> &'static str;
}

/// A machine that can be saved: every one that is not declared `#[machine(serde = false)]`.
#[diagnostic::on_unimplemented(
    message = "the machine `{Self}` cannot be saved",
    note = "it is declared `#[machine(serde = false)]`; remove that, and mark what cannot be serialised with `#[serde(skip)]`"
)]
pub trait Persist: Definition {}

/// Says that `A` implements this machine's actors. `I` is what a driver hands to an actor that
/// asks for it: an `Invocation`.
#[diagnostic::on_unimplemented(
    message = "`{A}` does not implement the actors of `{Self}`",
    note = "implement the trait that the machine declares for it; `()` stands in only when every actor has a default body"
)]
pub trait Bind<A, I>: Definition {
    /// Calls the actor's method.
    fn call(
        actors: &A,
        call: Self::Call,
        invocation: &I,
    ) -> impl Future<Output = Self::Reply> + Send;

    /// Calls a tool's method with the model's arguments and the `#[state]` values.
    #[doc(hidden)]
    #[cfg(feature = "run")]
    fn call_tool(
        _: &A,
        _: ToolId,
        _: (&Value, &Value),
        _: &Invocation,
    ) -> impl Future<Output = Fallible<Returned>> + Send {
        async { impossible_state() }
    }

    /// The tools of a `#[tools]` group, and what gives one of them the group's options.
    #[doc(hidden)]
    #[cfg(feature = "run")]
    fn tool_group(_: &A, _: ToolId) -> (ToolSet, fn(Tool) -> Tool) {
        impossible_state()
    }
}

/// Everything that actions can change.
#[doc(hidden)]
pub struct Parts<M: Definition> {
    pub context: M,
    /// `None` while an action holds the state's data, and for good if that panics.
    pub state: Option<M::State>,
    pub memory: M::Memory,
    pub agenda: Agenda<M>,
}

/// An input as guards see it.
#[doc(hidden)]
pub struct GuardInput<'a, M: Definition> {
    /// See [`agent_chart::table::signal`].
    pub signal: usize,
    /// `None` for an event asks whether any payload could be taken.
    pub event: Option<&'a M::Event>,
    pub reply: Option<&'a M::Reply>,
    pub now: Option<SystemTime>,
}

/// An input as actions see it. An arm that binds part of it takes it.
#[doc(hidden)]
pub struct ActionInput<M: Definition> {
    pub event: Option<M::Event>,
    pub reply: Option<M::Reply>,
}

/// What one state says to an input.
#[doc(hidden)]
pub enum Choice {
    Take(ArmId),
    /// It has arms for the input, and none holds.
    Refuse,
    /// It has no arm for the input.
    Pass,
}
