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

mod error;
mod message;
mod request;
mod scripted;
mod shared;
mod turn;

pub use error::{ErrorKind, ModelError};
pub use message::{Image, Message, Role, ToolCall};
pub use request::{Delta, DeltaSink, Request, ToolChoice};
pub use scripted::{Scripted, SeenRequest};
pub use shared::SharedModel;
pub use turn::{Prices, Turn, Usage};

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

    /// Hides the model's type behind a handle that is cheap to clone.
    fn shared(self) -> SharedModel
    where
        Self: Sized + 'static,
    {
        SharedModel::new(self)
    }
}
