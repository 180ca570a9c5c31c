//! A coding agent in the terminal, for one folder of a git repository.
//!
//! ```text
//! cargo run --example coder -- FOLDER --tests 'cargo test' --limit 2 --prices 0.75,4.5
//! ```
//!
//! It needs `OPENAI_API_KEY` or `OPENAI_BASE_URL`. The prices are the model's, for a million tokens in
//! and out, and the limit is for the whole session. Type while it works to steer it, or press Ctrl-C
//! to interrupt it. Start it again to go on where it was, however it was stopped.
//!
//! Its file tools cannot leave the folder. The commands that you approve, and the tests, which run
//! what the model wrote, have all your rights.

pub mod machine;
pub mod project;

use std::error::Error;

use agent_core::folder::Folder;
use agent_core::invocation::Budget;
use agent_core::model::{Model, Prices};
use agent_core::sqlite::SqliteStore;
use agent_core::{OpenAi, Run, Terminal};
use machine::{Coder, CoderBuildingState, CoderEvent, CoderOpenState, CoderState};
use project::{Project, git};

const USAGE: &str =
    "usage: coder FOLDER --tests COMMAND --limit COST --prices INPUT,OUTPUT [--session NAME]";

pub fn terminal() -> Terminal<Coder> {
    Terminal::<Coder>::new(|text| CoderEvent::Say { text })
        .interrupt(|| CoderEvent::Interrupt)
        .always(|request| CoderEvent::Always {
            command: request.arguments["command"].as_str().unwrap_or("").into(),
        })
        .question(|coder| {
            let (CoderState::Open { state }, seen) = (coder.state(), coder.seen());
            match state {
                CoderOpenState::Proposed { plan } => Some((
                    format!("{plan}\nGo ahead?"),
                    CoderEvent::ApprovePlan { seen },
                )),
                CoderOpenState::Building {
                    state: CoderBuildingState::Reviewing { message, diff },
                    ..
                } => Some((
                    format!("{diff}\nCommit as {message:?}?"),
                    CoderEvent::SignOff { seen },
                )),
                _ => None,
            }
        })
}

/// The session of this name, which is kept in `.git`, out of the model's reach.
pub async fn open(
    project: Project,
    session: &str,
    limit: f64,
) -> Result<Run<Coder>, Box<dyn Error>> {
    let (folder, model) = (project.folder.clone(), project.model.clone());
    let file = git(&folder, &["rev-parse", "--git-path", "coder.db"]).await?;
    let store = SqliteStore::open(folder.path().join(file.trim())).await?;
    let within = git(&folder, &["rev-parse", "--show-prefix"]).await?;
    let run = Run::new(Coder::default().start(), project).model(model);
    let run = run.budget(Budget::new().max_cost(limit));
    Ok(run.durable(store, &format!("{}{session}", within.trim())))
}

pub async fn code(mut arguments: pico_args::Arguments) -> Result<(), Box<dyn Error>> {
    let usage = |error| format!("{error}; {USAGE}");
    let tests = arguments.value_from_str("--tests").map_err(usage)?;
    let limit = arguments.value_from_str("--limit").map_err(usage)?;
    let prices: String = arguments.value_from_str("--prices").map_err(usage)?;
    let session: Option<String> = arguments.opt_value_from_str("--session")?;
    let (input, output) = prices.split_once(',').ok_or(USAGE)?;
    let prices = Prices::per_million(input.trim().parse()?, output.trim().parse()?);
    let [folder] = <[_; 1]>::try_from(arguments.finish()).or(Err(USAGE))?;
    let project = Project {
        folder: Folder::open(folder)?,
        tests,
        model: OpenAi::from_env()?.with_prices(prices).shared(),
    };
    let run = open(project, session.as_deref().unwrap_or("main"), limit).await?;
    Ok(terminal().run(run).await?)
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    code(pico_args::Arguments::from_env()).await
}
