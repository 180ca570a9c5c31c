//! The process that is killed. It does the same whether it starts its run or resumes it.
//!
//! Every call that would cost money is written to a log outside the store, and its result holds its
//! label, so the store shows whether it was recorded.

use std::fs::OpenOptions;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use agent_core::invocation::Answer;
use agent_core::model::{Role, Scripted, Turn};
use agent_core::run::store::*;
use agent_core::sqlite::SqliteStore;
use agent_core::{Failure, Invocation, Prompt, Run, Tool, ToolLoop, machine};
use serde_json::json;

pub const RUN: &str = "order";
pub const POINT: &str = "point";

machine!(
    #[derive(Default)]
    pub struct Order {
        pub done: Vec<String>,
    }

    pub enum OrderEvent {
        Accept {
            remark: String,
        },
        #[host]
        Note {
            text: String,
        },
        #[host]
        Release,
    }

    pub trait OrderActors {
        async fn fetch(&self, call: &Invocation) -> String;
        async fn pack(&self, call: &Invocation) -> Result<String, Failure>;
        async fn charge(&self, call: &Invocation) -> Result<String, Failure>;
    }

    #[initial]
    fn Fetching() {
        match fetch().await {
            result => {
                ctx.done.push(result);
                Deciding
            }
        }
    }

    fn Deciding() {
        match event {
            Accept { remark } => {
                ctx.done.push(remark);
                Charging
            }
        }
    }

    fn Charging() {
        match charge().await {
            result => {
                ctx.done.push(format!("{result:?}"));
                Packing
            }
        }
    }

    fn Packing() {
        match pack().await {
            result => {
                ctx.done.push(format!("{result:?}"));
                Held
            }
        }
    }

    fn Held() {
        match event {
            Note { text } => ctx.done.push(text),
            Release => Cooling,
        }
    }

    fn Cooling() {
        match event {
            after!(Duration::from_millis(5)) => Shipped,
        }
    }

    #[terminal]
    fn Shipped();
);

machine!(
    #[derive(Default)]
    struct Parcel {
        items: Vec<String>,
    }

    enum ParcelEvent {}

    trait ParcelActors {
        async fn pick(&self, item: usize, call: &Invocation) -> String;
    }

    #[initial]
    fn Picking() {
        match pick(ctx.items.len()).await {
            item if ctx.items.is_empty() => {
                ctx.items.push(item);
                Picking
            }
            item => {
                ctx.items.push(item);
                Sealed
            }
        }
    }

    #[terminal]
    fn Sealed();
);

/// A place to be killed at.
fn point() {
    static PASSED: AtomicUsize = AtomicUsize::new(0);
    let number = PASSED.fetch_add(1, SeqCst) + 1;
    println!("{POINT}");
    if std::env::var("VICTIM_STOPS_AT") == Ok(number.to_string()) {
        std::thread::sleep(Duration::from_secs(60));
    }
}

#[derive(Clone)]
pub struct World(PathBuf);

impl World {
    pub fn new(folder: &Path) -> Self {
        World(folder.join("log"))
    }

    pub fn log(&self, line: String) {
        let file = OpenOptions::new().create(true).append(true).open(&self.0);
        file.unwrap().write_all((line + "\n").as_bytes()).unwrap();
        point();
    }

    pub fn call(&self, name: &str, key: &str) -> String {
        let label = format!("<{name}>");
        self.log(format!("call {label} {key}"));
        label
    }

    /// Gives the reply for however many turns the conversation has had.
    fn model(&self, name: &'static str, replies: &'static [&'static str]) -> Scripted {
        let world = self.clone();
        Scripted::from_fn(move |request| {
            let turn = request
                .messages
                .iter()
                .filter(|it| it.role() == Role::Assistant)
                .count();
            let label = world.call(&format!("{name}-{turn}"), "-");
            Ok(match replies.get(turn) {
                Some(&tool) => Turn::call(tool, json!({ "remark": label })),
                None => Turn::text(label),
            })
        })
    }

    fn tool(&self, name: &'static str) -> Tool {
        #[derive(serde::Deserialize, schemars::JsonSchema)]
        struct Remark {
            remark: String,
        }
        let world = self.clone();
        Tool::new(name, "", move |Remark { remark }, call: Invocation| {
            let label = world.call(name, call.key());
            async move { Ok((remark, label)) }
        })
    }
}

impl OrderActors for World {
    async fn fetch(&self, call: &Invocation) -> String {
        self.call("fetch", call.key())
    }

    async fn charge(&self, call: &Invocation) -> Result<String, Failure> {
        let tools = ToolLoop::new().tools([self.tool("quote"), self.tool("pay").needs_approval()]);
        let transcript = tools
            .run(&self.model("clerk", &["quote", "pay"]), "Charge.", call)
            .await?;
        let outcomes: Vec<_> = transcript.calls.iter().map(|call| &call.outcome).collect();
        Ok(format!("{outcomes:?} {}", transcript.text))
    }

    async fn pack(&self, call: &Invocation) -> Result<String, Failure> {
        let parcel = Run::new(Parcel::default().start(), self.clone())
            .within(call)
            .await?;
        Ok(parcel.context().items.concat())
    }
}

impl ParcelActors for World {
    async fn pick(&self, item: usize, call: &Invocation) -> String {
        self.call(&format!("pick-{item}"), call.key())
    }
}

/// Has a point on each side of every commit.
pub struct Watched(SqliteStore);

impl Watched {
    pub async fn open(folder: &Path) -> Self {
        point();
        Watched(SqliteStore::open(folder.join("runs.db")).await.unwrap())
    }
}

impl Store for Watched {
    fn commit(&self, commit: Commit) -> BoxFuture<'_, Result<(), StoreError>> {
        Box::pin(async {
            point();
            self.0.commit(commit).await.inspect(|()| point())
        })
    }

    fn read<'a>(
        &'a self,
        id: &'a str,
        part: Part,
    ) -> BoxFuture<'a, Result<Option<Stored>, StoreError>> {
        self.0.read(id, part)
    }

    fn list<'a>(&'a self, filter: &'a Filter) -> BoxFuture<'a, Result<Vec<Summary>, StoreError>> {
        self.0.list(filter)
    }

    fn delete<'a>(&'a self, id: &'a str) -> BoxFuture<'a, Result<bool, StoreError>> {
        self.0.delete(id)
    }
}

pub async fn main(folder: &Path) {
    let (world, store) = (World::new(folder), Watched::open(folder).await);
    let judge = world.model("judge", &["send_event_Nothing", "send_event_Accept"]);
    let run = Run::new(Order::default().start(), world.clone()).durable(store, RUN);
    let run = run.decide(judge, |machine| {
        matches!(machine.state(), OrderState::Deciding).then(|| Prompt::new("Accept?"))
    });
    let handle = run.handle();
    let host = async {
        handle.idle().await.unwrap();
        for request in handle.requests() {
            handle.answer(&request.key, Answer::Approve).await.unwrap();
            world.log("acknowledged answered".into());
            handle.idle().await.unwrap();
        }
        if handle
            .read(|machine| matches!(machine.state(), OrderState::Held))
            .await
            .unwrap()
        {
            // Like a webhook's sender, it delivers everything again when it is unsure.
            for key in ["<note-1>", "<note-2>"] {
                handle
                    .send_once(key, OrderEvent::Note { text: key.into() })
                    .await
                    .unwrap();
                world.log(format!("acknowledged {key}"));
            }
            handle.send(OrderEvent::Release).await.unwrap();
            world.log("acknowledged Release".into());
        }
    };
    let both = async { tokio::join!(run.until_finished(), host) };
    let (outcome, ()) = tokio::time::timeout(Duration::from_secs(60), both)
        .await
        .unwrap();
    assert!(outcome.unwrap().is_finished());
}
