//! Taking a model's reply: words, an event, or calls.

use agent_chart::Trigger;

use super::input::{ModelInput, Replied};
use super::round::Round;
use super::{Activity, AgentContext, Next};
use crate::Failure;
use crate::conversation::Kind;
use crate::invocation::Progress;
use crate::machine::{Definition, WorkId};
use crate::model::{Message, ToolCall};
use crate::tool_loop::{Repeats, StopReason, history, sole_call};

/// Why a turn has no effect, after "it was not taken" or the like.
pub(super) const UNSEEN: &str =
    "a new message came after you began; read it, and then decide again";

impl<M: Definition> AgentContext<'_, M> {
    /// Takes what became of the turn `id`.
    pub(super) fn end_turn(&mut self, id: WorkId, input: ModelInput) -> Next<M> {
        self.agent.activity = Activity::Idle;
        self.agent.streamed = None;
        let size = self.conversation().size();
        match input {
            ModelInput::Turn(replied) => return self.take_reply(id, replied),
            ModelInput::Summary { covers, text } => {
                let message = history::summary(&text);
                self.insert(size, message, Kind::Summary(covers.min(size) as u32));
                self.tell(id, Progress::Compacted { summary: text });
            }
            // The next turn answers a message that this one had not seen, and may fare better.
            ModelInput::Failed { seen, .. } if seen < size => {}
            ModelInput::Failed { error, .. } => self.agent.activity = Activity::Failing(error),
            ModelInput::Answer(_) | ModelInput::Ended(_) | ModelInput::Outdated => {}
        }
        Next::Settle
    }

    fn take_reply(&mut self, id: WorkId, replied: Replied) -> Next<M> {
        let size = self.conversation().size();
        let (mut at, is_current) = (replied.seen.min(size), replied.seen >= size);
        if let Some(instructions) = replied.instructions {
            self.insert(at, instructions, Kind::Instructions);
            at += 1;
        }
        let reply = match (replied.message, replied.problem) {
            (Some(reply), None) => reply,
            (reply, problem) => {
                let problem = problem.unwrap_or_else(|| Failure::new("empty", "it was empty"));
                return self.reject(id, at, reply, problem);
            }
        };
        let listed = |at: usize| replied.listed.get(at).and_then(Option::as_ref);
        let mut calls = reply.calls().iter().enumerate();
        let judged = if reply.calls().is_empty() {
            self.judge_words(&reply, is_current)
        } else if calls.any(|(at, call)| self.view().tool(call, listed(at)).is_some()) {
            self.accept(id, at, reply.clone());
            return self.begin_round(Round::new(id, at, &reply, replied.listed));
        } else {
            self.judge_event(&reply)
        };
        let next = match judged {
            Ok(next) => next,
            Err(problem) => return self.reject(id, at, Some(reply), problem),
        };
        self.accept(id, at, reply.clone());
        if let Some(call) = reply.calls().first() {
            let unseen = || {
                history::failure_text(&Failure::new(
                    "interrupted",
                    format!("it was not taken: {UNSEEN}"),
                ))
            };
            let text = if is_current {
                history::ACCEPTED.to_owned()
            } else {
                unseen()
            };
            self.answer_all(at + 1, &reply, &text, Kind::Said);
            self.count_event(call);
        } else if !is_current
            && (self.view().has_arms_for(Trigger::Said) || self.view().is_private())
        {
            let note = format!("[That reply was not taken as your last word: {UNSEEN}.]");
            self.insert(at + 1, Message::user(note), Kind::Aside);
        }
        if is_current { next } else { Next::Settle }
    }

    fn judge_words(&self, reply: &Message, is_current: bool) -> Result<Next<M>, Failure> {
        let (view, text) = (self.view(), M::said(reply.text().to_owned()));
        if !is_current && view.takes_words() {
            return Ok(Next::Settle);
        }
        // The text is the model's, so a guard that panics on it only refuses it.
        let selected = super::offer::catch_panic(|| {
            if let Some(arm) = view.select(Trigger::Said, Some(&text)) {
                return Ok(Some(arm));
            }
            match view.reason(Trigger::Said, &text) {
                Some(reason) => Err(Failure::new("refused", reason)),
                None if !view.is_private() => Ok(None),
                None if view.takes_words() => {
                    Err(Failure::new("refused", "it does not finish the task"))
                }
                None => Err(history::no_call(&view.listing())),
            }
        });
        Ok(selected?.map_or(Next::Settle, |arm| Next::Take(arm, Some(text))))
    }

    fn judge_event(&self, reply: &Message) -> Result<Next<M>, Failure> {
        let view = self.view();
        let call = sole_call(reply).ok_or_else(|| history::several_calls(&view.listing()))?;
        view.event(call).map(Next::Send)
    }

    fn accept(&mut self, id: WorkId, at: usize, reply: Message) {
        self.insert(at, reply, Kind::Said);
        self.agent.tally.rejections = 0;
        self.news.kept.push(id);
    }

    /// An event that stays is a round like any other, or a model could send it for ever.
    fn count_event(&mut self, call: &ToolCall) {
        let (max_rounds, tally) = (self.view().settings().max_rounds, &mut self.agent.tally);
        tally.rounds += 1;
        if tally.rounds > max_rounds {
            self.give_up(&StopReason::MaxRounds);
        } else if tally
            .repeats
            .is_stuck_after(Some(Repeats::fingerprint((&call.name, &call.arguments))))
        {
            self.give_up(&StopReason::Stuck);
        }
    }

    fn answer_all(&mut self, at: usize, reply: &Message, text: &str, kind: Kind) {
        for (call, at) in reply.calls().iter().zip(at..) {
            self.insert(at, Message::tool(&call.id, text), kind);
        }
    }

    /// Tells the model what was wrong, and fails if that was its last attempt.
    fn reject(
        &mut self,
        id: WorkId,
        at: usize,
        reply: Option<Message>,
        problem: Failure,
    ) -> Next<M> {
        self.agent.tally.rejections += 1;
        let (attempt, answers) =
            history::reject(self.agent.tally.rejections, reply.as_ref(), problem);
        // Servers refuse a blank message.
        let reply = reply.filter(|it| !it.text().trim().is_empty() || !it.calls().is_empty());
        for (message, at) in reply.into_iter().chain(answers).zip(at..) {
            self.insert(at, message, Kind::Aside);
        }
        if attempt.number >= self.view().settings().attempts {
            let message = format!(
                "the model gave no usable reply in {} attempts; the last: {}",
                attempt.number, attempt.problem
            );
            self.agent.activity = Activity::Failing(Failure::new("rejected", message));
        }
        self.tell(id, Progress::Rejected(attempt));
        Next::Settle
    }
}
