//! The rules of a run, with no I/O: the workflow hands it inputs, and runs the tasks that it lists.

use std::collections::VecDeque;
use std::time::SystemTime;

use agent_core::invocation::{Budget, Record, Spend};
use agent_core::machine::SavedJob;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::Stop;
use crate::protocol::{
    Account, Answered, Assignment, Checkpoint, Delivery, Duty, Ending, Outcome, Receipt, Report,
    View,
};
use crate::stepper::{Fault, Sender, Stepper};
use crate::tasks::{Phase, Task};

/// Keys travel in one payload when a run continues as new, so their number and size are bounded.
const EVENT_KEYS: usize = 1_000;
const LONGEST_EVENT_KEY: usize = 128;

/// All that a run is besides its machine.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Ledger {
    /// How many decisions were begun.
    decisions: u64,
    account: Account,
    tasks: Vec<Task>,
    /// What the model said when it declined the current decision.
    reply: Option<String>,
    /// The keys of the latest keyed events, oldest first.
    event_keys: VecDeque<String>,
}

pub(crate) struct Driver {
    pub machine: Box<dyn Stepper>,
    pub ledger: Ledger,
    /// Set when a result or a timer could not be taken. There is no sender to refuse, so the
    /// workflow fails.
    pub broken: Option<String>,
}

impl Driver {
    pub(crate) fn new(machine: Box<dyn Stepper>, ledger: Option<Ledger>) -> Self {
        let is_new = ledger.is_none();
        let mut driver = Driver {
            machine,
            ledger: ledger.unwrap_or_default(),
            broken: None,
        };
        if is_new {
            driver.plan();
        }
        driver
    }

    /// The tasks that should have an activity now.
    pub(crate) fn active(&self) -> impl Iterator<Item = &Task> {
        let tasks = self.ledger.tasks.iter();
        tasks.filter(|task| task.phase == Phase::Active)
    }

    pub(crate) fn task(&self, key: &str) -> Option<&Task> {
        self.ledger.tasks.iter().find(|task| task.key == key)
    }

    fn task_mut(&mut self, key: &str) -> Option<&mut Task> {
        self.ledger.tasks.iter_mut().find(|task| task.key == key)
    }

    /// Matches the tasks to a machine that has moved. A decision belongs to the moment that it was
    /// asked in, so it never outlives a step.
    fn plan(&mut self) {
        let calls = self.machine.calls();
        let tasks = &mut self.ledger.tasks;
        tasks.retain(|task| calls.iter().any(|call| task.work == Some(call.id)));
        for call in calls {
            if !tasks.iter().any(|task| task.work == Some(call.id)) {
                tasks.push(Task::new(call.key, call.actor, Some(call.id)));
            }
        }
        self.ledger.reply = None;
        if self.machine.is_models_turn() {
            self.begin_decision(Phase::Active);
        }
    }

    fn begin_decision(&mut self, phase: Phase) {
        self.ledger.decisions += 1;
        let key = format!("decision/{}", self.ledger.decisions);
        let task = Task::new(key, "decision".to_owned(), None);
        self.ledger.tasks.push(Task { phase, ..task });
    }

    /// Fires the timers that are due. Every input begins with this, so none can beat a timeout.
    pub(crate) fn advance(&mut self, now: SystemTime) {
        if self.broken.is_some() {
            return;
        }
        match self.machine.fire_timers(now) {
            Ok(true) => self.plan(),
            Ok(false) => {}
            Err(fault) => self.broken = Some(fault.into_reason()),
        }
    }

    fn step(&mut self, input: &Value, sender: Sender, now: SystemTime) -> Result<(), Fault> {
        if let Some(reason) = &self.broken {
            return Err(Fault::Broken(reason.clone()));
        }
        self.machine.step(input, sender, now)?;
        self.plan();
        Ok(())
    }

    fn charge(&mut self, spend: Spend) {
        let account = &mut self.ledger.account;
        account.spent += spend;
        account.streak = account.streak.saturating_add(spend.calls);
    }

    fn host_acted(&mut self) {
        self.ledger.account.streak = 0;
        for task in &mut self.ledger.tasks {
            task.lift_call_limit(0);
        }
    }

    /// Checks all but the event itself, and says whether the delivery is a new one.
    pub(crate) fn admit(&self, delivery: &Delivery) -> Result<bool, String> {
        let name = &self.machine.saved().machine;
        if let Some(meant) = delivery.machine.as_ref().filter(|&meant| meant != name) {
            return Err(format!("this is a run of {name}, and not of {meant}"));
        }
        match &delivery.key {
            Some(key) if key.is_empty() || key.len() > LONGEST_EVENT_KEY => Err(format!(
                "an event's key must be 1 to {LONGEST_EVENT_KEY} bytes, and this one is {}",
                key.len()
            )),
            Some(key) => Ok(!self.ledger.event_keys.contains(key)),
            None => Ok(true),
        }
    }

    pub(crate) fn send(&mut self, delivery: Delivery, now: SystemTime) -> Result<bool, String> {
        if !self.admit(&delivery)? {
            return Ok(false);
        }
        let input = json!({ "event": delivery.event });
        let taken = self.step(&input, Sender::Host, now);
        taken.map_err(Fault::into_reason)?;
        self.host_acted();
        let keys = &mut self.ledger.event_keys;
        keys.extend(delivery.key);
        keys.drain(..keys.len().saturating_sub(EVENT_KEYS));
        Ok(true)
    }

    /// The task that waits for this answer, and what it is to keep.
    pub(crate) fn fit(
        &self,
        Answered { key, answer }: &Answered,
    ) -> Result<(usize, Record), String> {
        let mut tasks = self.ledger.tasks.iter().enumerate();
        let found = tasks.find_map(|(at, task)| Some((at, task.record_of(key, answer)?)));
        let (at, record) = found.ok_or_else(|| {
            format!(
                "no request `{key}` is waiting; it was answered or withdrawn, or its state was left"
            )
        })?;
        Ok((at, record?))
    }

    pub(crate) fn answer(&mut self, answered: &Answered) -> Result<(), String> {
        let (at, record) = self.fit(answered)?;
        self.ledger.tasks[at].answer(record);
        self.host_acted();
        Ok(())
    }

    pub(crate) fn resume(&mut self, budget: Option<Budget>) {
        if budget.is_some() {
            self.ledger.account.budget = budget;
        }
        self.host_acted();
        for task in &mut self.ledger.tasks {
            if task.stop().is_some() {
                task.phase = Phase::Active;
            }
        }
    }

    pub(crate) fn assignment(&self, key: &str) -> Option<Assignment> {
        let (task, saved) = (self.task(key)?, self.machine.saved());
        let duty = match task.work {
            None => Duty::Decision(saved.clone()),
            Some(id) => match saved.pending.iter().find(|work| work.id == id)?.job.clone() {
                SavedJob::Actor { name, arguments } => Duty::Actor {
                    id,
                    name,
                    arguments,
                },
                SavedJob::Timer { .. } => return None,
            },
        };
        Some(Assignment {
            duty,
            account: self.ledger.account.clone(),
            has_records: !task.records.is_empty(),
        })
    }

    pub(crate) fn checkpoint(&mut self, checkpoint: Checkpoint, now: SystemTime) -> Receipt {
        self.charge(checkpoint.spend);
        // A worker that was given up for dead may still be at work. The first record of a sub-step
        // stands, and the try that has another result must not build on it.
        let record = checkpoint.record;
        let is_first = |task: &Task| {
            (record.as_ref()).is_none_or(|record| !task.records.contains_key(&record.key))
        };
        if !self.task(&checkpoint.task).is_some_and(is_first) {
            return Receipt::Superseded;
        }
        if let Some(event) = checkpoint.event
            && let Err(fault) = self.step(&json!({ "event": event }), Sender::Work, now)
        {
            return Receipt::Refused(fault.into_reason());
        }
        let Some(task) = self.task_mut(&checkpoint.task) else {
            return Receipt::Superseded;
        };
        if let Some(record) = record {
            task.keep(record);
        }
        Receipt::Kept(self.ledger.account.clone())
    }

    /// Takes the result of a task's activity. That of a task that is gone is only paid for.
    pub(crate) fn report(&mut self, key: &str, report: Report, now: SystemTime) {
        self.charge(report.spend);
        let streak = self.ledger.account.streak;
        let Some(task) = self.task_mut(key) else {
            return;
        };
        match report.outcome {
            Outcome::Suspended(requests) => task.suspend(requests),
            Outcome::Stopped(stop) => {
                task.phase = Phase::Stopped(stop);
                // The host may have acted since the activity last heard from the run.
                task.lift_call_limit(streak);
            }
            Outcome::Undecided(reply) => {
                self.ledger.tasks.retain(|task| task.key != key);
                self.ledger.reply = reply;
            }
            Outcome::DeadEnd(failure) => {
                self.ledger.tasks.retain(|task| task.key != key);
                self.begin_decision(Phase::Stopped(Stop::Decision(failure)));
            }
            Outcome::Input(input) => {
                let is_decision = task.work.is_none();
                match self.step(&input, Sender::Work, now) {
                    Ok(()) => {}
                    // A guard that reads the time has changed its mind, so the model is asked again.
                    Err(Fault::Refused(_)) if is_decision => self.plan(),
                    Err(fault) => self.broken = Some(fault.into_reason()),
                }
            }
        }
    }

    pub(crate) fn view(&self) -> View {
        let tasks = &self.ledger.tasks;
        let requests = tasks.iter().flat_map(|task| &task.requests);
        View {
            machine: self.machine.saved().clone(),
            is_idle: self.active().next().is_none(),
            deadline: self.machine.deadline(),
            requests: requests.cloned().collect(),
            stopped: tasks.iter().find_map(Task::stop).cloned(),
            reply: self.ledger.reply.clone(),
            spent: self.ledger.account.spent,
        }
    }

    pub(crate) fn ending(&self) -> Ending {
        Ending {
            view: self.view(),
            event_keys: self.ledger.event_keys.iter().cloned().collect(),
        }
    }
}
