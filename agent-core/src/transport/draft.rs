//! A turn while it arrives.

use serde_json::{Map, Value};

use super::calls::Calls;
use super::failure::{Failure, Place, protocol};
use super::fields::{Field, string};
use super::history::echo;
use super::think::Split;
use crate::model::{Delta, ErrorKind, Message, Origin, Request, Turn, Usage, repair_calls};

/// The most items or blocks in a reply.
pub(crate) const MAX_PARTS: usize = 1_024;

/// Longer ids and names are not what they claim to be.
const MAX_LABEL_BYTES: usize = 256;

/// What one API's events add up to.
pub(crate) trait Reader: Send {
    /// Takes in one JSON object: an event, or a whole reply.
    fn take(&mut self, json: &str, place: Place, draft: &mut Draft) -> Result<(), Unreadable>;

    /// Completes the draft once nothing more will come, and gives the message's echo.
    fn finish(self: Box<Self>, draft: &mut Draft) -> Result<Map<String, Value>, Failure>;
}

pub(crate) enum Unreadable {
    Json(serde_json::Error),
    Failed(Failure),
}

impl From<serde_json::Error> for Unreadable {
    fn from(error: serde_json::Error) -> Self {
        Self::Json(error)
    }
}

impl From<Failure> for Unreadable {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

impl Unreadable {
    pub(super) fn into_failure(self) -> Failure {
        match self {
            Self::Json(error) => protocol(format!("its JSON does not parse ({error})")),
            Self::Failed(failure) => failure,
        }
    }
}

/// The part of a turn that is the same in every API.
#[derive(Default)]
pub(crate) struct Draft {
    /// All the text so far, with any `<think>` block.
    pub text: String,
    /// Reasoning that the caller has not been given yet.
    pub reasoning: String,
    pub calls: Calls,
    pub refusal: String,
    pub usage: Option<Usage>,
    pub origin: Origin,
    pub progress: Progress,
    /// Why the turn is of no use. It is read to its end all the same, for the token counts.
    pub spoiled: Option<Failure>,
    pub(super) split: Split,
    /// The caller has had text or reasoning, so the reply cannot be asked for again.
    pub(super) has_spoken: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Progress {
    /// Nothing of a turn has come.
    #[default]
    Nothing,
    Begun,
    /// The turn is whole, though its token counts may follow.
    Finished,
    /// Nothing more will come.
    Closed,
}

impl Draft {
    pub fn reach(&mut self, progress: Progress) {
        self.progress = self.progress.max(progress);
    }

    /// Keeps the first id and model name that the server gives.
    pub fn label(&mut self, id: Field<'_>, model: Field<'_>) {
        let origin = &mut self.origin;
        for (kept, field) in [
            (&mut origin.response_id, id),
            (&mut origin.response_model, model),
        ] {
            if kept.is_none() {
                *kept = string(field).ok().flatten().and_then(|text| label(&text));
            }
        }
    }

    /// Takes the server's reason for stopping.
    pub fn stop(&mut self, reason: &str) {
        self.reach(Progress::Finished);
        self.origin.finish_reason = label(reason);
        if self.spoiled.is_none() {
            self.spoiled = super::failure::of_finish_reason(reason);
        }
    }

    /// Takes the text from `length` on out of the answer.
    #[cfg_attr(not(feature = "openai"), expect(dead_code))]
    pub fn truncate(&mut self, length: usize) {
        self.text.truncate(length);
        self.split.truncate(length);
    }

    /// Hands the caller what is new.
    pub(super) async fn give(&mut self, request: &Request<'_>, has_ended: bool) {
        self.split.has_other_reasoning |= !self.reasoning.is_empty();
        let (thought, answer) = self.split.advance(&self.text, has_ended);
        if !(self.reasoning.is_empty() && thought.is_empty() && answer.is_empty()) {
            self.has_spoken |= request.stream || request.deltas.is_some();
            request.emit(Delta::Reasoning(&self.reasoning)).await;
            request.emit(Delta::Reasoning(thought)).await;
            request.emit(Delta::Text(answer)).await;
            self.reasoning.clear();
        }
        while request.deltas.is_some()
            && let Some(piece) = self.calls.next_piece()
        {
            request.emit(piece).await;
        }
    }

    pub(super) fn finish(
        &mut self,
        reader: Box<dyn Reader>,
        request: &Request<'_>,
    ) -> Result<Turn, Failure> {
        if let Some(failure) = self.spoiled.take() {
            return Err(failure);
        }
        let mut echo = reader.finish(self)?;
        let calls = std::mem::take(&mut self.calls).finish(request.messages);
        let mut text = std::mem::take(&mut self.text);
        // Models that think between calls need their thoughts back. Those before an answer are done with.
        let thought = text.get(self.split.thought.clone()).unwrap_or_default();
        if !calls.is_empty() && !thought.trim().is_empty() {
            echo.insert(echo::THINK.into(), thought.into());
        }
        text.drain(..self.split.answer_start);
        if !self.refusal.is_empty() && text.is_empty() && calls.is_empty() {
            let refusal = std::mem::take(&mut self.refusal);
            return Err(Failure::permanent(ErrorKind::ContentFilter, refusal));
        }
        let message = Message::assistant(text).with_calls(calls).with_echo(echo);
        Ok(Turn {
            message: repair_calls(message, request.tools),
            usage: self.usage,
        })
    }
}

fn label(text: &str) -> Option<String> {
    let is_one = (1..=MAX_LABEL_BYTES).contains(&text.len()) && !text.contains(char::is_control);
    is_one.then(|| text.into())
}
