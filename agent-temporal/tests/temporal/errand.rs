//! A machine with one actor, whose body each test supplies.

use std::sync::{Arc, Mutex};

use agent_core::{Failure, Invocation, Machine, machine};
use agent_temporal::Workflow;

machine!(
    #[derive(Default)]
    pub struct Errand {
        pub retries: u32,
        pub notes: Vec<String>,
    }

    pub enum ErrandEvent {
        Note {
            text: String,
        },
        #[host]
        Abort,
    }

    pub trait ErrandActors {
        async fn work(&self, call: &Invocation) -> Result<String, Failure>;
    }

    #[initial]
    fn Working() {
        match work().await {
            Ok(output) => Done { output },
            Err(_) if ctx.retries < 2 => {
                ctx.retries += 1;
                Working
            }
            Err(error) => Failed { error },
        }
        match event {
            Note { text } => ctx.notes.push(text),
            Abort => Parked,
        }
    }

    fn Parked() {
        match event {
            Note { text } => Done { output: text },
        }
    }

    #[terminal]
    fn Done(output: String);

    #[terminal]
    fn Failed(error: Failure);
);

pub struct Body<F>(pub F);

impl<F, W> ErrandActors for Body<F>
where
    F: Fn(Invocation) -> W + Send + Sync,
    W: Future<Output = Result<String, Failure>> + Send,
{
    async fn work(&self, call: &Invocation) -> Result<String, Failure> {
        self.0(call.clone()).await
    }
}

/// The workflow whose actor is `body`, and the log that it writes to.
pub fn errand<W>(
    body: impl Fn(Invocation, Log) -> W + Send + Sync + 'static,
) -> (Workflow<Errand>, Log)
where
    W: Future<Output = Result<String, Failure>> + Send,
{
    let log = Log::default();
    let shared = log.clone();
    (
        Workflow::new(Body(move |call| body(call, shared.clone()))),
        log,
    )
}

pub fn output(machine: &Machine<Errand>) -> &str {
    match machine.state() {
        ErrandState::Done { output } => output,
        _ => panic!("it is in {machine}"),
    }
}

/// What really ran, kept outside Temporal.
#[derive(Clone, Default)]
pub struct Log(Arc<Mutex<Vec<String>>>);

impl Log {
    pub fn add(&self, line: impl Into<String>) {
        self.0.lock().unwrap().push(line.into());
    }

    pub fn lines(&self) -> Vec<String> {
        self.0.lock().unwrap().clone()
    }

    /// A sub-step that logs its name each time that it runs.
    pub async fn step(&self, call: &Invocation, name: &str) -> Result<(), Failure> {
        let work = async |_| {
            self.add(name);
            Ok(())
        };
        call.step(name, &(), work).await
    }
}
