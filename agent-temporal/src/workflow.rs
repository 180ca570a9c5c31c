//! The one workflow type that runs every machine: its updates, its queries, and its histories.

use std::cell::Cell;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::{Duration, SystemTime};

use agent_core::invocation::{Budget, Record};
use agent_core::machine::Snapshot;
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
use crate::outstanding::Outstanding;
use crate::protocol::{
    Answered, Assignment, BUSY, Delivery, Ending, Handover, LARGEST_UNRESERVED, LARGEST_VALUE,
    Order, Page, Report, Start, Verdict, View, check_size, size_of,
};
use crate::shell::Shell;

/// The server ends a workflow at 51,200 events or 50 MiB.
const MOST_EVENTS: u32 = 40_000;
const MOST_BYTES: usize = 30_000_000;
/// Room for the updates that are on their way when a history is found full.
const SPARE_UPDATES: u32 = 20;
/// The most that a history passes on in one payload. Event keys have what a value leaves of it.
const LARGEST_PAYLOAD: usize = 2_000_000;
/// Text of this size fits a payload, however much of it JSON escapes.
const LEDGER_PART: usize = LARGEST_VALUE / 2;
/// How long a large update has to follow its reservation.
const RESERVATION: Duration = Duration::from_secs(30);
/// A reason may quote a large event.
const LONGEST_REASON: usize = 4_000;

type Rejection = Box<dyn std::error::Error + Send + Sync>;
type Context = WorkflowContext<MachineWorkflow>;

#[workflow]
#[derive(Default)]
pub(crate) struct MachineWorkflow {
    machines: Arc<Machines<dyn Open>>,
    heartbeat_timeout: Duration,
    /// `None` until `run` has its input, which may be after the first updates arrive.
    shell: Option<Shell>,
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
    fn validate_send(&self, _: &WorkflowContextView, delivery: &Delivery) -> Result<(), Rejection> {
        self.validate(delivery, |shell, _| {
            shell.engine.check_event(delivery, SystemTime::now())
        })
    }

    #[update]
    pub(crate) async fn send(
        ctx: &mut WorkflowContext<Self>,
        delivery: Delivery,
    ) -> Result<bool, Rejection> {
        Ok(command(ctx, delivery, Input::Send).await? != Ack::Repeated)
    }

    #[update_validator(answer)]
    fn validate_answer(
        &self,
        _: &WorkflowContextView,
        answered: &Answered,
    ) -> Result<(), Rejection> {
        self.validate(answered, |shell, bytes| {
            shell.engine.check_answer(answered)?;
            Ok(shell.make_room(bytes)?)
        })
    }

    #[update]
    pub(crate) async fn answer(
        ctx: &mut WorkflowContext<Self>,
        answered: Answered,
    ) -> Result<(), Rejection> {
        command(ctx, answered, Input::Answer).await.map(drop)
    }

    #[update]
    pub(crate) async fn resume(
        ctx: &mut WorkflowContext<Self>,
        budget: Option<Budget>,
    ) -> Result<(), Rejection> {
        command(ctx, budget, Input::Resume).await.map(drop)
    }

    #[update_validator(report)]
    fn validate_report(&self, _: &WorkflowContextView, report: &Report) -> Result<(), Rejection> {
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
    ) -> Result<Option<Verdict>, Rejection> {
        count(ctx, &report).await?;
        // The work goes on in the next history, which is where its next call counts.
        let is_full = is_full(ctx);
        (report.signals).retain(|it| !(is_full && matches!(it, Signal::Note(Note::Admit(..)))));
        let verdict = change(ctx, |shell, now| shell.hear(report, now));
        let clipped = |stop| match stop {
            agent_core::run::Stop::Value(reason) => agent_core::run::Stop::Value(clip(reason)),
            stop => stop,
        };
        Ok(verdict.filter(|_| !is_full).map(|it| it.map_err(clipped)))
    }

    /// What the first release's activities sent in place of `report`.
    #[update]
    async fn checkpoint(ctx: &mut WorkflowContext<Self>, json: Value) -> Result<String, Rejection> {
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
    fn validate_reserve(&self, _: &WorkflowContextView, _: &()) -> Result<(), Rejection> {
        let now = SystemTime::now();
        if self.reserved_until.get().is_some_and(|until| until > now) {
            return Err(BUSY.into());
        }
        self.reserved_until.set(Some(now + RESERVATION));
        Ok(())
    }

    /// Gives the caller the turn to send one update over [`LARGEST_UNRESERVED`].
    #[update]
    pub(crate) async fn reserve(
        ctx: &mut WorkflowContext<Self>,
        _input: (),
    ) -> Result<(), Rejection> {
        ctx.wait_condition(|run| run.shell.is_some()).await?;
        let (was_full, until) = (is_full(ctx), now(ctx) + RESERVATION);
        ctx.state_mut(|run| {
            // If this fills the history, the update that it announces still gets in.
            (run.updates, run.turns_due) = (run.updates + 1, run.turns_due + u32::from(was_full));
            run.reserved_until.set(Some(until));
        });
        Ok(())
    }

    #[query]
    pub(crate) fn status(&self, _: &WorkflowContextView) -> Result<View, Rejection> {
        let view = self.shell()?.engine.view()?;
        if size_of(&view) > LARGEST_PAYLOAD {
            check_size("the machine with its requests", &view)?;
        }
        Ok(view)
    }

    #[query]
    fn state(&self, _: &WorkflowContextView) -> Result<Map<String, Value>, Rejection> {
        Ok(self.shell()?.engine.view()?.machine.states)
    }

    #[query]
    fn accepted_events(&self, _: &WorkflowContextView) -> Result<Vec<String>, Rejection> {
        let events = self.shell()?.engine.accepted_events();
        Ok(events.into_iter().map(str::to_owned).collect())
    }

    #[query]
    pub(crate) fn assignment(
        &self,
        _: &WorkflowContextView,
        order: Order,
    ) -> Result<Option<Assignment>, Rejection> {
        Ok(self.shell()?.assignment(&order)?)
    }

    #[query]
    pub(crate) fn records(
        &self,
        _: &WorkflowContextView,
        page: Page,
    ) -> Result<Vec<Record>, Rejection> {
        Ok(self.shell()?.records(&page))
    }

    #[query]
    pub(crate) fn ledger_part(
        &self,
        _: &WorkflowContextView,
        part: usize,
    ) -> Result<String, Rejection> {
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

    fn shell(&self) -> Result<&Shell, Rejection> {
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
    ) -> Result<(), Rejection> {
        let bytes = self.receive(input);
        let checked = self
            .shell
            .as_ref()
            .map_or(Ok(()), |shell| check(shell, bytes));
        Ok(checked.map_err(clip)?)
    }
}

fn clip(mut reason: String) -> String {
    reason.truncate(reason.floor_char_boundary(LONGEST_REASON));
    reason
}

fn now(ctx: &Context) -> SystemTime {
    ctx.workflow_time().unwrap_or(SystemTime::UNIX_EPOCH)
}

fn read<T>(ctx: &Context, look: impl FnOnce(&Shell) -> T) -> T {
    ctx.state(|run| look(run.shell.as_ref().expect("the run has started")))
}

fn change<T>(ctx: &Context, change: impl FnOnce(&mut Shell, SystemTime) -> T) -> T {
    let now = now(ctx);
    ctx.state_mut(|run| change(run.shell.as_mut().expect("the run has started"), now))
}

/// Waits for the run to have started, and counts an update against its history.
async fn count(ctx: &Context, input: &impl Serialize) -> Result<(), Rejection> {
    ctx.wait_condition(|run| run.shell.is_some()).await?;
    ctx.state_mut(|run| {
        run.bytes += run.receive(input);
        (run.updates, run.turns_due) = (run.updates + 1, run.turns_due + 1);
    });
    Ok(())
}

async fn command<T: Serialize>(
    ctx: &Context,
    input: T,
    kind: fn(T) -> Input,
) -> Result<Ack, Rejection> {
    count(ctx, &input).await?;
    let verdict = change(ctx, |shell, now| shell.take(kind(input), now, now));
    Ok(verdict.ok_or(BUSY)?.map_err(|why| clip(why.to_string()))?)
}

/// Whether this history must end now, whatever is running.
fn is_full(ctx: &Context) -> bool {
    let is_full =
        ctx.state(|run| run.updates + SPARE_UPDATES >= run.max_updates || run.bytes >= MOST_BYTES);
    is_full || ctx.history_length() >= MOST_EVENTS
}

/// Sets the shell up, or says why this worker cannot.
async fn open(ctx: &Context, start: Start) -> WorkflowResult<Result<(), Rejection>> {
    let is_first_release = !ctx.patched("engine");
    ctx.state_mut(|run| {
        run.max_updates = start.max_updates;
        (run.reserved_until).update(|until| until.max(start.reserved_until));
    });
    let mut fetched = String::new();
    for part in 0..start.ledger.as_ref().and_then(Value::as_u64).unwrap_or(0) {
        let from = ctx
            .info()
            .continued_from_run_id()
            .unwrap_or_default()
            .to_owned();
        let options = ActivityOptions::start_to_close_timeout(Duration::from_secs(120));
        let text = (ctx.execute_activity(Handover, (from, part as usize), options)).await?;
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
        run.shell = Some(Shell::new(engine, decisions, now));
        Ok(())
    }))
}

/// Each turn follows an input that is in the history. A turn after anything else, such as a
/// rejected update, would not happen again on replay.
async fn drive(ctx: &Context) -> WorkflowResult<Ending> {
    let (mut outstanding, mut turn, mut is_upgrading) = (Outstanding::default(), 0, false);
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
            let (view, ledger) = save(ctx)?;
            return Ok(Ending {
                view,
                event_keys: ledger.keys,
            });
        }
        // Continuing as new abandons activities, so it waits for a moment with none if it can.
        let is_advised = is_upgrading || ctx.continue_as_new_suggested();
        if is_full(ctx) || is_advised && !outstanding.has_activities() {
            let (View { machine, .. }, ledger) = save(ctx)?;
            // The first release's ledger was larger, and it stayed where that did not fit.
            let room = if is_old {
                LARGEST_VALUE / 2
            } else {
                LARGEST_PAYLOAD
            };
            let fits = size_of(&(&machine, &ledger)) <= room;
            if fits || is_full(ctx) {
                return continue_as_new(ctx, machine, &ledger, fits);
            }
        }
        let heartbeat_timeout = ctx.state(|run| run.heartbeat_timeout);
        for (order, summary) in change(ctx, |shell, _| shell.schedule()) {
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
        if let Some(resolved) = resolved.await? {
            let bytes = change(ctx, |shell, now| resolved.hand_to(shell, now));
            ctx.state_mut(|run| run.bytes += bytes);
        }
    }
}

/// The run, with as many of its event keys as a payload has room for.
fn save(ctx: &Context) -> WorkflowResult<(View, Ledger)> {
    let view = read(ctx, |shell| shell.engine.view()).map_err(|it| failure(it.to_string()))?;
    let mut ledger = read(ctx, |shell| shell.portable(shell.engine.ledger().clone()));
    let mut keys = std::mem::take(&mut ledger.keys);
    // Where the rest cannot fit either, the ledger is fetched and takes no room.
    let (machine, rest) = (size_of(&view.machine), size_of(&ledger));
    let used = Some(machine + rest).filter(|&used| used <= LARGEST_VALUE);
    keys.fit_into((LARGEST_PAYLOAD - 1_000).saturating_sub(used.unwrap_or(machine)));
    ledger.keys = keys;
    Ok((view, ledger))
}

fn continue_as_new(
    ctx: &Context,
    machine: Snapshot,
    ledger: &Ledger,
    fits: bool,
) -> WorkflowResult<Ending> {
    let mut ledger = serde_json::to_value(ledger).map_err(|it| failure(it.to_string()))?;
    let start = ctx.state_mut(|run| {
        if !fits {
            let text = ledger.to_string();
            let mut rest = text.as_str();
            while !rest.is_empty() {
                let part;
                (part, rest) = rest.split_at(rest.floor_char_boundary(LEDGER_PART));
                run.ledger_parts.push(part.to_owned());
            }
            ledger = run.ledger_parts.len().into();
        }
        Start {
            machine,
            max_updates: run.max_updates,
            ledger: Some(ledger),
            reserved_until: run.reserved_until.get(),
        }
    });
    match ctx.continue_as_new(start, Default::default())? {}
}

fn failure(reason: String) -> WorkflowTermination {
    ApplicationFailure::non_retryable(clip(reason)).into()
}
