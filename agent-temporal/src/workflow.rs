//! The one workflow type that runs every machine: its updates, its queries, and the loop that
//! keeps Temporal's activities and timer in step with the driver.

use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::Poll;
use std::time::{Duration, SystemTime};

use agent_core::invocation::{Budget, Record, Spend};
use serde_json::{Map, Value};
use temporalio_common::RetryPolicy;
use temporalio_macros::{workflow, workflow_methods};
use temporalio_sdk::{
    ActivityExecutionError, ActivityOptions, ApplicationFailure, CancellableFuture,
    ContinueAsNewOptions, TimerResult, WorkflowContext, WorkflowContextView, WorkflowResult,
    WorkflowTermination,
};

use crate::Stop;
use crate::activity::Activities;
use crate::definition::Registry;
use crate::driver::Driver;
use crate::protocol::{
    Answered, Assignment, Checkpoint, Delivery, Ending, Order, Outcome, Page, Receipt, Report,
    Start, View, check_size, size_of,
};

/// A machine's own timers bound its actors, but Temporal wants a limit.
const LONGEST_ACTIVITY: Duration = Duration::from_secs(10 * 365 * 24 * 60 * 60);
/// The server ends a workflow at 51,200 events or 50 MiB.
const MOST_EVENTS: u32 = 40_000;
const MOST_BYTES: usize = 30_000_000;
/// Room for the updates that are on their way when a history is found full.
const SPARE_UPDATES: u32 = 20;

type Rejection = Box<dyn std::error::Error + Send + Sync>;
type Context = WorkflowContext<MachineWorkflow>;

#[workflow]
pub(crate) struct MachineWorkflow {
    registry: Arc<Registry>,
    /// `None` until `run` has its input, which may be after the first updates arrive.
    driver: Option<Driver>,
    max_updates: u32,
    updates: u32,
    /// The size of the inputs in this history, which the SDK does not give.
    bytes: usize,
}

#[workflow_methods(factory_only)]
impl MachineWorkflow {
    #[run(name = "AgentMachine")]
    pub(crate) async fn run(
        ctx: &mut WorkflowContext<Self>,
        start: Start,
    ) -> WorkflowResult<Ending> {
        let registry = ctx.state(|run| run.registry.clone());
        let machine = registry.get(&start.machine.machine);
        match machine.and_then(|machine| machine.open(start.machine, now(ctx))) {
            Ok(machine) => ctx.state_mut(|run| {
                run.driver = Some(Driver::new(machine, start.ledger));
                run.max_updates = start.max_updates;
            }),
            Err(reason) => {
                // This fails the task and not the run, which a worker with the right code then takes up.
                ctx.force_task_fail(reason);
                return std::future::pending().await;
            }
        }
        drive(ctx).await
    }

    /// Turns away what the machine refuses before it is written to the history.
    #[update_validator(send)]
    fn validate_send(&self, _: &WorkflowContextView, delivery: &Delivery) -> Result<(), Rejection> {
        let Some(driver) = &self.driver else {
            return Ok(());
        };
        // Validators are not replayed, so this one may read the clock. After a timer that is due
        // the answer may differ, and only the handler can fire it.
        let is_overdue = (driver.machine.deadline()).is_some_and(|at| at <= SystemTime::now());
        if driver.admit(delivery)? && !is_overdue {
            driver.machine.check(&delivery.event)?;
        }
        Ok(())
    }

    #[update]
    pub(crate) async fn send(
        ctx: &mut WorkflowContext<Self>,
        delivery: Delivery,
    ) -> Result<bool, Rejection> {
        let size = size_of(&delivery);
        Ok(update(ctx, size, |driver, now| driver.send(delivery, now)).await??)
    }

    #[update_validator(answer)]
    fn validate_answer(
        &self,
        _: &WorkflowContextView,
        answered: &Answered,
    ) -> Result<(), Rejection> {
        if let Some(driver) = &self.driver {
            driver.fit(answered)?;
        }
        Ok(())
    }

    #[update]
    pub(crate) async fn answer(
        ctx: &mut WorkflowContext<Self>,
        answered: Answered,
    ) -> Result<(), Rejection> {
        let size = size_of(&answered);
        Ok(update(ctx, size, |driver, _| driver.answer(&answered)).await??)
    }

    #[update]
    pub(crate) async fn resume(
        ctx: &mut WorkflowContext<Self>,
        budget: Option<Budget>,
    ) -> Result<(), Rejection> {
        update(ctx, size_of(&budget), |driver, _| driver.resume(budget)).await
    }

    #[update]
    pub(crate) async fn checkpoint(
        ctx: &mut WorkflowContext<Self>,
        checkpoint: Checkpoint,
    ) -> Result<Receipt, Rejection> {
        let size = size_of(&checkpoint);
        let receipt = update(ctx, size, |driver, now| driver.checkpoint(checkpoint, now)).await?;
        // The activity ends here, between two sub-steps, and goes on in the next history.
        Ok(match is_full(ctx) {
            true => Receipt::Superseded,
            false => receipt,
        })
    }

    #[query]
    pub(crate) fn status(&self, _: &WorkflowContextView) -> Result<View, Rejection> {
        Ok(self.driver()?.view())
    }

    #[query]
    pub(crate) fn state(&self, _: &WorkflowContextView) -> Result<Map<String, Value>, Rejection> {
        Ok(self.driver()?.machine.saved().states.clone())
    }

    #[query]
    pub(crate) fn accepted_events(
        &self,
        _: &WorkflowContextView,
    ) -> Result<Vec<String>, Rejection> {
        let events = self.driver()?.machine.accepted_events();
        Ok(events.into_iter().map(str::to_owned).collect())
    }

    #[query]
    pub(crate) fn assignment(
        &self,
        _: &WorkflowContextView,
        task: String,
    ) -> Result<Assignment, Rejection> {
        let assignment = self.driver()?.assignment(&task);
        Ok(assignment.ok_or("the run no longer waits for this work")?)
    }

    #[query]
    pub(crate) fn records(
        &self,
        _: &WorkflowContextView,
        page: Page,
    ) -> Result<Vec<Record>, Rejection> {
        let task = self.driver()?.task(&page.task);
        let task = task.ok_or("the run no longer waits for this work")?;
        Ok(task.records_after(&page.after))
    }
}

impl MachineWorkflow {
    pub(crate) fn new(registry: Arc<Registry>) -> Self {
        MachineWorkflow {
            registry,
            driver: None,
            max_updates: 0,
            updates: 0,
            bytes: 0,
        }
    }

    fn driver(&self) -> Result<&Driver, Rejection> {
        Ok(self.driver.as_ref().ok_or("the run has not started")?)
    }
}

fn now(ctx: &Context) -> SystemTime {
    ctx.workflow_time().unwrap_or(SystemTime::UNIX_EPOCH)
}

fn read<T>(ctx: &Context, look: impl FnOnce(&Driver) -> T) -> T {
    ctx.state(|run| look(run.driver.as_ref().expect("the run has started")))
}

/// Gives the driver an input of `size` bytes, after the timers that are due by `now`.
fn take<T>(ctx: &Context, size: usize, now: SystemTime, input: impl FnOnce(&mut Driver) -> T) -> T {
    ctx.state_mut(|run| {
        run.bytes = run.bytes.saturating_add(size);
        let driver = run.driver.as_mut().expect("the run has started");
        driver.advance(now);
        input(driver)
    })
}

async fn update<T>(
    ctx: &Context,
    size: usize,
    input: impl FnOnce(&mut Driver, SystemTime) -> T,
) -> Result<T, Rejection> {
    ctx.wait_condition(|run| run.driver.is_some()).await?;
    ctx.state_mut(|run| run.updates += 1);
    let now = now(ctx);
    Ok(take(ctx, size, now, |driver| input(driver, now)))
}

/// Whether this history must end now, whatever is running.
fn is_full(ctx: &Context) -> bool {
    let is_full =
        ctx.state(|run| run.updates + SPARE_UPDATES >= run.max_updates || run.bytes >= MOST_BYTES);
    is_full || ctx.history_length() >= MOST_EVENTS
}

type Pending<'a, T> = Pin<Box<dyn CancellableFuture<Output = T> + 'a>>;

/// What the workflow has asked of Temporal and not yet heard back about.
#[derive(Default)]
struct Outstanding<'a> {
    /// By task.
    activities: Vec<(String, Pending<'a, Result<Report, ActivityExecutionError>>)>,
    /// One timer stands for the earliest of the machine's.
    timer: Option<(SystemTime, Pending<'a, TimerResult>)>,
}

impl<'a> Outstanding<'a> {
    /// Gives the driver whatever has resolved, and says whether anything had.
    fn collect(&mut self, ctx: &Context, waker: &mut std::task::Context<'_>) -> bool {
        let mut now = now(ctx);
        let mut poll_timer =
            |(_, timer): &mut (_, Pending<'a, _>)| timer.as_mut().poll(waker).is_ready();
        let fired = self.timer.take_if(|timer| poll_timer(timer));
        if let Some((deadline, _)) = &fired {
            now = now.max(*deadline);
            take(ctx, 0, now, |_| ());
        }
        let running = self.activities.len();
        self.activities.retain_mut(|(task, activity)| {
            let Poll::Ready(result) = activity.as_mut().poll(waker) else {
                return true;
            };
            let report = result.unwrap_or_else(|error| Report {
                outcome: Outcome::Stopped(Stop::Activity(error.to_string())),
                spend: Spend::default(),
            });
            take(ctx, size_of(&report), now, |driver| {
                driver.report(task, report, now)
            });
            false
        });
        fired.is_some() || self.activities.len() < running
    }

    fn cancel_unwanted(&mut self, driver: &Driver) {
        let is_unwanted = |(task, _): &mut (String, _)| driver.task(task).is_none();
        for (_, activity) in self.activities.extract_if(.., is_unwanted) {
            activity.cancel();
        }
        let wanted = driver.machine.deadline();
        if let Some((_, timer)) = self.timer.take_if(|(at, _)| Some(*at) != wanted) {
            timer.cancel();
        }
    }

    fn start_wanted(&mut self, ctx: &'a Context, driver: &Driver, heartbeat_timeout: Duration) {
        for task in driver.active() {
            if self.activities.iter().any(|(key, _)| *key == task.key) {
                continue;
            }
            let order = Order {
                machine: driver.machine.saved().machine.clone(),
                task: task.key.clone(),
            };
            // Only a lost worker or connection fails an activity, so it is always worth another try.
            let retries = RetryPolicy::builder().maximum_interval(Duration::from_secs(30));
            let options = ActivityOptions::with_start_to_close_timeout(LONGEST_ACTIVITY)
                .activity_id(task.key.clone())
                .summary(task.summary.clone())
                .heartbeat_timeout(heartbeat_timeout)
                .retry_policy(retries.build());
            let activity = ctx.execute_activity(Activities::work, order, options.build());
            self.activities.push((task.key.clone(), Box::pin(activity)));
        }
        if let (None, Some(deadline)) = (&self.timer, driver.machine.deadline()) {
            let left = deadline.duration_since(now(ctx)).unwrap_or_default();
            let timer = ctx.timer(left.max(Duration::from_millis(1)));
            self.timer = Some((deadline, Box::pin(timer)));
        }
    }
}

/// Each turn follows an input that is in the history. A turn after anything else, such as a
/// rejected update, would not happen again on replay.
async fn drive(ctx: &Context) -> WorkflowResult<Ending> {
    let heartbeat_timeout = ctx.state(|run| run.registry.heartbeat_timeout);
    let mut outstanding = Outstanding::default();
    loop {
        ctx.wait_condition(|_| ctx.all_handlers_finished()).await?;
        if ctx.cancellation_token().is_cancelled() {
            return Err(WorkflowTermination::cancelled());
        }
        read(ctx, |driver| outstanding.cancel_unwanted(driver));
        if let Some(reason) = read(ctx, |driver| driver.broken.clone()) {
            return Err(failure(reason));
        }
        if read(ctx, |driver| driver.machine.is_finished()) {
            return Ok(read(ctx, Driver::ending));
        }
        // Continuing as new abandons activities, so it waits for a moment with none if it can.
        let is_quiet = outstanding.activities.is_empty();
        if is_full(ctx) || (is_quiet && ctx.continue_as_new_suggested()) {
            let start = read(ctx, |driver| Start {
                machine: driver.machine.saved().clone(),
                max_updates: ctx.state(|run| run.max_updates),
                ledger: Some(driver.ledger.clone()),
            });
            match check_size("the machine with the sub-steps of its actors", &start) {
                Ok(()) => match ctx.continue_as_new(start, ContinueAsNewOptions::default())? {},
                Err(error) if is_full(ctx) => return Err(failure(error.to_string())),
                Err(_) => {}
            }
        }
        read(ctx, |driver| {
            outstanding.start_wanted(ctx, driver, heartbeat_timeout)
        });

        let seen = ctx.state(|run| run.updates);
        let mut updated = pin!(ctx.wait_condition(|run| run.updates != seen));
        std::future::poll_fn(|waker| {
            let updated = updated.as_mut().poll(waker)?.is_ready();
            match outstanding.collect(ctx, waker) || updated {
                true => Poll::Ready(WorkflowResult::Ok(())),
                false => Poll::Pending,
            }
        })
        .await?;
    }
}

fn failure(reason: String) -> WorkflowTermination {
    ApplicationFailure::non_retryable(reason).into()
}
