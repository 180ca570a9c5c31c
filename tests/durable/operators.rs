//! What an operator can see of runs and do to them, from any process.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use agent_core::invocation::Answer;
use agent_core::model::{Scripted, Turn};
use agent_core::run::store::{Filter, MemoryStore, Status};
use agent_core::run::{
    Cursor, DEFAULT_LEASE, Error, History, Observer, SendError, Service, Update,
};
use agent_core::{Invocation, Run};
use futures::FutureExt;
use metrics::{Counter, Gauge, Histogram, HistogramFn, Key, KeyName, Metadata, SharedString, Unit};
use tokio::time::sleep;

use crate::errand::*;
use crate::replicas::{SECOND, count, replica, start};
use crate::service::{serve, service};
use crate::spy::{Spy, stored};
use crate::writers::notes;

async fn ids(service: &Service<Errand>, filter: Filter) -> Vec<String> {
    let runs = service.list(filter).await.unwrap();
    runs.into_iter().map(|run| run.id).collect()
}

#[tokio::test(start_paused = true)]
async fn requests_are_listed_across_runs_and_the_journal_keeps_who_answered() {
    let (store, loads) = (MemoryStore::new(), Log::default());
    let asking = || {
        replica(&store, &loads, |_, call: Invocation| async move {
            ask(&call, "pay").await
        })
    };
    quick().durable(store.clone(), "other").await.unwrap();
    start(&asking(), 3).await;
    let filter = Filter {
        has_requests: true,
        ..Filter::default()
    };
    let waiting = service(store.clone(), &loads).list(filter.clone()).await;
    let waiting = waiting.unwrap();
    assert_eq!((waiting.len(), loads.lines().len()), (3, 0));

    let (desk, request) = (asking(), &waiting[1].requests[0]);
    let run = desk.get(&waiting[1].id).await.unwrap();
    let answered = run.answer_as("night shift", &request.key, Answer::Approve);
    answered.await.unwrap();
    run.idle().await.unwrap();
    assert_eq!(ids(&desk, filter).await, ["0000", "0002"]);
    assert_eq!(notes(&store, "0001").await, ["pay approved"]);
    let history = History::<Errand>::read(&store, "0001").await.unwrap();
    let answers = Vec::from_iter(history.answers().map(|it| (it.by, it.answer)));
    assert_eq!(answers, [(Some("night shift"), Answer::Approve)]);
}

#[tokio::test(start_paused = true)]
async fn runs_are_found_by_label_and_by_age() {
    let store = MemoryStore::new();
    let service = replica(&store, &Log::default(), Log::hang);
    start(&service, 3).await;
    sleep(SECOND).await;
    let run = service.start("young", fresh()).await.unwrap();
    for id in ["0001", "0002", "young"] {
        service.label(id, " customer", Some("42\n")).await.unwrap();
    }
    service.label("0002", "customer", None).await.unwrap();
    run.send(note("a commit keeps the labels")).await.unwrap();
    let mut filter = Filter {
        label: Some(("customer".into(), " 42".into())),
        ..Filter::default()
    };
    assert_eq!(ids(&service, filter.clone()).await, ["0001", "young"]);
    filter.created_before = Some(stored(&store, "young").await.summary.created);
    assert_eq!(ids(&service, filter).await, ["0001"]);

    let missing = service.label("nobody", "customer", Some("42")).await;
    assert!(matches!(missing, Err(Error::NotFound(_))));
    let unnamed = service.label("young", " ", Some("42")).await;
    assert!(matches!(unnamed, Err(Error::InvalidLabel(_))));
}

#[tokio::test(start_paused = true)]
async fn a_cancelled_run_stops_for_good_and_only_ended_runs_are_purged() {
    let (store, log) = (MemoryStore::new(), Log::default());
    let [worker, desk] = [(); 2].map(|()| replica(&store, &log, Log::hang));
    serve(&worker);
    start(&worker, 3).await;
    let run = desk.get("0000").await.unwrap();
    run.cancel().await.unwrap();
    assert_eq!(log.lines()[3..], ["dropped, cancelled: true"]);
    let sent = run.send(note("late")).await;
    assert!(matches!(sent, Err(SendError::Failed(Error::Cancelled))));
    assert!(matches!(run.retry().await, Err(Error::Cancelled)));
    sleep(4 * DEFAULT_LEASE).await;
    assert_eq!(log.lines().len(), 4);
    assert_eq!(run.read(|it| it.to_string()).await.unwrap(), "Working");
    assert_eq!(count(&desk, Status::Cancelled).await, 1);

    let finished = desk.get("0001").await.unwrap();
    finished.send(ErrandEvent::Cancel).await.unwrap();
    assert_eq!(desk.purge(Filter::default()).await.unwrap(), 2);
    assert_eq!(ids(&desk, Filter::default()).await, ["0002"]);
}

/// The numbers of the steps that have come, up to `most` of them, and the cursor after the last.
fn steps(observer: &mut Observer, most: usize, cursor: &mut Cursor) -> Vec<u64> {
    let mut steps = Vec::new();
    while let Some(Some(update)) = observer.recv().now_or_never() {
        match update {
            Update::Transition(step) => steps.push(step.step),
            Update::Committed(after) => {
                *cursor = after.to_string().parse().unwrap();
                if steps.len() >= most {
                    break;
                }
            }
            _ => {}
        }
    }
    steps
}

#[tokio::test(start_paused = true)]
async fn a_client_that_reconnects_to_any_replica_misses_no_step_and_sees_none_twice() {
    for seed in 0..20 {
        let (mut random, store) = (fastrand::Rng::with_seed(seed), MemoryStore::new());
        let replicas = [(); 3].map(|()| replica(&store, &Log::default(), crate::writers::slowly));
        replicas[0].start("a", fresh()).await.unwrap();
        let (mut cursor, mut seen) = (Cursor::START, Vec::new());
        for _ in 0..15 {
            let follower = replicas[random.usize(..3)].follow("a", cursor);
            let mut observer = follower.await.unwrap();
            for _ in 0..random.u8(..4) {
                let run = replicas[random.usize(..3)].get("a").await.unwrap();
                let _ = run.send(ErrandEvent::Redo).await;
                run.send(note(&"long ".repeat(300))).await.unwrap();
                sleep(random.u32(..4) * SECOND).await;
            }
            seen.extend(steps(&mut observer, random.usize(1..6), &mut cursor));
        }
        let mut observer = replicas[1].follow("a", cursor).await.unwrap();
        seen.extend(steps(&mut observer, usize::MAX, &mut cursor));
        let history = History::<Errand>::read(&store, "a").await.unwrap();
        let last = history.steps().next_back().unwrap().number;
        assert_eq!(seen, Vec::from_iter(0..=last), "seed {seed}");
    }
}

/// Keeps each metric by its name and labels. A histogram counts its samples.
#[derive(Default)]
struct Meters(Mutex<BTreeMap<String, Arc<AtomicU64>>>);

struct Samples(Arc<AtomicU64>);

impl HistogramFn for Samples {
    fn record(&self, _: f64) {
        self.0.fetch_add(1, SeqCst);
    }
}

impl Meters {
    fn cell(&self, key: &Key) -> Arc<AtomicU64> {
        let labels = key.labels().map(|it| format!(" {}", it.value()));
        let name = key.name().to_owned() + &String::from_iter(labels);
        self.0.lock().unwrap().entry(name).or_default().clone()
    }

    fn get(&self, name: &str) -> u64 {
        self.0.lock().unwrap()[name].load(SeqCst)
    }
}

impl metrics::Recorder for Meters {
    fn describe_counter(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
    fn describe_gauge(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
    fn describe_histogram(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}

    fn register_counter(&self, key: &Key, _: &Metadata<'_>) -> Counter {
        Counter::from_arc(self.cell(key))
    }

    fn register_gauge(&self, key: &Key, _: &Metadata<'_>) -> Gauge {
        Gauge::from_arc(self.cell(key))
    }

    fn register_histogram(&self, key: &Key, _: &Metadata<'_>) -> Histogram {
        Histogram::from_arc(Arc::new(Samples(self.cell(key))))
    }
}

#[tokio::test(start_paused = true)]
async fn monitoring_counts_work_the_queue_takeovers_commits_and_tokens() {
    let (meters, store) = (Meters::default(), Spy::default());
    let _recording = metrics::set_default_local_recorder(&meters);
    let gauges = || {
        ["agent_runs_at_work Errand", "agent_runs_queued Errand"]
            .map(|name| f64::from_bits(meters.get(name)))
    };
    let old = replica(&store, &Log::default(), Log::hang).concurrency(2);
    let serving = serve(&old);
    start(&old, 5).await;
    sleep(11 * SECOND).await;
    assert_eq!(gauges(), [2.0, 3.0]);
    store.is_full.store(true, SeqCst);
    serving.abort();
    drop(old);
    settle().await;
    store.is_full.store(false, SeqCst);

    let model = Scripted::from_fn(|_| Ok(Turn::call("send_event_Approve", "{}").with_usage(7, 2)));
    let make = move |_: &str, machine| Run::new(machine, ()).decide(model.clone(), review);
    serve(&Service::new(store.clone(), make));
    sleep(2 * DEFAULT_LEASE).await;
    assert_eq!(gauges(), [0.0, 0.0]);
    assert_eq!(meters.get("agent_takeovers_total Errand"), 2);
    assert_eq!(meters.get("agent_tokens_total Errand input"), 35);
    assert_eq!(meters.get("agent_tokens_total Errand output"), 10);
    assert_eq!(
        meters.get("agent_commit_seconds Errand"),
        store.commits.load(SeqCst) as u64
    );
}
