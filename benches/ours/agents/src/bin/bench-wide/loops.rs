//! Tool loops against the mock server.

use agent_core::run::store::MemoryStore;
use agent_core::{Invocation, OpenAi, Run, Tool, ToolLoop, machine};
use bench_agents::assistant::{self, Assistant, last_reply};
use bench_agents::{answer, model, reader};
use bench_work::chat::QUESTION;
use bench_work::setting;
use futures::StreamExt;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::task::JoinSet;

use crate::time;

machine!(
    struct Research {}

    trait ResearchActors {
        async fn read(&self, call: &Invocation) -> String;
    }

    #[initial]
    fn Reading() {
        match read().await {
            answer => Answered { answer },
        }
    }

    #[terminal]
    fn Answered(answer: String);
);

#[derive(Clone)]
struct Reader(ToolLoop, OpenAi);

impl ResearchActors for Reader {
    async fn read(&self, call: &Invocation) -> String {
        self.0.run(&self.1, QUESTION, call).await.unwrap().text
    }
}

/// The mock's last answer counts what it was sent.
fn assert_all_was_sent(answer: &str, tools: usize) {
    let messages = 2 * setting::<usize>("turns");
    assert!(
        answer.starts_with(&format!("{messages} messages, {tools} tools")),
        "{answer}"
    );
}

#[derive(Deserialize, JsonSchema)]
struct Search {
    /// What to look for.
    query: String,
    /// Where to look.
    region: String,
}

pub async fn tools(size: usize) {
    let search = |Search { query, region }, _| async { Ok([query, region]) };
    let spare = |number| Tool::new(format!("search_{number}"), "Searches.", search);
    let (reader, model) = (
        reader().tools((1..size).map(spare).collect::<Vec<_>>()),
        model(),
    );
    time(|| async { assert_all_was_sent(&answer(&reader, &model).await, size) }).await;
}

/// The limit on a result is raised, so that all of it is sent.
pub async fn result(size: usize) {
    let (reader, model) = (reader().max_result_bytes(2 * size), model());
    time(|| async { assert_all_was_sent(&answer(&reader, &model).await, 1) }).await;
}

pub async fn at_once(size: usize) {
    let shared = Reader(reader(), model());
    time(|| async {
        let converse = |Reader(reader, model)| async move { answer(&reader, &model).await };
        let loops: JoinSet<_> = std::iter::repeat_n(shared.clone(), size)
            .map(converse)
            .collect();
        for answer in loops.join_all().await {
            assert_all_was_sent(&answer, 1);
        }
    })
    .await;
}

/// A loop inside an actor of a durable run, so that each turn and call is recorded.
pub async fn durable(size: usize) {
    let actors = Reader(reader(), model());
    time(|| async {
        let run = Run::new(Research {}.start(), actors.clone()).call_limit(size as u64);
        let outcome = run
            .durable(MemoryStore::default(), "research")
            .await
            .unwrap();
        let ResearchState::Answered { answer } = outcome.state() else {
            panic!("the run ended early");
        };
        assert_all_was_sent(answer, 1);
    })
    .await;
}

pub async fn durable_agent() {
    let model = model();
    time(|| async {
        let run = assistant::run(Assistant::asked().start(), &model);
        let outcome = run.durable(MemoryStore::default(), "chat").await.unwrap();
        assert_all_was_sent(&last_reply(outcome.context()), 1);
    })
    .await;
}

/// A turn streamed from an actor to an observer of its run.
pub async fn watch(size: usize) {
    let actors = Reader(reader(), model());
    time(|| async {
        let run = Run::new(Research {}.start(), actors.clone());
        let mut updates = run.handle().observe();
        tokio::spawn(run.into_future());
        let mut shown = String::new();
        while let Some(update) = updates.next().await {
            shown.extend(update.text());
        }
        assert_eq!(shown.matches(" word").count(), size - 1);
    })
    .await;
}
