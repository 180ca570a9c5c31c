//! A machine on a clock that moves only when a timer fires.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::{Duration, SystemTime};

use agent_chart::table::uses;
use agent_chart::{StateId, WaitKind};
use serde_json::Value;

use crate::conversation::Abridged;
use crate::machine::agent::ModelWork;
use crate::machine::{
    AsOf, Definition, Event, Input, Job, Machine, SavedJob, SnapshotError, Step, StepError, Work,
    WorkId,
};

/// The start of 2030. Far enough from the epoch that a guard can subtract from it.
const START: Duration = Duration::from_secs(1_893_456_000);

pub(super) struct Moment<M: Definition> {
    pub machine: Machine<M>,
    now: SystemTime,
    /// The first timer that each step started, while a timer from then on is pending. Timers of
    /// one step count from the same instant.
    batches: Vec<WorkId>,
    /// Each turn that is under way, and how many lines its conversation had when it began.
    turns: Vec<(WorkId, usize)>,
    /// The turns that wait for the host, since their model has failed with no arm for that.
    held: Vec<WorkId>,
}

impl<M: Definition> Clone for Moment<M>
where
    Machine<M>: Clone,
{
    fn clone(&self) -> Self {
        Moment {
            machine: self.machine.clone(),
            now: self.now,
            batches: self.batches.clone(),
            turns: self.turns.clone(),
            held: self.held.clone(),
        }
    }
}

fn duration<M: Definition>(work: &Work<M>) -> Option<Duration> {
    match work.job {
        Job::Timer { after, .. } => Some(after),
        Job::Actor(_) => None,
    }
}

impl<M: Definition> Moment<M> {
    pub fn start(context: M) -> Self {
        let now = SystemTime::UNIX_EPOCH + START;
        let machine = Machine::start_at(context, now);
        let mut moment = Moment {
            machine,
            now,
            batches: Vec::new(),
            turns: Vec::new(),
            held: Vec::new(),
        };
        moment.follow_models();
        moment
    }

    /// Does what a driver would after a step: begins each new turn at once, unless it is held.
    fn follow_models(&mut self) {
        if !M::TABLE.models {
            return;
        }
        self.machine.forget_repeats();
        self.held
            .extend(self.machine.take_news().failures.iter().map(|it| it.0));
        self.held.retain(|&id| self.machine.waits_for(id));
        let turns = self.machine.model_work().filter(|&id| !self.is_held(id));
        let turns =
            turns.filter_map(|id| Some((id, self.lines_seen(id).or(self.machine.lines_for(id))?)));
        self.turns = turns.collect();
    }

    pub fn is_held(&self, turn: WorkId) -> bool {
        self.held.contains(&turn)
    }

    pub fn is_stopped(&self) -> bool {
        !self.held.is_empty()
    }

    pub fn lines_seen(&self, turn: WorkId) -> Option<usize> {
        Some(self.turns.iter().find(|it| it.0 == turn)?.1)
    }

    /// What the model of `state` waits for. A sample is one call, so there is one such thing at most.
    pub fn work_of(&self, state: StateId) -> Option<WorkId> {
        (self.machine.model_work()).find(|&id| self.machine.model_state(id) == Some(state))
    }

    pub fn describe(&self, id: WorkId) -> Option<ModelWork> {
        self.machine.describe(id, self.now)
    }

    /// The actors and tools that are being called, and are not read-only.
    pub fn acting(&self) -> impl Iterator<Item = &'static str> {
        let (chart, machine) = (M::chart(), &self.machine);
        let actors =
            machine
                .pending()
                .iter()
                .filter_map(|work| match chart.waits[work.wait].kind {
                    WaitKind::Actor(actor) if !chart.actors[actor].read_only => {
                        Some(&*chart.actors[actor].name)
                    }
                    _ => None,
                });
        let calls = machine
            .model_work()
            .filter(|&id| matches!(machine.call_marks(id), Some((false, _))));
        actors.chain(calls.filter_map(|id| match self.describe(id)? {
            ModelWork::Call(call) => Some(&*chart.tools[call.tool?].name),
            _ => None,
        }))
    }

    /// Whether `input` is an event that would be taken, with the current `Seen`.
    pub fn takes(&self, mut input: Input<M>) -> bool {
        self.machine.refresh_seen(&mut input);
        matches!(input, Input::Event(event) if self.as_of_now().can(&event))
    }

    /// The machine as the next step will see it.
    pub fn as_of_now(&self) -> AsOf<'_, M> {
        self.machine.as_of(self.now)
    }

    pub fn step(&mut self, mut input: Input<M>) -> Result<Step, StepError<M>> {
        self.machine.refresh_seen(&mut input);
        if matches!(&input, Input::Event(event) if self.is_stopped() && event.is_host()) {
            self.held.clear();
        }
        if let Input::Timer(id) = input
            && let Some(Job::Timer {
                deadline: Some(due),
                ..
            }) = self.machine.work(id).map(|it| &it.job)
        {
            self.now = self.now.max(*due);
        }
        let newest = self.machine.pending().last().map(|work| work.id);
        let step = self.machine.step(input, self.now)?;
        self.follow_models();
        let timers = || {
            self.machine
                .pending()
                .iter()
                .filter(|it| duration(it).is_some())
                .map(|it| it.id)
        };
        self.batches.extend(timers().find(|&id| Some(id) > newest));
        // Of the marks between two pending timers, one is enough.
        self.batches
            .iter_mut()
            .for_each(|mark| *mark = timers().find(|id| id >= mark).unwrap_or(WorkId(0)));
        self.batches.retain(|&mark| mark != WorkId(0));
        self.batches.dedup();
        Ok(step)
    }

    /// The timers that are sure to fire before `timer`: those that started no later and run no
    /// longer. Any other order can happen, since any time may pass between two steps.
    pub fn ahead_of<'a>(&'a self, timer: &'a Work<M>) -> impl Iterator<Item = &'a Work<M>> {
        let batch = |work: &Work<M>| self.batches.partition_point(|&first| first <= work.id);
        self.machine.pending().iter().filter(move |other| {
            duration(other).is_some()
                && (duration(other), other.id) < (duration(timer), timer.id)
                && batch(other) <= batch(timer)
        })
    }

    /// The same for two moments with the same future. Visit numbers and deadlines are left out, as
    /// is the time unless the machine reads it, and all of a conversation but whose turn it is.
    ///
    /// A `context` key stands for the pending actors' arguments too. They are often a copy of what
    /// the key leaves out, and they cannot change the future, since every sample result is tried.
    pub fn fingerprint(
        &self,
        context: Option<impl Fn(&M, &mut dyn Hasher)>,
        bytes: &mut Bytes,
    ) -> Result<u128, SnapshotError> {
        let snapshot = Abridged::ToWhoseTurn.during(|| self.machine.snapshot())?;
        bytes.kept.clear();
        bytes.omitted = 0;
        let add = |value: &Value, bytes: &mut Bytes| match context {
            Some(_) => bytes.omit(value),
            None => value.hash(bytes),
        };
        add(&snapshot.context, bytes);
        if let Some(key) = &context {
            key(self.machine.context(), bytes);
        }
        (&snapshot.states, &snapshot.history).hash(bytes);
        M::TABLE.uses(uses::TIME).then_some(self.now).hash(bytes);
        let mut pending: Vec<_> = self
            .machine
            .pending()
            .iter()
            .zip(&snapshot.pending)
            .collect();
        pending.sort_unstable_by_key(|(work, _)| work.wait);
        for (work, saved) in pending {
            work.wait.hash(bytes);
            match &saved.job {
                SavedJob::Actor { arguments, .. } => add(arguments, bytes),
                SavedJob::Timer { after, deadline } => {
                    let mut ahead: Vec<_> = self.ahead_of(work).map(|it| it.wait).collect();
                    ahead.sort_unstable();
                    (after, ahead, deadline.filter(|_| M::TABLE.uses(uses::TIME))).hash(bytes);
                }
            }
        }
        self.machine.hash_models(bytes);
        for id in self.machine.model_work() {
            (
                self.is_held(id),
                self.lines_seen(id) < self.machine.lines_for(id),
            )
                .hash(bytes);
        }
        let half = |salt: u8| {
            let mut hasher = DefaultHasher::new();
            hasher.write_u8(salt);
            hasher.write(&bytes.kept);
            u128::from(hasher.finish())
        };
        Ok(half(0) << 64 | half(1))
    }
}

/// Collects what is hashed, so that it can be hashed twice: 64 bits are too few to trust that no
/// two of a million states are taken for one.
#[derive(Default)]
pub(super) struct Bytes {
    pub kept: Vec<u8>,
    /// How many more there would be without a context key.
    pub omitted: usize,
}

impl Bytes {
    fn omit(&mut self, value: &Value) {
        let length = self.kept.len();
        value.hash(self);
        self.omitted += self.kept.len() - length;
        self.kept.truncate(length);
    }
}

impl Hasher for Bytes {
    fn write(&mut self, bytes: &[u8]) {
        self.kept.extend_from_slice(bytes);
    }

    fn finish(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        hasher.write(&self.kept);
        hasher.finish()
    }
}
