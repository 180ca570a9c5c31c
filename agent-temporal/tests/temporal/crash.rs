//! Two worker processes, of which one is killed.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use agent_core::model::{Scripted, Turn};
use agent_core::{Failure, Invocation, Prompt, Tool, ToolLoop, machine};
use agent_temporal::{Temporal, Workflow};
use serde_json::{Map, Value, json};

use crate::server::{Process, Queue, connect, eventually, patiently};

const RUNS: usize = 100;
/// Everything that a run pays for, in order.
const CALLS: [&str; 8] = [
    "reserve", "turn-0", "tool-0", "turn-1", "tool-1", "turn-2", "judge", "ship",
];

machine!(
    pub struct Order {
        pub id: String,
        pub receipts: Vec<String>,
    }

    pub enum OrderEvent {
        Approve,
        Reject,
    }

    pub trait OrderActors {
        async fn simple(&self, id: String, name: String, call: &Invocation) -> String;
        async fn research(&self, id: String, call: &Invocation) -> Result<String, Failure>;
    }

    #[initial]
    fn Reserving() {
        match simple(ctx.id.clone(), "reserve".to_owned()).await {
            receipt => {
                ctx.receipts.push(receipt);
                Researching
            }
        }
    }

    fn Researching() {
        match research(ctx.id.clone()).await {
            Ok(receipt) => {
                ctx.receipts.push(receipt);
                Cooling
            }
            Err(_) => Rejected,
        }
    }

    fn Cooling() {
        match event {
            after!(Duration::from_millis(100)) => Judging,
        }
    }

    fn Judging() {
        match event {
            Approve => Shipping,
            Reject => Rejected,
        }
    }

    fn Shipping() {
        match simple(ctx.id.clone(), "ship".to_owned()).await {
            receipt => {
                ctx.receipts.push(receipt);
                Shipped
            }
        }
    }

    #[terminal]
    fn Shipped();

    #[terminal]
    fn Rejected();
);

/// A worker's actors. Each call writes `run call worker key` to a file that both workers append to.
#[derive(Clone)]
struct Shop {
    worker: String,
    log: Arc<File>,
}

impl Shop {
    fn note(&self, id: &str, name: &str, key: &str) {
        let line = format!("{id} {name} {} {key}\n", self.worker);
        (&*self.log).write_all(line.as_bytes()).unwrap();
    }

    /// The doomed worker sticks at some calls, so that it is sure to die with each kind in flight.
    async fn call(&self, id: &str, name: &str, call: &Invocation) -> String {
        self.note(id, name, call.key());
        if self.worker == "doomed" && sticks(id, name) {
            std::future::pending().await
        }
        self.worker.clone()
    }
}

fn sticks(id: &str, name: &str) -> bool {
    matches!(
        (id.bytes().last(), name),
        (Some(b'0'), "reserve") | (Some(b'1'..=b'4'), "tool-1")
    )
}

impl OrderActors for Shop {
    async fn simple(&self, id: String, name: String, call: &Invocation) -> String {
        self.call(&id, &name, call).await
    }

    async fn research(&self, id: String, call: &Invocation) -> Result<String, Failure> {
        let (shop, run) = (self.clone(), id.clone());
        let model = Scripted::from_fn(move |request| {
            let round = request.messages.len() / 2;
            shop.note(&run, &format!("turn-{round}"), "-");
            Ok(match round {
                0 | 1 => Turn::call("look_up", json!({ "round": round })),
                _ => Turn::text(&shop.worker),
            })
        });
        let shop = self.clone();
        let look_up = move |arguments: Map<String, Value>, call| {
            let (shop, id, name) = (
                shop.clone(),
                id.clone(),
                format!("tool-{}", arguments["round"]),
            );
            async move { Ok(shop.call(&id, &name, &call).await) }
        };
        let agent = ToolLoop::new().tools(Tool::new("look_up", "Looks it up.", look_up));
        Ok(agent.run(&model, "Research it.", call).await?.text)
    }
}

#[tokio::test]
#[ignore = "the crash test runs this as a process"]
async fn worker_process() {
    let Ok(setup) = std::env::var("CRASH_TEST_WORKER") else {
        return;
    };
    let (port, queue, worker, log): (u16, String, String, String) =
        serde_json::from_str(&setup).unwrap();
    let log = Arc::new(File::options().append(true).open(log).unwrap());
    let shop = Shop { worker, log };
    let judging = shop.clone();
    let judge = Scripted::from_fn(move |request| {
        judging.note(request.messages[0].text(), "judge", "-");
        Ok(Turn::call("send_event_Approve", "{}"))
    });
    let workflow = Workflow::<Order>::new(shop.clone()).decide(judge, |order| {
        matches!(order.state(), OrderState::Judging).then(|| Prompt::new(&order.context().id))
    });
    let worker = Temporal::new(connect(port).await.unwrap(), queue).worker();
    let worker = worker
        .register(workflow)
        .heartbeat_timeout(Duration::from_secs(20));
    // The test holds the other end, so this process cannot outlive it.
    let orphaned = async {
        shop.note("-", "ready", "-");
        tokio::task::spawn_blocking(|| std::io::read_to_string(std::io::stdin())).await
    };
    worker.run_until(orphaned).await.unwrap().unwrap().unwrap();
}

fn spawn_worker(queue: &Queue, name: &str, log: &Path) -> Process {
    let setup = json!([queue.port(), queue.name, name, log]);
    let child = Command::new(std::env::current_exe().unwrap())
        .args([
            "--exact",
            "crash::worker_process",
            "--ignored",
            "--nocapture",
        ])
        .env("CRASH_TEST_WORKER", setup.to_string())
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .spawn();
    Process(child.unwrap())
}

struct Line {
    run: String,
    call: String,
    worker: String,
    key: String,
}

fn read(log: &Path) -> Vec<Line> {
    let text = fs::read_to_string(log).unwrap();
    let line = |line: &str| {
        let fields: Vec<_> = line.split(' ').map(str::to_owned).collect();
        let [run, call, worker, key] = fields.try_into().ok()?;
        Some(Line {
            run,
            call,
            worker,
            key,
        })
    };
    text.lines().filter_map(line).collect()
}

#[tokio::test]
async fn a_hundred_runs_finish_when_a_worker_is_killed_and_nothing_finished_runs_again() {
    let queue = Queue::new().await;
    let log = tempfile::NamedTempFile::new().unwrap();
    let doomed = spawn_worker(&queue, "doomed", log.path());
    let _survivor = spawn_worker(&queue, "survivor", log.path());
    eventually(|| read(log.path()).len() == 2).await;
    let mut runs = Vec::new();
    for number in 0..RUNS {
        let id = format!("{}-{number}", queue.name);
        let order = Order {
            id: id.clone(),
            receipts: Vec::new(),
        };
        runs.push(queue.temporal.start(&id, order.start()).await.unwrap());
    }
    let stuck_in_loops = || {
        let is_stuck = |line: &Line| {
            line.worker == "doomed" && line.call == "tool-1" && sticks(&line.run, &line.call)
        };
        read(log.path()).into_iter().filter(is_stuck).count()
    };
    eventually(|| stuck_in_loops() >= 5).await;
    drop(doomed);

    let mut endings = Vec::new();
    for run in &runs {
        endings.push(patiently(run.until_finished()).await.unwrap());
    }
    let (log, mut repeats) = (read(log.path()), 0);
    for order in endings {
        assert!(matches!(order.state(), OrderState::Shipped), "{order:?}");
        let Order { id, receipts } = order.context();
        let lines: Vec<_> = log.iter().filter(|line| line.run == *id).collect();
        // A call begins only when the one before it is on record. So the only call that may run
        // twice is the last that the dead worker began, and it is then the very next line.
        let tries: Vec<_> = lines.chunk_by(|a, b| a.call == b.call).collect();
        assert_eq!(
            tries.iter().map(|it| &it[0].call).collect::<Vec<_>>(),
            CALLS,
            "{id}"
        );
        let last_of_the_dead = lines.iter().rfind(|line| line.worker == "doomed");
        for tries in tries.iter().filter(|tries| tries.len() > 1) {
            let workers: Vec<_> = tries.iter().map(|line| &line.worker).collect();
            assert_eq!(workers, ["doomed", "survivor"], "{id} {}", tries[0].call);
            assert_eq!(tries[0].call, last_of_the_dead.unwrap().call, "{id}");
            assert_eq!(tries[0].key, tries[1].key);
            repeats += 1;
        }
        // Had a completed activity run again, the run would hold the result of an earlier try.
        let last_tries = [0, 5, 7].map(|call| tries[call].last().unwrap().worker.as_str());
        assert_eq!(*receipts, last_tries, "{id}");
    }
    assert!(repeats >= 5, "the kill interrupted only {repeats} calls");
    println!(
        "{} calls, of which {repeats} were in flight at the kill and ran again",
        RUNS * CALLS.len()
    );
}
