//! Rules of the language that only rustc can check, as traits whose errors name the rule.

// Reachable only through the hidden `support` module.
#![allow(missing_docs)]

use std::borrow::BorrowMut;
use std::marker::PhantomData;

use agent_chart::{EventId, StateId};
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::codec::{Loader, Saveable, Saver, save_event};
use super::event::{Event, payload};
use super::support::{Never, Parsed, Saved, impossible_state};
use super::{Closed, Seen};
use crate::schema::ToolDefinition;

#[diagnostic::on_unimplemented(
    message = "`{Self}` must be `Clone`, because arms in several regions take this event's payload",
    label = "not `Clone`",
    note = "derive `Clone` for it, or bind the payload in one region only"
)]
pub trait SharedByRegions: Clone {}

#[diagnostic::do_not_recommend]
impl<T: Clone> SharedByRegions for T {}

#[inline]
pub fn share<T: SharedByRegions>(value: &T) -> T {
    value.clone()
}

#[diagnostic::on_unimplemented(
    message = "`{Self}` must be `Clone`, because a history state keeps a copy of this data",
    label = "not `Clone`",
    note = "derive `Clone` for it, or move the data to the context"
)]
pub trait KeptByHistory: Clone {}

#[diagnostic::do_not_recommend]
impl<T: Clone> KeptByHistory for T {}

#[inline]
pub fn keep<T: KeptByHistory>(value: &T) -> T {
    value.clone()
}

#[diagnostic::on_unimplemented(
    message = "`{Self}` must be `Clone`, because an actor's arguments are kept while it runs",
    label = "not `Clone`",
    note = "derive `Clone` for it; the copy lets the call be saved, and made again after a restart"
)]
pub trait ActorArgument: Clone {}

#[diagnostic::do_not_recommend]
impl<T: Clone> ActorArgument for T {}

#[inline]
pub fn again<T: ActorArgument>(value: &T) -> T {
    value.clone()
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

#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be in an event that a model sends",
    label = "needs `Deserialize` and `JsonSchema`",
    note = "derive `serde::Deserialize` and `schemars::JsonSchema` for it; or, if no model sends this event, mark it `#[host]`"
)]
pub trait ToolParameter: DeserializeOwned + JsonSchema {}

#[diagnostic::do_not_recommend]
impl<T: DeserializeOwned + JsonSchema> ToolParameter for T {}

pub fn parameter<T: ToolParameter>() {}

#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be in an event that a model sends and a run saves",
    label = "needs `Serialize`, `Deserialize` and `JsonSchema`",
    note = "derive `serde::Serialize`, `serde::Deserialize` and `schemars::JsonSchema` for it",
    note = "a `#[host]` event needs no schema, and in a `#[machine(serde = false)]` none of the three"
)]
pub trait EventField: Serialize + ToolParameter {}

#[diagnostic::do_not_recommend]
impl<T: Serialize + ToolParameter> EventField for T {}

pub fn event_field<T: EventField>() {}

#[inline(always)]
pub fn closed<T: Closed>(value: T) -> T {
    value
}

#[diagnostic::on_unimplemented(
    message = "in an event, the name `Seen` is for `agent_core::Seen`",
    label = "another type",
    note = "use that one; or give this type another name here, as with `use .. as ..`"
)]
pub trait IsSeen: BorrowMut<Seen> {}

#[diagnostic::do_not_recommend]
impl IsSeen for Seen {}

/// Reaches an event's [`Seen`]. It has no bounds, so only [`seen`] reports another type.
pub struct SeenField<T> {
    pub get: fn(&T) -> &Seen,
    pub get_mut: fn(&mut T) -> &mut Seen,
}

pub fn seen<T: IsSeen>() -> SeenField<T> {
    SeenField {
        get: T::borrow,
        get_mut: T::borrow_mut,
    }
}

/// The JSON functions of a type whose impls are conditional on its fields. Where a condition
/// fails, calls resolve to [`Unable`], so that the macro's assertion on that field is the one error.
pub struct IfAble<T>(PhantomData<T>);

impl<T: Saveable> IfAble<T> {
    pub fn save_context(to: &mut Saver, context: &T) -> Saved<()> {
        to.context(context)
    }

    pub fn save_context_tails(to: &mut Saver, context: &T) -> Saved<()> {
        to.context_tails(context)
    }

    pub fn save_tail(to: &mut Saver, state: StateId, name: &str, collection: &T) -> Saved<()> {
        to.put_tail(state, name, collection)
    }
}

impl<T: Event + Serialize> IfAble<T> {
    pub fn save_event(event: &T) -> Saved<Value> {
        save_event(event)
    }
}

impl<T: DeserializeOwned> IfAble<T> {
    pub fn load_context(from: &Loader<'_>) -> Saved<T> {
        from.context()
    }

    pub fn payload<E: Event>(index: EventId, json: &Value) -> Parsed<T> {
        payload::<E, T>(index, json)
    }
}

impl<T: JsonSchema> IfAble<T> {
    pub fn tool(name: String, description: &str) -> ToolDefinition {
        ToolDefinition::new::<T>(name, description)
    }
}

/// Reached only in a program that does not compile.
pub trait Unable<T> {
    fn save_context(_: &mut Saver, _: &T) -> Saved<()> {
        impossible_state()
    }

    fn save_context_tails(_: &mut Saver, _: &T) -> Saved<()> {
        impossible_state()
    }

    fn save_tail(_: &mut Saver, _: StateId, _: &str, _: &T) -> Saved<()> {
        impossible_state()
    }

    fn save_event(_: &T) -> Saved<Value> {
        impossible_state()
    }

    fn load_context(_: &Loader<'_>) -> Saved<T> {
        impossible_state()
    }

    fn payload<E: Event>(_: EventId, _: &Value) -> Parsed<T> {
        impossible_state()
    }

    fn tool(_: String, _: &str) -> ToolDefinition {
        impossible_state()
    }
}

impl<T> Unable<T> for IfAble<T> {}
