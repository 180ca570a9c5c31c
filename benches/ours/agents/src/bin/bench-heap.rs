//! Our side of the heap rows. It is a program of its own, so that no other row pays for the counting.

use std::alloc::System;

use agent_core::Run;
use bench_agents::assistant::{self, Assistant, question};
use bench_agents::{model, sqlite};
use bench_send::{Job, JobEvent};
use bench_work::{report, setting};
use stats_alloc::{INSTRUMENTED_SYSTEM, StatsAlloc};

#[global_allocator]
static HEAP: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

fn used() -> usize {
    let stats = HEAP.stats();
    stats.bytes_allocated - stats.bytes_deallocated
}

async fn jobs(runs: usize) {
    let before = used();
    let mut handles = Vec::with_capacity(runs);
    for _ in 0..runs {
        let run = Run::new(Job::default().start(), ());
        let handle = run.handle();
        tokio::spawn(run.until_finished());
        handle.send(JobEvent::Start).await.unwrap();
        handles.push(handle);
    }
    let each = (used() - before) as f64 / runs as f64;

    let mut ticks = 0;
    for handle in &handles {
        handle.send(JobEvent::Tick).await.unwrap();
        ticks += handle.read(|job| job.context().ticks).await.unwrap();
    }
    report(each, format!("{ticks} runs answered"));
}

/// Counts what is freed when the runs end while their conversations are kept.
async fn chats(runs: usize) {
    let store = sqlite().await;
    let (model, mut live, mut conversations) = (model(), Vec::new(), Vec::new());
    for id in (0..runs).map(|run| format!("chat-{run}")) {
        let run = assistant::run(Assistant::after(0).start(), &model).durable(store.clone(), &id);
        let handle = run.handle();
        let task = tokio::spawn(run.until_finished());
        handle.send(question()).await.unwrap();
        handle.idle().await.unwrap();
        conversations.push(handle.read(|it| it.context().chat.clone()).await.unwrap());
        live.push((handle, task));
    }
    let before = used();
    for (_handle, task) in live.drain(..) {
        task.abort();
        assert!(task.await.is_err_and(|it| it.is_cancelled()));
    }
    let each = (before - used()) as f64 / runs as f64;
    assert!(conversations.iter().all(|chat| chat.len() == 4));
    report(each, format!("{runs} runs answered"));
}

/// Each run is a task of its own, and is counted with that task and a handle.
#[tokio::main(flavor = "current_thread")]
async fn main() {
    match bench_work::task().as_str() {
        "heap" => jobs(setting("runs")).await,
        "chat" => chats(setting("runs")).await,
        task => panic!("no task {task}"),
    }
}
