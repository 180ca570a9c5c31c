//! What can happen next to a machine, and each such thing as an input.

use std::panic::{AssertUnwindSafe, catch_unwind};

use agent_chart::{EventId, ResultPattern, StateId, Trigger, WaitKind};

use super::explorer::Explorer;
use super::graph::Choice;
use super::moment::Moment;
use super::report::ExploreError;
use super::samples::About;
use crate::failure::panic_message;
use crate::invocation::Answer;
use crate::machine::agent::{Ended, ModelInput, ModelWork, Offered, Replied, TurnWork};
use crate::machine::{Event, Input, Persist, Poison, WorkId};

/// Why the choices cannot be listed.
pub(super) enum Obstacle {
    Samples(ExploreError),
    /// A model's instructions or settings panicked.
    Panic(Poison),
}

impl From<ExploreError> for Obstacle {
    fn from(error: ExploreError) -> Self {
        Obstacle::Samples(error)
    }
}

fn has_arm<M: Persist>(state: StateId, trigger: Trigger) -> bool {
    let chart = M::chart();
    chart.arms[chart.arms_of(state)]
        .iter()
        .any(|arm| arm.trigger == trigger)
}

impl<M: Persist> Explorer<'_, M> {
    pub(super) fn list_choices(
        &self,
        moment: &Moment<M>,
        choices: &mut Vec<Choice>,
    ) -> Result<(), Obstacle> {
        choices.clear();
        self.list_events(moment, choices)?;
        self.list_waits(moment, choices)?;
        for id in moment
            .machine
            .model_work()
            .filter(|&id| !moment.is_held(id))
        {
            let work = catch_unwind(AssertUnwindSafe(|| moment.describe(id)));
            let work =
                work.map_err(|panic| Obstacle::Panic(Poison::Panicked(panic_message(&*panic))))?;
            let (Some(work), Some(at)) = (work, moment.machine.model_state(id)) else {
                continue;
            };
            let state = at as u32;
            match work {
                ModelWork::Turn(turn) => self.list_replies(at, &turn, choices)?,
                ModelWork::Ask { .. } => {
                    choices
                        .extend([true, false].map(|approves| Choice::Answer { state, approves }));
                }
                ModelWork::Call(call) => {
                    let tool = call.tool.unwrap_or_default();
                    let samples = 0..self.tool_results[tool].len() as u32;
                    if samples.is_empty() {
                        return Err(ExploreError::NoResults(&M::chart().tools[tool].name).into());
                    }
                    choices.extend(samples.map(|sample| Choice::Returned { state, sample }));
                    let runs_once = moment.machine.call_marks(id) == Some((false, false));
                    choices.extend(runs_once.then_some(Choice::UnknownCall { state }));
                }
            }
        }
        Ok(())
    }

    fn list_events(
        &self,
        moment: &Moment<M>,
        choices: &mut Vec<Choice>,
    ) -> Result<(), ExploreError> {
        for &id in &self.unsampled {
            if moment
                .as_of_now()
                .accepted_events()
                .any(|it| it == M::Event::TYPES[id])
            {
                return Err(ExploreError::NoEvents(&M::chart().events[id].name));
            }
        }
        for ((event, _), sample) in self.events.iter().zip(0..) {
            let choice = Choice::Event { sample };
            let is_taken = match event.seen() {
                None => moment.as_of_now().can(event),
                Some(_) => self
                    .input(moment, choice)
                    .is_some_and(|it| moment.takes(it)),
            };
            if is_taken && (self.is_hostile || !Self::is_offered_to_a_model(moment, event.index()))
            {
                choices.push(choice);
            }
        }
        Ok(())
    }

    /// Whether an active `model!` has `event` among its tools, and so sends it in a turn.
    fn is_offered_to_a_model(moment: &Moment<M>, event: EventId) -> bool {
        let chart = M::chart();
        M::TABLE.models && !chart.events[event].host && {
            let models = moment
                .machine
                .active()
                .into_iter()
                .filter(|&at| chart.agent(at).is_some());
            let mut in_sight = models.flat_map(|at| chart.in_sight_of_model(at));
            in_sight.any(|at| has_arm::<M>(at, Trigger::Event(event)))
        }
    }

    fn list_waits(
        &self,
        moment: &Moment<M>,
        choices: &mut Vec<Choice>,
    ) -> Result<(), ExploreError> {
        let chart = M::chart();
        for work in moment.machine.pending() {
            let wait = work.wait as u32;
            match chart.waits[work.wait].kind {
                WaitKind::Actor(actor) if self.results[actor].is_empty() => {
                    return Err(ExploreError::NoResults(&chart.actors[actor].name));
                }
                WaitKind::Actor(actor) => {
                    let samples = 0..self.results[actor].len() as u32;
                    choices.extend(samples.map(|sample| Choice::Result { wait, sample }));
                    let runs_once = has_arm::<M>(
                        work.state,
                        Trigger::Actor(work.wait, ResultPattern::Unknown),
                    );
                    choices.extend(runs_once.then_some(Choice::UnknownResult { wait }));
                }
                WaitKind::Timer(_) if moment.ahead_of(work).next().is_none() => {
                    choices.push(Choice::Timer { wait });
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn list_replies(
        &self,
        at: StateId,
        turn: &TurnWork,
        choices: &mut Vec<Choice>,
    ) -> Result<(), ExploreError> {
        let (chart, state) = (M::chart(), at as u32);
        let mut open = Vec::from_iter(turn.takes_words.then_some(About::Words));
        for (offered, _) in turn.tools.iter().filter(|it| it.1) {
            let id_in = |all: &[(usize, _)], wanted| {
                Some(all.iter().find(|it| std::ptr::eq(&it.1, wanted))?.0)
            };
            let about = match *offered {
                Offered::Group(tool) => Some(About::Tool(tool)),
                Offered::Tool(definition) => (id_in(M::tool_definitions(), definition)
                    .map(About::Tool))
                .or_else(|| id_in(M::Event::tool_table(), definition).map(About::Event)),
            };
            match about.filter(|&about| self.replies.iter().all(|it| it.about != about)) {
                Some(About::Tool(tool)) => {
                    return Err(ExploreError::NoCalls(&chart.tools[tool].name));
                }
                Some(About::Event(event)) => {
                    return Err(ExploreError::NoEvents(&chart.events[event].name));
                }
                _ => open.extend(about),
            }
        }
        let replies = self.replies.iter().zip(0..);
        let replies = replies.filter(|(reply, _)| self.is_hostile || open.contains(&reply.about));
        choices.extend(replies.map(|(_, sample)| Choice::Turn { state, sample }));
        if has_arm::<M>(at, Trigger::Failed) {
            let samples = 0..self.failures.len() as u32;
            choices.extend(samples.map(|sample| Choice::Failure { state, sample }));
        }
        Ok(())
    }

    /// The input for a choice, if the machine is waiting for such a thing.
    pub(super) fn input(&self, moment: &Moment<M>, choice: Choice) -> Option<Input<M>> {
        let work = |wait| {
            moment
                .machine
                .pending()
                .iter()
                .find(|work| work.wait == wait as usize)
        };
        match choice {
            Choice::Event { sample } => {
                let (event, payload) = &self.events[sample as usize];
                M::Event::build(event.index(), payload)
                    .ok()
                    .map(Input::Event)
            }
            Choice::Timer { wait } => {
                let timer = work(wait).filter(|it| moment.ahead_of(it).next().is_none())?;
                Some(Input::Timer(timer.id))
            }
            Choice::Result { wait, sample } => {
                let WaitKind::Actor(actor) = M::chart().waits[wait as usize].kind else {
                    return None;
                };
                let reply = M::load_reply(actor, &self.results[actor][sample as usize]);
                Some(Input::Reply(work(wait)?.id, reply.ok()?))
            }
            Choice::UnknownResult { wait } => Some(Input::Unknown(work(wait)?.id)),
            Choice::UnknownCall { .. } => Some(Input::Unknown(moment.work_of(choice.model()?)?)),
            _ => {
                let id = moment.work_of(choice.model()?)?;
                Some(Input::Model(
                    id,
                    Box::new(self.model_input(moment, id, choice)?),
                ))
            }
        }
    }

    fn model_input(&self, moment: &Moment<M>, id: WorkId, choice: Choice) -> Option<ModelInput> {
        Some(match (choice, moment.describe(id)?) {
            (Choice::Turn { sample, .. }, ModelWork::Turn(turn)) => {
                let reply = &self.replies[sample as usize];
                ModelInput::Turn(Replied {
                    seen: moment.lines_seen(id)?,
                    instructions: turn.instructions,
                    message: Some(reply.message.clone()),
                    problem: None,
                    listed: Vec::from_iter(reply.listed.clone().map(Some)),
                })
            }
            (Choice::Failure { sample, .. }, ModelWork::Turn(_)) => ModelInput::Failed {
                seen: moment.lines_seen(id)?,
                error: self.failures[sample as usize].clone(),
            },
            (Choice::Answer { approves: true, .. }, _) => ModelInput::Answer(Answer::Approve),
            (Choice::Answer { .. }, _) => ModelInput::Answer(Answer::Deny("No.".to_owned())),
            (Choice::Returned { sample, .. }, ModelWork::Call(call)) => {
                let returned = self.tool_results[call.tool?].get(sample as usize)?;
                ModelInput::Ended(Ended::Returned(returned.clone()))
            }
            _ => return None,
        })
    }
}
