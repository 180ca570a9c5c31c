//! What generated code calls. None of it is public API.

use std::fmt;
use std::sync::OnceLock;
use std::time::SystemTime;

pub use agent_chart::Chart;
pub use agent_chart::table::Table;
use agent_chart::{EventId, Kind, StateId};
use serde::de::Error as _;
use serde::ser::SerializeStruct;
use serde::{Deserialize, Deserializer, Serializer};
pub use serde_json::Value;

#[cfg(feature = "run")]
pub use super::agent::{
    Conversation, DeclaredTool, Failure, Fallible, GroupCall, Invocation, Output, ReadAnyError,
    ReadOwnError, ReadValue, Returned, Settings, ToolSet, access, declared_tool, description,
    read_arguments, returned, state_value,
};
pub use super::codec::{Loader, Saveable, Saver, codec};
pub use super::collection::{Collection, NotPlain, Plain};
pub use super::definition::{ActionInput, Choice, GuardInput, Parts};
pub use super::event::Event;
use super::event::TOOL_PREFIX;

pub use super::handle::Held;
pub use super::rules::*;
use super::select::any_active;
pub use super::work::Agenda;
pub use super::{
    Bind, Definition, EventError, Handle, Machine, Persist, Seen, SnapshotError, TransitionError,
};

pub use crate::schema::ToolDefinition;
pub use std::option::Option::{None, Some};
pub use std::result::Result::{Err, Ok};

/// The tags, calls or replies of a machine that has none.
#[derive(Clone, Copy, Debug)]
pub enum Never {}

pub type ChartCell = OnceLock<Chart>;
pub type ToolCell = OnceLock<Vec<(EventId, ToolDefinition)>>;
pub type Tools = &'static [(EventId, ToolDefinition)];
pub type Tool = fn(String, &str) -> ToolDefinition;
pub type Reason = Option<std::borrow::Cow<'static, str>>;
pub type Parsed<E> = Result<E, EventError>;
pub type Saved<T> = Result<T, SnapshotError>;

pub fn start<M: Definition>(context: M) -> Machine<M> {
    Machine::open(context, Machine::<M>::clock())
}

pub fn chart(cell: &'static ChartCell, json: &str) -> &'static Chart {
    cell.get_or_init(|| serde_json::from_str(json).expect("the macro writes a valid chart"))
}

/// Builds the tools on first use. `payloads` has an entry for each event with fields.
pub fn tools<E: Event>(cell: &'static ToolCell, payloads: &[(EventId, Tool)]) -> Tools {
    #[derive(schemars::JsonSchema)]
    struct NoPayload {}

    cell.get_or_init(|| {
        let events = E::chart().events.iter().enumerate();
        let tools = events.filter(|(_, event)| !event.host);
        let tools = tools.map(|(index, event)| {
            let payload = payloads.iter().find(|(id, _)| *id == index);
            let build = payload.map_or(IfAble::<NoPayload>::tool as Tool, |&(_, build)| build);
            let name = format!("{TOOL_PREFIX}{}", event.type_name);
            match event.doc.as_str() {
                "" => (index, build(name, &format!("Send {}.", event.type_name))),
                doc => (index, build(name, doc)),
            }
        });
        tools.collect()
    })
}

/// An event without a payload, as JSON.
pub fn bare_json<E: Event>(event: &E) -> Value {
    serde_json::json!({ "type": event.type_name() })
}

pub fn serialize_bare<E: Event, S: Serializer>(event: &E, to: S) -> Result<S::Ok, S::Error> {
    let mut object = to.serialize_struct("Event", 1)?;
    object.serialize_field("type", event.type_name())?;
    object.end()
}

pub fn deserialize_event<'de, E: Event, D: Deserializer<'de>>(from: D) -> Result<E, D::Error> {
    E::from_value(Value::deserialize(from)?).map_err(D::Error::custom)
}

pub fn object<const N: usize>(fields: [(&str, Value); N]) -> Value {
    fields.into_iter().collect()
}

/// Writes the names of the innermost active states.
pub fn show<M: Definition>(state: &M::State, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    let mut names = Vec::new();
    any_active::<M>(state, |at| {
        if matches!(M::TABLE.kind(at), Kind::Atomic | Kind::Terminal) {
            names.push(M::chart().states[at].name.as_str());
        }
        false
    });
    f.pad(&names.join(", "))
}

/// Writes a state's name: `Debug` for an enum that does not derive it.
pub fn name<M: Definition>(state: StateId, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    f.write_str(&M::chart().states[state].name)
}

/// The value of `now!()`. A machine that uses it stamps every input.
#[inline]
pub fn now(stamp: Option<SystemTime>) -> SystemTime {
    stamp.unwrap_or(SystemTime::UNIX_EPOCH)
}

/// Ends code that the stepper runs only in the state, and on the input, that it was written for.
#[cold]
pub fn impossible_state() -> ! {
    unreachable!("the stepper ran code of a state that is not active")
}

/// Ends an arm whose `if let` guard held, and no longer does.
#[cold]
#[track_caller]
pub fn guard_changed() -> ! {
    panic!(
        "an `if let` guard gave another value when its arm ran; it must depend only on the machine and the input"
    )
}
