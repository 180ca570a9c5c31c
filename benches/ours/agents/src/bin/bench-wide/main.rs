//! Every other operation, at the size that `size=N` gives. Each checks its own result.

mod chats;
mod loops;
mod machines;
mod operators;
mod runs;

use bench_work::{report, setting};
use cpu_time::ProcessTime;

/// Does `work` once to fill caches and then `count` times, and reports the microseconds of CPU for one.
async fn time<F: Future<Output = ()>>(work: impl Fn() -> F) {
    let count: u32 = setting("count");
    work().await;
    let clock = ProcessTime::now();
    for _ in 0..count {
        work().await;
    }
    report(
        clock.elapsed().as_secs_f64() * 1e6 / f64::from(count),
        "checked",
    );
}

#[tokio::main]
async fn main() {
    let size = setting("size");
    let task = match bench_work::task().as_str() {
        "regions" => tokio::spawn(machines::regions(size)),
        "offer" => tokio::spawn(machines::offer(size)),
        "parse" => tokio::spawn(machines::parse(size)),
        "snapshot" => tokio::spawn(machines::snapshot(size)),
        "explore" => tokio::spawn(machines::exploration(size)),
        "svg" => tokio::spawn(machines::svg(size)),
        "mermaid" => tokio::spawn(machines::mermaid(size)),
        "handle" => tokio::spawn(runs::handle(size)),
        "observe" => tokio::spawn(runs::observe(size)),
        "queued" => tokio::spawn(runs::queued(size)),
        "keys" => tokio::spawn(runs::keys(size)),
        "actors" => tokio::spawn(runs::actors(size)),
        "conversation" => tokio::spawn(runs::conversation(size)),
        "resume" => tokio::spawn(runs::resume(size)),
        "replay" => tokio::spawn(runs::replay(size)),
        "inspector" => tokio::spawn(runs::inspector(size)),
        "children" => tokio::spawn(runs::children(size)),
        "service" => tokio::spawn(runs::service(size)),
        "tools" => tokio::spawn(loops::tools(size)),
        "result" => tokio::spawn(loops::result(size)),
        "loops" => tokio::spawn(loops::at_once(size)),
        "watch" => tokio::spawn(loops::watch(size)),
        "durable-loop" => tokio::spawn(loops::durable(size)),
        "durable-agent" => tokio::spawn(loops::durable_agent()),
        "chat" => tokio::spawn(chats::chat(size)),
        "compaction" => tokio::spawn(chats::compaction(size)),
        "reload" => tokio::spawn(chats::reload(size)),
        "follow" => tokio::spawn(chats::follow(size)),
        "reconnect" => tokio::spawn(chats::reconnect(size)),
        "ag-ui" => tokio::spawn(chats::ag_ui(size)),
        "listings" => tokio::spawn(operators::listings(size)),
        "purge" => tokio::spawn(operators::purge(size)),
        "inbox" => tokio::spawn(operators::inbox(size)),
        "explore-tools" => tokio::spawn(machines::exploration_of_tools(size)),
        task => panic!("no task {task}"),
    };
    task.await.unwrap();
}
