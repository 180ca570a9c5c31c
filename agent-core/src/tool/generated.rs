//! What the code that `#[tool]` generates calls.

#![allow(missing_debug_implementations)]

use std::error::Error;

use serde::Serialize;
use serde_json::Value;

use crate::Failure;

/// The lines of a doc comment as one text, without the space after each `///`.
pub fn description(lines: &[&str]) -> String {
    let lines: Vec<_> = lines
        .iter()
        .map(|line| line.strip_prefix(' ').unwrap_or(line).trim_end())
        .collect();
    lines.join("\n").trim().to_owned()
}

/// What the function returned: a `Result`, under any alias, or a plain value.
///
/// Its own method is found before that of [`Infallible`], but only for a `Result`.
pub struct Output<T>(pub T);

impl<T, E> Output<Result<T, E>> {
    /// The result as it is.
    pub fn split(self) -> Result<T, E> {
        self.0
    }
}

/// The fallback for a function that cannot fail.
pub trait Infallible<T> {
    /// The value is the tool's result.
    fn split(self) -> Result<T, Failure>;
}

impl<T> Infallible<T> for Output<T> {
    fn split(self) -> Result<T, Failure> {
        Ok(self.0)
    }
}

/// The function's error. Where their bounds hold, its own methods are found before those of
/// [`AnyError`] and [`NoJson`].
pub struct Raised<E>(pub E);

impl<E: Into<Failure>> Raised<E> {
    /// What the model reads.
    pub fn failure(self) -> Failure {
        self.0.into()
    }
}

impl<E: Serialize> Raised<E> {
    /// The error in its own shape, for the arms that match on it.
    pub fn json(&self) -> Option<Value> {
        crate::exact::to_value(&self.0).ok()
    }
}

/// An error that a model can read.
#[diagnostic::on_unimplemented(
    message = "a tool's error must be one that a model can read, and `{Self}` is not",
    label = "neither an `Error` nor convertible into a `Failure`",
    note = "implement `std::error::Error` for it, or return `Failure`, `anyhow::Error` or a boxed error"
)]
pub trait ToolError: Into<Box<dyn Error>> {}

#[diagnostic::do_not_recommend]
impl<E: Into<Box<dyn Error>>> ToolError for E {}

/// The fallback for any error that can be boxed.
pub trait AnyError<E> {
    /// Its message, followed by those of its causes.
    fn failure(self) -> Failure
    where
        E: ToolError;
}

impl<E> AnyError<E> for Raised<E> {
    fn failure(self) -> Failure
    where
        E: ToolError,
    {
        let error: Box<dyn Error> = self.0.into();
        error.into()
    }
}

/// The fallback for an error with no JSON form.
pub trait NoJson {
    /// Nothing.
    fn json(&self) -> Option<Value> {
        None
    }
}

impl<E> NoJson for Raised<E> {}
