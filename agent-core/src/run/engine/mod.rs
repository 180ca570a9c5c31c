//! The rules of a run, as one value with no I/O, clock, lock or task.
//!
//! A shell gives the [`Engine`] each input with the time, and then carries out what
//! [`Engine::next`] says until that is `None`. What follows from an input is held back until the
//! shell reports that its journal entries are committed. The tokio driver, Temporal and the
//! simulator are such shells, and hold no rule of their own.
//!
//! This module is for `agent-temporal`, which pins the exact version. It may change in any release.

mod backlog;
mod commands;
mod inbox;
mod lease;
mod models;
mod protocol;
mod reads;
mod retries;
mod signals;
mod steps;
mod storage;
mod tasks;

use std::collections::VecDeque;
use std::time::{Duration, SystemTime};

pub use lease::{DEFAULT_LEASE, Owner, Pace};
pub use protocol::{
    Ack, Action, Appended, Command, DEFAULT_CALL_LIMIT, Envelope, Limits, Note, Payload, Role,
    Signal, TaskId, Ticket, Transition, Verdict,
};
pub(super) use steps::sent_event;
pub use storage::Home;
use storage::Storage;

use super::clock;
use super::error::Error;
pub use super::journal::{DECISION, EventKeys, Ledger, Unfinished};
use super::journal::{Entry, Source};
use crate::machine::agent::Streamed;
use crate::machine::{Definition, Machine, SnapshotError, WorkId};

/// How long a run waits before it tries again what the store, or a timer's step, has failed.
pub(super) const RETRY: Duration = Duration::from_secs(10);

/// Says whether a model is to choose the next event. It is asked at most once for each step.
pub type IsModelsTurn<'a, M> = &'a mut dyn FnMut(&Machine<M>) -> bool;

/// One run of a machine.
pub struct Engine<M: Definition> {
    machine: Machine<M>,
    ledger: Ledger,
    /// The tasks that the shell has been told to start, and not yet to cancel.
    tasks: Vec<Task>,
    last_task: TaskId,
    /// The visits that the journal says have begun, and that this engine has yet to start.
    cleared: Vec<u64>,
    /// Of these the first `released` are for the shell now, and the rest wait for a commit.
    actions: VecDeque<Action<M>>,
    released: u32,
    /// `None` for a run that is only in memory.
    storage: Option<Box<Storage>>,
    run_failure: Option<Box<RunFailure>>,
    /// `None` until it has been asked since the last step.
    is_models_turn: Option<bool>,
    /// Whether the shell is there to run tasks.
    is_driven: bool,
    /// Whether it has inputs to give before any more start.
    holds_starts: bool,
    has_begun: bool,
    has_new_requests: bool,
    has_first_release_rules: bool,
    /// Whether work that starts now is a slow timer's, and so resets the call limit.
    begins_a_period: bool,
    /// Timers of no duration that have fired with no other step between them.
    instant_timers: u32,
}

struct Task {
    id: TaskId,
    visit: u64,
    /// For a decision: the step that it follows, and how many had ended undecided since.
    moment: (u64, u32),
    /// The signals whose verdicts wait for the host.
    parked: Vec<(Ticket, Parked)>,
    is_suspended: bool,
    has_called_a_model: bool,
    /// Whether the first thing that it asked for, a tool's cost, was refused.
    is_unpaid: bool,
    has_ended: bool,
    /// Whether an earlier task of its visit may have had an effect that no record accounts for.
    follows_a_loss: bool,
    /// For a turn of a state's model.
    streamed: Option<Streamed>,
    /// Whether what it streamed is in a conversation.
    is_kept: bool,
}

#[derive(PartialEq)]
enum Parked {
    /// For the answer to the sub-step with this key.
    Answer(String),
    Budget,
}

/// A failure of the run as a whole. No work starts and no timer fires until it is lifted.
struct RunFailure {
    error: Error,
    /// When time lifts it. Without this, the next timer does. An input from the host always does.
    retry_at: Option<SystemTime>,
    /// Whether the shell has not been told, since it may well pass before it matters.
    is_silent: bool,
}

impl<M: Definition> Engine<M> {
    /// A run of `machine` in memory. No task starts until it is [driven](Self::drive).
    pub fn new(machine: Machine<M>) -> Self {
        Engine {
            machine,
            ledger: Ledger::default(),
            tasks: Vec::new(),
            last_task: 0,
            cleared: Vec::new(),
            actions: VecDeque::new(),
            released: 0,
            storage: None,
            run_failure: None,
            is_models_turn: None,
            is_driven: false,
            holds_starts: false,
            has_begun: false,
            has_new_requests: false,
            has_first_release_rules: false,
            begins_a_period: false,
            instant_timers: 0,
        }
    }

    /// For a Temporal history that release 0.1.0 began, which must replay as it happened. Each
    /// missed period of a timer then fires, no timer resets the call limit, only
    /// [`Command::Resume`] or a lifted call limit restarts stopped work, a request has the key of
    /// its sub-step, and only the last 1,000 event keys are kept.
    pub fn use_first_release_rules(&mut self) {
        self.has_first_release_rules = true;
    }

    /// The machine. It may be ahead of the store until [`next`](Self::next) has given `None`, and
    /// means nothing unless the run [`is_ready`](Self::is_ready).
    pub fn machine(&self) -> &Machine<M> {
        &self.machine
    }

    /// The machine alone.
    pub fn into_machine(self) -> Machine<M> {
        self.machine
    }

    /// All else that the run knows.
    pub fn ledger(&self) -> &Ledger {
        &self.ledger
    }

    /// Whether the run is whole and in step with its store, and so can take inputs.
    pub fn is_ready(&self) -> bool {
        let is_current = self.storage.as_ref().is_none_or(|it| it.is_current());
        self.has_begun && is_current && !self.machine.is_poisoned()
    }

    /// Whether no work is under way or queued, in any process. A task that waits for an answer or
    /// for a budget is not at work.
    pub fn is_idle(&self) -> bool {
        let is_elsewhere = self.lease_state().is_some_and(|it| it.is_elsewhere);
        match &self.run_failure {
            Some(run_failure) => !run_failure.is_silent,
            None => !is_elsewhere && self.tasks.iter().all(|task| self.waits(task)),
        }
    }

    fn waits(&self, task: &Task) -> bool {
        task.is_suspended || self.stop_of(task.visit).is_some()
    }

    /// Whether the run takes no more inputs, since it has finished or was cancelled.
    pub fn has_ended(&self) -> bool {
        self.is_ready() && (self.machine.is_finished() || self.ledger.cancelled)
    }

    /// What the whole run has failed with, if that still stands.
    pub fn failure(&self) -> Option<&Error> {
        self.run_failure
            .as_ref()
            .map(|run_failure| &run_failure.error)
    }

    /// When to retry after the run's failure, if the failure is transient.
    pub fn retry_at(&self) -> Option<SystemTime> {
        self.run_failure.as_ref()?.retry_at
    }

    /// When to [`advance`](Self::advance) and call [`next`](Self::next), if nothing comes sooner.
    pub fn wake_at(&self) -> Option<SystemTime> {
        let renewal = self.lease_state().and_then(|it| it.renews_at());
        let renewal =
            renewal.filter(|_| self.is_ready() && !matches!(self.failure(), Some(Error::Store(_))));
        (self
            .retry_at()
            .or(self.timer_due())
            .into_iter()
            .chain(renewal))
        .min()
    }

    /// When the next timer is due or failed work is tried again, whoever is to see to that.
    fn next_deadline(&self) -> Option<SystemTime> {
        let timer = self.machine.next_timer().map(|(_, deadline)| deadline);
        let deadlines = timer
            .into_iter()
            .chain(self.ledger.backoff.map(clock::time));
        deadlines.min().filter(|_| !self.ledger.cancelled)
    }

    fn may_fire(&self) -> bool {
        self.can_take() && (self.storage.as_ref()).is_none_or(|it| it.inbox.newer.is_none())
    }

    fn timer_due(&self) -> Option<SystemTime> {
        self.may_fire().then(|| self.next_deadline())?
    }

    /// Says whether tasks may be started. Those that have been are the shell's to pause.
    pub fn drive(&mut self, is_driven: bool) {
        self.is_driven = is_driven;
    }

    /// Says whether work must wait for inputs that are to go ahead of it.
    pub fn hold_starts(&mut self, holds: bool) {
        self.holds_starts = holds;
    }

    /// Whether new work may start here, once the lease is held.
    fn may_start(&self) -> bool {
        let is_able = self.is_driven && !self.holds_starts && self.run_failure.is_none();
        is_able && self.is_ready() && self.may_write() && self.is_paced_to_start()
    }

    /// Ends any decision, and asks again whether it is a model's turn.
    pub fn forget_decision(&mut self) {
        self.is_models_turn = None;
        let decisions = self.tasks.iter_mut().filter(|task| task.visit == DECISION);
        decisions.for_each(|task| task.has_ended = true);
    }

    /// The two parts that tell the work of this visit from all other work of the run: a state's
    /// name or `decision`, and a number.
    pub fn name_of(&self, visit: u64) -> (&str, String) {
        let Some(state) = self.machine.state_of(WorkId(visit)) else {
            let number = match self.moment() {
                (step, 0) => step.to_string(),
                (step, undecided) => format!("{step}.{undecided}"),
            };
            return ("decision", number);
        };
        let began_in = (self.ledger.work.get(&visit)).and_then(|work| work.began_in.as_deref());
        let state = began_in.unwrap_or(&M::chart().states[state].name);
        (state, visit.to_string())
    }

    /// What the shell is to do next, or `None` until there is another input.
    ///
    /// Calling this while a read or a commit is unanswered says that it was given up.
    pub fn next(&mut self, now: SystemTime, ask: IsModelsTurn<'_, M>) -> Option<Action<M>> {
        if self.released == 0 {
            if !self.has_begun && self.storage.is_none() {
                self.begin(now);
            }
            self.handle_deferred(now);
            self.clear_for_start(now);
            self.back_off(now);
            if let Some(io) = self.next_io(now, ask) {
                return Some(io);
            }
            if self.storage.as_ref().is_none_or(|it| it.is_current()) {
                self.release(now, ask);
            }
        }
        self.released = self.released.checked_sub(1)?;
        let action = self.actions.pop_front();
        if self.actions.is_empty() && self.tasks.is_empty() {
            (self.actions, self.tasks) = Default::default();
        }
        action
    }

    /// Brings the tasks in line with the run as it is committed, and releases all that was held.
    fn release(&mut self, now: SystemTime, ask: IsModelsTurn<'_, M>) {
        if !self.has_begun {
            self.begin(now);
        }
        self.release_held();
        let is_owner = self.lease_state().is_none_or(|it| it.holds(now));
        if is_owner && self.is_driven && !self.holds_starts && self.run_failure.is_none() {
            (0..self.tasks.len()).for_each(|at| self.unpark(at));
            // A call that the journal says has begun must begin, whatever the pace is now.
            while let Some(visit) = self
                .unstarted(ask)
                .filter(|it| self.may_start() || self.cleared.contains(it))
            {
                self.start(visit);
            }
        }
        self.begins_a_period &= self.holds_starts || !self.is_driven || !is_owner;
        if let Some(storage) = &mut self.storage {
            storage.backlog.forget_commands();
            let replies = self.answer_senders(None);
            self.actions.extend(replies);
            self.note_work_elsewhere(ask);
        }
        self.released = self.actions.len() as u32;
    }

    /// Lets go of what was held for a commit, which no later failure can take back.
    fn release_held(&mut self) {
        // A sender that is answered must find the work stopped, and the requests up to date.
        let mut at = 0;
        while let Some(task) = self.tasks.get(at) {
            if task.has_ended || !self.is_wanted(task) {
                let task = self.tasks.remove(at);
                self.end(&task);
            } else {
                at += 1;
            }
        }
        if std::mem::take(&mut self.has_new_requests) {
            let requests = self.ledger.requests().map(|(_, request)| request.clone());
            self.release_now(Action::Requests(requests.collect()));
        }
        self.released = self.actions.len() as u32;
    }

    /// For what no commit can change.
    fn release_now(&mut self, action: Action<M>) {
        self.actions.insert(self.released as usize, action);
        self.released += 1;
    }

    /// Starts the timers of a machine that no run has had yet.
    fn begin(&mut self, now: SystemTime) {
        self.has_begun = true;
        if self.machine.is_poisoned() {
            return self.fail(self.machine.poisoned().into(), None);
        }
        self.machine.start_timers(now);
        self.ledger.at = clock::nanos(now);
        if self.ledger.steps == 0 && !self.machine.opening().is_empty() {
            self.show(now, Source::Host, None, self.machine.opening().to_vec());
        }
    }

    /// Applies an entry, and has it committed before anything that follows from it happens.
    fn try_note(&mut self, entry: Entry) -> Result<(), SnapshotError> {
        if let Some(storage) = &mut self.storage {
            storage.add(&entry)?;
        }
        use Entry::{Answered, Asked, Cancelled, Undecided, Withdrawn};
        self.has_new_requests |= matches!(
            entry,
            Asked { .. } | Answered { .. } | Withdrawn { .. } | Undecided { .. } | Cancelled {}
        );
        entry.apply(&mut self.ledger);
        Ok(())
    }

    /// For an entry that holds nothing of the user's, and so can always be written.
    fn note(&mut self, entry: Entry) {
        let noted = self.try_note(entry);
        debug_assert!(noted.is_ok(), "{noted:?}");
    }

    /// Fails the whole run, until `retry_at` or the host's next input.
    fn fail(&mut self, error: Error, retry_at: Option<SystemTime>) {
        self.actions.push_back(Action::Failed(error.clone()));
        self.run_failure = Some(Box::new(RunFailure {
            error,
            retry_at,
            is_silent: false,
        }));
        self.storage.iter_mut().for_each(|it| it.may_relist = true);
    }
}
