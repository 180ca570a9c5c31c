//! What a piece of work is handed: its key, cancellation, budget, observers and recorder.

mod activity;
mod backend;
mod budget;
mod exchange;
mod fan_out;
mod host;
mod nest;
mod progress;
mod record;
mod stream;
mod timer;

use std::collections::HashMap;
use std::fmt::{self, Write};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use activity::{Activity, Entered, Node};
pub use backend::{Backend, Halt};
pub(crate) use budget::Meter;
pub use budget::{Budget, Overspent, Purchase, Spend};
pub use exchange::Exchange;
pub(crate) use exchange::Purpose;
pub use fan_out::FanOut;
pub use host::{Answer, HostRequest, Needs};
use nest::Nest;
pub(crate) use nest::Suspended;
pub use progress::{Attempt, DecidedBy, Interest, Progress, Withheld};
pub use record::Record;
pub(crate) use record::digest;
use stream::Backlog;
pub use stream::ProgressStream;
use timer::Clock;
pub(crate) use timer::Timer;
use tokio_util::sync::CancellationToken;

/// The context of one actor, decision, tool call or sub-step. Clones are cheap, and are the same invocation.
///
/// A run hands one to each actor that declares `call: &Invocation`. Pass it on to the executors, and they are
/// budgeted, watched, cancelled and resumed with the run. Outside a run, make one with [`Invocation::new`].
///
/// ```
/// use agent_core::invocation::{Budget, Invocation, Progress};
///
/// let call = Invocation::keyed("ticket-7").with_budget(Budget::new().max_calls(10)).with_observer(|progress| {
///     if let Progress::Text { text, .. } = progress {
///         print!("{text}");
///     }
/// });
/// assert_eq!(call.child("lookup").key(), "ticket-7/lookup");
/// ```
#[derive(Clone)]
pub struct Invocation {
    scope: Arc<Scope>,
    work: Arc<Work>,
    /// The innermost sub-step in flight around this scope.
    node: Option<Arc<Node>>,
    /// The innermost clock around this scope, if there is a time limit.
    clock: Option<Clock>,
}

struct Scope {
    key: String,
    /// The id of the innermost tool call around it, and of the one around that.
    tool_calls: [Option<Arc<str>>; 2],
    /// How often each name has been given to a child.
    names: Mutex<HashMap<String, u32>>,
}

type Observer = Arc<dyn Fn(&Progress) + Send + Sync>;

#[derive(Clone, Default)]
struct Work {
    cancellation: CancellationToken,
    /// Budgets that the work set itself, outermost first. Reaching their limits is a value.
    budgets: Vec<Meter>,
    observers: Vec<Observer>,
    /// The streams among the observers, which can hold a model back.
    backlogs: Vec<Arc<Backlog>>,
    traces_content: bool,
    backend: Option<Arc<dyn Backend>>,
    /// The backend again, if it is no run's.
    nest: Option<Arc<Nest>>,
    activity: Arc<Activity>,
}

/// No lock here is held across user code, so a poisoned one still holds whole data.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Invocation {
    /// A standalone invocation with a random key, no limits, and nothing recorded.
    pub fn new() -> Self {
        Self::keyed(uuid::Uuid::new_v4())
    }

    /// A standalone invocation with this idempotency key.
    pub fn keyed(key: impl ToString) -> Self {
        Self::root(
            key.to_string(),
            Work {
                budgets: vec![Meter::default()],
                ..Work::default()
            },
        )
    }

    /// For drivers: the invocation of one piece of a run's work. Make a new one each time that the work is started.
    #[doc(hidden)]
    pub fn driven(key: String, backend: Arc<dyn Backend>) -> Self {
        let backend = Some(backend);
        Self::root(
            key,
            Work {
                backend,
                ..Work::default()
            },
        )
    }

    fn root(key: String, work: Work) -> Self {
        Self {
            scope: Arc::new(Scope {
                key,
                tool_calls: Default::default(),
                names: Mutex::default(),
            }),
            work: Arc::new(work),
            node: None,
            clock: None,
        }
    }

    /// Adds limits for the work done through the result. Those of the run around it still hold.
    ///
    /// Reaching these returns an error to the caller; only a run's own budget stops the run.
    #[must_use]
    pub fn with_budget(&self, budget: Budget) -> Self {
        self.metered(Meter::new(budget, Spend::default()))
    }

    pub(crate) fn metered(&self, meter: Meter) -> Self {
        self.with(|work| work.budgets.push(meter))
    }

    /// Lets `tracing` spans hold prompts, replies, arguments and results, which by default they leave out.
    #[must_use]
    pub fn with_traced_content(&self) -> Self {
        self.with(|work| work.traces_content = true)
    }

    pub(crate) fn traces_content(&self) -> bool {
        self.work.traces_content
    }

    /// Adds an observer, which is called in place and so must not block. Models then stream their text.
    #[must_use]
    pub fn with_observer(&self, observer: impl Fn(&Progress) + Send + Sync + 'static) -> Self {
        self.with(|work| work.observers.push(Arc::new(observer)))
    }

    /// The scope of a child machine's task, which has its own backend, and the budgets and observers
    /// of this one. A task that starts again has the same `name`, and so the same key.
    ///
    /// Cancelling this invocation cancels the result, and not the other way round.
    pub(crate) fn child_of_run(&self, name: &str, backend: Arc<dyn Backend>) -> Self {
        let child = self.child(name).detachable();
        lock(&self.scope.names).remove(name);
        child.with(|work| work.backend = Some(backend))
    }

    /// The same scope, which can be cancelled without cancelling this one.
    pub(crate) fn detachable(&self) -> Self {
        self.with(|work| work.cancellation = work.cancellation.child_token())
    }

    fn with(&self, change: impl FnOnce(&mut Work)) -> Self {
        let mut changed = self.clone();
        change(Arc::make_mut(&mut changed.work));
        changed
    }

    /// The idempotency key: the same when this work runs again after a crash, and new after a retry arm.
    pub fn key(&self) -> &str {
        &self.scope.key
    }

    /// A scope inside this one, keyed `key/name`. A name that is used again gets a number: `key/name#2`.
    ///
    /// Give work that runs side by side different names, so that its keys do not depend on timing.
    #[must_use]
    pub fn child(&self, name: &str) -> Self {
        let uses = *lock(&self.scope.names)
            .entry(name.to_owned())
            .and_modify(|uses| *uses += 1)
            .or_insert(1);
        let mut key = String::with_capacity(self.key().len() + name.len() + 1);
        key.push_str(self.key());
        key.push('/');
        for character in name.chars() {
            match character {
                '/' => key.push_str("%2F"),
                '#' => key.push_str("%23"),
                '%' => key.push_str("%25"),
                other => key.push(other),
            }
        }
        if uses > 1 {
            write!(key, "#{uses}").ok();
        }
        let scope = Arc::new(Scope {
            key,
            tool_calls: self.scope.tool_calls.clone(),
            names: Mutex::default(),
        });
        Self {
            scope,
            work: self.work.clone(),
            node: self.node.clone(),
            clock: self.clock.clone(),
        }
    }

    /// This scope, which has no children yet, as that of the tool call `id`.
    pub(crate) fn inside_call(mut self, id: &str) -> Self {
        self.scope = Arc::new(Scope {
            key: self.key().to_owned(),
            tool_calls: [Some(id.into()), self.scope.tool_calls[0].clone()],
            names: Mutex::default(),
        });
        self
    }

    /// The id of the innermost tool call around this scope.
    pub(crate) fn tool_call(&self) -> Option<&str> {
        self.scope.tool_calls[0].as_deref()
    }

    /// Cancels this invocation and all the work that shares it.
    pub fn cancel(&self) {
        self.work.cancellation.cancel();
    }

    pub(crate) fn cancel_on_drop(&self) -> tokio_util::sync::DropGuard {
        self.work.cancellation.clone().drop_guard()
    }

    /// Whether the work is no longer wanted.
    pub fn is_cancelled(&self) -> bool {
        self.work.cancellation.is_cancelled()
    }

    /// Resolves when the work is no longer wanted. A run drops such work, so only what it spawned needs this.
    pub async fn cancelled(&self) {
        self.work.cancellation.cancelled().await;
    }

    /// The backend, if this is part of a run.
    pub(crate) fn backend(&self) -> Option<&Arc<dyn Backend>> {
        self.work.backend.as_ref()
    }

    pub(crate) fn records(&self) -> bool {
        self.backend().is_some_and(|backend| backend.records())
    }

    /// Marks this scope as a sub-step in flight. Only a driver needs to know.
    fn begin(&mut self) -> Option<Entered> {
        self.backend()?;
        let entered = self.work.activity.enter(self.node.take(), true);
        self.node = Some(entered.node.clone());
        Some(entered)
    }

    /// Tells observers of the work's progress.
    pub fn note(&self, message: impl Into<String>) {
        self.report(|| Progress::Note {
            call: self.tool_call().map(str::to_owned),
            message: message.into(),
        });
    }

    pub(crate) fn interest(&self) -> Interest {
        if self.work.observers.is_empty() {
            self.backend()
                .map_or(Interest::Nothing, |backend| backend.interest())
        } else {
            Interest::Everything
        }
    }

    pub(crate) fn report(&self, progress: impl FnOnce() -> Progress) {
        if self.interest() == Interest::Nothing {
            return;
        }
        let progress = progress();
        self.work
            .observers
            .iter()
            .for_each(|observer| observer(&progress));
        let needed = match progress.is_piece() {
            true => Interest::Everything,
            false => Interest::Milestones,
        };
        // The start and the end of a call are part of the work around it.
        let is_about_the_call = matches!(
            progress,
            Progress::ToolCall { .. } | Progress::ToolResult { .. }
        );
        let inside = self.scope.tool_calls[usize::from(is_about_the_call)].as_deref();
        if let Some(backend) = self
            .backend()
            .filter(|backend| backend.interest() >= needed)
        {
            backend.report(self.key(), inside, progress);
        }
    }

    /// What the whole run has spent, or outside a run, this invocation and all that came from the same one.
    pub fn spent(&self) -> Spend {
        match self.backend() {
            Some(backend) => backend.spent(),
            None => self.meters().last().map(Meter::spent).unwrap_or_default(),
        }
    }

    /// Counts a cost that is not a model's, such as a paid search. One that is not above zero counts for nothing.
    pub fn charge(&self, cost: f64) {
        self.add(Spend {
            cost: cost.max(0.0),
            ..Spend::default()
        });
    }

    /// The budgets that the work set itself, innermost first.
    fn meters(&self) -> impl Iterator<Item = &Meter> {
        self.work.budgets.iter().rev()
    }

    pub(crate) fn add(&self, spend: Spend) {
        self.meters().for_each(|meter| meter.add(spend));
        if let Some(backend) = self.backend().filter(|_| spend != Spend::default()) {
            backend.spend(spend);
        }
    }

    /// Counts a purchase, or refuses it. Where the run's budget refuses, this waits until that is raised.
    pub(crate) async fn admit(&self, purchase: Purchase) -> Result<(), Overspent> {
        let refund = |meters| (self.meters().take(meters)).for_each(|it| it.refund(&purchase));
        loop {
            for (at, meter) in self.meters().enumerate() {
                meter.admit(&purchase).inspect_err(|_| refund(at))?;
            }
            let Some(backend) = self.backend() else {
                return Ok(());
            };
            let Err(overspent) = backend.admit(purchase.clone()).await else {
                return Ok(());
            };
            refund(usize::MAX);
            if self.is_nested() {
                return Err(overspent);
            }
            let _waiting = self.work.activity.enter(self.node.clone(), false);
            let _stopped = self.stop_the_clock();
            self.work.activity.quiet().await;
            backend.halt(overspent.into()).await;
        }
    }
}

impl Default for Invocation {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Invocation {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Invocation")
            .field("key", &self.key())
            .finish_non_exhaustive()
    }
}
