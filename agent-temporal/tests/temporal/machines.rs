//! The machines that the tests share. Most have actors whose bodies each test supplies.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use agent_core::model::{Model, Scripted, Turn};
use agent_core::{Failure, Invocation, Machine, Prompt, Tool, machine};
use agent_temporal::Workflow;
use serde_json::{Value, json};

use crate::drivers::Setup;

machine!(
    #[derive(Debug, Default)]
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
        #[host]
        Again,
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
            Again => Working,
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

#[derive(Clone)]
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

/// An errand whose actor is `body`, and the log that it writes to.
pub fn doing<W>(
    body: impl Fn(Invocation, Log) -> W + Clone + Send + Sync + 'static,
) -> (Setup<Errand>, Log)
where
    W: Future<Output = Result<String, Failure>> + Send,
{
    let log = Log::default();
    let shared = log.clone();
    (
        Setup::new(Body(move |call| body(call, shared.clone()))),
        log,
    )
}

/// As [`doing`], for Temporal alone.
pub fn errand<W>(
    body: impl Fn(Invocation, Log) -> W + Clone + Send + Sync + 'static,
) -> (Workflow<Errand>, Log)
where
    W: Future<Output = Result<String, Failure>> + Send,
{
    let (setup, log) = doing(body);
    (setup.workflow(), log)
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

/// Calls `pay` until it has done so `times` times.
pub fn payer(times: usize, log: &Log) -> (Scripted, Tool) {
    let model_log = log.clone();
    let model = Scripted::from_fn(move |request| {
        model_log.add("turn");
        let paid = request.messages.len() / 2;
        let turn = match paid < times {
            true => Turn::call("pay", json!({ "cents": paid })),
            false => Turn::text("Paid."),
        };
        Ok(turn.with_usage(10, 5))
    });
    let log = log.clone();
    let pay = move |payment: serde_json::Map<String, Value>, _| {
        log.add(format!("pay {}", payment["cents"]));
        std::future::ready(Ok("done"))
    };
    (model, Tool::new("pay", "Pays.", pay))
}

machine!(
    /// Two actors side by side. It keeps the length of each result.
    #[derive(Debug, Default)]
    pub struct Pair {
        pub results: Vec<usize>,
        /// Of a timer that changes nothing.
        pub period: Option<Duration>,
    }

    pub enum PairEvent {
        #[host]
        Poke,
    }

    pub trait PairActors {
        async fn side(&self, is_left: bool, call: &Invocation) -> String;
    }

    #[initial]
    #[parallel]
    fn Both() {
        fn Left() {
            #[initial]
            fn LeftWorking() {
                match side(true).await {
                    result => {
                        ctx.results.push(result.len());
                        LeftDone
                    }
                }
            }

            #[terminal]
            fn LeftDone();
        }

        fn Right() {
            #[initial]
            fn RightWorking() {
                match side(false).await {
                    result => {
                        ctx.results.push(result.len());
                        RightDone
                    }
                }
            }

            fn RightDone() {
                match event {
                    after!(ctx.period.unwrap_or(HOUR)) => RightDone,
                }
            }
        }

        match event {
            Poke => {}
        }
    }
);

impl<F, W> PairActors for Body<F>
where
    F: Fn(bool, Invocation) -> W + Send + Sync,
    W: Future<Output = String> + Send,
{
    async fn side(&self, is_left: bool, call: &Invocation) -> String {
        self.0(is_left, call.clone()).await
    }
}

/// A pair whose actors are `body`, which is told whether it is the left one.
pub fn pair<W>(
    body: impl Fn(bool, Invocation, Log) -> W + Clone + Send + Sync + 'static,
) -> (Setup<Pair>, Log)
where
    W: Future<Output = String> + Send,
{
    let log = Log::default();
    let shared = log.clone();
    (
        Setup::new(Body(move |side, call| body(side, call, shared.clone()))),
        log,
    )
}

/// Stands for the deploy of a fix.
pub static IS_MENDED: AtomicBool = AtomicBool::new(false);

machine!(
    #[derive(Debug, Default)]
    pub struct Till {
        pub open_for: Duration,
        pub coins: u32,
        pub is_jammed: bool,
    }

    pub enum TillEvent {
        Insert {
            coins: u32,
        },
        Shake,
        #[host]
        Close,
        Reopen,
    }

    #[initial]
    fn Open() {
        match event {
            #[reason = "{coins} is more than the slot takes"]
            Insert { coins } if coins <= 10 => ctx.coins += coins,
            Shake => {
                ctx.coins = 0;
                assert!(ctx.coins > 0, "it fell over");
            }
            Close => Closed,
            after!(ctx.open_for) => {
                assert!(
                    !ctx.is_jammed || IS_MENDED.load(Relaxed),
                    "the shutter is jammed"
                );
                Expired
            }
        }
    }

    fn Expired() {
        match event {
            Reopen => Open,
        }
    }

    #[terminal]
    fn Closed();
);

pub const HOUR: Duration = Duration::from_secs(3600);

machine!(
    #[derive(Debug, Default)]
    pub struct Review {
        pub draft: String,
        pub revisions: u32,
    }

    pub enum ReviewEvent {
        Approve,
        Revise,
        #[host]
        Replace {
            draft: String,
        },
        #[host]
        Publish,
    }

    #[initial]
    fn Judging() {
        match event {
            Approve => Approved,
            Revise => ctx.revisions += 1,
            Replace { draft } => ctx.draft = draft,
            Publish => Published,
        }
    }

    #[terminal]
    fn Approved();

    #[terminal]
    fn Published();
);

pub fn judged_by(model: impl Model + 'static) -> Setup<Review> {
    Setup::<Review>::new(()).decide(model, |review| {
        Some(Prompt::new(format!("draft: {}", review.context().draft)))
    })
}

pub fn choose(event: &str) -> Turn {
    Turn::call(format!("send_event_{event}"), "{}")
}

machine!(
    #[derive(Clone, Default)]
    pub struct Invoice {
        pub cents: u32,
    }

    pub enum InvoiceEvent {
        Amend {
            to: u32,
        },
        #[host]
        SignOff {
            seen: agent_core::Seen,
        },
    }

    #[initial]
    fn Unsigned() {
        match event {
            Amend { to } => ctx.cents = to,
            SignOff => Signed,
        }
    }

    #[terminal]
    #[only_after(SignOff)]
    fn Signed();
);
