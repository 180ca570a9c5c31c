//! The work of `model!`, as part of the stepper.
//!
//! Each active `model!` has an [`Agent`]: a small machine of its own that goes from a turn to that
//! turn's calls and back. A turn, a request to the host and a call each get a [`WorkId`], and how
//! each ends is an [`Input`](super::Input). So the model's work is saved, committed and replayed
//! with the rest of the machine, and only leaving its state ends it.

mod declared;
#[cfg(feature = "testing")]
mod explored;
mod input;
mod offer;
mod round;
mod saved;
#[cfg(feature = "ag-ui")]
pub(crate) mod speaker;
mod turn;
mod work;

use std::time::SystemTime;

use agent_chart::{ArmId, ROOT, StateId, Trigger};
pub use declared::*;
pub(crate) use input::{CallPolicy, Ended, Listed, Replied, Streamed};
pub use input::{ModelInput, Returned};
use offer::ModelView;
use round::Round;
pub(crate) use saved::visits_in;
use serde::{Deserialize, Serialize};
pub(crate) use work::{CallWork, ModelWork, Offered, TurnWork};

use super::definition::{ActionInput, Definition, Parts};
use super::event::Event;
use super::select::{Selection, any_active};
use super::stepper::{SETTLE_LIMIT, Stepper, To, Trace, Unsettled};
use super::work::WorkId;
use crate::conversation::{Kind, Place};
use crate::invocation::Progress;
use crate::model::Message;
use crate::tool_loop::{Repeats, StopReason};

/// What a model reads after a reply of its own that did not end.
const CUT_OFF: &str = "[Your last reply was interrupted there.]";

/// The models of the active states.
#[derive(Clone, Default)]
pub(super) struct Agents {
    /// In the order of their states.
    active: Vec<Agent>,
    news: News,
}

/// What the last step has for the driver.
#[derive(Clone, Default)]
pub(crate) struct News {
    /// For observers, each with the state and the work that it is about.
    pub progress: Vec<(StateId, WorkId, Progress)>,
    /// The turns whose streamed text is now in a conversation.
    pub kept: Vec<WorkId>,
    /// Turns that must not begin until the host resumes, since their model has failed with no arm for that.
    pub failures: Vec<(WorkId, Failure)>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
struct Agent {
    #[serde(skip)]
    state: StateId,
    /// Its conversation, as it last saw that.
    #[serde(skip)]
    place: Option<Place>,
    /// What has arrived of the turn that is under way.
    #[serde(skip)]
    streamed: Option<Streamed>,
    /// The conversation, where the state names none.
    #[serde(skip_serializing_if = "is_default")]
    own: Conversation,
    #[serde(skip_serializing_if = "Activity::is_idle")]
    activity: Activity,
    #[serde(skip_serializing_if = "is_default")]
    tally: Tally,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Activity {
    #[default]
    Idle,
    Turn(WorkId),
    Round(Round),
    /// A `failed!` arm has stayed, so the model waits for the next message.
    Halted,
    /// Within a step: the model cannot go on, and the machine has yet to hear of it.
    Failing(Failure),
}

impl Activity {
    fn is_idle(&self) -> bool {
        matches!(self, Activity::Idle)
    }
}

/// What counts toward the limits, since a user last spoke.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Tally {
    #[serde(skip_serializing_if = "is_default")]
    rounds: u32,
    /// Replies in a row that were rejected.
    #[serde(skip_serializing_if = "is_default")]
    rejections: u32,
    #[serde(skip_serializing_if = "is_default")]
    repeats: Repeats,
}

/// What an agent needs of the stepper.
enum Next<M: Definition> {
    Nothing,
    /// It has added to its conversation, which eventless arms may look at.
    Settle,
    Take(ArmId, Option<M::Reply>),
    Send(M::Event),
}

/// An agent, taken out of the agenda, with mutable access to the machine.
struct AgentContext<'a, M: Definition> {
    agent: &'a mut Agent,
    parts: &'a mut Parts<M>,
    news: &'a mut News,
    /// The offers whose calls it has started.
    taken: Vec<ArmId>,
}

impl<M: Definition> Parts<M> {
    fn agents(&self) -> &[Agent] {
        self.agenda.agents.as_ref().map_or(&[], |it| &it.active)
    }

    fn view(&self, state: StateId, now: Option<SystemTime>) -> ModelView<'_, M> {
        match &self.state {
            Some(states) => ModelView::new(&self.context, states, state, now),
            None => unreachable!("a poisoned machine has no agents"),
        }
    }

    /// Has the agent of `state`, if there is one, do `work`.
    fn with_agent_context<T>(
        &mut self,
        state: StateId,
        work: impl FnOnce(&mut AgentContext<'_, M>) -> T,
    ) -> Option<T> {
        let at = self
            .agents()
            .iter()
            .position(|agent| agent.state == state)?;
        let mut agents = self.agenda.agents.take()?;
        let done = work(&mut AgentContext {
            agent: &mut agents.active[at],
            parts: self,
            news: &mut agents.news,
            taken: Vec::new(),
        });
        self.agenda.agents = Some(agents);
        Some(done)
    }

    /// Gives each active `model!` an agent, and says which states have one.
    fn create_agents(&mut self) -> Vec<StateId> {
        let mut states = Vec::new();
        if let Some(active) = &self.state {
            any_active::<M>(active, |at| {
                states.extend(M::chart().agent(at).map(|_| at));
                false
            });
        }
        for &state in &states {
            let active = &mut self.agenda.agents.get_or_insert_default().active;
            if let Err(at) = active.binary_search_by_key(&state, |agent| agent.state) {
                active.reserve_exact(1);
                active.insert(
                    at,
                    Agent {
                        state,
                        ..Agent::default()
                    },
                );
            }
        }
        states
    }

    /// Ends the work of the model of `state`, which is being left.
    pub(super) fn end_agent(&mut self, state: StateId) {
        self.with_agent_context(state, |agent_context| {
            agent_context.look_at_conversation();
            agent_context.interrupt(true);
        });
        if let Some(agents) = &mut self.agenda.agents {
            agents.active.retain(|agent| agent.state != state);
        }
    }
}

impl<M: Definition, T: Trace> Stepper<'_, M, T> {
    /// Lets each model do what it can, now that the machine has settled.
    pub(super) fn advance_agents<S: Selection>(&mut self) -> Result<(), Unsettled> {
        'moved: for _ in 0..=SETTLE_LIMIT {
            for state in self.parts.create_agents() {
                if self.with_agent::<S>(state, |agent_context| agent_context.proceed())? {
                    continue 'moved;
                }
            }
            return Ok(());
        }
        Err(Unsettled(
            self.parts.agents().first().map_or(ROOT, |it| it.state),
        ))
    }

    /// Does what `work` asks for, and says whether that was anything.
    fn with_agent<S: Selection>(
        &mut self,
        state: StateId,
        work: impl FnOnce(&mut AgentContext<'_, M>) -> Next<M>,
    ) -> Result<bool, Unsettled> {
        let worked = |agent_context: &mut AgentContext<'_, M>| {
            (
                work(agent_context),
                std::mem::take(&mut agent_context.taken),
            )
        };
        let Some((next, taken)) = self.parts.with_agent_context(state, worked) else {
            return Ok(false);
        };
        taken
            .into_iter()
            .for_each(|arm| self.trace.note(super::Move::Take(arm)));
        match next {
            Next::Nothing => return Ok(false),
            Next::Settle => self.take_and_settle::<S>(
                &[],
                ActionInput {
                    event: None,
                    reply: None,
                },
            )?,
            Next::Take(arm, reply) => {
                self.take_and_settle::<S>(&[arm], ActionInput { event: None, reply })?
            }
            Next::Send(event) => {
                let top = M::chart().quarantine_of(state).unwrap_or(ROOT);
                self.fire::<S>(event.index(), Some(event), To::Within(top));
                self.settle::<S>()?;
            }
        }
        Ok(true)
    }
}

impl<M: Definition> AgentContext<'_, M> {
    fn view(&self) -> ModelView<'_, M> {
        self.parts.view(self.agent.state, self.parts.agenda.now)
    }

    fn conversation(&self) -> &Conversation {
        self.view().conversation().unwrap_or(&self.agent.own)
    }

    /// Adds a line of the agent's own.
    fn insert(&mut self, at: usize, message: Message, kind: Kind) {
        let (context, state) = (&mut self.parts.context, self.parts.state.as_mut());
        let named = state.and_then(|state| M::conversation_mut(context, state, self.agent.state));
        let conversation = named.unwrap_or(&mut self.agent.own);
        conversation.insert(at, message, kind);
        self.agent.place = Some(conversation.place());
    }

    fn tell(&mut self, about: WorkId, progress: Progress) {
        self.news.progress.push((self.agent.state, about, progress));
    }

    /// Notices what arms have done to the conversation.
    fn look_at_conversation(&mut self) {
        let conversation = self.conversation();
        let (now, before) = (conversation.place(), self.agent.place);
        match before {
            Some(before) if !conversation.continues(before) => {
                self.interrupt(false);
                self.agent.tally = Tally::default();
            }
            Some(before) if now.size > before.size => {
                if conversation.has_user_from(before.size) {
                    self.agent.tally = Tally::default();
                }
                if let Activity::Halted = self.agent.activity {
                    self.agent.activity = Activity::Idle;
                }
            }
            _ => {}
        }
        self.agent.place = Some(now);
    }

    /// Ends whatever is under way, and writes what is known of it if the conversation `is_reachable`.
    fn interrupt(&mut self, is_reachable: bool) {
        match (
            std::mem::take(&mut self.agent.activity),
            self.agent.streamed.take(),
        ) {
            (Activity::Turn(turn), Some(Streamed { seen, text }))
                if is_reachable && !text.trim().is_empty() =>
            {
                self.insert(seen, Message::assistant(text), Kind::Said);
                self.insert(seen + 1, Message::user(CUT_OFF), Kind::Aside);
                self.news.kept.push(turn);
            }
            (Activity::Round(round), _) => self.close(round, is_reachable),
            _ => {}
        }
    }

    /// Takes the agent as far as it can go without the stepper.
    fn proceed(&mut self) -> Next<M> {
        self.look_at_conversation();
        let mut failure = None;
        match std::mem::take(&mut self.agent.activity) {
            Activity::Idle => {}
            Activity::Round(round) => match self.play(round) {
                Next::Nothing if !matches!(self.agent.activity, Activity::Round(_)) => {
                    return self.proceed();
                }
                next => return next,
            },
            Activity::Failing(error) => {
                self.agent.tally = Tally::default();
                let error_for_arm = M::failed(error.clone());
                if let Some(arm) = self.view().select(Trigger::Failed, Some(&error_for_arm)) {
                    self.agent.activity = Activity::Halted;
                    return Next::Take(arm, Some(error_for_arm));
                }
                failure = Some(error);
            }
            waiting => {
                self.agent.activity = waiting;
                return Next::Nothing;
            }
        }
        if self.wants_a_turn() {
            let turn = self.parts.agenda.next_id();
            self.agent.activity = Activity::Turn(turn);
            self.news
                .failures
                .extend(failure.map(|failure| (turn, failure)));
        }
        Next::Nothing
    }

    fn wants_a_turn(&self) -> bool {
        let (view, conversation) = (self.view(), self.conversation());
        let has_yet_to_begin = view.conversation().is_none() && conversation.last().is_none();
        (has_yet_to_begin || conversation.is_unanswered()) && view.has_a_choice()
    }

    fn give_up(&mut self, reason: &StopReason) {
        self.agent.activity = Activity::Failing(reason.failure("the model gave no answer"));
    }
}
