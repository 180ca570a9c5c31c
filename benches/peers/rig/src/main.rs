//! The model rows in rig. The client, the agent and the tools are built once.

use bench_work::chat::{KEY, MODEL, QUESTION, SYSTEM, measure, page};
use bench_work::setting;
use futures::StreamExt;
use rig_agent::prelude::*;
use rig_agent::rig_tool;
use rig_core::completion::{CompletionRequest, ToolDefinition};
use rig_core::message::{ToolChoice, ToolName};
use rig_core::operation::Completion;
use rig_core::providers::openai::OpenAIConfig;
use rig_core::streaming::{Item, StreamEvent};
use rig_core::tool::ToolExecutionError;
use serde::Deserialize;
use serde_json::{Value, json};

/// Reads one page of the report.
#[rig_tool]
async fn read_page(number: u32) -> Result<String, ToolExecutionError> {
    Ok(page(number))
}

#[derive(Deserialize)]
struct Revise {
    notes: String,
}

/// One request straight to the model, which is the least that rig can do for a decision.
async fn decide(model: DynModel<Completion>) {
    let tool = |name: &str, description: &str, properties: Value, required: &[&str]| {
        let schema = json!({ "type": "object", "properties": properties, "required": required });
        ToolDefinition::new(ToolName::new(name).unwrap(), description, schema)
    };
    let notes = json!({ "notes": { "type": "string" } });
    let tools = vec![
        tool("send_event_Approve", "The blurb is ready.", json!({}), &[]),
        tool(
            "send_event_Revise",
            "Ask for another draft.",
            notes,
            &["notes"],
        ),
        tool("send_event_Reject", "Give up on the blurb.", json!({}), &[]),
    ];
    measure(|| async {
        let request = CompletionRequest::new(QUESTION)
            .preamble(SYSTEM)
            .tools(tools.clone())
            .tool_choice(ToolChoice::Required);
        let response = model.call(request).await.unwrap();
        let call = &response.tool_calls().next().unwrap().function;
        assert_eq!(call.name.as_str(), "send_event_Revise");
        Revise::deserialize(&call.arguments).unwrap().notes
    })
    .await;
}

async fn tool_loop(model: DynModel<Completion>) {
    let agent = AgentBuilder::new(model)
        .preamble(SYSTEM)
        .default_max_turns(setting("turns"))
        .tool(ReadPage)
        .build();
    measure(|| async { agent.prompt(QUESTION).await.unwrap().output() }).await;
}

async fn stream(model: DynModel<Completion>) {
    let agent = AgentBuilder::new(model)
        .preamble(SYSTEM)
        .tool(ReadPage)
        .build();
    measure(|| async {
        let mut shown = String::new();
        let mut items = agent.prompt(QUESTION).stream();
        while let Some(item) = items.next().await {
            if let MultiTurnStreamItem::StreamAssistantItem(Item::Event(event)) = item.unwrap()
                && let StreamEvent::Text { text, .. } = event
            {
                shown += &text;
            }
        }
        shown
    })
    .await;
}

#[tokio::main]
async fn main() {
    let config = OpenAIConfig::new(KEY).with_base_url(setting::<String>("url"));
    let model = config.client().chat(MODEL).into();
    let task = match bench_work::task().as_str() {
        "decide" => tokio::spawn(decide(model)),
        "loop" => tokio::spawn(tool_loop(model)),
        "stream" => tokio::spawn(stream(model)),
        task => panic!("no task {task}"),
    };
    task.await.unwrap();
}
