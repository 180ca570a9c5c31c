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
use std::path::Path;

use agent_core::model::{Scripted, SharedModel, Turn};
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
    if !matches!(words, ["start", _, _]) && !Path::new(file).exists() {
        return Err(format!("there is no file {file}, and only `start` makes one\n{USAGE}").into());
    }
    // `()` has the machine's placeholder actors. A real shop implements `RefundActors`.
    let refunds = Service::new(SqliteStore::open(file).await?, move |_id, machine| {
        Run::new(machine, ()).decide(model.clone(), prompt)
    });
    let send = async |id, event| {
        let refund = refunds.get(id).await?;
        refund.send(event).await.map(|()| refund)
    };
    let refund = match *words {
        ["start", id, complaint] => {
            let (order, complaint, limit) = (id.into(), complaint.into(), 0);
            let refund = Refund {
                order,
                complaint,
                limit,
            };
            refunds.start(id, refund.start()).await?
        }
        ["show", id] => refunds.get(id).await?,
        ["sign-off", id] => send(id, RefundEvent::SignOff).await?,
        ["veto", id, reason] => {
            let reason = reason.into();
            send(id, RefundEvent::Veto { reason }).await?
        }
        ["list"] => {
            let waiting = Filter {
                state: Some("AwaitingSignOff".into()),
                ..Filter::default()
            };
            for run in refunds.list(waiting).await? {
                writeln!(out, "{}", settle(refunds.get(&run.id).await?).await?)?;
            }
            return Ok(());
        }
        _ => return Err(USAGE.into()),
    };
    Ok(writeln!(out, "{}", settle(refund).await?)?)
}

#[tokio::main]
async fn main() -> Result<std::process::ExitCode, Box<dyn Error>> {
    let model = OpenAi::from_env_or(Scripted::new([
        Turn::call("send_event_Propose", r#"{"cents": 50000}"#),
        Turn::call("send_event_Propose", r#"{"cents": 4000}"#),
    ]))?;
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
        if Path::new(file).exists() {
            inspect::save::<Refund>(&SqliteStore::open(file).await?, id, page).await?;
        }
    }
    Ok(u8::from(done.is_err()).into())
}
