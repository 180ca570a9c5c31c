//! Callers take a thousand runs through a fleet, with or without faults.

use std::cell::Cell;
use std::time::{Duration, Instant};

use agent_core::run::store::{Filter, Part, Status, Store};
use fastrand::Rng;
use futures::StreamExt;
use futures::channel::mpsc;
use tokio::time::{sleep, timeout};

use crate::audit::{Findings, audit};
use crate::fleet::{Database, Fleet, Process, Replica};
use crate::proxy::Cut;
use crate::replica::{Reply, Request};

const RUNS: usize = 1000;
const FAULTS: usize = 200;
const CALLERS: usize = 60;
pub const NOTES: [&str; 2] = ["first", "second"];
const LEASE: Duration = Duration::from_millis(400);
const WORK: Duration = Duration::from_millis(60);
/// Only so that a run which is stranded fails the test, where it would hang it.
pub const FOR_EVER: Duration = Duration::from_secs(300);

/// `SEED=7 cargo test --test replicas` tries other faults.
fn seed() -> u64 {
    std::env::var("SEED").map_or(14, |seed| seed.parse().unwrap())
}

struct Callers<'a> {
    fleet: &'a Fleet,
    /// The requests that were sent again, since their replica ended or its store was out of reach.
    retries: Cell<usize>,
}

impl Callers<'_> {
    /// Sends `request` to one replica after another, until it is acknowledged.
    async fn deliver(&self, request: Request, mut random: Rng) {
        let mut last = None;
        let tries = async {
            loop {
                let replica = random.choice(&self.fleet.replicas).unwrap();
                match replica.ask(request.clone()).await {
                    Some(Reply::Done) => return,
                    reply @ (None | Some(Reply::Outage(_))) => last = reply,
                    Some(reply) => panic!("{request:?} got {reply:?}"),
                }
                self.retries.set(self.retries.get() + 1);
                sleep(Duration::from_millis(20)).await;
            }
        };
        let delivered = timeout(FOR_EVER, tries).await;
        assert!(delivered.is_ok(), "{request:?} hangs, after {last:?}");
    }

    async fn order(&self, number: usize) {
        let run = || format!("order-{number:04}");
        let mut random = Rng::with_seed(seed() << 32 | number as u64);
        let mut deliver = |request| self.deliver(request, random.fork());
        // Two callers start it at once, as after a double click.
        let start = Request::Start { run: run() };
        tokio::join!(deliver(start.clone()), deliver(start));
        let [first, second] = NOTES.map(|text| {
            let (run, text) = (run(), text.to_owned());
            deliver(Request::Note { run, text })
        });
        tokio::join!(first, second);
        let text = NOTES[number % 2].to_owned();
        deliver(Request::Read { run: run(), text }).await;
        deliver(Request::Close { run: run() }).await;
    }
}

/// Nobody asks for the runs any more, so only `serve` can end them.
async fn until_all_have_ended(store: &dyn Store) {
    let began = Instant::now();
    loop {
        let runs = store.list(&Filter::default()).await.unwrap();
        assert_eq!(runs.len(), RUNS);
        let Some(run) = runs.iter().find(|run| run.status != Status::Finished) else {
            return;
        };
        if began.elapsed() > FOR_EVER {
            let stranded = store.read(&run.id, Part::Journal).await;
            panic!("a run is stranded: {stranded:#?}");
        }
        sleep(Duration::from_millis(200)).await;
    }
}

/// Gives what the ledger shows, and how many requests had to be sent again.
async fn serve(fleet: &Fleet, numbers: impl futures::Stream<Item = usize>) -> (Findings, usize) {
    let retries = Cell::new(0);
    let callers = Callers { fleet, retries };
    (numbers.for_each_concurrent(CALLERS, |number| callers.order(number))).await;
    let store = fleet.store().await;
    until_all_have_ended(&store).await;
    for replica in &fleet.replicas {
        replica.seize().await.shut_down(Duration::ZERO).await;
    }
    (audit(&fleet.ledger, &store).await, callers.retries.get())
}

pub async fn calm(database: Database) {
    let (fleet, began) = (Fleet::start(database, 3, None, WORK).await, Instant::now());
    let (found, retries) = serve(&fleet, futures::stream::iter(0..RUNS)).await;
    println!("{database:?}, no fault, {:.1?}: {found:?}", began.elapsed());
    assert_eq!((found.repeated, found.unknown, retries), (0, 0, 0));
    assert_eq!((found.effects, found.workers), (3 * RUNS, 3));
}

#[derive(Clone, Copy, Debug)]
enum Fault {
    Kill,
    Pause,
    Shutdown(Duration),
    Cut(Cut),
    #[cfg(feature = "postgres")]
    RestartDatabase,
}

fn choose(database: Database, number: usize, random: &mut Rng) -> Fault {
    let kinds = if database == Database::Sqlite { 4 } else { 7 };
    match (number % 50, random.usize(..kinds)) {
        #[cfg(feature = "postgres")]
        (25, _) if database == Database::Postgres => Fault::RestartDatabase,
        (_, 0 | 1) => Fault::Kill,
        (_, 2) => Fault::Pause,
        (_, 3) => Fault::Shutdown(WORK * random.u32(..3) / 2),
        (_, 4) => Fault::Cut(Cut::Now),
        _ => Fault::Cut(Cut::AtTheReply),
    }
}

async fn inflict(fault: Fault, replica: &Replica, mut process: Process<'_>) {
    match fault {
        Fault::Kill => {
            process.kill().await;
            process.replace();
        }
        Fault::Pause => process.pause(2 * LEASE).await,
        Fault::Shutdown(grace) => {
            process.shut_down(grace).await;
            process.replace();
        }
        Fault::Cut(cut) => replica.proxy.as_ref().unwrap().cut(cut),
        #[cfg(feature = "postgres")]
        Fault::RestartDatabase => crate::postgres::restart().await,
    }
    replica.calls().await;
}

pub async fn faulty(database: Database) {
    let (fleet, began) = (
        Fleet::start(database, 3, Some(LEASE), WORK).await,
        Instant::now(),
    );
    let (mut numbers, arrivals) = mpsc::channel(0);
    let faults = async {
        let (mut random, replicas) = (Rng::with_seed(seed()), &fleet.replicas);
        // Each fault comes just after some new runs, and may overlap those of other replicas.
        let (under_way, inflicting) = mpsc::unbounded();
        let choosing = async {
            for number in 0..FAULTS {
                let replica = random.choice(replicas).unwrap();
                let process = replica.seize().await;
                for run in number * RUNS / FAULTS..(number + 1) * RUNS / FAULTS {
                    futures::SinkExt::send(&mut numbers, run).await.unwrap();
                }
                sleep(2 * WORK.mul_f64(random.f64())).await;
                let fault = choose(database, number, &mut random);
                assert!((under_way.unbounded_send(inflict(fault, replica, process))).is_ok());
            }
            under_way.close_channel();
        };
        tokio::join!(choosing, inflicting.for_each_concurrent(None, |it| it));
        numbers.close_channel();
    };
    let ((), (found, retries)) = tokio::join!(faults, serve(&fleet, arrivals));
    let time = began.elapsed();
    println!("{database:?}, {FAULTS} faults, {time:.1?}, {retries} retries: {found:?}");
    let were_felt = found.repeated > 0 && found.unknown > 0 && retries > 0;
    assert!(were_felt, "no fault landed in a call");
}
