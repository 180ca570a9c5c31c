//! One model turn: the [`Model`] trait, what goes into it and what comes out.
//!
//! ```
//! use agent_core::model::{Delta, Message, Model, ModelError, Request, Turn};
//!
//! struct Parrot;
//!
//! impl Model for Parrot {
//!     async fn turn(&self, request: Request<'_>) -> Result<Turn, ModelError> {
//!         let heard = request.messages.last().map_or("", Message::text);
//!         request.emit(Delta::Text(heard)).await;
//!         Ok(Turn::text(heard))
//!     }
//! }
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), ModelError> {
//! let turn = Parrot.turn(Request::new(&[Message::user("Hello")])).await?;
//! assert_eq!(turn.message.text(), "Hello");
//! # Ok(())
//! # }
//! ```

mod answer;
mod error;
mod fallback;
pub(crate) mod instructions;
mod limit;
mod message;
mod origin;
mod repair;
mod request;
mod scripted;
mod shared;
mod turn;

pub(crate) use answer::{ask_again, no_answer, unfenced};
pub use error::{ErrorKind, ModelError};
use fallback::Fallback;
pub use instructions::fold_system_messages;
pub use limit::ConcurrencyLimit;
use limit::Limited;
pub use message::{Image, Message, Role, ToolCall};
pub use origin::Origin;
pub(crate) use repair::repair_calls;
pub use request::{Delta, DeltaSink, Request, ToolChoice};
pub use scripted::{Scripted, SeenRequest};
pub use shared::SharedModel;
pub use turn::{Prices, Turn, Usage};

/// The most tool calls in one turn.
pub(crate) const MAX_CALLS: usize = 128;

/// Something that answers a conversation with text, tool calls or both.
///
/// `&M` and `Arc<M>` are models too, and [`SharedModel`] is the trait object.
pub trait Model: Send + Sync {
    /// Takes one turn. Dropping the future cancels it.
    ///
    /// A turn is whole: a reply that was cut off or filtered is an error. Its calls have distinct
    /// ids, but their names and arguments are unchecked. Text goes to [`Request::emit`] as it
    /// arrives, and is never taken back, so retry only before the first piece.
    fn turn(&self, request: Request<'_>) -> impl Future<Output = Result<Turn, ModelError>> + Send;

    /// The model's name, for records and traces.
    fn name(&self) -> &str {
        "custom"
    }

    /// Who serves it, as OpenTelemetry's `gen_ai.provider.name`.
    fn provider(&self) -> &str {
        "custom"
    }

    /// What its tokens cost, if that is known.
    fn prices(&self) -> Option<Prices> {
        None
    }

    /// This model, with `backup` for the turns in which it fails.
    ///
    /// Replies stream as they would alone, and each turn is priced and named by the model that took it. The backup is
    /// not asked once text has reached the caller, nor after a content filter or a [bad reply](ModelError::is_bad_reply).
    ///
    /// ```
    /// use agent_core::model::{ErrorKind, Message, Model, ModelError, Request, Scripted, Turn};
    ///
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), ModelError> {
    /// let primary = Scripted::from_results([Err(ModelError::new(ErrorKind::Server, "overloaded"))]);
    /// let model = primary.or(Scripted::new([Turn::text("Hello.")]));
    /// let turn = model.turn(Request::new(&[Message::user("Hi")])).await?;
    /// assert_eq!(turn.message.text(), "Hello.");
    /// # Ok(())
    /// # }
    /// ```
    fn or(self, backup: impl Model + 'static) -> SharedModel
    where
        Self: Sized + 'static,
    {
        Fallback::new(self, backup).shared()
    }

    /// This model, with each turn waiting for room under `limit`, in the order that they came.
    fn limited(self, limit: &ConcurrencyLimit) -> SharedModel
    where
        Self: Sized + 'static,
    {
        let limit = limit.clone();
        Limited { model: self, limit }.shared()
    }

    /// Erases the model's type, to choose among models at run time or to keep one in a struct.
    fn shared(self) -> SharedModel
    where
        Self: Sized + 'static,
    {
        SharedModel::new(self)
    }
}
