//! Operations on runs, live and stored.

use std::sync::atomic::{AtomicUsize, Ordering};

use agent_core::run::store::{Filter, MemoryStore};
use agent_core::run::{History, RunHandle, Runnable, Service, Update};
use agent_core::{Invocation, Run, inspect};
use bench_agents::{Counter, count, sqlite};
use bench_send::{Job, JobEvent};
use futures::StreamExt;
use futures::future::join_all;

use crate::machines::{Chat, ChatEvent, line};
use crate::time;

fn spawn<M: Runnable>(run: Run<M>) -> RunHandle<M> {
    let handle = run.handle();
    tokio::spawn(run.until_finished());
    handle
}

async fn running_job() -> RunHandle<Job> {
    let job = spawn(Run::new(Job::default().start(), ()));
    job.send(JobEvent::Start).await.unwrap();
    job
}

pub async fn handle(size: usize) {
    time(|| async {
        let job = running_job().await;
        for _ in 0..size {
            job.send(JobEvent::Tick).await.unwrap();
        }
        assert_eq!(
            job.read(|job| job.context().ticks).await.unwrap(),
            size as u32
        );
    })
    .await;
}

pub async fn observe(size: usize) {
    time(|| async {
        let job = running_job().await;
        let mut updates = job.observe();
        for _ in 0..size {
            job.send(JobEvent::Tick).await.unwrap();
            while !matches!(updates.next().await.unwrap(), Update::Transition(_)) {}
        }
    })
    .await;
}

pub async fn queued(size: usize) {
    time(|| async {
        let job = running_job().await;
        let sent: Vec<_> = (0..size).map(|_| job.send(JobEvent::Tick)).collect();
        for reply in sent {
            reply.await.unwrap();
        }
    })
    .await;
}

pub async fn keys(size: usize) {
    time(|| async {
        let job =
            spawn(Run::new(Job::default().start(), ()).durable(MemoryStore::default(), "job"));
        job.send(JobEvent::Start).await.unwrap();
        for key in 0..size {
            assert!(
                job.send_once(&key.to_string(), JobEvent::Tick)
                    .await
                    .unwrap()
            );
        }
    })
    .await;
}

pub async fn actors(size: usize) {
    let steps = size as u32;
    time(|| async {
        let outcome = Run::new(Counter { count: 0, steps }.start(), ()).await;
        assert_eq!(outcome.unwrap().context().count, steps);
    })
    .await;
}

/// Child machines of two steps each, sixteen at a time.
pub async fn children(size: usize) {
    time(|| async {
        let child = |_, call| async move {
            let run = Run::new(Counter { count: 0, steps: 2 }.start(), ());
            Ok(run.within(&call).await?.context().count)
        };
        let counts = Invocation::new().fan_out(0..size, 16, child).await;
        assert_eq!(counts, vec![Ok(2); size]);
    })
    .await;
}

/// In memory, to show the journal's own work as the context grows.
async fn stored_chat(lines: usize) -> MemoryStore {
    let store = MemoryStore::default();
    let chat = spawn(Run::new(Chat::default().start(), ()).durable(store.clone(), "chat"));
    for _ in 0..lines {
        chat.send(ChatEvent::Say { line: line() }).await.unwrap();
    }
    assert_eq!(
        chat.read(|chat| chat.context().lines.len()).await.unwrap(),
        lines
    );
    store
}

pub async fn conversation(size: usize) {
    time(|| async { drop(stored_chat(size).await) }).await;
}

pub async fn inspector(size: usize) {
    let history = History::<Chat>::read(&stored_chat(size).await, "chat")
        .await
        .unwrap();
    time(|| async { assert!(inspect::page(&history).len() > size * line().len()) }).await;
}

/// The run is dropped in mid-course, as a crash would leave it.
pub async fn resume(size: usize) {
    let store = sqlite().await;
    let run = || Run::new(Job::default().start(), ()).durable(store.clone(), "job");
    let mut first = run();
    first.send(JobEvent::Start).await.unwrap();
    for _ in 0..size {
        first.send(JobEvent::Tick).await.unwrap();
    }
    drop(first);
    time(|| async { assert_eq!(run().await.unwrap().context().ticks, size as u32) }).await;
}

pub async fn replay(size: usize) {
    let store = sqlite().await;
    count(store.clone(), "run".into(), size as u32).await;
    time(|| async {
        let history = History::<Counter>::read(&store, "run").await.unwrap();
        assert_eq!(history.verify().unwrap().context().count, size as u32);
    })
    .await;
}

/// Starts runs at once, sends each an event, and lists them.
pub async fn service(size: usize) {
    let service = Service::new(sqlite().await, |_, job| Run::<Job>::new(job, ()));
    let batches = AtomicUsize::new(0);
    time(|| async {
        let prefix = format!("{}-", batches.fetch_add(1, Ordering::Relaxed));
        let start = |id: String| {
            let service = &service;
            async move {
                let job = service.start(&id, Job::default().start()).await.unwrap();
                job.send(JobEvent::Start).await.unwrap();
            }
        };
        join_all((0..size).map(|run| start(format!("{prefix}{run}")))).await;
        let filter = Filter {
            prefix: Some(prefix),
            ..Filter::default()
        };
        assert_eq!(service.list(filter).await.unwrap().len(), size);
    })
    .await;
}
