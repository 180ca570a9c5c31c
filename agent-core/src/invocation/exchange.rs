//! A model turn's request and reply, on their way to a stored run's journal.

use super::Invocation;
use crate::model::{Message, Request, ToolChoice};
use crate::schema::ToolDefinition;

/// What one turn asked a model, and what it answered. Messages and tools are shared, not copied.
#[doc(hidden)]
#[derive(Clone, Debug)]
pub struct Exchange {
    /// The key of the turn.
    pub(crate) key: String,
    /// The id of the tool call that it was taken inside.
    pub(crate) parent_call: Option<String>,
    pub(crate) purpose: Purpose,
    pub(crate) messages: Vec<Message>,
    pub(crate) tools: Vec<ToolDefinition>,
    pub(crate) tool_choice: ToolChoice,
    pub(crate) output: Option<ToolDefinition>,
    /// `None` if the turn failed or was interrupted.
    pub(crate) reply: Option<Message>,
    /// The messages and reply of the turn before, where a hook may have edited them since.
    pub(crate) earlier: Vec<Message>,
}

/// Why a turn was taken.
#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Purpose {
    /// For an actor, a tool or a decision.
    #[default]
    Work,
    /// For a state's `model!`. The step that ends the turn holds its reply and new instructions.
    State,
    /// To summarise a conversation.
    Summary,
}

impl Invocation {
    /// Hands a turn that has ended to the run's journal, if there is one.
    pub(crate) fn keep_exchange(
        &self,
        purpose: Purpose,
        (request, earlier): (&Request<'_>, &[Message]),
        reply: Option<&Message>,
    ) {
        if let Some(backend) = self.backend().filter(|it| it.keeps_exchanges()) {
            backend.keep_exchange(Exchange {
                key: self.key().to_owned(),
                parent_call: self.tool_call().map(str::to_owned),
                purpose,
                messages: request.messages.to_vec(),
                tools: request.tools.to_vec(),
                tool_choice: request.tool_choice,
                output: request.output.cloned(),
                reply: reply.cloned(),
                earlier: earlier.to_vec(),
            });
        }
    }
}
