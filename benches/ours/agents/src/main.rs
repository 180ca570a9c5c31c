//! Our side of the model, chat and durable rows. The client, the loop and the tools are built once.

use std::time::Instant;

use agent_core::invocation::Progress;
use agent_core::postgres::PostgresStore;
use agent_core::run::History;
use agent_core::run::store::Store;
use agent_core::{Invocation, Prompt, decide, machine};
use bench_agents::assistant::{self, Assistant, last_reply, take_turn};
use bench_agents::{Counter, answer, count, model, reader, sqlite};
use bench_work::chat::{QUESTION, SYSTEM, measure, used};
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

async fn agent() {
    let model = model();
    measure(|| async {
        let run = assistant::run(Assistant::asked().start(), &model);
        last_reply(run.await.unwrap().context())
    })
    .await;
}

/// No handle is kept between turns, as none is between a web server's requests.
async fn chat() {
    let (chats, history, count): (u32, u32, u32) =
        (setting("chats"), setting("history"), setting("count"));
    let (store, ids) = (sqlite().await, || {
        (0..chats).map(|chat| format!("chat-{chat}"))
    });
    let service = assistant::service(store.clone());
    for id in ids() {
        let earlier = Assistant::after(history - 1).start();
        service.start(&id, earlier).await.unwrap();
        take_turn(&service, &id).await;
    }
    let before = used();
    for id in (0..count).flat_map(|_| ids()) {
        take_turn(&service, &id).await;
    }
    let each = (used() - before) / f64::from(chats * count);

    let (mut stored, mut last) = (0, String::new());
    for id in ids() {
        let history = History::<Assistant>::read(&store, &id).await.unwrap();
        let machine = history.verify().unwrap();
        stored += machine.context().chat.len();
        last = last_reply(machine.context());
    }
    report(each, format!("{stored} stored, the last: {last}"));
}

fn ids(name: &str) -> impl Iterator<Item = String> {
    (0..setting::<u32>("runs")).map(move |run| format!("{name}-{run}"))
}

async fn count_all(store: &(impl Store + Clone), name: &str, steps: u32) -> u32 {
    let counting = JoinSet::from_iter(ids(name).map(|id| count(store.clone(), id, steps)));
    counting.join_all().await.into_iter().sum()
}

async fn durable(store: impl Store + Clone) {
    let clock = Instant::now();
    let steps = count_all(&store, "run", setting("steps")).await;
    let rate = f64::from(steps) / clock.elapsed().as_secs_f64();

    let mut stored = 0;
    for id in ids("run") {
        let history = History::<Counter>::read(&store, &id).await.unwrap();
        stored += history.verify().unwrap().context().count;
    }
    report(rate, format!("{stored} steps"));
}

async fn postgres() {
    let store = PostgresStore::connect(setting::<String>("database"));
    let store = store.await.unwrap();
    count_all(&store, "warm", setting("warm")).await;
    durable(store).await;
}

#[tokio::main]
async fn main() {
    let task = match bench_work::task().as_str() {
        "decide" => tokio::spawn(decision()),
        "loop" => tokio::spawn(tool_loop()),
        "stream" => tokio::spawn(stream()),
        "agent" => tokio::spawn(agent()),
        "chat" => tokio::spawn(chat()),
        "durable" => tokio::spawn(durable(sqlite().await)),
        "postgres" => tokio::spawn(postgres()),
        task => panic!("no task {task}"),
    };
    task.await.unwrap();
}
