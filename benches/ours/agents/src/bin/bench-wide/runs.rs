//! Operations on runs, live and stored.

use std::sync::atomic::{AtomicUsize, Ordering};

use agent_core::Run;
use agent_core::run::store::{Filter, MemoryStore};
use agent_core::run::{History, RunHandle, Runnable, Service, Update};
use agent_core::sqlite::SqliteStore;
use bench_agents::{Counter, count};
use bench_send::{Job, JobEvent};
use bench_work::setting;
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

pub async fn actors(size: usize) {
    let steps = size as u32;
    time(|| async {
        let outcome = Run::new(Counter { count: 0, steps }.start(), ()).await;
        assert_eq!(outcome.unwrap().context().count, steps);
    })
    .await;
}

/// In memory, to show the journal's own work as the context grows.
pub async fn conversation(size: usize) {
    time(|| async {
        let run = Run::new(Chat::default().start(), ());
        let chat = spawn(run.durable(MemoryStore::default(), "chat"));
        for _ in 0..size {
            chat.send(ChatEvent::Say { line: line() }).await.unwrap();
        }
        assert_eq!(
            chat.read(|chat| chat.context().lines.len()).await.unwrap(),
            size
        );
    })
    .await;
}

async fn store() -> SqliteStore {
    SqliteStore::open(setting::<String>("file")).await.unwrap()
}

/// The run is dropped in mid-course, as a crash would leave it.
pub async fn resume(size: usize) {
    let store = store().await;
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
    let store = store().await;
    count(store.clone(), "run".into(), size as u32).await;
    time(|| async {
        let history = History::<Counter>::read(&store, "run").await.unwrap();
        assert_eq!(history.verify().unwrap().context().count, size as u32);
    })
    .await;
}

/// Starts runs at once, sends each an event, and lists them.
pub async fn service(size: usize) {
    let service = Service::new(store().await, |_, job| Run::<Job>::new(job, ()));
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
