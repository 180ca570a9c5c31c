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
        Failure: From<E>,
    {
        Ok(self.0?)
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
