//! Pending actor calls and timers in a snapshot, and finding them again in an edited machine.

use std::time::{Duration, SystemTime};

use agent_chart::table::signal;
use agent_chart::{Chart, StateId, WaitId, WaitKind};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::definition::Definition;
use super::snapshot::SnapshotError;
use super::value::Machine;
use super::work::{Job, Work, WorkId};

/// Pending work in a [`Snapshot`](super::Snapshot).
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SavedWork {
    /// Its number.
    pub id: WorkId,
    /// The name of the state that started it.
    pub state: String,
    /// Which of that state's timers, or of its calls to this actor, it is, from 0.
    #[serde(default)]
    pub nth: usize,
    /// For a timer, its duration as it was written in `after!`.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub written: String,
    /// The states that its arms named. With `written` and `nth`, this finds it again after its
    /// state has been edited.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub targets: Vec<String>,
    /// What it is.
    pub job: SavedJob,
}

/// A [`Job`] in a [`Snapshot`](super::Snapshot).
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SavedJob {
    /// An actor call.
    Actor {
        /// The actor's method.
        name: String,
        /// Its arguments, by name.
        arguments: Value,
    },
    /// A timer.
    Timer {
        /// Its duration.
        after: Duration,
        /// When it falls due, if a driver has started it.
        deadline: Option<SystemTime>,
    },
}

/// The waits of `state` that go by `name`, which [`SavedWork::nth`] counts.
fn waits_named<'a>(
    chart: &'a Chart,
    state: StateId,
    name: &'a str,
) -> impl Iterator<Item = WaitId> {
    let waits = chart.waits_of(state);
    waits.filter(move |&wait| chart.wait_name(wait) == name)
}

fn written(chart: &Chart, wait: WaitId) -> &str {
    match &chart.waits[wait].kind {
        WaitKind::Timer(duration) => duration,
        _ => "",
    }
}

fn targets(chart: &Chart, wait: WaitId) -> impl Iterator<Item = &String> {
    let arms = chart.arms[chart.arms_of(chart.waits[wait].state)].iter();
    let arms = arms.filter(move |arm| arm.trigger.signal() == signal::wait(wait));
    arms.filter_map(|arm| Some(&chart.states[arm.target?].name))
}

impl SavedWork {
    /// The wait of `state` that this is. Position alone would hand a deadline to another timer
    /// once one is added or moved, so it only breaks ties.
    fn find(&self, chart: &Chart, state: StateId, name: &str) -> Option<WaitId> {
        let ranked = waits_named(chart, state, name)
            .enumerate()
            .map(|(nth, wait)| {
                let same_targets = targets(chart, wait).eq(&self.targets);
                let same_text = written(chart, wait) == self.written;
                (same_targets, same_text, nth == self.nth, wait)
            });
        let (same_targets, same_text, _, wait) = ranked.max()?;
        (same_targets || same_text).then_some(wait)
    }
}

impl<M: Definition> Machine<M> {
    pub(super) fn save_work(work: &Work<M>) -> Result<SavedWork, SnapshotError> {
        let chart = M::chart();
        let name = chart.wait_name(work.wait);
        let earlier = waits_named(chart, work.state, name).take_while(|&wait| wait != work.wait);
        Ok(SavedWork {
            id: work.id,
            state: chart.states[work.state].name.clone(),
            nth: earlier.count(),
            written: written(chart, work.wait).to_owned(),
            targets: targets(chart, work.wait).cloned().collect(),
            job: match work.job {
                Job::Timer { after, deadline } => SavedJob::Timer { after, deadline },
                Job::Actor(ref call) => SavedJob::Actor {
                    name: name.to_owned(),
                    arguments: M::save_call(call)?,
                },
            },
        })
    }

    pub(super) fn load_work(&self, saved: &SavedWork) -> Result<Work<M>, SnapshotError> {
        let chart = M::chart();
        let name = match &saved.job {
            SavedJob::Actor { name, .. } => name,
            SavedJob::Timer { .. } => "after",
        };
        let unfit = |why| SnapshotError::unfit(format!("`{name}` in {}", saved.state), why);
        let state = chart.state_named(&saved.state);
        let state = state.filter(|&state| self.any_active(|at| at == state));
        let state = state.ok_or_else(|| unfit("that state is not active"))?;
        let wait = saved.find(chart, state, name);
        let wait = wait.filter(|&wait| self.pending().iter().all(|work| work.wait != wait));
        let wait = wait.ok_or_else(|| unfit("that state no longer waits for it"))?;
        if saved.id.0 > self.parts.agenda.started || self.work(saved.id).is_some() {
            return Err(unfit("its id is used twice, or is past `started`"));
        }
        let job = match (&saved.job, &chart.waits[wait].kind) {
            (SavedJob::Actor { arguments, .. }, &WaitKind::Actor(actor)) => {
                Job::Actor(M::load_call(actor, arguments)?)
            }
            (&SavedJob::Timer { after, deadline }, WaitKind::Timer(_)) => {
                Job::Timer { after, deadline }
            }
            _ => return Err(unfit("that state no longer waits for it")),
        };
        Ok(Work {
            id: saved.id,
            state,
            wait,
            job,
        })
    }
}
