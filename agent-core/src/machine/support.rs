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

pub use super::codec::{Loader, Saver, codec, save};
pub use super::definition::Choice::{Pass, Refuse, Take};
pub use super::definition::{Cargo, Choice, Cue, Parts};
pub use super::event::Event;
use super::event::TOOL_PREFIX;
pub use super::event::payload;
pub use super::handle::Held;
use super::select::any_active;
pub use super::work::Agenda;
pub use super::{Bind, Definition, EventError, Handle, Machine, Persist, SendError, SnapshotError};
pub use crate::__verbatim as verbatim;
use crate::schema::ToolDefinition;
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

pub fn tool<T: schemars::JsonSchema>(name: String, description: &str) -> ToolDefinition {
    ToolDefinition::new::<T>(name, description)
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
            let build = payload.map_or(tool::<NoPayload> as Tool, |&(_, build)| build);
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

/// Holds code that did not parse, so that rustc's error about it spoils no other code.
#[doc(hidden)]
#[macro_export]
macro_rules! __verbatim {
    ($($code:tt)*) => {{ $($code)* }};
}

/// The value of `now!()`. A machine that uses it stamps every input.
#[inline]
pub fn now(stamp: Option<SystemTime>) -> SystemTime {
    stamp.unwrap_or(SystemTime::UNIX_EPOCH)
}

/// Ends code that the stepper runs only in the state, and on the input, that it was written for.
#[cold]
pub fn astray() -> ! {
    unreachable!("the stepper ran code of a state that is not active")
}

/// Names a rule of the language in the error for a type that breaks it.
macro_rules! needs_clone {
    ($($rule:ident $function:ident $message:literal $note:literal)*) => {$(
        #[diagnostic::on_unimplemented(message = $message, label = "not `Clone`", note = $note)]
        pub trait $rule: Sized {
            fn copy(&self) -> Self;
        }

        #[diagnostic::do_not_recommend]
        impl<T: Clone> $rule for T {
            #[inline]
            fn copy(&self) -> Self {
                self.clone()
            }
        }

        #[inline]
        pub fn $function<T: $rule>(value: &T) -> T {
            value.copy()
        }
    )*};
}

needs_clone! {
    SharedByRegions share
    "`{Self}` must be `Clone`, because arms in several regions take this event's payload"
    "derive `Clone` for it, or bind the payload in one region only"

    KeptByHistory keep
    "`{Self}` must be `Clone`, because a history state keeps a copy of this data"
    "derive `Clone` for it, or move the data to the context"

    ActorArgument again
    "`{Self}` must be `Clone`, because an actor's arguments are kept while it runs"
    "derive `Clone` for it; the copy lets the call be saved, and made again after a restart"
}

#[diagnostic::on_unimplemented(
    message = "an arm's value is the next state, named directly, and this is a `{Self}`",
    label = "not the name of a state",
    note = "to stay in the state, end this with `;` inside braces; to choose a state, write one arm for each, with guards"
)]
pub trait Stays {}

#[diagnostic::do_not_recommend]
impl Stays for () {}

// A second impl keeps rustc from inferring `()` and reporting a bare type mismatch.
#[diagnostic::do_not_recommend]
impl Stays for Never {}

#[inline(always)]
pub fn stay<T: Stays>(_: T) {}
