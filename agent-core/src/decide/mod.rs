//! The decision executor: a model picks one of the events that a machine can take.

mod offer;
mod prompt;
mod question;

pub use prompt::Prompt;
#[doc(hidden)]
pub use question::Question;
use serde::{Deserialize, Serialize};

use crate::Failure;
use crate::invocation::{Attempt, DecidedBy, Invocation, Withheld};
use crate::machine::{Definition, Machine};
use crate::model::Model;
use crate::tool_loop::{LoopError, Transcript};

/// Has `model` pick an event that `machine` can take now. Sending it is left to the caller.
///
/// The model is offered only the events that it may send and that guards have not ruled out. An unknown tool, a bad
/// payload, a guard's refusal, prose and several different calls are each explained to it, and it is asked again.
pub async fn decide<M: Definition>(
    model: &impl Model,
    machine: &Machine<M>,
    prompt: Prompt<M::Event>,
    call: &Invocation,
) -> Result<Decision<M::Event>, DecisionError>
where
    Machine<M>: Sync,
    M::Event: Send,
{
    let check = |event| {
        std::future::ready(
            machine
                .check(&event)
                .map(|()| event)
                .map_err(|refusal| refusal.to_string()),
        )
    };
    let question = Question::new(machine.as_of_now(), prompt);
    question.ask(model, call, check).await
}

/// What was decided.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Decision<E> {
    /// An event that the machine accepted. `None` only where the prompt [let the model decline](Prompt::may_decline).
    pub event: Option<E>,
    /// Who chose.
    pub by: DecidedBy,
    /// The model's text, the rejected attempts, the usage and the history.
    pub transcript: Transcript,
}

/// Why nothing was decided.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum DecisionError {
    /// The model failed, used up its attempts or was stopped.
    #[error(transparent)]
    Unanswered(#[from] LoopError),
    /// There is no event that a model may send now. These were withheld.
    #[error("there is no event that a model may send now{}", .0.iter().map(|it| format!("; {}", it.reason)).collect::<String>())]
    NothingToOffer(Vec<Withheld>),
    /// The prompt does not suit the machine.
    #[error("the prompt cannot be used: {0}")]
    BadPrompt(String),
}

impl DecisionError {
    /// The work so far, if the model was asked. Make a [`Prompt`] from it to continue.
    pub fn into_transcript(self) -> Option<Transcript> {
        match self {
            Self::Unanswered(error) => Some(*error.transcript),
            Self::NothingToOffer(_) | Self::BadPrompt(_) => None,
        }
    }

    /// Every reply that was rejected, and why.
    pub fn attempts(&self) -> &[Attempt] {
        match self {
            Self::Unanswered(error) => &error.transcript.attempts,
            Self::NothingToOffer(_) | Self::BadPrompt(_) => &[],
        }
    }
}

impl From<DecisionError> for Failure {
    fn from(error: DecisionError) -> Self {
        match error {
            DecisionError::Unanswered(error) => error.into(),
            DecisionError::NothingToOffer(_) => Self::new("nothing_to_offer", error),
            DecisionError::BadPrompt(_) => Self::new("setup", error),
        }
    }
}
