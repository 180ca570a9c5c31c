//! A machine on a clock that moves only when a timer fires.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::{Duration, SystemTime};

use agent_chart::table::uses;
use serde_json::Value;

use crate::machine::{
    AsOf, Definition, Input, Job, Machine, SavedJob, SnapshotError, Step, StepError, Work, WorkId,
};

/// The start of 2030. Far enough from the epoch that a guard can subtract from it.
const START: Duration = Duration::from_secs(1_893_456_000);

pub(super) struct Moment<M: Definition> {
    pub machine: Machine<M>,
    now: SystemTime,
    /// The first timer that each step started, while a timer from then on is pending. Timers of
    /// one step count from the same instant.
    batches: Vec<WorkId>,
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
        Moment {
            machine,
            now,
            batches: Vec::new(),
        }
    }

    /// The machine as the next step will see it.
    pub fn as_of_now(&self) -> AsOf<'_, M> {
        self.machine.as_of(self.now)
    }

    pub fn step(&mut self, input: Input<M>) -> Result<Step, StepError<M>> {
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
    /// is the time unless the machine reads it.
    ///
    /// A `context` key stands for the pending actors' arguments too. They are often a copy of what
    /// the key leaves out, and they cannot change the future, since every sample result is tried.
    pub fn fingerprint(
        &self,
        context: Option<impl Fn(&M, &mut dyn Hasher)>,
        bytes: &mut Bytes,
    ) -> Result<u128, SnapshotError> {
        let snapshot = self.machine.snapshot()?;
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
