//! A run as the data that the page reads: see `page/run.js`.

use std::collections::HashMap;
use std::time::SystemTime;

use agent_chart::{ArmId, Chart, StateId, WaitId};
use serde::Serialize;
use serde_json::Value;

use super::context::Follower;
use super::diff::{Change, Differ};
use super::prompts::Prompts;
use super::work::{self, Request, Work};
use crate::machine::{Job, Machine, Move, Persist, WorkId};
use crate::run::{self, History, Replay, Source, clock};

#[derive(Serialize)]
struct Timeline<'a> {
    id: &'a str,
    status: &'static str,
    chart: &'a Chart,
    arms: Vec<String>,
    /// The start, then every step.
    steps: Vec<Entry<'a>>,
    /// What has happened since the last step.
    since: Work<'a>,
    /// Every request to the host, for work to refer to.
    requests: Vec<Request<'a>>,
    #[serde(flatten)]
    prompts: Prompts,
    /// Why some of its work cannot go on.
    stop: Option<&'a str>,
    /// Each distinct configuration, for steps to refer to.
    footings: Vec<Configuration>,
    /// Why the replay ended before the run did.
    problem: Option<String>,
    updated: i64,
}

#[derive(Serialize)]
struct Entry<'a> {
    at: i64,
    #[serde(flatten)]
    recorded: Option<Recorded<'a>>,
    #[serde(flatten)]
    work: Work<'a>,
    #[serde(flatten)]
    replayed: Option<Replayed>,
}

#[derive(Serialize)]
struct Recorded<'a> {
    source: Source,
    input: &'a Value,
    arms: &'a [String],
}

#[derive(Serialize)]
struct Replayed {
    footing: usize,
    taken: Vec<ArmId>,
    entered: Vec<StateId>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pending: Vec<(WorkId, WaitId, Option<i64>)>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    context: Vec<Change>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    data: Vec<Change>,
}

/// A machine's active states, and the events that it accepts there.
#[derive(Clone, PartialEq, Eq, Hash, Serialize)]
struct Configuration {
    active: Vec<StateId>,
    accepted: Vec<&'static str>,
    refused: Vec<(&'static str, String)>,
}

pub(super) fn to_json<M: Persist + Serialize>(history: &History<M>) -> String {
    let (chart, summary) = (M::chart(), history.summary());
    // A fork is created after the steps that it inherits.
    let first = history.steps().next().map(|step| step.at);
    let began = first.map_or(summary.created, |at| at.min(summary.created));
    let mut steps = Vec::new();
    let mut reader = work::Reader::new(history);
    for step in [None].into_iter().chain(history.steps().map(Some)) {
        let (number, at) = step.map_or((0, began), |it| (it.number, it.at));
        steps.push(Entry {
            at: millis(at),
            recorded: step.map(|step| Recorded {
                source: step.source,
                input: &step.input,
                arms: &step.arms,
            }),
            work: reader.before(number),
            replayed: None,
        });
    }
    let mut scribe = Annotator::default();
    let problem = scribe.replay(history, &mut steps).err();
    let since = reader.before(steps.len() as u64);
    let (requests, prompts) = reader.finish();
    let timeline = Timeline {
        id: &summary.id,
        status: summary.status.name(),
        chart,
        arms: (0..chart.arms.len()).map(|it| chart.arm_name(it)).collect(),
        since,
        requests,
        prompts,
        stop: summary.stop.as_deref(),
        steps,
        footings: scribe.footings,
        problem: problem.map(|error| error.to_string()),
        updated: millis(summary.updated),
    };
    serde_json::to_string(&timeline).expect("a timeline has only text, numbers and JSON")
}

pub(super) fn millis(time: SystemTime) -> i64 {
    clock::nanos(time) / 1_000_000
}

/// Adds what only a replay can tell.
#[derive(Default)]
struct Annotator {
    footings: Vec<Configuration>,
    known: HashMap<Configuration, usize>,
    differ: Differ,
    data: Value,
}

impl Annotator {
    fn replay<M: Persist + Serialize>(
        &mut self,
        history: &History<M>,
        steps: &mut [Entry<'_>],
    ) -> Result<(), run::Error> {
        let mut replay = history.replay()?;
        let mut follower = Follower::new(history.replay()?);
        let first = replay.number() as usize;
        let mut replayed = vec![self.describe(&replay)];
        let mut upcoming = history.steps().skip(first + 1);
        let ended = loop {
            match replay.advance() {
                Ok(Some(step)) => {
                    follower.see(replay.machine().context(), step, upcoming.next());
                    replayed.push(self.describe(&replay));
                }
                ended => break ended.map(drop),
            }
        };
        let changes = follower.finish();
        let steps = steps.iter_mut().skip(first);
        for ((step, replayed), context) in steps.zip(replayed).zip(changes) {
            step.replayed = Some(Replayed {
                context,
                ..replayed
            });
        }
        ended
    }

    fn describe<M: Persist>(&mut self, replay: &Replay<'_, M>) -> Replayed {
        let machine = replay.machine();
        let (mut taken, mut entered) = (Vec::new(), Vec::new());
        for each in replay.moves() {
            match each {
                Move::Take(arm) => taken.push(arm),
                Move::Enter(state) => entered.push(state),
                Move::Exit(_) => {}
            }
        }
        let pending = machine.pending().iter().map(|work| match work.job {
            Job::Actor(_) => (work.id, work.wait, None),
            Job::Timer { deadline, .. } => (work.id, work.wait, deadline.map(millis)),
        });
        self.differ.update(&mut self.data, state_data(machine));
        Replayed {
            footing: self.footing(machine),
            taken,
            entered,
            pending: pending.collect(),
            context: Vec::new(),
            data: self.differ.take(),
        }
    }

    fn footing<M: Persist>(&mut self, machine: &Machine<M>) -> usize {
        let refused = machine.offer().withheld.into_iter();
        let footing = Configuration {
            active: machine.active(),
            accepted: machine.accepted_events().collect(),
            refused: refused.map(|it| (it.event(), it.to_string())).collect(),
        };
        *self.known.entry(footing).or_insert_with_key(|footing| {
            self.footings.push(footing.clone());
            self.footings.len() - 1
        })
    }
}

/// The data of the active states that have any, by name.
fn state_data<M: Persist>(machine: &Machine<M>) -> Value {
    match machine.state_data() {
        Ok(mut states) => {
            states.retain(|_, data| data.as_object().is_none_or(|it| !it.is_empty()));
            states.into()
        }
        Err(why) => format!("(cannot be shown: {why})").into(),
    }
}
