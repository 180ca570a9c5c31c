//! What the code that `machine!` generates for models and tools calls.

// Reachable only through the hidden `support` module.
#![allow(missing_debug_implementations, missing_docs)]

use std::marker::PhantomData;

use agent_chart::ToolId;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Returned;
use crate::machine::Definition;
use crate::machine::support::impossible_state;
use crate::schema::ToolDefinition;
pub use crate::tool::{Tool as DeclaredTool, ToolSet, description};
use crate::tool_loop::{ATTEMPTS, MAX_RESULT_BYTES, MAX_ROUNDS};
pub use crate::{Conversation, Failure, Invocation};

pub type Fallible<T> = Result<T, Failure>;

/// The settings of a `model!`.
pub struct Settings {
    pub max_rounds: u32,
    pub attempts: u32,
    pub max_result_bytes: usize,
    /// In tokens.
    pub compact_at: u64,
}

impl Default for Settings {
    fn default() -> Self {
        Settings {
            max_rounds: MAX_ROUNDS,
            attempts: ATTEMPTS,
            max_result_bytes: MAX_RESULT_BYTES,
            compact_at: u64::MAX,
        }
    }
}

/// A call of a tool in a `#[tools]` group, as an arm's pattern sees it.
#[derive(Deserialize)]
pub struct GroupCall {
    pub name: String,
    pub arguments: Value,
}

#[diagnostic::on_unimplemented(
    message = "a model works on a `Conversation`, and this is a `{Self}`",
    label = "not a `Conversation`",
    note = "give the field the type `agent_core::Conversation`; a stored list of messages loads as one"
)]
pub trait IsConversation {
    fn get(&self) -> &Conversation;
    fn get_mut(&mut self) -> &mut Conversation;
}

#[diagnostic::do_not_recommend]
impl IsConversation for Conversation {
    fn get(&self) -> &Conversation {
        self
    }

    fn get_mut(&mut self) -> &mut Conversation {
        self
    }
}

/// Reaches a conversation. It has no bounds, so only [`access`] reports another type.
pub struct Access<T> {
    pub get: fn(&T) -> &Conversation,
    pub get_mut: fn(&mut T) -> &mut Conversation,
}

pub fn access<T: IsConversation>(_: &T) -> Access<T> {
    Access {
        get: T::get,
        get_mut: T::get_mut,
    }
}

/// Keeps a `#[state]` value from being coerced, so that rustc names both types.
pub fn state_value<T>(value: &T) -> &T {
    value
}

pub(super) fn definition<M: Definition>(tool: ToolId) -> Option<&'static ToolDefinition> {
    let all = M::tool_definitions();
    let at = all.binary_search_by_key(&tool, |(id, _)| *id).ok()?;
    Some(&all[at].1)
}

pub fn read_arguments<M: Definition, A: DeserializeOwned>(
    tool: ToolId,
    arguments: &Value,
) -> Fallible<A> {
    Ok(match definition::<M>(tool) {
        Some(definition) => definition.parse(arguments)?,
        None => crate::schema::parse(arguments)?,
    })
}

/// A tool with all but its function, which the driver adds.
pub fn declared_tool<M: Definition, A: DeserializeOwned>(tool: ToolId) -> DeclaredTool {
    let definition = definition::<M>(tool)
        .unwrap_or_else(|| impossible_state())
        .clone();
    let unbound =
        |_: A, _| std::future::ready(Err::<(), _>(Failure::new("setup", "the tool is not bound")));
    DeclaredTool::from_definition(definition, unbound)
}

/// What a tool returned, from its result or its failure and that error's own JSON.
pub fn returned<T: Serialize>(outcome: Result<T, (Failure, Option<Value>)>) -> Fallible<Returned> {
    Ok(match outcome {
        Ok(result) => Ok(crate::tool::to_json(&result)?).into(),
        Err((failure, error)) => Returned {
            error: error.filter(|it| serde_json::to_value(&failure).ok().as_ref() != Some(it)),
            ..Err(failure).into()
        },
    })
}

/// Reads a [`Returned`] as the type `T` that its function has. Of the three traits for that, the
/// first whose bounds hold is found first.
pub struct Output<T>(PhantomData<T>);

impl<T> Output<T> {
    pub const NEW: Self = Output(PhantomData);
}

fn read<T: DeserializeOwned>(json: &Value) -> Fallible<T> {
    crate::schema::parse(json).map_err(|error| {
        Failure::new(
            "invalid_result",
            format!("the call has ended, but its result does not fit its type: {error}"),
        )
    })
}

pub trait ReadOwnError<T> {
    fn read_result(&self, returned: &Returned) -> Fallible<T>;
}

impl<T: DeserializeOwned, E: DeserializeOwned> ReadOwnError<Result<T, E>>
    for &&Output<Result<T, E>>
{
    fn read_result(&self, returned: &Returned) -> Fallible<Result<T, E>> {
        match (&returned.outcome, &returned.error) {
            (Ok(result), _) => read(result).map(Ok),
            (Err(_), Some(error)) => read(error).map(Err),
            // Unless the error is a `Failure`, this came from the host, and is for the model alone.
            (Err(failure), None) => read(&serde_json::to_value(failure)?)
                .map(Err)
                .map_err(|_| failure.clone()),
        }
    }
}

/// For `anyhow`'s errors and boxed ones, which come back holding a [`Failure`].
pub trait ReadAnyError<T> {
    fn read_result(&self, returned: &Returned) -> Fallible<T>;
}

impl<T: DeserializeOwned, E: From<Failure>> ReadAnyError<Result<T, E>> for &Output<Result<T, E>> {
    fn read_result(&self, returned: &Returned) -> Fallible<Result<T, E>> {
        match &returned.outcome {
            Ok(result) => read(result).map(Ok),
            Err(failure) => Ok(Err(failure.clone().into())),
        }
    }
}

#[diagnostic::on_unimplemented(
    message = "an arm matches on what this tool returns, and `{Self}` cannot be read back",
    label = "needs `Serialize` and `Deserialize`",
    note = "a result is stored before its arm runs: derive both for the value and for the error, or return `Failure`, `anyhow::Error` or a boxed error"
)]
pub trait Readable: DeserializeOwned {}

#[diagnostic::do_not_recommend]
impl<T: DeserializeOwned> Readable for T {}

pub trait ReadValue<T> {
    fn read_result(&self, returned: &Returned) -> Fallible<T>
    where
        T: Readable,
    {
        read(returned.outcome.as_ref().map_err(Failure::clone)?)
    }
}

impl<T> ReadValue<T> for Output<T> {}
