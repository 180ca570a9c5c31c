//! Starting, polling and dropping actors and decisions.
//!
//! They are polled inside the driver's own task. So a step needs no other thread, and work has
//! stopped by the time that its state has been left or its run dropped.

use std::future::poll_fn;
use std::marker::PhantomData;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};
use std::time::SystemTime;

use futures::FutureExt;
use futures::future::BoxFuture;
use tracing::{Instrument, info_span};

use super::fence::{Fence, FenceState};
use super::link::{Link, Outbox, Watch};
use super::task_waker::TaskWaker;
use crate::decide::{Prompt, Question};
use crate::invocation::{Invocation, Progress, lock};
use crate::machine::{Bind, Definition, Input, Job, Machine, WorkId};
use crate::model::SharedModel;
use crate::run::engine::{DECISION, Engine, Note, Payload, Role, Signal, TaskId};
use crate::run::error::Error;
use crate::run::mailbox::FromTask;
use crate::run::model_work::{self, Bound, Methods, Models};
use crate::run::runnable::Runnable;

type Prompter<M> = dyn FnMut(&Machine<M>) -> Option<Prompt<<M as Definition>::Event>> + Send;

pub(in crate::run) struct Decider<M: Runnable> {
    model: SharedModel,
    prompt: Box<Prompter<M>>,
    /// What the last call of `prompt` gave, until its decision starts.
    question: Option<Result<Question<M::Event>, Error>>,
}

impl<M: Runnable> Decider<M> {
    /// Whether there is a decision to start. A prompt that panics is reported by that decision.
    pub fn prepare(&mut self, machine: &Machine<M>, now: SystemTime) -> bool {
        let question = catch_unwind(AssertUnwindSafe(|| {
            let question = Question::new(machine.as_of(now), (self.prompt)(machine)?);
            (!question.is_empty()).then_some(question)
        }));
        let question = question.map_err(|panic| Error::panicked("the prompt", panic));
        self.question = question.transpose();
        self.question.is_some()
    }
}

/// What a run's keys start with.
pub(in crate::run) enum Scope {
    /// A run with no store.
    Random(uuid::Uuid),
    Stored(Box<str>),
    /// A child machine's scope in the actor that runs it.
    Parent(Box<Invocation>),
}

struct Task<M: Runnable> {
    id: TaskId,
    invocation: Invocation,
    link: Arc<Link<M>>,
    /// `None` once it has posted its last signal.
    future: Option<BoxFuture<'static, ()>>,
    /// In a stored run, what the engine last made of it.
    is_wanted: bool,
    is_waiting: bool,
}

impl<M: Runnable> Task<M> {
    fn is_at_work(&self) -> bool {
        self.future.is_some() && !self.is_waiting
    }
}

impl<M: Runnable> Drop for Task<M> {
    /// Tells whatever the work spawned.
    fn drop(&mut self) {
        self.invocation.cancel();
    }
}

/// The one place that turns a visit into something to run. Dropping it stops all that it runs.
#[allow(missing_debug_implementations)]
pub struct Tasks<M: Runnable> {
    methods: Arc<dyn Methods<M>>,
    models: Option<Box<Models>>,
    pub(in crate::run) decider: Option<Box<Decider<M>>>,
    pub(in crate::run) scope: Scope,
    pub(in crate::run) traces_content: bool,
    /// While the run is not being driven, its tasks pause.
    pub(super) are_polled: bool,
    /// For a run that another process could take.
    pub(in crate::run) fence: Option<Box<Fence>>,
    running: Vec<Task<M>>,
    /// Only while there are tasks.
    waker: Option<Arc<TaskWaker>>,
}

impl<M: Runnable> Tasks<M> {
    /// For a machine whose actors are the methods of `actors`.
    pub fn new<A: Send + Sync + 'static>(actors: Arc<A>) -> Self
    where
        M: Bind<A, Invocation>,
    {
        Tasks {
            methods: Arc::new(Bound(actors, PhantomData)),
            models: None,
            decider: None,
            scope: Scope::Random(uuid::Uuid::new_v4()),
            traces_content: false,
            are_polled: false,
            fence: None,
            running: Vec::new(),
            waker: None,
        }
    }

    /// Binds the model with this name, or the usual one.
    pub fn bind(&mut self, name: Option<&'static str>, model: SharedModel) {
        self.models.get_or_insert_default().bind(name, model);
    }

    /// Fails unless each model that the machine names is bound.
    pub fn check_models(&self) -> Result<(), Error> {
        match M::TABLE.models {
            true => (self.models.as_deref().unwrap_or(&Models::default())).check(M::chart()),
            false => Ok(()),
        }
    }

    /// Gives decisions their model and their prompts.
    pub fn decide(&mut self, model: SharedModel, prompt: Box<Prompter<M>>) {
        let question = None;
        self.decider = Some(Box::new(Decider {
            model,
            prompt,
            question,
        }));
    }

    /// Starts the work of `visit` in a process that does not hold the run `id`, of which `run` is
    /// a copy. It goes on [`alongside`](Self::alongside) whatever reads the outbox.
    pub fn start_remote(
        &mut self,
        id: &str,
        visit: u64,
        run: &Engine<M>,
        outbox: Arc<dyn Outbox<M>>,
    ) {
        (self.scope, self.are_polled) = (Scope::Stored(id.into()), true);
        // The run may have moved on while the work waited for this process.
        match run.input_instead_of_start(visit, crate::run::clock::now()) {
            Some(input) => outbox.send(0, ending(input)),
            None => self.start(0, visit, run, outbox),
        }
    }

    pub(in crate::run) fn run_id(&self) -> String {
        match &self.scope {
            Scope::Random(id) => id.to_string(),
            Scope::Stored(id) => id.to_string(),
            Scope::Parent(parent) => parent.key().to_owned(),
        }
    }

    pub(super) fn parent(&self) -> Option<&Invocation> {
        match &self.scope {
            Scope::Parent(parent) => Some(parent),
            Scope::Random(_) | Scope::Stored(_) => None,
        }
    }

    /// What tells the engine whether there is a decision to make.
    pub(super) fn asker(&mut self, now: SystemTime) -> impl FnMut(&Machine<M>) -> bool {
        move |machine| {
            self.decider
                .as_mut()
                .is_some_and(|it| it.prepare(machine, now))
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.running.is_empty()
    }

    pub(super) fn cancel(&mut self, id: TaskId) {
        self.running.retain(|task| task.id != id);
        if self.running.is_empty() {
            (self.running, self.waker) = (Vec::new(), None);
        }
    }

    /// Gives the engine the text that turns have streamed since it was last told.
    pub(super) fn tell_streamed(&self, engine: &mut Engine<M>) {
        for task in &self.running {
            let watch = task.link.watch.as_ref();
            if let Some(text) = watch.and_then(|it| lock(&it.streamed).as_mut().map(std::mem::take))
            {
                engine.streamed(task.id, &text);
            }
        }
    }

    pub(super) fn void(&self, id: TaskId) {
        let has_streamed = |task: &&Task<M>| {
            (task.link.watch.as_ref()).is_some_and(|it| lock(&it.streamed).is_some())
        };
        if let Some(task) = self
            .running
            .iter()
            .find(|task| task.id == id)
            .filter(has_streamed)
        {
            task.invocation.report(|| Progress::Void);
        }
    }

    /// Reports what the stepper itself did with the work of `visit` in `state`.
    pub(super) fn report(
        &self,
        (state, visit): (&str, u64),
        progress: Progress,
        run: &Engine<M>,
        outbox: Arc<dyn Outbox<M>>,
    ) {
        // No task has this number, so nothing that it posts can count as a task's.
        let (_, scope) = self.open(TaskId::MAX, visit, (state, &visit.to_string()), run, outbox);
        scope.report(|| progress);
    }

    pub(super) fn poll(&mut self, cx: &mut Context<'_>) {
        if !self.are_polled || self.running.is_empty() {
            return self.fence.iter_mut().for_each(|fence| fence.rest());
        }
        let is_at_work = self.running.iter().any(Task::is_at_work);
        let waker = self.waker.get_or_insert_default();
        waker.forward_to(cx.waker());
        match self.fence.as_mut().map(|fence| fence.poll(is_at_work, cx)) {
            None | Some(FenceState::Open) => {}
            Some(FenceState::Closed) => return,
            Some(FenceState::Lost) => return self.interrupt(),
        }
        let waker = waker.for_polling();
        let cx = &mut Context::from_waker(&waker);
        for task in self.running.iter_mut().filter(|task| task.is_wanted) {
            (task.future).take_if(|future| future.poll_unpin(cx).is_ready());
        }
    }

    /// Says that the driver is at work, and will [`poll`](Self::poll) the tasks before it next waits.
    pub(super) fn stop_waiting(&self) {
        self.waker.iter().for_each(|it| it.stop_forwarding());
    }

    /// Learns for how long a stored run's tasks may go on. One that is about to be cancelled stands
    /// still, since a sender in another process can hear of the commit before this one does.
    pub(super) fn apply_lease(&mut self, engine: &Engine<M>, now: SystemTime) {
        if let Some(fence) = &mut self.fence {
            fence.set(engine.lease_left(now));
            for task in &mut self.running {
                (task.is_wanted, task.is_waiting) =
                    (engine.wants(task.id), engine.is_waiting(task.id));
            }
        }
    }

    /// Whether a task that waits for an answer has been woken, as by a time-out of its own.
    pub(super) fn has_woken_task(&self) -> bool {
        let waits = |task: &Task<M>| task.future.is_some() && task.is_waiting && task.is_wanted;
        self.are_polled
            && self.waker.as_ref().is_some_and(|it| it.is_woken())
            && self.running.iter().any(waits)
    }

    /// Drops the work that is under way, as a crash would.
    pub(super) fn interrupt(&mut self) {
        for task in self.running.iter_mut().filter(|task| task.is_at_work()) {
            task.invocation.cancel();
            task.future = None;
            task.link.note(Note::Gone);
        }
    }

    /// Keeps the tasks going while `future` waits, so that each result is stamped when it comes.
    pub async fn alongside<T>(&mut self, future: impl Future<Output = T>) -> T {
        let mut future = pin!(future);
        poll_fn(|cx| {
            let poll = future.as_mut().poll(cx);
            match poll {
                Poll::Pending => self.poll(cx),
                Poll::Ready(_) => self.stop_waiting(),
            }
            poll
        })
        .await
    }

    /// The link and the invocation of the task `id`, whose key ends in `name`.
    fn open(
        &self,
        id: TaskId,
        visit: u64,
        (state, number): (&str, &str),
        run: &Engine<M>,
        outbox: Arc<dyn Outbox<M>>,
    ) -> (Arc<Link<M>>, Invocation) {
        let earlier = || run.ledger().work.get(&visit).map(|it| it.records.clone());
        let is_models = visit != DECISION && run.machine().work(WorkId(visit)).is_none();
        let link = Arc::new(Link {
            outbox,
            task: id,
            visit,
            earlier: run.is_durable().then(|| earlier().unwrap_or_default()),
            outer: self.parent().and_then(Invocation::backend).cloned(),
            spent: Mutex::new(run.ledger().spent),
            asking: Mutex::default(),
            watch: is_models.then(|| Watch {
                parent_call: self
                    .parent()
                    .and_then(Invocation::tool_call)
                    .map(str::to_owned),
                streamed: Mutex::default(),
            }),
        });
        let call = match self.parent() {
            Some(parent) => parent.child_of_run(&format!("{state}.{number}"), link.clone()),
            None => {
                let run = run.stored_key().unwrap_or_else(|| self.run_id());
                Invocation::driven(format!("{run}/{state}/{number}"), link.clone())
            }
        };
        match self.traces_content {
            true => (link, call.with_traced_content()),
            false => (link, call),
        }
    }

    pub(super) fn start(
        &mut self,
        id: TaskId,
        visit: u64,
        run: &Engine<M>,
        outbox: Arc<dyn Outbox<M>>,
    ) {
        let (state, number) = run.name_of(visit);
        let (link, call) = self.open(id, visit, (state, &number), run, outbox);
        let work = run.machine().work(WorkId(visit));
        let future = match work.map(|work| (&work.job, M::chart().wait_name(work.wait))) {
            Some((Job::Actor(arguments), actor)) => {
                let key = call.key();
                let span = info_span!("actor", otel.name = actor, actor, state, visit, key);
                let returned = self.methods.clone().actor(arguments.clone(), call.clone());
                let returned =
                    returned.map(move |reply| ending(Input::Reply(WorkId(visit), reply)));
                reporting(
                    link.clone(),
                    move || format!("the actor `{actor}`"),
                    returned.instrument(span),
                )
            }
            _ if M::TABLE.models && visit != DECISION => {
                self.model_work(link.clone(), call.clone(), run.machine(), state)
            }
            _ => self.decision(link.clone(), call.clone(), run.machine()),
        };
        self.running.push(Task {
            id,
            invocation: call,
            link,
            future: Some(future),
            is_wanted: true,
            is_waiting: false,
        });
    }

    fn model_work(
        &self,
        link: Arc<Link<M>>,
        call: Invocation,
        machine: &Machine<M>,
        state: &str,
    ) -> BoxFuture<'static, ()> {
        let (id, what) = (WorkId(link.visit), format!("the model's work in {state}"));
        let work = catch_unwind(AssertUnwindSafe(|| {
            machine.describe(id, crate::run::clock::now())
        }));
        let (methods, models) = (
            self.methods.clone(),
            self.models.as_deref().cloned().unwrap_or_default(),
        );
        let done = async move {
            let note = match work.unwrap_or_else(|panic| resume_unwind(panic)) {
                Some(work) => {
                    match Box::pin(model_work::perform(work, methods, models, call)).await {
                        Ok(input) => return ending(Input::Model(id, Box::new(input))),
                        Err(error) => Note::Stopped(error),
                    }
                }
                None => Note::Gone,
            };
            FromTask::Signal(Signal::Note(note), None)
        };
        reporting(link, move || what, done)
    }

    fn decision(
        &mut self,
        link: Arc<Link<M>>,
        call: Invocation,
        machine: &Machine<M>,
    ) -> BoxFuture<'static, ()> {
        let asked = self.decider.as_mut().and_then(|decider| {
            // A decision that starts again, with no step between, needs its question again.
            if decider.question.is_none() {
                decider.prepare(machine, crate::run::clock::now());
            }
            Some((decider.model.clone(), decider.question.take()?))
        });
        let span = info_span!("decision", states = %machine, key = call.key());
        let driver = link.clone();
        let decided = async move {
            let check = |event| driver.request(|reply| FromTask::Check(event, reply));
            let note = match asked {
                Some((model, Ok(question))) => {
                    return FromTask::Decided(Box::pin(question.ask(&model, &call, check)).await);
                }
                Some((_, Err(panicked))) => Note::Stopped(panicked),
                None => Note::Declined(None),
            };
            FromTask::Signal(Signal::Note(note), None)
        };
        reporting(link, || "the decision".to_owned(), decided.instrument(span))
    }
}

fn ending<M: Runnable>(input: Input<M>) -> FromTask<M> {
    FromTask::Signal(Signal::Step(Payload::Typed(input), Role::Returned), None)
}

/// `work`, which posts how it ended. `what` names it if it panics.
fn reporting<M: Runnable>(
    link: Arc<Link<M>>,
    what: impl FnOnce() -> String + Send + 'static,
    work: impl Future<Output = FromTask<M>> + Send + 'static,
) -> BoxFuture<'static, ()> {
    Box::pin(
        AssertUnwindSafe(work)
            .catch_unwind()
            .map(move |ended| match ended {
                Ok(ended) => link.post(ended),
                Err(panic) => link.note(Note::Stopped(Error::panicked(what(), panic))),
            }),
    )
}
