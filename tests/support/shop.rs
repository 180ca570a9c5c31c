//! The machine that most of these tests use, and a run of it.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use agent_core::invocation::Answer;
use agent_core::model::{Message, Turn};
use agent_core::run::RunHandle;
use agent_core::run::store::Store;
use agent_core::{Conversation, Failure, Invocation, Run, machine};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::task::JoinHandle;

use crate::puppet::{Puppet, said, settle};

pub const POLICY: &str = "Be brief.";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct User {
    pub name: String,
    pub orders: Vec<String>,
}

machine!(
    #[derive(Clone, Debug, Default)]
    pub struct Shop {
        pub chat: Conversation,
        pub cancelled: Vec<String>,
        pub doubts: Vec<String>,
        pub ticks: u32,
    }

    pub enum ShopEvent {
        #[host]
        Say { text: String },
        #[host]
        Tick,
        #[host]
        Rename { name: String },
        #[host]
        Disown { order: String },
        #[host]
        Pause,
        #[host]
        Forget,
        /// The request is beyond your tools.
        Transfer { summary: String },
    }

    pub trait ShopActors {
        /// Finds the customer who has this email address.
        #[tool(read_only)]
        async fn find_user(&self, email: String) -> Result<User, Failure>;

        /// Reads one of the customer's orders.
        #[tool(read_only, parallel)]
        async fn get_order(&self, order: String) -> Result<String, Failure>;

        /// Cancels an order that has not shipped.
        #[tool(needs_approval, label = "Cancel {order} for {user.name}")]
        async fn cancel(
            &self,
            #[state] user: User,
            order: String,
            call: &Invocation,
        ) -> Result<(), Failure>;

        /// Sends a voucher.
        #[tool(cost = 1.0)]
        async fn send_voucher(&self, call: &Invocation) -> String;

        /// Subscribes the customer to news.
        #[tool(idempotent)]
        async fn subscribe(&self, #[state] user: User, call: &Invocation) -> String;
    }

    #[initial]
    fn Open() {
        #[initial]
        fn Anonymous() {
            #[reason = "identify the customer first"]
            match model!(ctx.chat, "Find out who the customer is.") {
                find_user { .. } => match run!() {
                    Ok(user) => Serving { user },
                    Err(_) => {}
                },
            }
        }

        fn Serving(user: User) {
            match model!(ctx.chat, "You serve {user.name}. {POLICY}") {
                #[reason = "{order} is not this customer's"]
                get_order { order } if user.orders.contains(&order) => run!(),
                cancel { order } if user.orders.contains(&order) => match run!() {
                    Ok(()) => ctx.cancelled.push(order),
                    Err(_) => {}
                    unknown!() => ctx.doubts.push(order),
                },
                send_voucher | subscribe => run!(),
            }
            match event {
                Rename { name } => user.name = name,
                Disown { order } => user.orders.retain(|it| *it != order),
            }
        }

        match event {
            Say { text } => ctx.chat.push(Message::user(text)),
            Tick => ctx.ticks += 1,
            Pause => Paused,
            Forget => ctx.chat = Conversation::new(),
            Transfer { summary } => Transferred { summary },
        }
    }

    fn Paused() {
        match event {
            Say { text } => {
                ctx.chat.push(Message::user(text));
                Open
            }
        }
    }

    #[terminal]
    fn Transferred(summary: String);
);

/// Notes each call as it begins. Calls take `takes`, and that for the order `slow` ten times as long.
#[derive(Clone, Default)]
pub struct Backend {
    calls: Arc<Mutex<Vec<(String, String)>>>,
    pub takes: Duration,
}

impl Backend {
    pub fn taking(seconds: u64) -> Self {
        let takes = Duration::from_secs(seconds);
        Backend {
            takes,
            ..Self::default()
        }
    }

    async fn work(&self, what: String, key: &str) {
        let takes = self.takes * if what.ends_with("slow") { 10 } else { 1 };
        self.calls.lock().unwrap().push((what, key.into()));
        if !takes.is_zero() {
            tokio::time::sleep(takes).await;
        }
    }

    pub fn calls(&self) -> Vec<String> {
        self.calls
            .lock()
            .unwrap()
            .iter()
            .map(|it| it.0.clone())
            .collect()
    }

    pub fn keys(&self) -> Vec<String> {
        self.calls
            .lock()
            .unwrap()
            .iter()
            .map(|it| it.1.clone())
            .collect()
    }
}

impl ShopActors for Backend {
    async fn find_user(&self, email: String) -> Result<User, Failure> {
        let name = email.strip_suffix("@example.com").map(str::to_owned);
        let name = name.ok_or_else(|| Failure::new("not_found", "no such customer"))?;
        let orders = ["a", "b", "slow"].map(String::from).into();
        Ok(User { name, orders })
    }

    async fn get_order(&self, order: String) -> Result<String, Failure> {
        self.work(format!("get {order}"), "").await;
        Ok(format!("order {order}"))
    }

    async fn cancel(&self, user: User, order: String, call: &Invocation) -> Result<(), Failure> {
        self.work(format!("cancel {order} for {}", user.name), call.key())
            .await;
        Ok(())
    }

    async fn send_voucher(&self, call: &Invocation) -> String {
        self.work("voucher".into(), call.key()).await;
        "sent".into()
    }

    async fn subscribe(&self, user: User, call: &Invocation) -> String {
        self.work(format!("subscribe {}", user.name), call.key())
            .await;
        "subscribed".into()
    }
}

pub fn say(text: &str) -> ShopEvent {
    ShopEvent::Say { text: text.into() }
}

pub fn on(tool: &str, order: &str) -> Turn {
    Turn::call(tool, json!({ "order": order }))
}

pub fn bare(tool: &str) -> Turn {
    Turn::call(tool, "{}")
}

/// A shop that is being run. Dropping it is a crash.
pub struct Till {
    pub run: RunHandle<Shop>,
    pub model: Puppet,
    pub backend: Backend,
    task: JoinHandle<()>,
}

impl Drop for Till {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl Till {
    pub fn new(backend: Backend) -> Self {
        Self::with(backend, |run| run)
    }

    pub fn durable(backend: Backend, store: &(impl Store + Clone)) -> Self {
        Self::with(backend, |run| run.durable(store.clone(), "chat"))
    }

    pub fn with(backend: Backend, set_up: impl FnOnce(Run<Shop>) -> Run<Shop>) -> Self {
        let model = Puppet::default();
        let mut driven =
            set_up(Run::new(Shop::default().start(), backend.clone()).model(model.clone()));
        let run = driven.handle();
        let task = tokio::spawn(async move {
            while let Err(stopped) = driven.until_finished().await {
                tokio::time::sleep(Duration::from_secs(60)).await;
                driven = stopped.resume();
            }
        });
        Till {
            run,
            model,
            backend,
            task,
        }
    }

    /// Crashes, and starts again on the same store.
    pub async fn restart(self, store: &(impl Store + Clone)) -> Self {
        let backend = self.backend.clone();
        drop(self);
        settle().await;
        let till = Self::durable(backend, store);
        settle().await;
        till
    }

    /// Identifies the customer `ada`. The model is then asked again.
    pub async fn identified(self) -> Self {
        self.send(say("I am ada")).await;
        self.model
            .reply(Turn::call("find_user", json!({"email": "ada@example.com"})))
            .await;
        self
    }

    pub async fn send(&self, event: ShopEvent) {
        self.run.send(event).await.unwrap();
        settle().await;
    }

    pub async fn answer(&self, at: usize, answer: Answer) {
        self.run
            .answer(&self.run.requests()[at].key, answer)
            .await
            .unwrap();
        settle().await;
    }

    pub fn labels(&self) -> Vec<String> {
        self.run.requests().into_iter().map(|it| it.label).collect()
    }

    pub async fn context(&self) -> Shop {
        self.run.read(|it| it.context().clone()).await.unwrap()
    }

    /// The conversation after the customer was identified.
    pub async fn said(&self) -> Vec<String> {
        said(&self.context().await.chat).split_off(3)
    }
}
