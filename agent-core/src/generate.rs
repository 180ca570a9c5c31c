//! One call for text, and one for a value of your type.
//!
//! Both are budgeted, watched and recorded through their [`Invocation`], and stream when it has a listener.

use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use crate::invocation::Invocation;
use crate::model::Model;
use crate::tool_loop::{LoopError, ToolLoop, Transcript};

/// Asks for text. `prompt` is a user's text, a message or a list of messages.
///
/// ```
/// use agent_core::model::{Message, Scripted, Turn};
/// use agent_core::{Invocation, generate};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), agent_core::Failure> {
/// let model = Scripted::new([Turn::text("Bonjour")]);
/// let prompt = [Message::system("Translate into French."), Message::user("Hello")];
/// assert_eq!(generate::text(&model, prompt, &Invocation::new()).await?, "Bonjour");
/// # Ok(()) }
/// ```
pub async fn text(
    model: &impl Model,
    prompt: impl Into<Transcript>,
    call: &Invocation,
) -> Result<String, LoopError> {
    Ok(ToolLoop::new()
        .max_rounds(2)
        .run(model, prompt, call)
        .await?
        .completed()?
        .text)
}

/// Asks for a `T`. A reply that does not fit is explained to the model, for three attempts in all.
///
/// For other limits, strict mode or tools, use [`ToolLoop::run_typed`].
///
/// ```
/// use agent_core::model::{Scripted, Turn};
/// use agent_core::{Invocation, generate};
///
/// #[derive(serde::Deserialize, schemars::JsonSchema)]
/// struct Review {
///     stars: u8,
/// }
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), agent_core::Failure> {
/// let model = Scripted::new([Turn::text("Four stars!"), Turn::text(r#"{"stars": 4}"#)]);
/// let review: Review = generate::typed(&model, "Rate this film.", &Invocation::new()).await?;
/// assert_eq!(review.stars, 4);
/// # Ok(()) }
/// ```
pub async fn typed<T: DeserializeOwned + JsonSchema + Send>(
    model: &impl Model,
    prompt: impl Into<Transcript>,
    call: &Invocation,
) -> Result<T, LoopError> {
    Ok(ToolLoop::new().run_typed(model, prompt, call).await?.0)
}
