//! The one loop behind text, typed output, tool use and decisions. They differ only in their [`Goal`].

use std::sync::atomic::{AtomicBool, Ordering};

use super::before_turn::Skipped;
use super::clock::{Clock, unless_cancelled};
use super::round::{Round, RoundContext};
use super::toolbox::Toolbox;
use super::turn::{self, Reply, Setting, Taken, Visibility};
use super::{Cause, LoopError, OldDecision, StopReason, ToolLoop, Transcript, history};
use crate::Failure;
use crate::invocation::{Invocation, Meter, Overspent, Progress};
use crate::model::instructions::{leading_count, merge_leading};
use crate::model::{Message, Model, Request, ToolCall, ToolChoice, no_answer};
use crate::schema::{self, ToolDefinition};

/// For a decision that is given tools.
pub(crate) const NO_TOOLS: &str = "a decision cannot have tools, and its loop or that loop's `before_turn` gives it some; \
    declare them with `#[tool]` in the machine's trait, and offer them in `match model!(..)`";

/// What ends a loop.
pub(crate) trait Goal: Send {
    type Output: Send;

    /// Whether a reply that was cut off is one more bad attempt, as when a model rambles instead of choosing.
    const RETRIES_TRUNCATED: bool = true;

    /// Whether text can reach the goal without being parsed, so that what is no answer must be told from it.
    const TAKES_WORDS: bool = true;

    /// Whether the loop may have ordinary tools.
    const TAKES_TOOLS: bool = true;

    /// The tools, beside the ordinary ones, by which the model ends the loop.
    fn endings(&self) -> &[ToolDefinition] {
        &[]
    }

    fn tool_choice(&self) -> ToolChoice {
        ToolChoice::Auto
    }

    /// The shape that a reply in text must have.
    fn shape(&self) -> Option<&ToolDefinition> {
        None
    }

    /// What to add to the system message.
    fn instructions(&self) -> Option<String> {
        None
    }

    fn judge(
        &mut self,
        reply: &Message,
        toolbox: &Toolbox,
    ) -> impl Future<Output = Verdict<Self::Output>> + Send;
}

pub(crate) enum Verdict<T> {
    /// Run the calls, and go on.
    Work,
    Reached(T),
    /// Explain this, and ask again.
    Rejected(Failure),
}

/// The goal of a plain loop: a reply that calls nothing.
pub(super) struct Words;

impl Goal for Words {
    type Output = ();

    /// Here the words are the answer, and the caller may have shown them already.
    const RETRIES_TRUNCATED: bool = false;

    async fn judge(&mut self, reply: &Message, _: &Toolbox) -> Verdict<()> {
        if reply.calls().is_empty() {
            Verdict::Reached(())
        } else {
            Verdict::Work
        }
    }
}

/// The one call of a reply. Some models write it twice, which is still one choice.
pub(crate) fn sole_call(reply: &Message) -> Option<&ToolCall> {
    let (first, others) = reply.calls().split_first()?;
    let arguments = std::cell::LazyCell::new(|| schema::arguments(&first.arguments));
    others
        .iter()
        .all(|other| other.name == first.name && schema::arguments(&other.arguments) == *arguments)
        .then_some(first)
}

/// An end short of the goal.
enum End {
    Stop(StopReason),
    Fail(Cause),
}

impl From<StopReason> for End {
    fn from(reason: StopReason) -> Self {
        match reason {
            // These limits were not reached: they cannot be kept, and that must not be mistaken for an ordinary stop.
            StopReason::Budget(unkept @ (Overspent::Unpriced { .. } | Overspent::Unmetered)) => {
                unkept.to_string().into()
            }
            reason => Self::Stop(reason),
        }
    }
}

impl From<String> for End {
    fn from(problem: String) -> Self {
        Self::Fail(Cause::Setup(problem))
    }
}

pub(super) struct Session<'a, G, M> {
    pub(super) settings: &'a ToolLoop,
    pub(super) goal: G,
    model: &'a M,
    pub(super) scope: Invocation,
    clock: Clock,
    pub(super) toolbox: Toolbox,
    system: Option<Message>,
    pub(super) transcript: Transcript,
    /// Rejections since this session began, so that going on from a failure gets its attempts again.
    rejections: u32,
    /// The scope of the last turn, if observers may have been shown its text.
    streamed: Option<Invocation>,
    /// Whether the last turn was recorded in stored format 1.
    is_format_1: bool,
    /// The last turn's messages and reply, if a journal must be told what `before_turn` changed in them.
    earlier: Vec<Message>,
}

impl ToolLoop {
    pub(crate) async fn run_to_goal<G: Goal>(
        &self,
        goal: G,
        model: &impl Model,
        transcript: Transcript,
        mut scope: Invocation,
    ) -> Result<(G::Output, Transcript), LoopError> {
        let meter = Meter::new(self.budget.clone(), transcript.spend);
        let system = match (&self.system, goal.instructions()) {
            (system, None) => system.clone(),
            (None, Some(more)) => Some(Message::system(more)),
            (Some(system), Some(more)) => {
                Some(Message::system(format!("{}\n\n{more}", system.text())))
            }
        };
        let clock = Clock(scope.time(self.deadline));
        let mut session = Session {
            settings: self,
            goal,
            model,
            scope: scope.metered(meter.clone()),
            clock,
            toolbox: Toolbox::default(),
            system,
            transcript,
            rejections: 0,
            streamed: None,
            is_format_1: false,
            earlier: Vec::new(),
        };
        // Boxed, or the futures of actors and tools that nest loops would outgrow the stack.
        let ended = Box::pin(session.run()).await;
        let mut transcript = Transcript {
            spend: meter.spent(),
            ..session.transcript
        };
        let (stop, ended) = match ended {
            Ok(output) => (StopReason::Completed, Ok(output)),
            Err(End::Stop(reason)) => (reason, Err(Cause::Stopped)),
            Err(End::Fail(cause)) => (StopReason::Failed, Err(cause)),
        };
        transcript.stop = stop;
        match ended {
            Ok(output) => Ok((output, transcript)),
            Err(cause) => Err(LoopError {
                cause,
                transcript: Box::new(transcript),
            }),
        }
    }
}

impl<G: Goal, M: Model> Session<'_, G, M> {
    async fn run(&mut self) -> Result<G::Output, End> {
        self.transcript.retry_cut_turn();
        history::repair(&mut self.transcript.messages);
        // Only a pause continues a task. In a chat, the same look-up for three questions is no sign of being stuck.
        if self.transcript.paused.is_none() {
            (self.transcript.rounds, self.transcript.repeats) = Default::default();
        }
        let shape = self
            .goal
            .shape()
            .map(|shape| self.settings.shape(shape))
            .transpose()?;
        let mut first = true;
        loop {
            let skipped = self.prepare().await?;
            if !G::TAKES_TOOLS && !self.toolbox.is_empty() {
                return Err(NO_TOOLS.to_owned().into());
            }
            if let Some(round) = self.transcript.paused.clone() {
                self.play(round, skipped).await?;
                continue;
            }
            let Some((reply, is_current)) = self
                .turn(shape.as_ref(), std::mem::take(&mut first))
                .await?
            else {
                continue;
            };
            if !G::TAKES_TOOLS && !is_current && self.replay_old_round(&reply) {
                continue;
            }
            let verdict = unless_cancelled(&self.scope, self.goal.judge(&reply, &self.toolbox))
                .await
                .map_err(|by| self.unfinished(reply.text(), true, by.into()))?;
            let verdict = match verdict {
                Verdict::Reached(_) if G::TAKES_WORDS && is_current => {
                    no_answer(&reply, &self.toolbox.definitions).map_or(verdict, Verdict::Rejected)
                }
                verdict => verdict,
            };
            self.transcript.messages.push(reply.clone());
            if !matches!(verdict, Verdict::Rejected(_)) {
                self.transcript.add_text(reply.text());
            }
            match verdict {
                Verdict::Reached(output) => {
                    history::answer_all(&mut self.transcript.messages, &reply, history::ACCEPTED);
                    return Ok(output);
                }
                Verdict::Rejected(problem) => self.reject(Some(&reply), problem)?,
                Verdict::Work if self.transcript.rounds >= self.settings.max_rounds => {
                    let text = history::failure_text(
                        &StopReason::MaxRounds.failure("the call was not run"),
                    );
                    history::answer_all(&mut self.transcript.messages, &reply, &text);
                    return Err(StopReason::MaxRounds.into());
                }
                Verdict::Work => {
                    self.transcript.rounds += 1;
                    self.play(Round::new(reply), skipped).await?;
                }
            }
        }
    }

    /// `None` is a reply that the server itself refused or cut off, and that has been explained to the model.
    ///
    /// A reply comes with `false` if it was recorded in stored format 1, when an empty one passed as an answer.
    async fn turn(
        &mut self,
        shape: Option<&ToolDefinition>,
        first: bool,
    ) -> Result<Option<(Message, bool)>, End> {
        let transcript = &mut self.transcript;
        // Moving the history's pointers up by one is far cheaper than a second list of them.
        let lead = usize::from(self.system.is_some());
        transcript.messages.splice(..0, self.system.clone());
        // Many chat templates take only one system message.
        let merged = (leading_count(&transcript.messages) > 1).then(|| {
            let mut merged = transcript.messages.clone();
            merge_leading(&mut merged);
            merged
        });
        let tools = &self.toolbox.definitions;
        let tool_choice = if tools.is_empty() {
            ToolChoice::Auto
        } else {
            self.goal.tool_choice()
        };
        let request = Request {
            tools,
            tool_choice,
            output: shape,
            ..Request::new(merged.as_ref().unwrap_or(&transcript.messages))
        };
        // Later turns follow from the first and from recorded sub-steps, so only the first has input of its own.
        let input = if first {
            &transcript.messages[lead..]
        } else {
            &[]
        };
        let (model, attempt, clock) = (self.model, self.rejections + 1, &self.clock);
        let scope = self.scope.child(&(transcript.turns + 1).to_string());
        let has_hook = self.settings.before_turn.is_some();
        let setting = Setting {
            exact: true,
            tools: has_hook.then(|| self.toolbox.changed_names()).flatten(),
        };
        let asked = (request, &*self.earlier);
        let (turn, is_live) = (scope.clone(), &AtomicBool::new(false));
        let (Ok(taken) | Err(taken)) = scope
            .once(input, |scope| async move {
                is_live.store(true, Ordering::Relaxed);
                match turn::take(model, asked, (attempt, Visibility::Shown), clock, scope).await {
                    Ok(reply) => Ok(Taken { reply, setting }),
                    // Unrecorded, a replay would call the hook again, and might end with another history.
                    Err(turn::Unrecorded(reply)) if has_hook && reply.is_over_budget() => {
                        Ok(Taken { reply, setting })
                    }
                    Err(turn::Unrecorded(reply)) => Err(Taken { reply, setting }),
                }
            })
            .await;
        if has_hook && turn.records() {
            self.earlier = request.messages.to_vec();
            if let Reply::Whole(whole) = &taken.reply {
                self.earlier.push(whole.message.clone());
            }
        }
        transcript.messages.drain(..lead);

        let keeps = taken.setting.exact;
        self.is_format_1 = !keeps;
        self.streamed = (is_live.load(Ordering::Relaxed) && taken.reply.has_text()).then_some(turn);
        match taken.reply {
            Reply::Whole(turn) => {
                transcript.turns += 1;
                transcript.usage += turn.usage.unwrap_or_default();
                Ok(Some((turn.message, keeps)))
            }
            Reply::Failed { error, text } => {
                transcript.usage += error.usage.as_deref().copied().unwrap_or_default();
                let Some(problem) = history::bad_reply(&error, G::RETRIES_TRUNCATED) else {
                    return Err(self.unfinished(&text, keeps, End::Fail(Cause::Model(error))));
                };
                transcript.turns += 1;
                self.reject(None, problem).map(|()| None)
            }
            Reply::Interrupted { by, text } => Err(self.unfinished(&text, keeps, by.into())),
        }
    }

    /// Answers the calls of a decision of release 0.1.0 from its records, if `reply` ran tools.
    fn replay_old_round(&mut self, reply: &Message) -> bool {
        let (scope, transcript) = (&self.scope, &mut self.transcript);
        let (key, recall) = (scope.key(), &|key: &str| scope.backend()?.recall(key));
        let limit = self.settings.max_result_bytes;
        let Some(calls) = OldDecision { key, recall }.round(transcript.turns, reply, limit) else {
            return false;
        };
        transcript.add_text(reply.text());
        transcript.messages.push(reply.clone());
        for (call, answer) in calls {
            transcript.calls.push(call);
            transcript.messages.push(answer);
        }
        true
    }

    /// Keeps what had arrived of a turn that did not end.
    fn unfinished(&mut self, text: &str, in_history: bool, end: End) -> End {
        if !text.is_empty() {
            self.transcript.add_text(text);
        }
        if in_history {
            self.transcript.keep_cut_text(text);
        }
        end
    }

    /// Settles the calls of a new round, or of the one that the transcript is paused in.
    async fn play(&mut self, round: Round, skipped: Option<Skipped>) -> Result<(), End> {
        let (turn, is_paused) = (self.transcript.turns, self.transcript.paused.is_some());
        let skipped = skipped.filter(|_| round.needs_tools(&self.scope, turn, is_paused));
        let added = self.late_additions(skipped).await?;
        let later = match self.transcript.paused.take() {
            Some(_) => round.reopen(&mut self.transcript),
            None => Vec::new(),
        };
        let context = RoundContext {
            toolbox: &self.toolbox,
            clock: &self.clock,
            scope: &self.scope,
            turn,
            has_hook: self.settings.before_turn.is_some(),
            is_format_1: self.is_format_1,
        };
        let limit = self.settings.max_result_bytes;
        let played = round.play(context, limit, &mut self.transcript).await;
        (self.transcript.messages).extend(later.into_iter().chain(added));
        Ok(played?)
    }

    /// Tells the model what was wrong, and fails if that was its last attempt.
    fn reject(&mut self, reply: Option<&Message>, problem: Failure) -> Result<(), End> {
        self.rejections += 1;
        let (attempt, answers) = history::reject(self.rejections, reply, problem);
        self.transcript.messages.extend(answers);
        if let Some(turn) = self.streamed.take() {
            turn.report(|| Progress::Void);
        }
        self.scope.report(|| Progress::Rejected(attempt.clone()));
        self.transcript.attempts.push(attempt);
        if self.rejections >= self.settings.attempts {
            return Err(End::Fail(Cause::Rejected));
        }
        Ok(())
    }
}
