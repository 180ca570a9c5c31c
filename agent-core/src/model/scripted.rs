//! A model that needs no server.

use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, Mutex, PoisonError};

use super::{
    Delta, ErrorKind, Message, Model, ModelError, Prices, Request, ToolCall, ToolChoice, Turn,
};
use crate::schema::ToolDefinition;

type Script = dyn Fn(usize, &Request<'_>) -> Result<Turn, ModelError> + Send + Sync;

/// A model whose replies you write, for tests and offline runs. Clones share one script and one record.
///
/// Its calls get ids that depend only on the conversation, so a run is the same each time.
///
/// ```
/// use agent_core::model::{Message, Model, Request, Scripted, Turn};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), agent_core::model::ModelError> {
/// let model = Scripted::new([Turn::call("get_invoice", r#"{"id": 7}"#), Turn::text("It is paid.")]);
/// let turn = model.turn(Request::new(&[Message::user("Is it paid?")])).await?;
/// assert_eq!(turn.message.calls()[0].name, "get_invoice");
/// assert_eq!(model.requests()[0].messages[0].text(), "Is it paid?");
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct Scripted {
    script: Arc<Script>,
    seen: Arc<Mutex<Vec<SeenRequest>>>,
    prices: Option<Prices>,
}

/// A [`Request`] that a [`Scripted`] model was sent.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SeenRequest {
    /// The conversation.
    pub messages: Vec<Message>,
    /// The tools on offer.
    pub tools: Vec<ToolDefinition>,
    /// The fixed list that they were taken from, if there was one.
    pub all_tools: Vec<ToolDefinition>,
    /// Whether a tool had to be called.
    pub tool_choice: ToolChoice,
    /// The shape asked of the reply.
    pub output: Option<ToolDefinition>,
    /// Whether a stream was asked for.
    pub stream: bool,
}

impl Scripted {
    /// Gives these turns in order, and an error after the last.
    pub fn new(turns: impl IntoIterator<Item = Turn>) -> Self {
        Self::from_results(turns.into_iter().map(Ok))
    }

    /// Gives these turns and failures in order, and an error after the last.
    pub fn from_results(replies: impl IntoIterator<Item = Result<Turn, ModelError>>) -> Self {
        let replies: Vec<_> = replies.into_iter().collect();
        Self::following(Arc::new(move |number, _| {
            replies.get(number).cloned().unwrap_or_else(|| {
                let message = format!(
                    "the script has no reply for request {}; add one",
                    number + 1
                );
                Err(ModelError::new(ErrorKind::BadRequest, message))
            })
        }))
    }

    /// Works out each reply from the request.
    pub fn from_fn(
        reply: impl Fn(&Request<'_>) -> Result<Turn, ModelError> + Send + Sync + 'static,
    ) -> Self {
        Self::following(Arc::new(move |_, request| reply(request)))
    }

    fn following(script: Arc<Script>) -> Self {
        Self {
            script,
            seen: Arc::default(),
            prices: None,
        }
    }

    /// Gives its tokens a price. [`Turn::with_usage`] says how many a reply took.
    #[must_use]
    pub fn with_prices(self, prices: Prices) -> Self {
        Self {
            prices: Some(prices),
            ..self
        }
    }

    /// Every request so far, in order.
    pub fn requests(&self) -> Vec<SeenRequest> {
        self.seen
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .clone()
    }

    /// Keeps the request, and returns how many came before it.
    fn record(&self, request: &Request<'_>) -> usize {
        let mut seen = self.seen.lock().unwrap_or_else(PoisonError::into_inner);
        seen.push(SeenRequest {
            messages: request.messages.to_vec(),
            tools: request.tools.to_vec(),
            all_tools: request.all_tools.to_vec(),
            tool_choice: request.tool_choice,
            output: request.output.cloned(),
            stream: request.stream,
        });
        seen.len() - 1
    }
}

impl Model for Scripted {
    async fn turn(&self, request: Request<'_>) -> Result<Turn, ModelError> {
        let Turn { message, usage } = (self.script)(self.record(&request), &request)?;
        let ends_a_piece = |letter| request.stream && letter == ' ';
        for piece in message.text().split_inclusive(ends_a_piece) {
            request.emit(Delta::Text(piece)).await;
        }
        let mut place = DefaultHasher::new();
        (
            request.messages.len(),
            request.messages.last().map(Message::call_id),
        )
            .hash(&mut place);
        let mut ids = fastrand::Rng::with_seed(place.finish());
        let calls: Vec<_> = message
            .calls()
            .iter()
            .map(|call| ToolCall {
                id: ToolCall::id_from(&mut ids),
                ..call.clone()
            })
            .collect();
        for (index, call) in calls.iter().enumerate() {
            let mut offset = 0;
            let pieces = call.arguments.split_inclusive(ends_a_piece);
            for arguments in pieces.chain(call.arguments.is_empty().then_some("")) {
                let piece = Delta::Call {
                    index,
                    id: &call.id,
                    name: &call.name,
                    offset,
                    arguments,
                };
                request.emit(piece).await;
                offset += arguments.len();
            }
        }
        Ok(Turn {
            message: message.with_calls(calls),
            usage: Some(usage.unwrap_or_default()),
        })
    }

    fn name(&self) -> &str {
        "scripted"
    }

    fn provider(&self) -> &str {
        "scripted"
    }

    fn prices(&self) -> Option<Prices> {
        self.prices
    }
}

impl fmt::Debug for Scripted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scripted").finish_non_exhaustive()
    }
}
