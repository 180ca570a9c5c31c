//! A declared agent, with tools and a model that a test can hold up.

use agent_core::invocation::Needs;
use agent_core::model::{Delta, Message, Model, ModelError, Request, Role, Scripted, Turn};
use agent_core::{Conversation, Failure, Invocation, Machine, ToolLoop, machine};
use serde_json::{Value, json};

use crate::drivers::Setup;
use crate::machines::Log;
use crate::server::eventually;

machine!(
    #[derive(Debug, Default)]
    pub struct Bank {
        pub chat: Conversation,
        pub paid: u32,
        pub in_doubt: u32,
        pub is_frozen: bool,
        pub compact_at: Option<u64>,
    }

    pub enum BankEvent {
        #[host]
        Say { text: String },
        #[host]
        Freeze,
        #[host]
        Interrupt,
        #[host]
        Forget,
        /// The customer has left.
        Close,
    }

    pub trait BankActors {
        /// Reads a statement.
        #[tool(read_only)]
        async fn read(&self, bytes: usize, call: &Invocation) -> String;

        /// Pays a little.
        #[tool]
        async fn pay(&self, cents: u32) -> String;

        /// Pays a lot.
        #[tool(needs_approval, label = "Wire {cents}")]
        async fn wire(&self, cents: u32) -> String;

        /// Has a colleague open an account.
        #[tool]
        async fn delegate(&self, call: &Invocation) -> Result<String, Failure>;
    }

    #[initial]
    fn Serving() {
        match model!(
            ctx.chat,
            "Serve.",
            max_rounds = 99,
            compact_at = ctx.compact_at.unwrap_or(u64::MAX),
            compact_using = Cheap
        ) {
            read | delegate => run!(),
            pay { cents } if !ctx.is_frozen => match run!() {
                _ => ctx.paid += cents,
                unknown!() => ctx.in_doubt += cents,
            },
            wire { cents } if !ctx.is_frozen => match run!() {
                _ => ctx.paid += cents,
            },
        }
        match event {
            Say { text } => ctx.chat.push(Message::user(text)),
            Freeze => ctx.is_frozen = true,
            Forget => ctx.chat = Conversation::new(),
            Interrupt => Paused,
            Close => Closed,
        }
    }

    fn Paused() {
        match event {
            Say { text } => {
                ctx.chat.push(Message::user(text));
                Serving
            }
        }
    }

    #[terminal]
    fn Closed();
);

/// Logs what the tools and the model do, and holds up whichever a test has named.
#[derive(Clone, Default)]
pub struct Teller {
    pub log: Log,
    held: Log,
}

impl Teller {
    /// Has the next thing that logs `line` wait until [`release`](Self::release).
    pub fn hold(&self, line: &str) {
        self.held.add(line);
    }

    pub fn release(&self) {
        self.held.add("");
    }

    pub async fn reaches(&self, line: &str) {
        eventually(|| self.log.lines().iter().any(|it| it == line)).await;
    }

    async fn does(&self, line: String) -> String {
        let is_first = !self.log.lines().contains(&line);
        self.log.add(&line);
        eventually(|| !is_first || self.held.lines().last() != Some(&line)).await;
        line
    }

    /// The bank, whose model gives these turns.
    pub fn setup(&self, script: &Scripted) -> Setup<Bank> {
        let summariser = Scripted::from_fn(|_| Ok(Turn::text("They talked.")));
        let setup = Setup::new(self.clone()).model(Slow(self.clone(), script.clone()));
        setup.model_for(BankModel::Cheap, summariser)
    }
}

impl BankActors for Teller {
    async fn read(&self, bytes: usize, call: &Invocation) -> String {
        self.log.add(format!("key {}", call.key()));
        self.does("read".into()).await;
        "x".repeat(bytes)
    }

    async fn pay(&self, cents: u32) -> String {
        self.does(format!("pay {cents}")).await
    }

    async fn wire(&self, cents: u32) -> String {
        self.does(format!("wire {cents}")).await
    }

    async fn delegate(&self, call: &Invocation) -> Result<String, Failure> {
        self.log.step(call, "prepare").await?;
        call.ask(Needs::Approval, "open", "Open it?", Value::Null)
            .await?;
        let colleague = Scripted::new([Turn::text("Opened.")]);
        Ok(ToolLoop::new()
            .run(&colleague, "Open it.", call)
            .await?
            .text)
    }
}

/// Picks its turn at once. If that is words, it streams them and can then be held up.
#[derive(Clone)]
struct Slow(Teller, Scripted);

impl Model for Slow {
    async fn turn(&self, request: Request<'_>) -> Result<Turn, ModelError> {
        let turn = self.1.turn(Request::new(request.messages)).await?;
        let text = turn.message.text();
        if !text.is_empty() {
            request.emit(Delta::Text(text)).await;
            self.0.does(format!("say {text}")).await;
        }
        Ok(turn)
    }
}

pub fn asked(text: &str) -> Machine<Bank> {
    let chat = Conversation::from_iter([Message::user(text)]);
    Bank {
        chat,
        ..Bank::default()
    }
    .start()
}

pub fn say(text: &str) -> BankEvent {
    BankEvent::Say { text: text.into() }
}

pub fn paying(tool: &str, cents: u32) -> Turn {
    Turn::call(tool, json!({ "cents": cents }))
}

/// Each message as its text, with a call as `<tool>` and a failure as `!code`.
pub fn outline(machine: &Machine<Bank>) -> Vec<String> {
    let line = |message: &Message| {
        let json: Value = serde_json::from_str(message.text()).unwrap_or_default();
        match (message.role(), json["error"]["code"].as_str()) {
            (Role::Tool, Some(code)) => format!("!{code}"),
            _ => (message.calls().iter()).fold(message.text().to_owned(), |text, call| {
                format!("{text}<{}>", call.name)
            }),
        }
    };
    machine.context().chat.messages().map(line).collect()
}
