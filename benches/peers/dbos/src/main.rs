//! The PostgreSQL rows in DBOS's Rust crate: a workflow for each run, and a step for each count.

use std::time::Instant;

use bench_work::{report, setting};
use dbos::{Config, DBOS, RunOptions, step};
use tokio::task::JoinSet;

async fn counter(steps: u32) -> dbos::Result<u32> {
    let mut count = 0;
    while count < steps {
        count = step("add_one", move || async move { Ok(count + 1) }).await?;
    }
    Ok(count)
}

#[tokio::main]
async fn main() {
    let (runs, steps): (u32, u32) = (setting("runs"), setting("steps"));
    let dbos = DBOS::new(Config {
        app_version: Some("1".to_owned()),
        max_connections: setting("pool"),
        ..Config::new("bench", setting::<String>("database"))
    });
    let workflow = dbos.register_workflow("counter", counter).unwrap();
    dbos.launch().await.unwrap();
    let count_all = |name: &str, steps| {
        let count = |id: String| {
            let workflow = workflow.clone();
            async move {
                let options = RunOptions {
                    workflow_id: Some(&id),
                    ..RunOptions::default()
                };
                workflow.run_with(steps, options).await.unwrap()
            }
        };
        JoinSet::from_iter((0..runs).map(|run| count(format!("{name}-{run}")))).join_all()
    };

    count_all("warm", setting("warm")).await;
    let clock = Instant::now();
    count_all("run", steps).await;
    let rate = f64::from(runs * steps) / clock.elapsed().as_secs_f64();

    let mut stored = 0;
    for id in (0..runs).map(|run| format!("run-{run}")) {
        stored += dbos.list_workflow_steps(&id).await.unwrap().len();
    }
    dbos.shutdown().await;
    report(rate, format!("{stored} steps"));
}
