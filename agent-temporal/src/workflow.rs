//! The one workflow type that runs every machine: its updates, its queries, and its histories.

use std::cell::Cell;
use std::mem::take;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::{Duration, SystemTime};

use agent_core::invocation::{Budget, Record};
use agent_core::run;
use agent_core::run::engine::{Ack, Ledger, Note, Signal};
use serde::Serialize;
use serde_json::{Map, Value};
use temporalio_macros::{workflow, workflow_methods};
use temporalio_sdk::{
    ActivityOptions, ApplicationFailure, WorkflowContext, WorkflowContextView, WorkflowResult,
    WorkflowTermination,
};

use crate::definition::{Machines, Open, find};
use crate::erased::Input;
use crate::first_release::{self, Decisions};
use crate::handover::{save, split};
use crate::observer::Observer;
use crate::outstanding::Outstanding;
use crate::protocol::{
    Answered, Assignment, BUSY, Delivery, Ending, Handover, LARGEST_PAYLOAD, LARGEST_UNRESERVED,
    Order, Page, Report, Start, Verdict, View, check_size, clip, size_of,
};
use crate::shell::Shell;

/// The server ends a workflow at 51,200 events or 50 MiB.
const MOST_EVENTS: u32 = 40_000;
const MOST_BYTES: usize = 30_000_000;
/// Room for the updates that are on their way when a history is found full.
const SPARE_UPDATES: u32 = 20;
/// How long a large update has to follow its reservation.
const RESERVATION: Duration = Duration::from_secs(30);

type Result<T, E = Box<dyn std::error::Error + Send + Sync>> = std::result::Result<T, E>;
type Context = WorkflowContext<MachineWorkflow>;

#[workflow]
#[derive(Default)]
pub(crate) struct MachineWorkflow {
    machines: Arc<Machines<dyn Open>>,
    heartbeat_timeout: Duration,
    /// `None` until `run` has its input, which may be after the first updates arrive.
    shell: Option<Shell>,
    observer: Option<Observer>,
    max_updates: u32,
    updates: u32,
    /// Raised by each update that needs a turn of [`drive`].
    turns_due: u32,
    /// The size of the inputs in this history, which the SDK does not give.
    bytes: usize,
    /// Validators change it too, so no command may depend on it.
    reserved_until: Cell<Option<SystemTime>>,
    /// Whether the task in hand closes the workflow, and so has no room to answer a query.
    is_closing: bool,
    /// The ledger's JSON, if the next history is to fetch it.
    ledger_parts: Vec<String>,
}

#[workflow_methods(factory_only)]
impl MachineWorkflow {
    #[run(name = "AgentMachine")]
    pub(crate) async fn run(
        ctx: &mut WorkflowContext<Self>,
        start: Start,
    ) -> WorkflowResult<Ending> {
        if let Err(reason) = open(ctx, start).await? {
            // This fails the task and not the run, which a worker with the right code then takes up.
            ctx.force_task_fail(reason);
            return std::future::pending().await;
        }
        let ending = drive(ctx).await;
        let is_closing = !ctx.is_replaying();
        ctx.state_mut(|run| run.is_closing = is_closing);
        ending
    }

    /// Turns away what the machine refuses before it is written to the history. Validators are not
    /// replayed, so they may read the clock.
    #[update_validator(send)]
    fn validate_send(&self, _: &WorkflowContextView, delivery: &Delivery) -> Result<()> {
        self.validate(delivery, |shell, _| {
            shell.engine.check_event(delivery, SystemTime::now())
        })
    }

    #[update]
    pub(crate) async fn send(ctx: &mut WorkflowContext<Self>, delivery: Delivery) -> Result<bool> {
        Ok(command(ctx, delivery, Input::Send).await? != Ack::Repeated)
    }

    #[update_validator(answer)]
    fn validate_answer(&self, _: &WorkflowContextView, answered: &Answered) -> Result<()> {
        self.validate(answered, |shell, bytes| {
            shell.engine.check_answer(answered)?;
            Ok(shell.make_room(bytes)?)
        })
    }

    #[update]
    pub(crate) async fn answer(ctx: &mut WorkflowContext<Self>, answered: Answered) -> Result<()> {
        command(ctx, answered, Input::Answer).await.map(drop)
    }

    #[update]
    pub(crate) async fn resume(
        ctx: &mut WorkflowContext<Self>,
        budget: Option<Budget>,
    ) -> Result<()> {
        command(ctx, budget, Input::Resume).await.map(drop)
    }

    #[update_validator(report)]
    fn validate_report(&self, _: &WorkflowContextView, report: &Report) -> Result<()> {
        let is_kept = |it: &_| matches!(it, Signal::Note(Note::Record(_) | Note::Ask(_)));
        self.validate(report, |shell, bytes| {
            match report.signals.iter().any(is_kept) {
                true => Ok(shell.make_room(bytes)?),
                false => Ok(()),
            }
        })
    }

    /// Gives no verdict if the activity must end: its task is not wanted, or the history is full.
    #[update]
    pub(crate) async fn report(
        ctx: &mut WorkflowContext<Self>,
        mut report: Report,
    ) -> Result<Option<Verdict>> {
        count(ctx, &report).await?;
        // The work goes on in the next history, which is where its next call counts.
        let is_full = is_full(ctx);
        if is_full && report.is_opening() {
            return Ok(None);
        }
        (report.signals).retain(|it| !(is_full && matches!(it, Signal::Note(Note::Admit(..)))));
        let must_end = is_full && !report.is_last();
        let verdict = change(ctx, |shell, now| shell.hear(report, now));
        Ok(verdict.filter(|_| !must_end))
    }

    /// What the first release's activities sent in place of `report`.
    #[update]
    async fn checkpoint(ctx: &mut WorkflowContext<Self>, json: Value) -> Result<String> {
        count(ctx, &json).await?;
        let (task, signals) = first_release::read_checkpoint(json)?;
        let order = Order {
            task,
            ..Order::default()
        };
        change(ctx, |shell, at| {
            shell.hear(Report { order, at, signals }, at)
        });
        Ok(first_release::GIVE_UP.to_owned())
    }

    #[update_validator(reserve)]
    fn validate_reserve(&self, _: &WorkflowContextView, _: &()) -> Result<()> {
        // Until the run has started, it does not know of the last history's reservation.
        let now = SystemTime::now();
        if self.shell.is_none() || self.reserved_until.get().is_some_and(|until| until > now) {
            return Err(BUSY.into());
        }
        self.reserved_until.set(Some(now + RESERVATION));
        Ok(())
    }

    /// Gives the caller the turn to send one update over [`LARGEST_UNRESERVED`].
    #[update]
    pub(crate) async fn reserve(ctx: &mut WorkflowContext<Self>, _input: ()) -> Result<()> {
        let (was_full, until) = (is_full(ctx), now(ctx) + RESERVATION);
        ctx.state_mut(|run| {
            // If this fills the history, the update that it announces still gets in.
            (run.updates, run.turns_due) = (run.updates + 1, run.turns_due + u32::from(was_full));
            run.reserved_until.set(Some(until));
        });
        Ok(())
    }

    #[query]
    pub(crate) fn status(&self, _: &WorkflowContextView) -> Result<View> {
        let view = self.shell()?.engine.view()?;
        if size_of(&view) > LARGEST_PAYLOAD {
            check_size("the machine with its requests", &view)?;
        }
        Ok(view)
    }

    #[query]
    fn state(&self, _: &WorkflowContextView) -> Result<Map<String, Value>> {
        Ok(self.shell()?.engine.view()?.machine.states)
    }

    #[query]
    fn accepted_events(&self, _: &WorkflowContextView) -> Result<Vec<String>> {
        let events = self.shell()?.engine.accepted_events();
        Ok(events.into_iter().map(str::to_owned).collect())
    }

    #[query]
    fn seen(&self, _: &WorkflowContextView) -> Result<agent_core::Seen> {
        Ok(self.shell()?.engine.seen())
    }

    #[query]
    pub(crate) fn assignment(
        &self,
        _: &WorkflowContextView,
        order: Order,
    ) -> Result<Option<Assignment>> {
        Ok(self.shell()?.assignment(&order)?)
    }

    #[query]
    pub(crate) fn records(&self, _: &WorkflowContextView, page: Page) -> Result<Vec<Record>> {
        Ok(self.shell()?.records(&page))
    }

    #[query]
    pub(crate) fn ledger_part(&self, _: &WorkflowContextView, part: usize) -> Result<String> {
        Ok(self
            .ledger_parts
            .get(part)
            .ok_or("the ledger has no such part")?
            .clone())
    }
}

impl MachineWorkflow {
    pub(crate) fn new(machines: Arc<Machines<dyn Open>>, heartbeat_timeout: Duration) -> Self {
        MachineWorkflow {
            machines,
            heartbeat_timeout,
            ..Self::default()
        }
    }

    fn shell(&self) -> Result<&Shell> {
        Ok(self
            .shell
            .as_ref()
            .filter(|_| !self.is_closing)
            .ok_or(BUSY)?)
    }

    /// Gives the size of an update. A large one, taken or not, uses the reservation up.
    fn receive(&self, input: &impl Serialize) -> usize {
        let bytes = size_of(input);
        if bytes > LARGEST_UNRESERVED {
            self.reserved_until.set(None);
        }
        bytes
    }

    fn validate(
        &self,
        input: &impl Serialize,
        check: impl FnOnce(&Shell, usize) -> Result<(), String>,
    ) -> Result<()> {
        let bytes = self.receive(input);
        let checked = self
            .shell
            .as_ref()
            .map_or(Ok(()), |shell| check(shell, bytes));
        Ok(checked.map_err(clip)?)
    }
}

fn now(ctx: &Context) -> SystemTime {
    ctx.workflow_time().unwrap_or(SystemTime::UNIX_EPOCH)
}

fn read<T>(ctx: &Context, look: impl FnOnce(&Shell) -> T) -> T {
    ctx.state(|run| look(run.shell.as_ref().expect("the run has started")))
}

fn change<T>(ctx: &Context, change: impl FnOnce(&mut Shell, SystemTime) -> T) -> T {
    let now = now(ctx);
    let (changed, news, observer) = ctx.state_mut(|run| {
        let shell = run.shell.as_mut().expect("the run has started");
        (
            change(shell, now),
            take(&mut shell.news),
            run.observer.clone(),
        )
    });
    if let Some(observer) = observer.filter(|_| !ctx.is_replaying()) {
        for it in news {
            let key = format!("{}/{}", ctx.workflow_id(), it.name);
            observer.show(&run::Report::about(key, it.visit, it.progress, now));
        }
    }
    changed
}

/// Waits for the run to have started, and counts an update against its history.
async fn count(ctx: &Context, input: &impl Serialize) -> Result<()> {
    ctx.wait_condition(|run| run.shell.is_some()).await?;
    ctx.state_mut(|run| {
        run.bytes += run.receive(input);
        (run.updates, run.turns_due) = (run.updates + 1, run.turns_due + 1);
    });
    Ok(())
}

async fn command<T: Serialize>(ctx: &Context, input: T, kind: fn(T) -> Input) -> Result<Ack> {
    count(ctx, &input).await?;
    let verdict = change(ctx, |shell, now| shell.take(kind(input), now, now));
    Ok(verdict.ok_or(BUSY)?.map_err(clip)?)
}

/// Whether this history must end now, whatever is running.
fn is_full(ctx: &Context) -> bool {
    let is_full =
        ctx.state(|run| run.updates + SPARE_UPDATES >= run.max_updates || run.bytes >= MOST_BYTES);
    is_full || ctx.history_length() >= MOST_EVENTS
}

/// Sets the shell up, or says why this worker cannot.
async fn open(ctx: &Context, start: Start) -> WorkflowResult<Result<()>> {
    let is_first_release = !ctx.patched("engine");
    ctx.state_mut(|run| {
        run.max_updates = start.max_updates;
        run.reserved_until.set(start.reserved_until);
    });
    let (mut fetched, info) = (String::new(), ctx.info());
    let from = info.continued_from_run_id().unwrap_or_default();
    for part in 0..start.ledger.as_ref().and_then(Value::as_u64).unwrap_or(0) {
        let options = ActivityOptions::start_to_close_timeout(Duration::from_secs(120));
        let text = (ctx.execute_activity(Handover, (from.into(), part as usize), options)).await?;
        ctx.state_mut(|run| run.bytes += size_of(&text));
        fetched += &text;
    }
    let now = now(ctx);
    Ok(ctx.state_mut(|run| {
        let ledger: Option<Ledger> = match fetched.is_empty() {
            true => start.ledger.map(first_release::read_ledger).transpose()?,
            false => Some(serde_json::from_str(&fetched)?),
        };
        let decisions = is_first_release.then(|| Decisions::new(ledger.as_ref()));
        let machine = find(&run.machines, &start.machine.machine)?;
        let engine = machine.open(start.machine, ledger.unwrap_or_default(), is_first_release)?;
        run.observer = machine.observer();
        run.shell = Some(Shell::new(engine, decisions, now));
        Ok(())
    }))
}

/// Each turn follows an input that is in the history. A turn after anything else, such as a
/// rejected update, would not happen again on replay.
async fn drive(ctx: &Context) -> WorkflowResult<Ending> {
    let mut outstanding = Outstanding::default();
    let (mut turn, mut is_upgrading, mut has_resolved) = (0, false, false);
    let is_first_release = read(ctx, |shell| shell.first_release.is_some());
    loop {
        ctx.wait_condition(|_| ctx.all_handlers_finished()).await?;
        if ctx.cancellation_token().is_cancelled() {
            return Err(WorkflowTermination::cancelled());
        }
        // A patch keeps its first answer, so each turn has its own to tell if a replay has ended.
        turn += 1;
        is_upgrading = is_upgrading || is_first_release && ctx.patched(&format!("upgrade-{turn}"));
        let is_old = is_first_release && !is_upgrading;

        let unseen = read(ctx, |shell| outstanding.cancel_unwanted(shell));
        ctx.state_mut(|run| run.bytes += if is_old { 0 } else { unseen });
        if let Some(reason) = read(ctx, |shell| shell.broken.clone()) {
            return Err(failure(reason));
        }
        if read(ctx, |shell| shell.engine.is_finished()) {
            let (view, ledger) = read(ctx, save).map_err(failure)?;
            let event_keys = ledger.keys;
            return Ok(Ending { view, event_keys });
        }
        // Continuing as new abandons activities, so it waits for a moment with none if it can.
        let is_advised = is_upgrading || ctx.continue_as_new_suggested();
        if is_full(ctx) || is_advised && !outstanding.has_activities() {
            // The first release's ledger was larger, and it stayed where that did not fit.
            continue_as_new(ctx, LARGEST_PAYLOAD / if is_old { 2 } else { 1 })?;
        }
        let heartbeat_timeout = ctx.state(|run| run.heartbeat_timeout);
        let orders = change(ctx, |shell, _| shell.schedule());
        // On replay the SDK joins a workflow task that made no command to the next, and would give
        // that one's update first. This command changes nothing, and is not billed.
        if has_resolved && orders.is_empty() && !is_old {
            ctx.upsert_memo([("agent", None)]).map_err(failure)?;
        }
        for (order, summary) in orders {
            outstanding.start(ctx, order, summary, heartbeat_timeout);
        }
        outstanding.wake_at(ctx, read(ctx, Shell::wake_at), now(ctx));

        let seen = ctx.state(|run| run.turns_due);
        let mut updated = pin!(ctx.wait_condition(|run| run.turns_due != seen));
        let resolved = std::future::poll_fn(|waker| {
            let is_updated = updated.as_mut().poll(waker)?.is_ready();
            match outstanding.poll(waker) {
                None if !is_updated => Poll::Pending,
                resolved => Poll::Ready(WorkflowResult::Ok(resolved)),
            }
        });
        let resolved = resolved.await?;
        has_resolved = resolved.is_some();
        if let Some(resolved) = resolved {
            let bytes = change(ctx, |shell, now| resolved.hand_to(shell, now));
            ctx.state_mut(|run| run.bytes += bytes);
        }
    }
}

/// Ends the history, unless it has room left and the run is over `bytes` of JSON.
fn continue_as_new(ctx: &Context, bytes: usize) -> WorkflowResult<()> {
    let (View { machine, .. }, ledger) = read(ctx, save).map_err(failure)?;
    let mut ledger = serde_json::to_value(ledger).map_err(failure)?;
    if size_of(&(&machine, &ledger)) > bytes {
        if !is_full(ctx) {
            return Ok(());
        }
        let parts = split(&ledger.to_string());
        ledger = parts.len().into();
        ctx.state_mut(|run| run.ledger_parts = parts);
    }
    let start = ctx.state(|run| Start {
        machine,
        max_updates: run.max_updates,
        ledger: Some(ledger),
        reserved_until: run.reserved_until.get(),
    });
    match ctx.continue_as_new(start, Default::default())? {}
}

fn failure(reason: impl ToString) -> WorkflowTermination {
    ApplicationFailure::non_retryable(clip(reason)).into()
}
