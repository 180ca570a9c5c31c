//! The tool loop: ask the model, run the tools that it calls, and ask again until it answers.

mod before_turn;
mod call;
mod change;
mod clock;
mod engine;
pub(crate) mod estimate;
pub(crate) mod history;
mod retired;
mod round;
mod single;
mod stuck;
mod toolbox;
mod trace;
mod transcript;
mod turn;
mod typed;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

pub(crate) use engine::{Goal, NO_TOOLS, Verdict, sole_call};
pub(crate) use retired::OldDecision;
pub(crate) use round::AT_ONCE;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
pub(crate) use single::{TurnError, run_call, take_turn};
pub(crate) use stuck::Repeats;
pub(crate) use toolbox::Toolbox;
pub use transcript::{Cause, ExecutedCall, LoopError, StopReason, Transcript};
pub(crate) use turn::Visibility;

use crate::invocation::{Budget, Invocation};
use crate::model::{Message, Model};
use crate::tool::{Tool, ToolSet};

// The defaults, of a state's model too.
pub(crate) const MAX_ROUNDS: u32 = 32;
pub(crate) const ATTEMPTS: u32 = 3;
pub(crate) const MAX_RESULT_BYTES: usize = 64 * 1024;

type BeforeTurn = dyn Fn(&mut NextTurn<'_>) + Send + Sync;

/// Instructions, tools and limits. It holds no conversation, so one value serves many at once.
///
/// ```
/// use agent_core::model::{Scripted, Turn};
/// use agent_core::{Invocation, ToolLoop, tool};
///
/// /// Adds two numbers.
/// #[tool]
/// async fn add(a: f64, b: f64) -> f64 {
///     a + b
/// }
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), agent_core::Failure> {
/// let model = Scripted::new([Turn::call("add", r#"{"a": 2, "b": 3}"#), Turn::text("It is 5.")]);
/// let transcript = ToolLoop::new().tools(add()).run(&model, "What is 2 + 3?", &Invocation::new()).await?;
/// assert_eq!(transcript.text, "It is 5.");
/// assert_eq!(transcript.calls[0].outcome, Ok(5.0.into()));
/// # Ok(()) }
/// ```
#[derive(Clone)]
#[must_use]
pub struct ToolLoop {
    system: Option<Message>,
    tools: Vec<ToolSet>,
    max_rounds: u32,
    attempts: u32,
    max_result_bytes: usize,
    deadline: Option<Duration>,
    budget: Budget,
    strict: bool,
    before_turn: Option<Arc<BeforeTurn>>,
}

/// What [`ToolLoop::before_turn`] may change.
#[derive(Debug)]
#[non_exhaustive]
pub struct NextTurn<'a> {
    /// Counts from 1.
    pub number: u32,
    /// The history, without the loop's own system message. Changes last. An answer whose call
    /// was cut away is dropped, and a call whose answer was is given a placeholder.
    pub messages: &'a mut Vec<Message>,
    /// The tools for this turn alone.
    pub tools: &'a mut Vec<Tool>,
}

impl ToolLoop {
    /// A loop with no instructions and no tools.
    pub fn new() -> Self {
        Self {
            system: None,
            tools: Vec::new(),
            max_rounds: MAX_ROUNDS,
            attempts: ATTEMPTS,
            max_result_bytes: MAX_RESULT_BYTES,
            deadline: None,
            budget: Budget::new(),
            strict: false,
            before_turn: None,
        }
    }

    /// Sets the instructions. They lead each request, and are not part of the history that comes back.
    pub fn system(mut self, instructions: impl Into<String>) -> Self {
        self.system = Some(Message::system(instructions));
        self
    }

    /// Adds a tool, an array or `Vec` of tools, or a [`ToolSet`] that may change between turns.
    pub fn tools(mut self, tools: impl Into<ToolSet>) -> Self {
        self.tools.push(tools.into());
        self
    }

    /// Limits the rounds of tool calls, 32 by default. The model still gets to read the last round's results.
    pub fn max_rounds(mut self, rounds: u32) -> Self {
        self.max_rounds = rounds;
        self
    }

    /// Sets how many unusable replies end the loop, 3 by default. Each is explained to the model.
    pub fn attempts(mut self, attempts: u32) -> Self {
        self.attempts = attempts;
        self
    }

    /// Limits how much of one result the model reads, 64 KiB by default. A longer one keeps its head and its
    /// tail, and the model is told of the cut.
    pub fn max_result_bytes(mut self, bytes: usize) -> Self {
        self.max_result_bytes = bytes;
        self
    }

    /// Stops the loop after this long, even inside a model turn or a tool. Waiting for the host does not count.
    pub fn deadline(mut self, after: Duration) -> Self {
        self.deadline = Some(after);
        self
    }

    /// Limits what one conversation spends, over pauses too. The invocation's budget holds as well.
    pub fn budget(mut self, budget: Budget) -> Self {
        self.budget = budget;
        self
    }

    /// Asks the server to hold the model to the schemas. One that strict mode cannot express fails before any request.
    pub fn strict(mut self) -> Self {
        self.strict = true;
        self
    }

    /// Calls `hook` before each turn, to trim the history, add to it or change the tools.
    ///
    /// A durable run records its changes to the history, and replays a finished turn without calling it.
    pub fn before_turn(mut self, hook: impl Fn(&mut NextTurn<'_>) + Send + Sync + 'static) -> Self {
        self.before_turn = Some(Arc::new(hook));
        self
    }

    /// Runs until the model answers in words, or something in [`StopReason`] happens.
    ///
    /// `start` is a user's text, a message, a list of messages, or a transcript to continue.
    pub async fn run(
        &self,
        model: &impl Model,
        start: impl Into<Transcript>,
        call: &Invocation,
    ) -> Result<Transcript, LoopError> {
        match self
            .run_to_goal(engine::Words, model, start.into(), call.child("loop"))
            .await
        {
            Ok(((), transcript)) => Ok(transcript),
            Err(LoopError {
                cause: Cause::Stopped,
                transcript,
            }) => Ok(*transcript),
            Err(error) => Err(error),
        }
    }

    /// Runs until the model gives a `T`, and asks again with the error when a reply does not fit.
    ///
    /// Any other end, a pause too, is an error that holds the transcript.
    pub async fn run_typed<T: DeserializeOwned + JsonSchema + Send>(
        &self,
        model: &impl Model,
        start: impl Into<Transcript>,
        call: &Invocation,
    ) -> Result<(T, Transcript), LoopError> {
        self.run_to_goal(
            typed::Typed::new(self.may_have_tools()),
            model,
            start.into(),
            call.child("loop"),
        )
        .await
    }

    pub(crate) fn may_have_tools(&self) -> bool {
        self.before_turn.is_some() || self.has_tools()
    }

    pub(crate) fn has_tools(&self) -> bool {
        self.tools.iter().any(|set| !set.current().is_empty())
    }
}

impl Default for ToolLoop {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for ToolLoop {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("ToolLoop")
            .field("tools", &self.tools)
            .finish_non_exhaustive()
    }
}
