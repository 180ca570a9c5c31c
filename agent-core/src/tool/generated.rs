//! What the code that `#[tool]` generates calls.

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
pub struct Returned<T>(pub T);

impl<T, E> Returned<Result<T, E>> {
    /// The function's error becomes the tool's failure.
    pub fn outcome(self) -> Result<T, Failure>
    where
        E: ToolError,
    {
        self.0.map_err(E::into_failure)
    }
}

/// An error that a model can read.
#[diagnostic::on_unimplemented(
    message = "a tool's error must convert into `Failure`, and `{Self}` does not",
    label = "the model could not read this error",
    note = "return `Result<_, Failure>`, or write `impl From<{Self}> for Failure`"
)]
pub trait ToolError {
    /// Converts it.
    fn into_failure(self) -> Failure;
}

#[diagnostic::do_not_recommend]
impl<E: Into<Failure>> ToolError for E {
    fn into_failure(self) -> Failure {
        self.into()
    }
}

/// The way out for a function that cannot fail.
pub trait Infallible<T> {
    /// The value is the tool's result.
    fn outcome(self) -> Result<T, Failure>;
}

impl<T> Infallible<T> for Returned<T> {
    fn outcome(self) -> Result<T, Failure> {
        Ok(self.0)
    }
}
