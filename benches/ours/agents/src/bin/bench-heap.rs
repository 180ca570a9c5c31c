//! Our side of the heap row. It is a program of its own, so that no other row pays for the counting.

use std::alloc::System;

use agent_core::Run;
use bench_send::{Job, JobEvent};
use bench_work::{report, setting};
use stats_alloc::{INSTRUMENTED_SYSTEM, StatsAlloc};

#[global_allocator]
static HEAP: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

fn used() -> usize {
    let stats = HEAP.stats();
    stats.bytes_allocated - stats.bytes_deallocated
}

/// Each run is a task of its own, and is counted with that task and a handle.
#[tokio::main(flavor = "current_thread")]
async fn main() {
    let runs = setting("runs");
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
