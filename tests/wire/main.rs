//! The model clients, over real HTTP on loopback.

mod anthropic;
mod bursts;
mod calls;
mod cases;
mod fallback;
mod interop;
mod limits;
mod live;
mod prefix;
mod reasoning;
mod refusals;
mod requests;
mod schemas;
mod secrets;
mod surroundings;

use std::sync::Mutex;

use agent_core::model::{Delta, Message, Model, ModelError, Request, Turn};
use agent_core::schema::ToolDefinition;
use agent_tests::server;

#[derive(schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
#[expect(dead_code, reason = "only its schema is used")]
struct Invoice {
    invoice_id: String,
}

fn tools() -> [ToolDefinition; 2] {
    [
        ToolDefinition::new::<Invoice>("get_invoice", "Looks up an invoice."),
        ToolDefinition::new::<()>("list_invoices", "Lists the invoices."),
    ]
}

fn question() -> Message {
    Message::user("Is invoice inv-7 paid?")
}

/// A turn, with the deltas that came before it.
struct Heard {
    turn: Result<Turn, ModelError>,
    text: String,
    reasoning: String,
}

async fn ask(model: &impl Model, messages: &[Message], stream: bool) -> Heard {
    let heard = Mutex::new((String::new(), String::new()));
    let listen = |delta: Delta<'_>| match delta {
        Delta::Text(piece) => heard.lock().unwrap().0.push_str(piece),
        Delta::Reasoning(piece) => heard.lock().unwrap().1.push_str(piece),
        _ => {}
    };
    let turn = model
        .turn(Request {
            tools: &tools(),
            stream,
            deltas: Some(&listen),
            ..Request::new(messages)
        })
        .await;
    let (text, reasoning) = heard.into_inner().unwrap();
    Heard {
        turn,
        text,
        reasoning,
    }
}

/// The roles of a request's messages.
fn roles(body: &serde_json::Value) -> Vec<&str> {
    let messages = body["messages"].as_array().unwrap().iter();
    messages.map(|it| it["role"].as_str().unwrap()).collect()
}

/// The conversation after `turn`, with every call answered.
fn answered(turn: &Turn) -> Vec<Message> {
    let answers = turn
        .message
        .calls()
        .iter()
        .map(|call| Message::tool(&call.id, "paid"));
    [question(), turn.message.clone()]
        .into_iter()
        .chain(answers)
        .collect()
}
