//! What more than one of this package's programs measures.

pub mod assistant;

use agent_core::run::store::Store;
use agent_core::sqlite::SqliteStore;
use agent_core::{Invocation, OpenAi, Run, ToolLoop, machine, tool};
use bench_work::chat::{KEY, MODEL, QUESTION, SYSTEM, page};
use bench_work::setting;

/// Reads one page of the report.
#[tool]
async fn read_page(number: u32) -> String {
    page(number)
}

/// The mock server, with default settings.
pub fn model() -> OpenAi {
    OpenAi::new(MODEL)
        .base_url(setting::<String>("url"))
        .api_key(KEY)
}

/// A store on the sample's file.
pub async fn sqlite() -> SqliteStore {
    SqliteStore::open(setting::<String>("file")).await.unwrap()
}

/// A loop with one tool.
pub fn reader() -> ToolLoop {
    ToolLoop::new()
        .system(SYSTEM)
        .tools(read_page())
        .max_rounds(setting("turns"))
}

/// Holds one conversation.
pub async fn answer(reader: &ToolLoop, model: &OpenAi) -> String {
    reader
        .run(model, QUESTION, &Invocation::new())
        .await
        .unwrap()
        .text
}

machine!(
    /// Calls an actor on each step, as a LangGraph graph calls a node.
    pub struct Counter {
        pub count: u32,
        pub steps: u32,
    }

    pub trait CounterActors {
        async fn add_one(&self, count: u32) -> u32 {
            count + 1
        }
    }

    #[initial]
    fn Counting() {
        match add_one(ctx.count).await {
            count if count < ctx.steps => {
                ctx.count = count;
                Counting
            }
            count => {
                ctx.count = count;
                Counted
            }
        }
    }

    #[terminal]
    fn Counted();
);

/// Runs the counter with this id to its end, and gives its count.
pub async fn count(store: impl Store, id: String, steps: u32) -> u32 {
    let run = Run::new(Counter { count: 0, steps }.start(), ()).durable(store, &id);
    run.await.unwrap().context().count
}
