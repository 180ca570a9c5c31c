//! A run's past: reading it, replaying it, checking it and forking it.

#[cfg(feature = "inspect")]
pub(crate) mod happenings;

use std::fmt;
use std::marker::PhantomData;
use std::time::SystemTime;

use super::clock;
use super::error::{Error, check_id};
use super::journal::{
    Base, Entry, Position, Reader, Report, StoredStep, Writer, check_machine, take_again,
};
use super::store::{Commit, Part, Status, Store, StoreError, Summary};
use crate::invocation::Answer;
use crate::machine::{Machine, Move, Persist};

/// All that a run has done so far, whether it is live or only stored.
///
/// Only a run with a store has one. To record a run that need not last, make it
/// [`durable`](super::Run::durable) in a [`MemoryStore`](super::store::MemoryStore).
/// Nothing here calls an actor, a model or a tool.
pub struct History<M> {
    summary: Summary,
    entries: Vec<Entry>,
    /// Where the last base is: the start of the run, or its last migration.
    base: usize,
    origin: Base<'static>,
    /// Where each step is.
    steps: Vec<usize>,
    machine: PhantomData<fn() -> M>,
}

/// The host's answer to a request, as a [`History`] records it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Answered<'a> {
    /// The key of the sub-step that asked.
    pub key: &'a str,
    /// What was answered.
    pub answer: Answer,
    /// Who answered, if [`answer_as`](super::RunHandle::answer_as) named them.
    pub by: Option<&'a str>,
    /// When. Stored format 1 does not say.
    pub at: Option<SystemTime>,
}

/// Whether a fork may keep the `#[host]` events of the steps that it inherits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum HostEvents {
    /// Such a fork is an error.
    Refuse,
    /// They count in the fork too. What they approved can happen again, under new keys.
    Inherit,
}

impl<M: Persist> History<M> {
    /// Reads the run `id` as far as it is committed.
    pub async fn read(store: &dyn Store, id: &str) -> Result<Self, Error> {
        check_id(id)?;
        let stored = store.read(id, Part::Journal).await?;
        let stored = stored.ok_or_else(|| Error::NotFound(id.to_owned()))?;
        check_machine::<M>(id, &stored.summary.machine)?;
        let parse = |(text, position): (&String, _)| Entry::parse(id, position, text);
        let mut entries: Vec<_> = stored
            .entries
            .iter()
            .zip(0..)
            .map(parse)
            .collect::<Result<_, _>>()?;
        let mut messages = Vec::new();
        for entry in &mut entries {
            match entry {
                Entry::Messages(batch) => messages.extend_from_slice(&batch.messages),
                Entry::Step(step) => (step.unquote(&std::mem::take(&mut messages)))
                    .ok_or_else(|| Error::damaged(id, "a step's messages are missing"))?,
                _ => messages.clear(),
            }
        }
        let last_base = (entries.iter().enumerate().rev()).find_map(|(at, entry)| match entry {
            Entry::Base(base) => Some((at, (**base).clone())),
            _ => None,
        });
        let (base, origin) =
            last_base.ok_or_else(|| Error::damaged(id, "the journal has no base"))?;
        let is_step = |at: &usize| matches!(entries[*at], Entry::Step(_));
        Ok(History {
            steps: (0..entries.len()).filter(is_step).collect(),
            summary: stored.summary,
            entries,
            base,
            origin,
            machine: PhantomData,
        })
    }

    /// The run's id, status, states and times.
    pub fn summary(&self) -> &Summary {
        &self.summary
    }

    /// Every step in order, those from before a migration too.
    pub fn steps(&self) -> impl DoubleEndedIterator<Item = &StoredStep> {
        self.entries.iter().filter_map(|entry| match entry {
            Entry::Step(step) => Some(step),
            _ => None,
        })
    }

    /// What actors and decisions did between step `number` and the step before it: offers,
    /// attempts, model turns and tool calls. One past the last step gives what has happened since.
    pub fn reports(&self, number: u64) -> impl Iterator<Item = &Report> {
        self.before(number).iter().filter_map(|entry| match entry {
            Entry::Progress(report) => Some(report),
            _ => None,
        })
    }

    /// Every answer that the host has given to a request, in order.
    pub fn answers(&self) -> impl DoubleEndedIterator<Item = Answered<'_>> {
        self.entries.iter().filter_map(|entry| match entry {
            Entry::Answered { record, by, at, .. } => Some(Answered {
                key: &record.key,
                answer: serde_json::from_value(record.output.clone()).ok()?,
                by: by.as_deref(),
                at: at.map(clock::time),
            }),
            _ => None,
        })
    }

    /// The entries from the step before `number` up to it.
    fn before(&self, number: u64) -> &[Entry] {
        let position = |number| self.position(number).unwrap_or(self.entries.len());
        &self.entries[position(number.saturating_sub(1))..position(number)]
    }

    /// Where a step is in the journal. What comes before the first is step 0.
    fn position(&self, number: u64) -> Option<usize> {
        let last = self.last_step();
        match last.checked_sub(number)? {
            back if back >= self.steps.len() as u64 => Some(0),
            back => Some(self.steps[self.steps.len() - 1 - back as usize]),
        }
    }

    fn last_step(&self) -> u64 {
        let last = self.steps().next_back();
        last.map_or(self.origin.ledger.steps, |step| step.number)
    }

    /// A replay from the start of the run, or at its last migration. It gives each input
    /// to the machine as it is declared now.
    pub fn replay(&self) -> Result<Replay<'_, M>, Error> {
        Ok(Replay {
            history: self,
            machine: self.machine_at(self.origin.ledger.steps)?,
            step: None,
            next: self.base + 1,
            moves: Vec::new(),
        })
    }

    /// The run as it was stored after `step`, and how many entries that took.
    fn stored_at(&self, step: u64) -> Result<(Position<M>, usize), Error> {
        let (first, last) = (self.origin.ledger.steps, self.last_step());
        let position = self.position(step).filter(|_| step >= first);
        let end = position
            .ok_or(Error::NoSuchStep { step, first, last })?
            .max(self.base)
            + 1;
        let mut reader = Reader::default();
        let earlier = self.entries[..self.base].iter();
        let earlier = earlier.filter(|entry| matches!(entry, Entry::Messages(_)));
        for entry in earlier.chain(&self.entries[self.base..end]) {
            reader.add(entry.clone());
        }
        Ok((reader.finish(&self.summary.id, None)?, end))
    }

    /// The machine as it was after step `number`, from its stored values. Step 0 is the start.
    pub fn machine_at(&self, number: u64) -> Result<Machine<M>, Error> {
        Ok(self.stored_at(number)?.0.machine)
    }

    /// Replays the whole run, from its last migration if it has one, and gives the machine as it is
    /// stored. The first step that takes other arms than it did is an [`Error::Diverged`].
    pub fn verify(&self) -> Result<Machine<M>, Error> {
        let mut replay = self.replay()?;
        while replay.advance()?.is_some() {}
        self.machine_at(self.last_step())
    }

    /// Stores a new run `id` that has this one's steps up to `number`, and resumes like any other.
    ///
    /// A fork has its own idempotency keys. Work that was unfinished at that step starts afresh,
    /// and asks for its approvals again. Timers keep their deadlines.
    pub async fn fork(
        &self,
        number: u64,
        store: &dyn Store,
        id: &str,
        host_events: HostEvents,
    ) -> Result<(), Error> {
        let commit = self.forked(number, id, host_events)?;
        store.commit(commit).await.map_err(|error| match error {
            StoreError::Conflict { id } => Error::Exists(id),
            other => other.into(),
        })
    }

    fn forked(&self, number: u64, id: &str, host_events: HostEvents) -> Result<Commit, Error> {
        check_id(id)?;
        let (mut run, end) = self.stored_at(number)?;
        run.ledger.work.clear();
        (run.ledger.backoff, run.ledger.retries) = (None, 0);
        let mut writer = Writer::resume(
            None,
            (&run.machine, &run.ledger, run.origin, run.logs),
            Default::default(),
        );
        let mut messages = Vec::new();
        for entry in &self.entries[..end] {
            match entry {
                Entry::Step(step) if step.host_only && host_events == HostEvents::Refuse => {
                    let (step, event) = (step.number, step.event().unwrap_or_default().to_owned());
                    return Err(Error::InheritsHostEvent { step, event });
                }
                Entry::Base(base) => {
                    let mut base = base.clone();
                    base.ledger.to_mut().work.clear();
                    writer.add(&Entry::Base(base))?;
                }
                Entry::Step(step) => {
                    let mut step = step.clone();
                    let patch = step.patch.take();
                    step.finish((patch, &messages), &[]);
                    writer.add(&Entry::Step(step))?;
                }
                Entry::Messages(_)
                | Entry::Rewound { .. }
                | Entry::Spent { .. }
                | Entry::Exchange(_)
                | Entry::Progress(_) => writer.add(entry)?,
                _ => {}
            }
            match entry {
                Entry::Messages(batch) => messages.extend_from_slice(&batch.messages),
                _ => messages.clear(),
            }
        }
        if M::TABLE.seen {
            run.machine.begin_run(false);
            let (at, patch) = (
                run.ledger.at,
                writer.patch(&run.machine, None, usize::MAX)?.patch,
            );
            patch.map_or(Ok(()), |patch| writer.add(&Entry::Rewound { at, patch }))?;
        }
        // Only a driver knows whether a decision is due. Until one says, the run counts as having work.
        let status = match run.machine.is_finished() {
            true => Status::Finished,
            false => Status::Running,
        };
        let mut commit = writer.commit(id, &run.machine, status, clock::now());
        writer.add_checkpoint(&run.ledger, &mut commit);
        Ok(commit)
    }
}

impl<M> fmt::Debug for History<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "History({:?}, {} steps)",
            self.summary.id,
            self.steps.len()
        )
    }
}

/// A machine that takes a [`History`]'s steps again, one at a time.
pub struct Replay<'a, M: Persist> {
    history: &'a History<M>,
    machine: Machine<M>,
    /// The last step taken.
    step: Option<&'a StoredStep>,
    next: usize,
    moves: Vec<Move>,
}

impl<'a, M: Persist> Replay<'a, M> {
    /// Takes the next step and gives it, or `None` at the end.
    pub fn advance(&mut self) -> Result<Option<&'a StoredStep>, Error> {
        let history = self.history;
        for (at, entry) in history.entries.iter().enumerate().skip(self.next) {
            if let Entry::Step(step) = entry {
                self.moves = take_again(&history.summary.id, &mut self.machine, step)?;
                (self.step, self.next) = (Some(step), at + 1);
                return Ok(Some(step));
            }
        }
        Ok(None)
    }

    /// The machine after the last step taken.
    pub fn machine(&self) -> &Machine<M> {
        &self.machine
    }

    /// The number of that step, or 0 at the start.
    pub fn number(&self) -> u64 {
        (self.step).map_or(self.history.origin.ledger.steps, |step| step.number)
    }

    /// When it was taken.
    pub fn at(&self) -> SystemTime {
        (self.step).map_or(clock::time(self.history.origin.ledger.at), |step| step.at)
    }

    /// What it did. At the start: the arms that starting took, then the states that it entered.
    pub fn moves(&self) -> Vec<Move> {
        let (chart, origin) = (M::chart(), &self.history.origin);
        if self.number() > origin.ledger.steps {
            return self.moves.clone();
        }
        origin.moves(chart)
    }
}

impl<M: Persist> fmt::Debug for Replay<'_, M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Replay({}, {:?})", self.number(), self.machine())
    }
}
