//! Which work can go on, and starting or waking its tasks.

use super::{Ack, Action, Engine, IsModelsTurn, Parked, Task, TaskId};
use crate::invocation::Answer;
use crate::machine::agent::Streamed;
use crate::machine::{Definition, Job, WorkId};
use crate::run::error::Stop;
use crate::run::journal::{DECISION, Entry};

impl<M: Definition> Engine<M> {
    /// The first visit whose work can go on and that `is_sought`, whether or not it has a task.
    pub(super) fn find_runnable(
        &mut self,
        ask: IsModelsTurn<'_, M>,
        is_sought: impl Fn(&Self, u64) -> bool,
    ) -> Option<u64> {
        let is_over = self.machine.is_finished() || self.machine.is_poisoned();
        let is_open = !is_over && !self.ledger.declined && !self.ledger.cancelled;
        let decides = is_open && *(self.is_models_turn).get_or_insert_with(|| ask(&self.machine));
        let decides = decides && !self.is_suspended(DECISION);
        let mut visits = self.visits().chain(decides.then_some(DECISION));
        visits.find(|&visit| self.stop_of(visit).is_none() && is_sought(self, visit))
    }

    /// The visits that wait for no answer, without the decision.
    pub(super) fn visits(&self) -> impl Iterator<Item = u64> {
        let calls = self.machine.pending().iter();
        let calls = calls.filter(|work| matches!(work.job, Job::Actor(_)));
        let work = (calls.map(|work| work.id)).chain(self.machine.model_work());
        work.map(|id| id.0)
            .filter(|&visit| !self.is_suspended(visit) && !self.ledger.cancelled)
    }

    pub(super) fn is_suspended(&self, visit: u64) -> bool {
        (self.ledger.work.get(&visit)).is_some_and(|work| work.suspended)
    }

    pub(super) fn unstarted(&mut self, ask: IsModelsTurn<'_, M>) -> Option<u64> {
        self.find_runnable(ask, |run, visit| {
            run.tasks.iter().all(|task| task.visit != visit)
        })
    }

    pub(super) fn start(&mut self, visit: u64) {
        if std::mem::take(&mut self.begins_a_period) {
            self.ledger.streak = 0;
        }
        self.last_task += 1;
        (self.lease_state_mut().into_iter()).for_each(|it| it.has_worked = true);
        let follows_a_loss = self.was_cut_off(visit);
        self.cleared.retain(|&other| other != visit);
        self.tasks.push(Task {
            id: self.last_task,
            visit,
            moment: self.moment(),
            parked: Vec::new(),
            is_suspended: false,
            has_called_a_model: false,
            is_unpaid: false,
            has_ended: false,
            follows_a_loss,
            streamed: (self.machine.lines_for(WorkId(visit))).map(|seen| Streamed {
                seen,
                text: String::new(),
            }),
            is_kept: false,
        });
        self.actions.push_back(Action::Start(self.last_task, visit));
    }

    /// Lets a task go on from each wait that the host has ended.
    pub(super) fn unpark(&mut self, at: usize) {
        let task = &mut self.tasks[at];
        let Some(work) = self.ledger.work.get_mut(&task.visit) else {
            return;
        };
        task.parked.retain(|(ticket, parked)| {
            let ack = match parked {
                Parked::Budget => work.stopped.is_none().then_some(Ack::Done),
                Parked::Answer(key) => {
                    let record = work.records.get(key).map(|record| record.output.clone());
                    // Where sub-steps run again after a restart, an answer must not outlive its call.
                    if self.storage.is_none() {
                        work.records.shift_remove(key);
                    }
                    let answer = record.and_then(|it| serde_json::from_value::<Answer>(it).ok());
                    answer.map(Ack::Answered)
                }
            };
            let Some(ack) = ack else {
                return true;
            };
            task.is_suspended = false;
            self.actions.push_back(Action::Tell(*ticket, Ok(ack)));
            false
        });
    }

    pub(super) fn moment(&self) -> (u64, u32) {
        (self.ledger.steps, self.ledger.undecided)
    }

    /// Whether the machine still waits for the task's result. A decision never outlives a step.
    pub(super) fn is_wanted(&self, task: &Task) -> bool {
        match task.visit {
            _ if self.ledger.cancelled => false,
            DECISION => task.moment == self.moment() && !self.machine.is_poisoned(),
            visit => self.machine.waits_for(WorkId(visit)),
        }
    }

    /// Whether a result from this task would count now.
    pub fn wants(&self, task: TaskId) -> bool {
        (self.tasks.iter()).any(|it| it.id == task && !it.has_ended && self.is_wanted(it))
    }

    /// Whether this task waits for an answer or a budget, and so needs no lease.
    pub fn is_waiting(&self, task: TaskId) -> bool {
        self.tasks.iter().any(|it| it.id == task && self.waits(it))
    }

    pub(super) fn stop_of(&self, visit: u64) -> Option<&Stop> {
        self.ledger.work.get(&visit)?.stopped.as_ref()
    }

    /// Has all stopped work run again.
    pub fn restart_stopped(&mut self) {
        if self.is_ready() && self.may_write() && self.ledger.stopped().is_some() {
            self.note(Entry::Resumed { budget: None });
        }
    }
}
