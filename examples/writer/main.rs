//! One model drafts a blurb and another judges it. The machine bounds the revisions and retries.
//!
//! `cargo run --example writer -- [TOPIC] [--inspect FILE]`.
//! Set `OPENAI_API_KEY` or `OPENAI_BASE_URL` to use a real model.

pub mod machine;

use agent_core::invocation::DecidedBy::OnlyChoice;
use agent_core::model::{Message, Scripted, SharedModel, Turn};
use agent_core::run::store::MemoryStore;
use agent_core::run::{History, Source, StoredStep};
use agent_core::{Failure, Invocation, OpenAi, Prompt, Run, generate, inspect};
use machine::{MAX_REVISIONS, Writer, WriterActors, WriterState};

const USAGE: &str = "usage: writer [TOPIC] [--inspect FILE]; quote a topic of several words";

struct Copywriter(SharedModel);

impl WriterActors for Copywriter {
    async fn write_draft(
        &self,
        topic: String,
        revision: u32,
        call: &Invocation,
    ) -> Result<String, Failure> {
        let task = match revision {
            0 => format!("Write a launch blurb of two sentences, with no buzzwords, for {topic}."),
            _ => format!(
                "Write revision {revision} of the launch blurb for {topic}: more concrete, no filler."
            ),
        };
        let role = Message::system("You write short product copy.");
        Ok(generate::text(&self.0, [role, Message::user(task)], call).await?)
    }
}

pub fn run(topic: String, writer: SharedModel, judge: SharedModel) -> Run<Writer> {
    let machine = Writer {
        topic,
        ..Writer::default()
    }
    .start();
    Run::new(machine, Copywriter(writer)).decide(judge, |machine| {
        let editor = "You are a strict editor. APPROVE a concrete blurb with no filler, or REVISE.";
        let prompt = Prompt::new(&machine.context().draft).system(editor);
        matches!(machine.state(), WriterState::Judging).then(|| prompt.take_only_choice())
    })
}

pub fn report(history: &History<Writer>) -> Result<String, Failure> {
    let (writer, state) = history.verify()?.into_parts();
    if let WriterState::Failed { error } = state {
        return Err(error);
    }
    let decision = |step: &StoredStep| match step.source {
        Source::Decision(OnlyChoice) => Some(format!("{} (the only choice)", step.event()?)),
        _ => step.event().map(String::from),
    };
    let decisions: Vec<_> = history.steps().filter_map(decision).collect();
    let (drafts, revisions, retries) = (writer.drafts, writer.drafts - 1, writer.retries);
    Ok(format!(
        "Decisions: {}\n\
         Drafts: {drafts}, revisions: {revisions} of {MAX_REVISIONS}, retries: {retries}\n\n\
         Final draft:\n{}",
        decisions.join(" → "),
        writer.draft
    ))
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let writer = OpenAi::from_env_or(Scripted::new([
        Turn::text("A game-changing way to unlock your workflows."),
        Turn::text(
            "Draw a workflow as a statechart and run it as it is. Mistakes show before you ship.",
        ),
    ]))?;
    let judge = OpenAi::from_env_or(Scripted::new([
        Turn::call("send_event_REVISE", "{}"),
        Turn::call("send_event_APPROVE", "{}"),
    ]))?;
    let mut arguments = pico_args::Arguments::from_env();
    let page: Option<String> = arguments.opt_value_from_str("--inspect")?;
    let topic = arguments.opt_free_from_str()?;
    let topic: String = topic.unwrap_or("Statechart Studio, a visual workflow builder".into());
    if topic.starts_with('-') || !arguments.finish().is_empty() {
        return Err(USAGE.into());
    }
    let store = MemoryStore::new();
    let run = run(topic, writer, judge).durable(store.clone(), "blurb");
    let outcome = run.await;
    if let Some(page) = page {
        inspect::save::<Writer>(&store, "blurb", page).await?;
    }
    outcome?;
    println!("{}", report(&History::read(&store, "blurb").await?)?);
    Ok(())
}
