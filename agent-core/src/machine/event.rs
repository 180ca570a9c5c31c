//! Events as JSON and as tools.

use agent_chart::{Chart, EventId};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::seen::Seen;
use super::snapshot::SnapshotError;
use crate::Failure;
use crate::schema::{self, ParseError, ToolDefinition};

/// What every event's tool name starts with.
pub(super) const TOOL_PREFIX: &str = "send_event_";

/// A machine's event enum. In JSON an event is `{"type": "REVISE", ...fields}`.
pub trait Event: Sized + 'static {
    /// The `"type"` of every event, in declaration order.
    const TYPES: &'static [&'static str];

    /// This event's `"type"`.
    fn type_name(&self) -> &'static str {
        Self::TYPES[self.index()]
    }

    /// Whether this is a `#[host]` event, which no model or actor may send.
    fn is_host(&self) -> bool {
        Self::chart().events[self.index()].host
    }

    /// The tool of every event that is not `#[host]`, whatever the state.
    fn tools() -> Vec<ToolDefinition> {
        let tools = Self::tool_table().iter();
        tools.map(|(_, tool)| tool.clone()).collect()
    }

    /// Parses an event that comes from the host, so it may be a `#[host]` one.
    fn from_json(json: &str) -> Result<Self, EventError> {
        let json = json.trim_start_matches('\u{feff}');
        Self::from_value(serde_json::from_str(json).map_err(EventError::NotJson)?)
    }

    /// Parses a model's tool call. It never gives a `#[host]` event.
    fn from_tool_call(name: &str, arguments: &str) -> Result<Self, EventError> {
        let index = of_tool::<Self>(name).ok_or_else(|| EventError::UnknownTool(shorten(name)))?;
        let payload = schema::arguments(arguments);
        let mut payload = payload.map_err(|error| payload_error::<Self>(index, error))?;
        if let Some((_, tool)) = Self::tool_table().iter().find(|(of, _)| *of == index) {
            tool.coerce(&mut payload);
        }
        if !payload.is_object() {
            return Err(EventError::NotAnObject(Self::TYPES[index]));
        }
        Self::build(index, &payload)
    }

    /// The event as JSON. Fails for a value that would not read back, such as NaN.
    fn to_json(&self) -> Result<Value, SnapshotError>;

    /// As [`from_json`](Self::from_json), for JSON that is already parsed.
    #[doc(hidden)]
    fn from_value(mut value: Value) -> Result<Self, EventError> {
        let named = value.as_object_mut().and_then(|it| it.shift_remove("type"));
        let Some(Value::String(name)) = named else {
            return Err(EventError::NoType);
        };
        let index = position::<Self>(&name).ok_or_else(|| EventError::UnknownType {
            name: shorten(&name),
            known: Self::TYPES,
        })?;
        Self::build(index, &value)
    }

    /// `#[serde(alias)]`es of the types.
    #[doc(hidden)]
    const ALIASES: &'static [(&'static str, EventId)] = &[];

    #[doc(hidden)]
    fn chart() -> &'static Chart;

    #[doc(hidden)]
    fn index(&self) -> EventId;

    #[doc(hidden)]
    fn build(index: EventId, payload: &Value) -> Result<Self, EventError>;

    #[doc(hidden)]
    fn seen(&self) -> Option<&Seen> {
        None
    }

    #[doc(hidden)]
    fn seen_mut(&mut self) -> Option<&mut Seen> {
        None
    }

    /// The tools, each with its event. Built once.
    #[doc(hidden)]
    fn tool_table() -> &'static [(EventId, ToolDefinition)];
}

/// Why JSON or a tool call is not an event.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum EventError {
    /// The text is not JSON.
    #[error("the event is not JSON: {0}")]
    NotJson(#[source] serde_json::Error),
    /// The JSON is not an object with a `"type"`.
    #[error(r#"an event is an object that names its type, as in {{"type": "NAME"}}"#)]
    NoType,
    /// No event has this `"type"`.
    #[error("there is no event {name:?}; the events are {}", known.join(", "))]
    UnknownType {
        /// The type that was given.
        name: String,
        /// The types that there are.
        known: &'static [&'static str],
    },
    /// This is not the tool of an event that a model may send.
    #[error("there is no tool {0:?}")]
    UnknownTool(String),
    /// The arguments of the tool call for this event are not an object.
    #[error("the arguments of {0} must be a JSON object")]
    NotAnObject(&'static str),
    /// The payload does not fit the event's fields.
    #[error("the payload of {event} is wrong: {error}")]
    Payload {
        /// The event's type.
        event: &'static str,
        /// What does not fit, and where.
        #[source]
        error: ParseError,
    },
    /// This `#[host]` event belongs to a `#[machine(serde = false)]` machine.
    #[error("{0} has no JSON form, because its machine is declared `#[machine(serde = false)]`")]
    OptedOut(&'static str),
}

impl From<EventError> for Failure {
    fn from(error: EventError) -> Self {
        Failure::new("invalid_event", error)
    }
}

/// The event that a model sends by calling the tool `name`.
pub(super) fn of_tool<E: Event>(name: &str) -> Option<EventId> {
    let prefix = name.trim().split_at_checked(TOOL_PREFIX.len());
    prefix
        .filter(|(prefix, _)| prefix.eq_ignore_ascii_case(TOOL_PREFIX))
        .and_then(|(_, type_name)| position::<E>(type_name))
        .filter(|&index| !E::chart().events[index].host)
}

/// The event with this type. Case and outer spaces are forgiven where only one event fits.
fn position<E: Event>(name: &str) -> Option<EventId> {
    let names = E::TYPES.iter().copied().zip(0..);
    let names = names.chain(E::ALIASES.iter().copied());
    if let Some((_, index)) = names.clone().find(|&(known, _)| known == name) {
        return Some(index);
    }
    let mut near = names.filter(|(known, _)| known.eq_ignore_ascii_case(name.trim()));
    let (_, index) = near.next()?;
    near.all(|(_, other)| other == index).then_some(index)
}

/// A name from outside, cut to a length that is safe to repeat.
fn shorten(name: &str) -> String {
    name.chars().take(80).collect()
}

fn payload_error<E: Event>(index: EventId, error: ParseError) -> EventError {
    EventError::Payload {
        event: E::TYPES[index],
        error,
    }
}

/// Parses the fields of one event.
pub fn payload<E: Event, T: DeserializeOwned>(
    index: EventId,
    payload: &Value,
) -> Result<T, EventError> {
    schema::parse(payload).map_err(|error| payload_error::<E>(index, error))
}
