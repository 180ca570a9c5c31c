//! Our side of the model and durable rows. The client, the loop and the tools are built once.

use std::time::Instant;

use agent_core::invocation::Progress;
use agent_core::run::History;
use agent_core::sqlite::SqliteStore;
use agent_core::{Invocation, Prompt, decide, machine};
use bench_agents::{Counter, answer, count, model, reader};
use bench_work::chat::{QUESTION, SYSTEM, measure};
use bench_work::{report, setting};
use futures::StreamExt;
use tokio::task::JoinSet;

machine!(
    struct Editor {
        notes: Vec<String>,
    }

    enum EditorEvent {
        /// The blurb is ready.
        Approve,
        /// Ask for another draft.
        Revise { notes: String },
        /// Give up on the blurb.
        Reject,
    }

    #[initial]
    fn Judging() {
        match event {
            Approve => Judged,
            Revise { notes } if ctx.notes.len() < 2 => ctx.notes.push(notes),
            Reject => Judged,
        }
    }

    #[terminal]
    fn Judged();
);

async fn decision() {
    let (machine, model) = (Editor { notes: Vec::new() }.start(), model());
    measure(|| async {
        let prompt = Prompt::new(QUESTION).system(SYSTEM);
        let decision = decide(&model, &machine, prompt, &Invocation::new()).await;
        match decision.unwrap().event {
            Some(EditorEvent::Revise { notes }) => notes,
            _ => panic!("the mock asks for a revision"),
        }
    })
    .await;
}

async fn tool_loop() {
    let (reader, model) = (reader(), model());
    measure(|| answer(&reader, &model)).await;
}

async fn stream() {
    let (reader, model) = (&reader(), &model());
    measure(|| async {
        let mut shown = String::new();
        let mut items = Invocation::new()
            .stream(|call| async move { reader.run(model, QUESTION, &call).await });
        while let Some(item) = items.next().await {
            if let Progress::Text { text, .. } = item {
                shown += &text;
            }
        }
        items.finish().await.unwrap();
        shown
    })
    .await;
}

async fn durable() {
    let (runs, steps): (u32, u32) = (setting("runs"), setting("steps"));
    let store = SqliteStore::open(setting::<String>("file")).await.unwrap();
    let ids = || (0..runs).map(|run| format!("run-{run}"));

    let clock = Instant::now();
    let counting: JoinSet<_> = ids().map(|id| count(store.clone(), id, steps)).collect();
    counting.join_all().await;
    let rate = f64::from(runs * steps) / clock.elapsed().as_secs_f64();

    let mut stored = 0;
    for id in ids() {
        let history = History::<Counter>::read(&store, &id).await.unwrap();
        stored += history.verify().unwrap().context().count;
    }
    report(rate, format!("{stored} steps"));
}

#[tokio::main]
async fn main() {
    let task = match bench_work::task().as_str() {
        "decide" => tokio::spawn(decision()),
        "loop" => tokio::spawn(tool_loop()),
        "stream" => tokio::spawn(stream()),
        "durable" => tokio::spawn(durable()),
        task => panic!("no task {task}"),
    };
    task.await.unwrap();
}
