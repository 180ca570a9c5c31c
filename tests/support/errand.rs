//! A machine whose one actor is whatever a test needs it to be.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use agent_core::invocation::{Answer, Needs};
use agent_core::{Failure, Invocation, Machine, Prompt, Run, machine};
use futures::future::BoxFuture;

pub const REVIEW_WITHIN: Duration = Duration::from_secs(60);

machine!(
    #[derive(Clone, Debug, Default, PartialEq)]
    pub struct Errand {
        pub notes: Vec<String>,
        pub numbers: Vec<Option<f64>>,
        pub retries: u32,
    }

    pub enum ErrandEvent {
        Approve,
        Redo,
        Note {
            text: String,
        },
        #[host]
        Measure {
            number: Option<f64>,
        },
        #[host]
        Divide {
            by: f64,
        },
        #[host]
        Cancel,
        #[host]
        Explode,
    }

    pub trait ErrandActors {
        async fn work(&self, _call: &Invocation) -> Result<String, Failure> {
            Ok("done".into())
        }
    }

    #[initial]
    fn Open() {
        #[initial]
        fn Working() {
            match work().await {
                Ok(result) => {
                    ctx.notes.push(result);
                    Review
                }
                Err(_) if ctx.retries < 2 => {
                    ctx.retries += 1;
                    Retrying
                }
                Err(error) => Failed { error },
            }
        }

        fn Retrying() {
            Working
        }

        fn Review() {
            match event {
                Approve => Approved,
                Redo => Working,
                after!(REVIEW_WITHIN) => Expired,
            }
        }

        match event {
            Note { text } => ctx.notes.push(text),
            Measure { number } => ctx.numbers.push(number),
            Divide { by } => ctx.numbers.push(Some(0.0 / by)),
            Cancel => Cancelled,
            Explode => explode(),
        }
    }

    #[terminal]
    fn Approved();

    #[terminal]
    fn Cancelled();

    #[terminal]
    fn Expired();

    #[terminal]
    fn Failed(error: Failure);
);

fn explode() {
    panic!("boom");
}

type Worked = Result<String, Failure>;

struct Work(Box<dyn Fn(Invocation) -> BoxFuture<'static, Worked> + Send + Sync>);

impl ErrandActors for Work {
    async fn work(&self, call: &Invocation) -> Worked {
        (self.0)(call.clone()).await
    }
}

pub fn fresh() -> Machine<Errand> {
    Errand::default().start()
}

/// A run whose actor returns at once.
pub fn quick() -> Run<Errand> {
    Run::new(fresh(), ())
}

/// A run whose actor is `work`, which is handed a clone of `shared` each time.
pub fn errand<S, F>(
    shared: &S,
    work: impl Fn(S, Invocation) -> F + Send + Sync + 'static,
) -> Run<Errand>
where
    S: Clone + Send + Sync + 'static,
    F: Future<Output = Worked> + Send + 'static,
{
    errand_at(fresh(), shared, work)
}

pub fn errand_at<S, F>(
    machine: Machine<Errand>,
    shared: &S,
    work: impl Fn(S, Invocation) -> F + Send + Sync + 'static,
) -> Run<Errand>
where
    S: Clone + Send + Sync + 'static,
    F: Future<Output = Worked> + Send + 'static,
{
    let shared = shared.clone();
    Run::new(
        machine,
        Work(Box::new(move |call| Box::pin(work(shared.clone(), call)))),
    )
}

pub fn review(machine: &Machine<Errand>) -> Option<Prompt<ErrandEvent>> {
    let notes = machine.context().notes.join(", ");
    (machine.to_string() == "Review").then(|| Prompt::new(notes))
}

pub fn note(text: &str) -> ErrandEvent {
    ErrandEvent::Note { text: text.into() }
}

/// Asks the host for leave, and says what it answered.
pub async fn ask(call: &Invocation, name: &str) -> Worked {
    let answer = call.ask(Needs::Approval, name, name, name.into()).await?;
    Ok(format!(
        "{name} {}",
        if answer == Answer::Approve {
            "approved"
        } else {
            "denied"
        }
    ))
}

fn timeless(line: &str) -> String {
    let Some((id, rest)) = line.split_once('@') else {
        return line.to_owned();
    };
    id.to_owned() + rest.trim_start_matches(|it: char| it.is_ascii_hexdigit())
}

/// What happened, kept outside the run.
#[derive(Clone, Default)]
pub struct Log(Arc<Mutex<Vec<String>>>);

impl Log {
    pub fn push(&self, line: impl ToString) {
        self.0.lock().unwrap().push(line.to_string());
    }

    pub fn lines(&self) -> Vec<String> {
        self.0.lock().unwrap().clone()
    }

    /// The lines, with the keys among them cleared of the time at which their run started.
    pub fn keys(&self) -> Vec<String> {
        self.lines().iter().map(|line| timeless(line)).collect()
    }

    /// A recorded sub-step that logs its key each time that it really runs.
    pub async fn step(&self, call: &Invocation, name: &str) -> Worked {
        let logged = |step: Invocation| async move {
            self.push(step.key());
            Ok(name.to_owned())
        };
        call.step(name, &(), logged).await
    }

    /// Never ends, and logs when it starts and when it is dropped.
    pub async fn hang(self, call: Invocation) -> Worked {
        struct Dropped(Log, Invocation);
        impl Drop for Dropped {
            fn drop(&mut self) {
                self.0
                    .push(format!("dropped, cancelled: {}", self.1.is_cancelled()));
            }
        }
        self.push("started");
        let _dropped = Dropped(self, call);
        std::future::pending().await
    }
}

/// Lets every other task do all that it can, on a paused clock.
pub async fn settle() {
    tokio::time::sleep(Duration::from_millis(1)).await;
}
