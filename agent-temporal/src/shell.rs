//! Keeps track of which activity runs which of the engine's tasks.

use std::cell::Cell;
use std::time::{Duration, SystemTime};

use agent_core::invocation::{Progress, Record};
use agent_core::machine::SnapshotError;
use agent_core::run::Stop;
use agent_core::run::engine::{Ack, DECISION, Ledger, Note, Role, Signal, TaskId};
use serde::Deserialize;
use serde_json::Value;

use crate::erased::{AnyEngine, Effect, Input, Kind, News};
use crate::first_release::{self, Decisions};
use crate::protocol::{
    Assignment, MOST_UNFINISHED, NO_ROOM, Order, Page, Report, Verdict, size_of,
};

/// How many bytes of records one query gives, unless a single record is larger.
const PAGE: usize = 1_000_000;
/// Work that keeps being lost waits for 1, 2, 4 and at most this many seconds.
const LONGEST_BACKOFF: u64 = 30;

pub(crate) struct Shell {
    pub engine: Box<dyn AnyEngine>,
    /// Why the workflow must fail: a result or a timer has no sender to refuse.
    pub broken: Option<String>,
    /// Present in a history that the first release began.
    pub first_release: Option<Decisions>,
    /// For the observer.
    pub news: Vec<News>,
    tasks: Vec<Task>,
    activities: u64,
    /// The latest time that an input was taken at.
    now: SystemTime,
    /// Unfinished work is known to have room for this many more bytes.
    room: Cell<usize>,
}

struct Task {
    id: TaskId,
    visit: u64,
    /// It has a number once its activity is scheduled.
    order: Order,
    kind: Kind,
    not_before: SystemTime,
    /// How many tasks of this visit were lost just before it.
    losses: u32,
    /// It has made its last report by update, and its activity is about to end.
    is_ending: bool,
    /// It runs at most once, and its activity has not asked to begin.
    is_unopened: bool,
}

impl Task {
    fn is_run_by(&self, Order { task, number, .. }: &Order) -> bool {
        self.order.task == *task && number.is_none_or(|it| self.order.number == Some(it))
    }
}

impl Shell {
    pub fn new(engine: Box<dyn AnyEngine>, first: Option<Decisions>, now: SystemTime) -> Self {
        let mut shell = Shell {
            engine,
            broken: None,
            first_release: first,
            news: Vec::new(),
            tasks: Vec::new(),
            activities: 0,
            now,
            room: Cell::new(0),
        };
        shell.apply(Input::Time, now, now);
        shell
    }

    /// Takes an input that arrived `at` this time, and gives its verdict if it has one.
    pub fn take(&mut self, input: Input, at: SystemTime, now: SystemTime) -> Option<Verdict> {
        // The engine fires due timers itself, but this tells their effects from the input's.
        self.apply(Input::Time, at, now);
        self.apply(input, at, now)
    }

    fn apply(&mut self, input: Input, at: SystemTime, now: SystemTime) -> Option<Verdict> {
        if let Some(reason) = &self.broken {
            return Some(Err(Stop::Value(reason.clone())));
        }
        self.now = self.now.max(now);
        let mut verdict = None;
        // A reset can take such a result again. A model's work stops instead, so that its chat stays open.
        let must_be_taken = match &input {
            Input::Signal(id, Signal::Step(_, Role::Returned | Role::Decided(_))) => {
                self.with_id(*id).is_some_and(|it| it.kind != Kind::Model)
            }
            _ => false,
        };
        for effect in self.engine.take(input, at, now) {
            match (effect, &mut self.first_release) {
                (Effect::ModelsTurn, Some(decisions)) => decisions.due(self.engine.ledger()),
                (Effect::ModelsTurn, None) => {}
                (
                    Effect::Start {
                        task,
                        visit,
                        name,
                        kind,
                        runs_once,
                    },
                    decisions,
                ) => {
                    let decisions = decisions.as_ref().filter(|_| visit == DECISION);
                    let order = Order {
                        machine: self.engine.name().to_owned(),
                        task: decisions.map_or(name, Decisions::name),
                        number: None,
                    };
                    self.tasks.push(Task {
                        id: task,
                        visit,
                        order,
                        kind,
                        not_before: now,
                        losses: 0,
                        is_ending: false,
                        is_unopened: runs_once,
                    });
                }
                (Effect::Cancel(id), _) => self.tasks.retain(|it| it.id != id || it.is_ending),
                (Effect::Verdict(given), _) => verdict = Some(given),
                (Effect::Void(id), _) => {
                    let news = self.with_id(id).map(|task| News {
                        name: task.order.task.clone(),
                        visit: task.visit,
                        progress: Progress::Void,
                    });
                    self.news.extend(news);
                }
                (Effect::Progress(news), _) => self.news.push(news),
                (Effect::Stopped(_), _) if !must_be_taken => {}
                (Effect::Stopped(reason) | Effect::Failed(reason), _) => self.broken = Some(reason),
            }
        }
        verdict
    }

    fn with_id(&self, id: TaskId) -> Option<&Task> {
        self.tasks.iter().find(|task| task.id == id)
    }

    fn task(&self, order: &Order) -> Option<&Task> {
        self.tasks.iter().find(|task| task.is_run_by(order))
    }

    pub fn wants(&self, order: &Order) -> bool {
        self.task(order).is_some()
    }

    /// Gives the verdict of the last signal. A task that is no longer wanted gets none.
    pub fn hear(&mut self, report: Report, now: SystemTime) -> Option<Verdict> {
        let task = self.tasks.iter_mut().find(|it| it.is_run_by(&report.order));
        if report.is_opening() {
            let was_unopened = std::mem::take(&mut task?.is_unopened);
            return was_unopened.then_some(Ok(Ack::Done));
        }
        // No task has the id 0, so of such a report only the spending counts.
        let (id, at) = task.map_or((0, now), |task| {
            task.is_ending |= report.is_last();
            (task.id, report.at.max(task.not_before).min(now))
        });
        let receipt = (id != 0 && report.is_last()).then_some(Ok(Ack::Done));
        let signals = report.signals.into_iter();
        receipt.or(signals.fold(None, |_, it| self.take(Input::Signal(id, it), at, now)))
    }

    /// Reads how an activity ended: with a result, by being lost, or by an operator's hand.
    pub fn read(
        &self,
        order: Order,
        ended: Result<Option<Value>, String>,
        now: SystemTime,
    ) -> Report {
        let mut at = now;
        let signals = ended.and_then(|result| {
            let signals = match (result, self.task(&order)) {
                (Some(json), task) if json.get("outcome").is_some() => {
                    first_release::read_report(json, task.map_or(DECISION, |task| task.visit))
                }
                (Some(json), _) => Report::deserialize(json).map(|report| {
                    at = report.at;
                    report.signals
                }),
                (None, _) => Ok(Vec::new()),
            };
            signals.map_err(|error| format!("its result does not parse: {error}"))
        });
        let stopped = |reason| vec![Signal::Note(Note::Stopped(Stop::Activity(reason).into()))];
        let signals = signals.unwrap_or_else(stopped);
        Report { order, at, signals }
    }

    /// Takes an activity's end. If its work is still wanted, the engine starts another task.
    pub fn end(&mut self, mut report: Report, now: SystemTime) {
        let order = report.order.clone();
        let task = self.task(&order);
        let lost = task.filter(|task| report.signals.is_empty() && !task.is_ending);
        let unbegun = lost.is_some_and(|task| task.is_unopened);
        let lost = lost.map(|task| task.losses);
        report
            .signals
            .extend(unbegun.then_some(Signal::Note(Note::Unbegun)));
        report.signals.push(Signal::Note(Note::Gone));
        self.hear(report, now);
        self.tasks.retain(|task| !task.is_run_by(&order));
        let next = self.tasks.iter_mut().find(|it| it.order.task == order.task);
        if let (Some(losses), Some(next)) = (lost, next) {
            let backoff = Duration::from_secs(2_u64.saturating_pow(losses).min(LONGEST_BACKOFF));
            (next.losses, next.not_before) = (losses + 1, now + backoff);
        }
    }

    /// The activities to schedule now, each with its summary.
    pub fn schedule(&mut self) -> Vec<(Order, &'static str)> {
        // Histories hold this order.
        (self.tasks).sort_by_key(|task| (task.visit == DECISION, task.visit));
        let mut orders = Vec::new();
        for at in 0..self.tasks.len() {
            let (earlier, task) = (&self.tasks[..at], &self.tasks[at]);
            // The server refuses an id that an open activity has.
            let is_free = earlier.iter().all(|it| it.order.task != task.order.task);
            if task.order.number.is_none() && task.not_before <= self.now && is_free {
                self.activities += 1;
                let task = &mut self.tasks[at];
                task.order.number = Some(self.activities);
                orders.push((task.order.clone(), task.kind.summary()));
            }
        }
        orders
    }

    /// When the machine's next timer is due, or a backoff ends.
    pub fn wake_at(&self) -> Option<SystemTime> {
        let backoffs = self.tasks.iter().map(|task| task.not_before);
        let backoffs = backoffs.filter(|&at| at > self.now);
        backoffs.chain(self.engine.deadline()).min()
    }

    /// `None` if the activity has nothing to do.
    pub fn assignment(&self, order: &Order) -> Result<Option<Assignment>, SnapshotError> {
        let Some(task) = self.task(order).filter(|task| !task.is_ending) else {
            return Ok(None);
        };
        let whole = self.engine.ledger();
        let mut ledger = Ledger {
            steps: whole.steps,
            undecided: whole.undecided,
            spent: whole.spent,
            ..Ledger::default()
        };
        self.engine.hand_over(task.id, &mut ledger);
        Ok(Some(Assignment {
            machine: self.engine.view()?.machine,
            visit: task.visit,
            ledger: self.portable(ledger),
            records: whole.work.get(&task.visit).map_or(0, |it| it.records.len()),
        }))
    }

    /// The next few records of a task's work, oldest first.
    pub fn records(&self, Page { order, skip }: &Page) -> Vec<Record> {
        let work = (self.task(order)).and_then(|task| self.engine.ledger().work.get(&task.visit));
        let records = work.into_iter().flat_map(|work| work.records.values());
        let mut bytes = 0;
        let fits = |record: &&Record| {
            let is_first = bytes == 0;
            bytes += size_of(record);
            is_first || bytes <= PAGE
        };
        records.skip(*skip).take_while(fits).cloned().collect()
    }

    /// The ledger for the next history, in which a call that was never scheduled has yet to begin.
    pub fn ledger_to_go_on(&self) -> Ledger {
        let mut ledger = self.engine.ledger().clone();
        for task in self.tasks.iter().filter(|it| it.order.number.is_none()) {
            self.engine.hand_over(task.id, &mut ledger);
        }
        self.portable(ledger)
    }

    /// `ledger` as another engine must have it.
    fn portable(&self, mut ledger: Ledger) -> Ledger {
        (self.first_release.iter()).for_each(|decisions| decisions.renumber(&mut ledger));
        ledger
    }

    /// For validators: refuses `bytes` more of unfinished work, if no new history could hold that.
    pub fn make_room(&self, bytes: usize) -> Result<(), &'static str> {
        if bytes > self.room.get() {
            let used = size_of(&self.engine.ledger().work);
            self.room.set(MOST_UNFINISHED.saturating_sub(used));
        }
        (self.room).set(self.room.get().checked_sub(bytes).ok_or(NO_ROOM)?);
        Ok(())
    }
}
