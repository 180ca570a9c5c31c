//! One chat turn that calls tools until the model has its answer.
//!
//! `cargo run --example billing [QUESTION]`. Set `OPENAI_API_KEY` or `OPENAI_BASE_URL` to use a real model.

use std::io::{Write, stdout};

use agent_core::invocation::Progress;
use agent_core::model::{Model, Scripted, Turn};
use agent_core::{Failure, Invocation, OpenAi, ToolLoop, tool};
use futures::StreamExt;
use serde_json::{Value, json};

/// Read one invoice by id.
#[tool(rename_all = "camelCase")]
async fn get_invoice(invoice_id: String) -> Result<Value, Failure> {
    match invoice_id.trim().to_lowercase().as_str() {
        "inv-42" => Ok(json!({"amountUsd": 120, "status": "paid"})),
        // A failure is a value: the model reads it and can recover.
        _ => Err(Failure::new("not_found", "no such invoice").with_status(404)),
    }
}

pub async fn answer(
    model: &impl Model,
    question: &str,
    out: &mut impl Write,
) -> Result<(), Failure> {
    let billing = ToolLoop::new()
        .system("You answer billing questions. Use the tools before you answer.")
        .tools(get_invoice())
        .max_rounds(8);

    let mut stream =
        Invocation::new().stream(async |call| billing.run(model, question, &call).await);
    while let Some(progress) = stream.next().await {
        match progress {
            Progress::Text { text, .. } => write!(out, "{text}")?,
            Progress::Turn { text, .. } if !text.is_empty() => writeln!(out)?,
            _ => {}
        }
        out.flush()?;
    }
    let transcript = stream.finish().await?;
    for call in transcript.calls {
        let outcome = call
            .outcome
            .map_or_else(|failure| failure.code, |_| "ok".into());
        writeln!(out, "tool {} → {outcome}", call.label)?;
    }
    let (turns, stop) = (transcript.turns, transcript.stop);
    Ok(writeln!(out, "turns: {turns} — stop reason: {stop}")?)
}

#[tokio::main]
async fn main() -> Result<(), Failure> {
    let model = OpenAi::from_env_or(Scripted::new([
        Turn::text("Looking up the invoice.").and_call("get_invoice", r#"{"invoiceId": "inv-42"}"#),
        Turn::text("Invoice inv-42 is $120 and already paid."),
    ]))?;
    let question = std::env::args()
        .nth(1)
        .unwrap_or("Is invoice inv-42 paid?".into());
    answer(&model, &question, &mut stdout()).await
}
