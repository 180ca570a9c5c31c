//! Refunds that wait days for a person, in a database file and with no process running.
//!
//! ```text
//! cargo run --example refund -- refunds.db start order-7 "The lamp arrived cracked"
//! cargo run --example refund -- refunds.db list
//! cargo run --example refund -- refunds.db sign-off order-7 --inspect order-7.html
//! ```
//!
//! Set `OPENAI_API_KEY` or `OPENAI_BASE_URL` to use a real model.

pub mod machine;

use std::error::Error;
use std::io::{Write, stdout};

use agent_core::model::{Model, Scripted, SharedModel, Turn};
use agent_core::run::store::Filter;
use agent_core::run::{RunHandle, Service};
use agent_core::sqlite::SqliteStore;
use agent_core::{Machine, OpenAi, Prompt, Run, inspect};
use machine::{Refund, RefundEvent, RefundState};

const USAGE: &str = "usage: refund FILE (start ORDER COMPLAINT | list | show ORDER | sign-off ORDER | veto ORDER REASON) [--inspect PAGE]";

pub fn prompt(machine: &Machine<Refund>) -> Option<Prompt<RefundEvent>> {
    let Refund {
        complaint, limit, ..
    } = machine.context();
    let role = format!("You settle complaints about an order that cost {limit} cents. Be fair.");
    matches!(machine.state(), RefundState::Deciding).then(|| Prompt::new(complaint).system(role))
}

/// Lets the refund get as far as it can without a person, and says where that is.
async fn settle(refund: RunHandle<Refund>) -> Result<String, Box<dyn Error>> {
    refund.idle().await?;
    refund
        .wait_for(|machine| !matches!(machine.state(), RefundState::Paying { .. }))
        .await?;
    Ok(refund
        .read(|machine| format!("{}: {:?}", machine.context().order, machine.state()))
        .await?)
}

pub async fn command(
    model: SharedModel,
    words: &[&str],
    out: &mut impl Write,
) -> Result<(), Box<dyn Error>> {
    let [file, words @ ..] = words else {
        return Err(USAGE.into());
    };
    // `()` has the machine's placeholder actors. A real shop implements `RefundActors`.
    let refunds = Service::new(SqliteStore::open(file).await?, move |_id, machine| {
        Run::new(machine, ()).decide(model.clone(), prompt)
    });
    let (id, event) = match *words {
        ["start", id, complaint] => {
            let (order, complaint) = (id.into(), complaint.into());
            refunds
                .start(
                    id,
                    Refund {
                        order,
                        complaint,
                        limit: 0,
                    }
                    .start(),
                )
                .await?;
            (id, None)
        }
        ["show", id] => (id, None),
        ["sign-off", id] => (id, Some(RefundEvent::SignOff)),
        ["veto", id, reason] => (
            id,
            Some(RefundEvent::Veto {
                reason: reason.into(),
            }),
        ),
        ["list"] => {
            let state = Some("AwaitingSignOff".into());
            for waiting in refunds
                .list(Filter {
                    state,
                    ..Filter::default()
                })
                .await?
            {
                writeln!(out, "{}", settle(refunds.get(&waiting.id).await?).await?)?;
            }
            return Ok(());
        }
        _ => return Err(USAGE.into()),
    };
    let refund = refunds.get(id).await?;
    if let Some(event) = event {
        refund.send(event).await?;
    }
    Ok(writeln!(out, "{}", settle(refund).await?)?)
}

#[tokio::main]
async fn main() -> Result<std::process::ExitCode, Box<dyn Error>> {
    let model = OpenAi::from_env_or(Scripted::new([
        Turn::call("send_event_Propose", r#"{"cents": 50000}"#),
        Turn::call("send_event_Propose", r#"{"cents": 4000}"#),
    ]))?;
    if model.name() == "scripted" {
        eprintln!("Using a scripted model: set OPENAI_API_KEY or OPENAI_BASE_URL for a real one.");
    }
    let mut arguments = pico_args::Arguments::from_env();
    let page: Option<String> = arguments.opt_value_from_str("--inspect")?;
    let words = arguments.finish();
    let words: Option<Vec<&str>> = words.iter().map(|word| word.to_str()).collect();
    let words = words.ok_or(USAGE)?;
    let done = command(model, &words, &mut stdout()).await;
    let done = done.inspect_err(|error| eprintln!("{error}"));
    if let Some(page) = page {
        let [file, _, id, ..] = *words else {
            return Err("--inspect needs a command that names an order".into());
        };
        inspect::save::<Refund>(&SqliteStore::open(file).await?, id, page).await?;
    }
    Ok(u8::from(done.is_err()).into())
}
