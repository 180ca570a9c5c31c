//! What the host says about one decision.

use crate::model::{Model, SharedModel};
use crate::tool_loop::{ToolLoop, Transcript};

/// What a model is asked when it is to pick an event of type `E`, and how far it may go.
#[derive(Clone, Debug)]
#[must_use]
pub struct Prompt<E> {
    pub(super) start: Transcript,
    pub(super) settings: ToolLoop,
    pub(super) model: Option<SharedModel>,
    pub(super) only: Option<Vec<String>>,
    pub(super) candidates: Option<Vec<E>>,
    pub(super) fallback: Option<E>,
    pub(super) may_decline: bool,
    pub(super) take_only_choice: bool,
}

impl<E> Prompt<E> {
    /// Starts from a user's text, a message, a list of messages, or a transcript to continue.
    pub fn new(start: impl Into<Transcript>) -> Self {
        Self::with_loop(ToolLoop::new(), start)
    }

    /// As [`new`](Self::new), with the instructions, limits and `before_turn` hook of a loop.
    ///
    /// A decision has no tools: it fails if the loop has any, or if the hook adds one. Declare them in
    /// the machine, and offer them with `model!`.
    pub fn with_loop(settings: ToolLoop, start: impl Into<Transcript>) -> Self {
        Self {
            start: start.into(),
            settings,
            model: None,
            only: None,
            candidates: None,
            fallback: None,
            may_decline: false,
            take_only_choice: false,
        }
    }

    /// Sets the instructions.
    pub fn system(mut self, instructions: impl Into<String>) -> Self {
        self.settings = self.settings.system(instructions);
        self
    }

    /// Sets how many rejected replies fail the decision, 3 by default.
    pub fn attempts(mut self, attempts: u32) -> Self {
        self.settings = self.settings.attempts(attempts);
        self
    }

    /// Asks the server to hold the model to the schemas. One that strict mode cannot express fails before any request.
    pub fn strict(mut self) -> Self {
        self.settings = self.settings.strict();
        self
    }

    /// Asks this model instead of the usual one.
    pub fn model(mut self, model: impl Model + 'static) -> Self {
        self.model = Some(model.shared());
        self
    }

    /// Offers only the events with these `"type"` names. A name that is no event's is an error.
    pub fn only(mut self, types: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.only = Some(types.into_iter().map(Into::into).collect());
        self
    }

    /// Offers only these very events, payloads and all, less those that the machine would refuse.
    pub fn candidates(mut self, events: impl IntoIterator<Item = E>) -> Self {
        self.candidates = Some(events.into_iter().collect());
        self
    }

    /// Takes this event if the decision fails and the machine accepts it.
    ///
    /// It cannot be a `#[host]` event, or a model could send one by failing.
    pub fn fallback(mut self, event: E) -> Self {
        self.fallback = Some(event);
        self
    }

    /// Lets the model answer in words and send no event, as in a chat.
    pub fn may_decline(mut self) -> Self {
        self.may_decline = true;
        self
    }

    /// Makes no request where the model would have no choice: one legal event with no payload, or one candidate,
    /// where the model may not decline.
    pub fn take_only_choice(mut self) -> Self {
        self.take_only_choice = true;
        self
    }
}
