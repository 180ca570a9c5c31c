//! A support chat in the terminal: streamed text, tools, a handover between specialists, and an approval.
//!
//! `cargo run --example support`, then try "Where is my order?" and "I want a refund".
//! Set `OPENAI_API_KEY` or `OPENAI_BASE_URL` to use a real model.

use std::error::Error;
use std::io::{self, BufRead, Write, stdin, stdout};

use agent_core::decide::DecisionError;
use agent_core::invocation::{Answer, Budget, Progress};
use agent_core::model::{Message, Model, Role, Scripted, Turn};
use agent_core::tool_loop::{StopReason, Transcript};
use agent_core::{Failure, Invocation, OpenAi, Prompt, ToolLoop, decide, machine, tool};
use futures::StreamExt;

machine!(
    /// Who is talking to the customer.
    pub struct Support {}

    pub enum Handover {
        /// Hand the customer to billing, which alone can refund.
        ToBilling,
        /// Hand the customer back to the front desk, for anything but money.
        ToFrontDesk,
    }

    #[initial]
    fn FrontDesk() {
        match event {
            ToBilling => Billing,
        }
    }

    fn Billing() {
        match event {
            ToFrontDesk => FrontDesk,
        }
    }
);

/// Looks up the customer's latest order.
#[tool]
async fn latest_order() -> &'static str {
    "Order A-7: a kettle, 4900 cents, delivered on Monday."
}

/// Pays money back for an order.
#[tool(needs_approval_if = cents > 2_000, label = "refund {cents} cents for {order:?}")]
async fn refund(order: String, cents: u32) -> Result<String, Failure> {
    if !order.trim().eq_ignore_ascii_case("A-7") {
        return Err(Failure::new("not_found", "no such order"));
    }
    Ok(format!("Refunded {cents} cents."))
}

fn specialist(state: &SupportState) -> ToolLoop {
    let any = ToolLoop::new().tools(latest_order());
    match state {
        SupportState::FrontDesk => {
            any.system("You are a shop's front desk. Answer questions about orders.")
        }
        SupportState::Billing => any
            .system("You are a shop's billing desk. Refund what is fair.")
            .tools(refund()),
    }
}

pub async fn chat(
    model: &impl Model,
    mut input: impl BufRead,
    out: &mut impl Write,
) -> Result<(), Box<dyn Error>> {
    let (mut support, mut transcript) = (Support {}.start(), Transcript::default());
    while let Some(line) = read(">", &mut input, out)? {
        if line.trim().is_empty() {
            continue;
        }
        transcript.messages.push(Message::user(line));
        // One limit for all that a line sets off, so that the desks cannot pass the customer round for ever.
        let call = Invocation::new().with_budget(Budget::new().max_calls(12));
        loop {
            // The state is driven by a loop: the model works with its tools, then answers or hands over.
            let prompt = Prompt::with_loop(specialist(support.state()), transcript).may_decline();
            let mut stream = call.stream(async |call| decide(model, &support, prompt, &call).await);
            while let Some(progress) = stream.next().await {
                show(progress, out)?;
            }
            match stream.finish().await {
                Ok(decision) => {
                    transcript = decision.transcript;
                    let Some(handover) = decision.event else {
                        break;
                    };
                    support.send(handover)?;
                }
                Err(DecisionError::Unanswered(stopped))
                    if stopped.transcript.stop == StopReason::Paused =>
                {
                    transcript = *stopped.transcript;
                    for request in transcript.pending() {
                        transcript
                            .answer(&request.key, approve(&request.label, &mut input, out)?)?;
                    }
                }
                // The history is still valid, so the chat goes on.
                Err(DecisionError::Unanswered(error)) => {
                    writeln!(out, "[{error}]")?;
                    transcript = *error.transcript;
                    break;
                }
                Err(error) => return Err(error.into()),
            }
        }
    }
    Ok(writeln!(out)?)
}

fn read(
    prompt: &str,
    input: &mut impl BufRead,
    out: &mut impl Write,
) -> io::Result<Option<String>> {
    write!(out, "{prompt} ")?;
    out.flush()?;
    input.lines().next().transpose()
}

fn approve(label: &str, input: &mut impl BufRead, out: &mut impl Write) -> io::Result<Answer> {
    let reply = read(&format!("Approve: {label}? [y/N]"), input, out)?.unwrap_or_default();
    Ok(match &*reply.trim().to_lowercase() {
        "y" | "yes" => Answer::Approve,
        _ => Answer::Deny("a supervisor said no".into()),
    })
}

fn show(progress: Progress, out: &mut impl Write) -> io::Result<()> {
    match progress {
        Progress::Text { text, .. } => write!(out, "{text}")?,
        Progress::Turn { text, .. } if !text.is_empty() => writeln!(out)?,
        Progress::ToolResult { label, outcome, .. } => {
            writeln!(
                out,
                "[{label}: {}]",
                outcome.map_or_else(|failure| failure.code, |_| "ok".into())
            )?;
        }
        Progress::Decided {
            event: Some(event), ..
        } => writeln!(out, "[handover: {event}]")?,
        _ => {}
    }
    out.flush()
}

/// Looks up the order, unless it hears of a refund.
pub fn scripted() -> Scripted {
    Scripted::from_fn(|request| {
        let last = &request.messages[request.messages.len() - 1];
        let can_refund = request.tools.iter().any(|tool| tool.name() == "refund");
        let wants_refund =
            last.role() == Role::User && last.text().to_lowercase().contains("refund");
        Ok(match last.text() {
            _ if wants_refund && !can_refund => {
                Turn::text("Billing can help.").and_call("send_event_ToBilling", "{}")
            }
            text if wants_refund || text == "Accepted." => {
                Turn::call("refund", r#"{"order": "A-7", "cents": 4900}"#)
            }
            _ if last.role() == Role::User => Turn::call("latest_order", "{}"),
            text if text.contains("denied") => Turn::text("Sorry, I cannot refund that."),
            text => Turn::text(text),
        })
    })
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let model = OpenAi::from_env_or(scripted())?;
    if model.name() == "scripted" {
        println!("Using a scripted model: set OPENAI_API_KEY or OPENAI_BASE_URL for a real one.");
    }
    chat(&model, stdin().lock(), &mut stdout()).await
}
