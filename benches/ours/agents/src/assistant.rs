//! A declared agent with one tool, which the agent and chat rows talk to.

use agent_core::model::{Message, ToolCall};
use agent_core::run::Service;
use agent_core::run::store::Store;
use agent_core::{Conversation, Machine, OpenAi, Run, machine};
use bench_work::chat::{QUESTION, SYSTEM, VERDICT, page};

/// More than any row takes to answer one message.
const MOST_TURNS: u32 = 1000;

machine!(
    /// Reads pages until it can answer, and then waits for the next message.
    pub struct Assistant {
        pub chat: Conversation,
        pub compact_at: u64,
    }

    pub enum AssistantEvent {
        #[host]
        Say { text: String },
    }

    pub trait AssistantActors {
        /// Reads one page of the report.
        #[tool(read_only)]
        async fn read_page(&self, number: u32) -> String {
            page(number)
        }
    }

    #[initial]
    #[allow(dead_end)]
    fn Open() {
        match model!(
            ctx.chat,
            SYSTEM,
            max_rounds = MOST_TURNS,
            compact_at = ctx.compact_at
        ) {
            read_page => run!(),
        }
        match event {
            Say { text } => ctx.chat.push(Message::user(text)),
        }
    }
);

impl Assistant {
    /// With this many turns behind it, and never summarised.
    pub fn after(turns: u32) -> Self {
        let turn = |number| {
            let mut call = ToolCall::new("read_page", format!(r#"{{"number":{number}}}"#));
            call.id = format!("call_{number:024}");
            let result = Message::tool(&call.id, page(number));
            let (question, verdict) = (Message::user(QUESTION), Message::assistant(VERDICT));
            [
                question,
                Message::assistant("").with_calls([call]),
                result,
                verdict,
            ]
        };
        Assistant {
            chat: (0..turns).flat_map(turn).collect(),
            compact_at: u64::MAX,
        }
    }

    /// With its first message.
    pub fn asked() -> Self {
        let mut assistant = Self::after(0);
        assistant.chat.push(Message::user(QUESTION));
        assistant
    }
}

/// The user's message.
pub fn question() -> AssistantEvent {
    let text = QUESTION.to_owned();
    AssistantEvent::Say { text }
}

/// The text that the chat ends with.
pub fn last_reply(assistant: &Assistant) -> String {
    assistant.chat.last().unwrap().text().to_owned()
}

/// A run with default settings, but for the limit on calls.
pub fn run(machine: Machine<Assistant>, model: &OpenAi) -> Run<Assistant> {
    let run = Run::new(machine, ()).model(model.clone());
    run.call_limit(MOST_TURNS.into())
}

/// A service with default settings, on the mock server.
pub fn service(store: impl Store) -> Service<Assistant> {
    let model = crate::model();
    Service::new(store, move |_, machine| run(machine, &model))
}

/// Sends a message, and gives the reply once the run has left memory, as it does while a person reads.
pub async fn take_turn(service: &Service<Assistant>, id: &str) -> String {
    let chat = service.get(id).await.unwrap();
    chat.send(question()).await.unwrap();
    chat.idle().await.unwrap();
    let reply = chat.read(|it| last_reply(it.context())).await.unwrap();
    drop(chat);
    left_memory(service).await;
    reply
}

/// Waits until the service drives no run. Only its `Debug` form tells.
pub async fn left_memory(service: &Service<Assistant>) {
    while !format!("{service:?}").contains("(0 runs") {
        tokio::task::yield_now().await;
    }
}
