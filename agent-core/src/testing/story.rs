//! Plays a path again, to write down what happens on it.

use serde_json::Value;

use super::explorer::Explorer;
use super::graph::{Choice, Edge};
use super::moment::Moment;
use super::report::{Counterexample, ExploreError, Fault};
use crate::machine::agent::ModelWork;
use crate::machine::{Event, Persist};

/// One step of a path.
pub(super) struct NarratedStep {
    pub input: Value,
    pub words: String,
    /// The states that it led to.
    states: String,
}

impl<M: Persist> Explorer<'_, M> {
    pub(super) fn replay(&self, path: &[Edge]) -> (Moment<M>, Vec<NarratedStep>)
    where
        Moment<M>: Clone,
    {
        let (mut moment, mut steps) = (self.start.clone(), Vec::new());
        for edge in path {
            let Some(input) = self.input(&moment, edge.choice) else {
                break;
            };
            let json = input.to_json().unwrap_or_default();
            let words = self.tell(&moment, edge.choice, &json);
            // A step that fails leaves the machine poisoned, which is what the story then shows.
            let _ = moment.step(input);
            steps.push(NarratedStep {
                input: json,
                words,
                states: moment.machine.to_string(),
            });
        }
        (moment, steps)
    }

    pub(super) fn counterexample(
        &self,
        fault: Fault,
        path: &[Edge],
        loop_start: Option<usize>,
    ) -> ExploreError
    where
        Moment<M>: Clone,
    {
        let (moment, steps) = self.replay(path);
        let start = format!("start: {}", self.start.machine);
        let story = steps
            .iter()
            .map(|it| format!("{}: {}", it.words, it.states));
        ExploreError::Found(Box::new(Counterexample {
            fault,
            story: [start].into_iter().chain(story).collect(),
            inputs: steps.into_iter().map(|it| it.input).collect(),
            loop_start,
            context: moment.machine.snapshot().ok().map(|it| it.context),
        }))
    }

    /// A choice in words. `json` is its input.
    fn tell(&self, moment: &Moment<M>, choice: Choice, json: &Value) -> String {
        let chart = M::chart();
        let work = choice
            .model()
            .and_then(|state| moment.describe(moment.work_of(state)?));
        let tool = match &work {
            Some(ModelWork::Ask { name, .. }) => name,
            Some(ModelWork::Call(work)) => &work.call.name,
            _ => "",
        };
        match choice {
            Choice::Event { sample } => {
                let event = &self.events[sample as usize].0;
                let mut shown = json["event"].clone();
                if let (Some(seen), Some(fields)) = (event.seen(), shown.as_object_mut()) {
                    fields.retain(|_, value| value.as_str() != Some(&seen.to_string()));
                }
                let who = if event.is_host() {
                    "the host"
                } else {
                    "a model"
                };
                format!("{who} sends {shown}")
            }
            Choice::Result { wait, .. } => {
                format!(
                    "{} returns {}",
                    chart.wait_name(wait as usize),
                    json["result"]
                )
            }
            Choice::UnknownResult { wait } => {
                format!(
                    "the outcome of {} is unknown",
                    chart.wait_name(wait as usize)
                )
            }
            Choice::Timer { wait } => {
                let state = chart.waits[wait as usize].state;
                format!("a timer of {} fires", chart.states[state].name)
            }
            Choice::Turn { sample, .. } => {
                let message = &self.replies[sample as usize].message;
                match message.calls().first() {
                    Some(call) => format!("the model calls {} {}", call.name, call.arguments),
                    None => format!("the model says {:?}", message.text()),
                }
            }
            Choice::Failure { sample, .. } => {
                format!(
                    "the model fails with {}",
                    self.failures[sample as usize].code
                )
            }
            Choice::Answer { approves: true, .. } => format!("the host approves {tool}"),
            Choice::Answer { .. } => format!("the host denies {tool}"),
            Choice::Returned { .. } => {
                format!(
                    "{tool} returns {}",
                    json["model"]["ended"]["returned"]["outcome"]
                )
            }
            Choice::UnknownCall { .. } => format!("the outcome of {tool} is unknown"),
        }
    }
}
