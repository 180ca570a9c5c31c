//! A support chat in the terminal: streamed text, tools, a handover between specialists, and an approval.
//!
//! `cargo run --example support -- [--inspect FILE]`, then try "Where is my order?" and "I want a refund".
//! Set `OPENAI_API_KEY` or `OPENAI_BASE_URL` to use a real model.

use std::error::Error;
use std::io::{self, BufRead, Write, stdin, stdout};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use agent_core::invocation::{Answer, Progress};
use agent_core::model::{Message, Model, Role, Scripted, Turn};
use agent_core::run::store::MemoryStore;
use agent_core::run::{Observer, Update};
use agent_core::{Failure, Machine, OpenAi, Prompt, Run, Tool, inspect, machine, tool};

machine!(
    /// A conversation, and who is holding it.
    #[derive(Default)]
    pub struct Support {
        messages: Vec<Message>,
    }

    pub enum SupportEvent {
        /// The desk's last reply, and what the customer said to it.
        #[host]
        Said { messages: Vec<Message> },
        /// Hand the customer to billing, which alone can refund. Note what you found and did.
        ToBilling { note: String },
        /// Hand the customer back, for anything but money. Note what you found and did.
        ToFrontDesk { note: String },
    }

    #[initial]
    fn FrontDesk() {
        match event {
            Said { messages } => ctx.messages.extend(messages),
            ToBilling { note } => {
                ctx.messages.push(handover(&note));
                Billing
            }
        }
    }

    fn Billing() {
        match event {
            Said { messages } => ctx.messages.extend(messages),
            ToFrontDesk { note } => {
                ctx.messages.push(handover(&note));
                FrontDesk
            }
        }
    }
);

fn handover(note: &str) -> Message {
    Message::user(format!("[From the other desk] {note}"))
}

/// Looks up the customer's latest order.
#[tool]
async fn latest_order() -> &'static str {
    "Order A-7: a kettle, 4900 cents, delivered on Monday."
}

/// Pays money back for an order.
#[tool(needs_approval_if = cents > 2_000, label = "refund {cents} cents for {order:?}")]
async fn refund(
    #[state] paid: Arc<AtomicBool>,
    order: String,
    cents: u32,
) -> Result<String, Failure> {
    if !order.trim().eq_ignore_ascii_case("A-7") {
        return Err(Failure::new("not_found", "no such order"));
    }
    match paid.swap(true, Ordering::Relaxed) {
        true => Err(Failure::new("conflict", "it has been refunded already")),
        false => Ok(format!("Refunded {cents} cents.")),
    }
}

/// Each desk is driven by a loop: the model works with its tools, then answers or hands over.
fn desk(support: &Machine<Support>, refund: &Tool) -> Option<Prompt<SupportEvent>> {
    let messages = &support.context().messages;
    let any = Prompt::new(messages.clone())
        .tools(latest_order())
        .may_decline();
    (!messages.is_empty()).then(|| match support.state() {
        SupportState::FrontDesk => any.system("You are a shop's front desk."),
        SupportState::Billing => any
            .system("You are a shop's billing desk. Refund what is fair.")
            .tools(refund.clone()),
    })
}

pub async fn chat(
    model: impl Model + 'static,
    store: MemoryStore,
    mut input: impl BufRead,
    out: &mut impl Write,
) -> Result<(), Box<dyn Error>> {
    let refund = refund(Arc::default());
    let mut run = Run::new(Support::default().start(), ())
        .decide(model, move |support| desk(support, &refund))
        // For each line typed, so that the desks cannot pass the customer round for ever.
        .call_limit(12)
        .durable(store, "chat");
    loop {
        let updates = run.handle().observe();
        let (ended, shown) = tokio::join!(run.into_future(), show(updates, out));
        shown?;
        let mut messages = Vec::new();
        run = match ended {
            Ok(idle) => {
                if let Some(reply) = idle.transcript().filter(|_| idle.requests().is_empty()) {
                    messages = reply.messages[idle.context().messages.len()..].into();
                }
                idle.resume()
            }
            Err(stopped) => {
                writeln!(out, "[{stopped}]")?;
                stopped.resume()
            }
        };
        if let Some(request) = run.handle().requests().pop() {
            let answer = approve(&request.label, &mut input, out)?;
            run.answer(&request.key, answer).await?;
        } else if let Some(line) = read(">", &mut input, out)? {
            messages.push(Message::user(line));
            run.send(SupportEvent::Said { messages }).await?;
        } else {
            return Ok(writeln!(out)?);
        }
    }
}

/// The next line that is not blank.
fn read(
    prompt: &str,
    input: &mut impl BufRead,
    out: &mut impl Write,
) -> io::Result<Option<String>> {
    write!(out, "{prompt} ")?;
    out.flush()?;
    let is_blank =
        |line: &io::Result<String>| line.as_ref().is_ok_and(|line| line.trim().is_empty());
    input.lines().find(|line| !is_blank(line)).transpose()
}

fn approve(label: &str, input: &mut impl BufRead, out: &mut impl Write) -> io::Result<Answer> {
    let reply = read(&format!("Approve: {label}? [y/n]"), input, out)?.unwrap_or_default();
    Ok(match &*reply.trim().to_lowercase() {
        "y" | "yes" => Answer::Approve,
        _ => Answer::Deny("a supervisor said no".into()),
    })
}

async fn show(mut updates: Observer, out: &mut impl Write) -> io::Result<()> {
    while let Some(update) = updates.recv().await {
        let progress = match update {
            Update::Progress(report) => report.progress,
            Update::Idle => break,
            _ => continue,
        };
        match progress {
            Progress::Text { text, .. } => write!(out, "{text}")?,
            Progress::Turn { text, .. } if !text.is_empty() => writeln!(out)?,
            Progress::ToolResult { label, outcome, .. } => {
                let code = outcome.map_or_else(|failure| failure.code, |_| "ok".into());
                writeln!(out, "[{label}: {code}]")?;
            }
            Progress::Decided {
                event: Some(event), ..
            } => writeln!(out, "[handover: {event}]")?,
            _ => {}
        }
        out.flush()?;
    }
    Ok(())
}

/// Looks up the order, unless it hears of a refund.
pub fn scripted() -> Scripted {
    Scripted::from_fn(|request| {
        let last = &request.messages[request.messages.len() - 1];
        let can_refund = request.tools.iter().any(|tool| tool.name() == "refund");
        let wants_refund =
            last.role() == Role::User && last.text().to_lowercase().contains("refund");
        Ok(match last.text() {
            _ if wants_refund && !can_refund => Turn::text("Billing can help.")
                .and_call("send_event_ToBilling", r#"{"note": "Wants a refund."}"#),
            _ if wants_refund => Turn::call("refund", r#"{"order": "A-7", "cents": 4900}"#),
            _ if last.role() == Role::User => Turn::call("latest_order", "{}"),
            text if text.contains("error") => Turn::text("Sorry, I cannot refund that."),
            text => Turn::text(text),
        })
    })
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let model = OpenAi::from_env_or(scripted())?;
    let mut arguments = pico_args::Arguments::from_env();
    let page: Option<String> = arguments.opt_value_from_str("--inspect")?;
    let store = MemoryStore::new();
    let ended = chat(model, store.clone(), stdin().lock(), &mut stdout()).await;
    if let Some(page) = page {
        inspect::save::<Support>(&store, "chat", page).await?;
    }
    ended
}
