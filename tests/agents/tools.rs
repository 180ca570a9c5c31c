//! Tools in the trait: their errors, options, order, sharing and groups.

use std::error::Error;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use agent_core::invocation::Answer;
use agent_core::model::{Message, Scripted, Turn};
use agent_core::run::store::MemoryStore;
use agent_core::run::{History, Outcome};
use agent_core::tool::ToolSet;
use agent_core::{Conversation, Failure, Run, Tool, machine, tool};
use anyhow::Context;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::puppet::said;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Jam {
    Paper { tray: u8 },
}

impl From<Jam> for Failure {
    fn from(jam: Jam) -> Self {
        Failure::new("jam", format!("{jam:?}"))
    }
}

machine!(
    #[derive(Default)]
    struct Bench {
        chat: Conversation,
        log: Vec<String>,
        limit: u32,
    }

    trait BenchActors {
        /// Waits.
        #[tool(read_only, parallel, timeout = Duration::from_secs(100))]
        async fn wait(&self, seconds: u64) -> u64;

        /// Waits, and may leave.
        #[tool(read_only, parallel)]
        async fn peek(&self, seconds: u64) -> u64;

        /// Spends once.
        #[tool(parallel, name = "spend-once", rename_all = "camelCase", needs_approval_if = whole_cents > limit)]
        async fn spend(&self, #[state] limit: u32, whole_cents: u32) -> &'static str;

        /// Prints.
        #[tool]
        async fn print(&self) -> Result<(), Jam>;

        /// Parses.
        #[tool]
        async fn parse(&self, text: String) -> anyhow::Result<u8>;

        /// Opens.
        #[tool]
        async fn open(&self) -> Result<(), Box<dyn Error + Send + Sync>>;

        /// Logs.
        #[tool]
        async fn log(&self) -> String;

        #[trusted]
        #[tools(read_only)]
        fn tracker(&self) -> ToolSet;
    }

    #[initial]
    fn Shed() {
        #[initial]
        fn Working() {
            match model!(ctx.chat, "Work.", max_result_bytes = 200) {
                peek => match run!() {
                    0 => Left,
                    _ => {}
                },
                print => match run!() {
                    Err(Jam::Paper { tray }) => ctx.log.push(format!("tray {tray}")),
                    Ok(()) => {}
                },
                it @ parse { .. } => match run!() {
                    Ok(number) => ctx.log.push(format!("{} is {number}", it.text)),
                    Err(error) => ctx.log.push(error.to_string()),
                },
                open | log | spend => run!(),
                tracker { name, .. } if name != "delete" => run!(),
            }
        }

        match tool {
            wait { seconds } if seconds != 13 || panic!("unlucky") => match run!() {
                waited => ctx.log.push(waited.to_string()),
            },
        }
    }

    #[terminal]
    fn Left();
);

#[derive(Clone, Default)]
struct Hands {
    calls: Arc<Mutex<Vec<String>>>,
    tracker: ToolSet,
}

impl BenchActors for Hands {
    async fn wait(&self, seconds: u64) -> u64 {
        self.calls.lock().unwrap().push(format!("+{seconds}"));
        tokio::time::sleep(Duration::from_secs(seconds)).await;
        self.calls.lock().unwrap().push(format!("-{seconds}"));
        seconds
    }

    async fn peek(&self, seconds: u64) -> u64 {
        self.wait(seconds).await
    }

    async fn spend(&self, _: u32, _: u32) -> &'static str {
        "spent"
    }

    async fn print(&self) -> Result<(), Jam> {
        Err(Jam::Paper { tray: 2 })
    }

    async fn parse(&self, text: String) -> anyhow::Result<u8> {
        text.parse().context("no number")
    }

    async fn open(&self) -> Result<(), Box<dyn Error + Send + Sync>> {
        Err(Failure::new("locked", "it is locked").into())
    }

    async fn log(&self) -> String {
        format!("START{}FAILED", ".".repeat(10_000))
    }

    fn tracker(&self) -> ToolSet {
        self.tracker.clone()
    }
}

async fn play(hands: &Hands, calls: &[(&str, serde_json::Value)]) -> (Outcome<Bench>, Scripted) {
    let turn = (calls.iter()).fold(Turn::text(""), |turn, (name, arguments)| {
        turn.and_call(*name, arguments)
    });
    let (model, store) = (
        Scripted::new([turn, Turn::text("Done.")]),
        MemoryStore::new(),
    );
    let chat = Conversation::from_iter([Message::user("Go.")]);
    let machine = Bench {
        chat,
        limit: 10,
        ..Bench::default()
    }
    .start();
    let run = Run::new(machine, hands.clone()).model(model.clone());
    let outcome = run.durable(store.clone(), "bench").await.unwrap();
    History::<Bench>::read(&store, "bench")
        .await
        .unwrap()
        .verify()
        .unwrap();
    (outcome, model)
}

fn waits<const N: usize>(
    calls: [(&'static str, u64); N],
) -> [(&'static str, serde_json::Value); N] {
    calls.map(|(name, seconds)| (name, json!({ "seconds": seconds })))
}

#[tokio::test(start_paused = true)]
async fn parallel_calls_overlap_and_their_results_apply_in_order() {
    let hands = Hands::default();
    let (outcome, _) = play(&hands, &waits([("wait", 3), ("wait", 1), ("wait", 2)])).await;
    assert_eq!(
        *hands.calls.lock().unwrap(),
        ["+3", "+1", "+2", "-1", "-2", "-3"]
    );
    assert_eq!(outcome.context().log, ["3", "1", "2"]);
    assert_eq!(
        said(&outcome.context().chat)[2..5],
        ["tool: 3", "tool: 1", "tool: 2"]
    );
}

#[tokio::test(start_paused = true)]
async fn a_tool_whose_arm_can_leave_the_state_runs_alone() {
    let hands = Hands::default();
    let (outcome, _) = play(
        &hands,
        &waits([("wait", 2), ("peek", 1), ("peek", 0), ("wait", 3)]),
    )
    .await;
    assert_eq!(
        *hands.calls.lock().unwrap(),
        ["+2", "-2", "+1", "-1", "+0", "-0"]
    );
    assert_eq!(
        (outcome.to_string(), &*said(&outcome.context().chat)[5]),
        ("Left".into(), "tool: interrupted")
    );
}

#[tokio::test(start_paused = true)]
async fn a_timeout_and_a_guard_that_panics_go_to_the_model_alone() {
    let (outcome, _) = play(&Hands::default(), &waits([("wait", 500), ("wait", 13)])).await;
    assert!(outcome.context().log.is_empty());
    assert_eq!(
        said(&outcome.context().chat)[2..],
        ["tool: timeout", "tool: refused", "assistant: done."]
    );
}

#[tokio::test]
async fn arms_get_errors_in_their_own_types_and_the_model_gets_them_in_words() {
    let calls = [
        ("print", json!({})),
        ("parse", json!({"text": "7"})),
        ("parse", json!({"text": "x"})),
        ("open", json!({})),
    ];
    let (outcome, _) = play(&Hands::default(), &calls).await;
    let no_number = "error: no number: invalid digit found in string";
    assert_eq!(outcome.context().log, ["tray 2", "7 is 7", no_number]);
    assert_eq!(
        said(&outcome.context().chat)[2..6],
        ["tool: jam", "tool: 7", "tool: error", "tool: locked"]
    );
}

#[tokio::test]
async fn a_result_that_is_cut_keeps_its_head_and_its_tail() {
    let (_, model) = play(&Hands::default(), &[("log", json!({}))]).await;
    let text = model.requests()[1]
        .messages
        .last()
        .unwrap()
        .text()
        .to_owned();
    assert!(
        text.starts_with("START") && text.ends_with("FAILED") && text.len() < 300,
        "{text}"
    );
}

#[tokio::test]
async fn options_rename_a_tool_and_see_its_state_values() {
    let calls = [
        ("spend-once", json!({"wholeCents": 10})),
        ("spend-once", json!({"wholeCents": 11, "limit": 99})),
    ];
    let (outcome, model) = play(&Hands::default(), &calls).await;
    assert_eq!(said(&outcome.context().chat)[2..], ["tool: spent"]);
    assert_eq!(
        outcome.requests()[0].arguments,
        json!({"wholeCents": 11, "limit": 10})
    );
    let tools = model.requests().remove(0).tools;
    let schema = tools
        .iter()
        .find(|it| it.name() == "spend-once")
        .unwrap()
        .parameters()
        .to_string();
    assert!(
        schema.contains("wholeCents") && !schema.contains("limit"),
        "{schema}"
    );
}

/// Closes a ticket.
#[tool(needs_approval_if = id > above.len(), label = "Close {id} of {above:?}")]
async fn close(#[state] above: Vec<u8>, id: usize) -> anyhow::Result<usize> {
    Ok(id + above.len())
}

#[tokio::test]
async fn a_groups_tools_are_offered_guarded_and_approved_like_any_other() {
    let plain = |name| {
        Tool::new(name, "Does it.", async |_: serde_json::Map<_, _>, _| {
            Ok("did it")
        })
    };
    let hands = Hands {
        tracker: [close(vec![0]), plain("list"), plain("delete")].into(),
        ..Hands::default()
    };
    let calls = [
        ("list", json!({})),
        ("delete", json!({})),
        ("close", json!({"id": "x"})),
        ("close", json!({"id": 2})),
    ];
    let (outcome, model) = play(&hands, &calls).await;
    assert!(
        model.requests()[0]
            .tools
            .iter()
            .any(|it| it.name() == "list")
    );
    let (request, mut run) = (outcome.requests().remove(0), outcome.resume());
    assert_eq!(request.label, "Close 2 of [0]");
    run.answer(&request.key, Answer::Approve).await.unwrap();
    let answers = [
        "tool: did it",
        "tool: refused",
        "tool: invalid_arguments",
        "tool: 3",
    ];
    assert_eq!(said(&run.await.unwrap().context().chat)[2..6], answers);
}

#[tokio::test]
async fn a_groups_tool_cannot_take_the_name_of_a_declared_one() {
    let twin = Tool::new("print", "Prints.", async |_: serde_json::Map<_, _>, _| {
        Ok(())
    });
    let (hands, model) = (
        Hands {
            tracker: twin.into(),
            ..Hands::default()
        },
        Scripted::new([]),
    );
    let machine = Bench {
        chat: Conversation::from_iter([Message::user("Go.")]),
        ..Bench::default()
    }
    .start();
    let stopped = Run::new(machine, hands)
        .model(model.clone())
        .await
        .unwrap_err();
    assert!(
        stopped.to_string().contains("two tools are named `print`") && model.requests().is_empty()
    );
}
