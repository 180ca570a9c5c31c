//! One process of the service. It takes requests on its standard input, and ends when that does.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use agent_core::Run;
use agent_core::run::store::*;
use agent_core::run::{Error, SendError, Service};
use agent_core::sqlite::SqliteStore;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::time::sleep;

use crate::ledger::{Committed, Ledger, Line};
use crate::order::{Order, OrderActors, OrderEvent};

pub const SETTINGS: &str = "REPLICA_SETTINGS";
/// Comes before each reply, since the test harness prints too.
pub const REPLY: &str = "reply ";

#[derive(Clone, Serialize, Deserialize)]
pub struct Settings {
    pub place: Place,
    pub ledger: PathBuf,
    pub lease: Option<Duration>,
    pub concurrency: Option<usize>,
    /// The longest that an effect takes.
    pub work: Duration,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Place {
    Sqlite(PathBuf),
    #[cfg(feature = "postgres")]
    Postgres {
        url: String,
        schema: String,
        polls: bool,
    },
}

impl Place {
    pub async fn open(&self) -> Result<Arc<dyn Store>, StoreError> {
        Ok(match self {
            Place::Sqlite(path) => Arc::new(SqliteStore::open(path).await?),
            #[cfg(feature = "postgres")]
            Place::Postgres { url, schema, polls } => {
                let store = agent_core::postgres::PostgresStore::connect(url).schema(schema);
                Arc::new(if *polls { store.polling_only() } else { store }.await?)
            }
        })
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Request {
    Start {
        run: String,
    },
    Note {
        run: String,
        text: String,
    },
    /// Fails unless the run shows this note.
    Read {
        run: String,
        text: String,
    },
    Close {
        run: String,
    },
    /// Gives the number of calls that it has made to its store.
    Count,
    Shutdown {
        grace: Duration,
    },
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Reply {
    Done,
    Count(usize),
    /// The store was out of reach, so the request may or may not have been carried out.
    Outage(String),
    Failed(String),
}

struct World {
    run: String,
    ledger: Ledger,
    work: Duration,
}

impl OrderActors for World {
    async fn effect(&self, name: String) -> String {
        let receipt = format!("<{name} {:016x}>", fastrand::u64(..));
        self.ledger.add(Line::Effect {
            process: std::process::id(),
            run: self.run.clone(),
            name,
            receipt: receipt.clone(),
        });
        sleep(self.work.mul_f64(0.1 + 0.9 * fastrand::f64())).await;
        receipt
    }
}

/// Writes the outcome of each commit in the ledger.
struct Witness {
    store: Arc<dyn Store>,
    ledger: Ledger,
    /// The epoch of each run that this process last took.
    held: Mutex<HashMap<String, u64>>,
    calls: AtomicUsize,
}

impl Witness {
    fn store(&self) -> &dyn Store {
        self.calls.fetch_add(1, SeqCst);
        &self.store
    }
}

impl Store for Witness {
    fn commit(&self, commit: Commit) -> BoxFuture<'_, Result<(), StoreError>> {
        Box::pin(async move {
            let (run, holds) = (
                commit.summary.id.clone(),
                commit.summary.lease != Lease::Free,
            );
            let sent = Committed {
                process: std::process::id(),
                run: run.clone(),
                sent_at: self.ledger.length(),
                epochs: (commit.epoch, commit.summary.epoch),
                position: commit.position(),
                entries: commit.entries.clone(),
            };
            let outcome = self.store().commit(commit).await;
            let mut held = self.held.lock().unwrap();
            let was_held = held.remove(&run) == Some(sent.epochs.0);
            match &outcome {
                Ok(()) => {
                    held.extend(holds.then_some((run, sent.epochs.1)));
                    self.ledger.add(Line::Committed(sent));
                }
                Err(StoreError::Conflict { .. }) if was_held => self.ledger.add(Line::Fenced),
                Err(_) => {}
            }
            outcome
        })
    }

    fn read<'a>(
        &'a self,
        id: &'a str,
        part: Part,
    ) -> BoxFuture<'a, Result<Option<Stored>, StoreError>> {
        self.store().read(id, part)
    }

    fn list<'a>(&'a self, filter: &'a Filter) -> BoxFuture<'a, Result<Vec<Summary>, StoreError>> {
        self.store().list(filter)
    }

    fn delete<'a>(&'a self, id: &'a str) -> BoxFuture<'a, Result<bool, StoreError>> {
        self.store().delete(id)
    }

    fn post<'a>(
        &'a self,
        run: &'a Mark,
        letters: Vec<String>,
    ) -> BoxFuture<'a, Result<(), StoreError>> {
        self.store().post(run, letters)
    }

    fn claim<'a>(&'a self, claim: &'a Claim) -> BoxFuture<'a, Result<Claimed, StoreError>> {
        self.store().claim(claim)
    }

    fn changed<'a>(&'a self, seen: &'a Mark) -> BoxFuture<'a, ()> {
        self.store().changed(seen)
    }

    fn time_at(&self, local: SystemTime) -> SystemTime {
        self.store.time_at(local)
    }
}

async fn handle(
    orders: &Service<Order>,
    store: &Witness,
    request: Request,
) -> Result<Reply, SendError<OrderEvent>> {
    match request {
        Request::Start { run } => drop(orders.start(&run, Order::default().start()).await?),
        Request::Note { run, text } => {
            let note = OrderEvent::Note { text: text.clone() };
            orders.get(&run).await?.send_once(&text, note).await?;
        }
        Request::Read { run, text } => {
            let order = orders.get(&run).await?;
            if !(order.read(move |it| it.context().notes.contains(&text))).await? {
                return Ok(Reply::Failed("an acknowledged note is not shown".into()));
            }
        }
        Request::Close { run } => {
            let order = orders.get(&run).await?;
            order.send_once("close", OrderEvent::Close).await?;
        }
        Request::Count => return Ok(Reply::Count(store.calls.load(SeqCst))),
        Request::Shutdown { grace } => {
            orders.shutdown(grace).await;
            std::process::exit(0);
        }
    }
    Ok(Reply::Done)
}

pub async fn main(settings: Settings) {
    // A task that panics must not pass for a fault that the test made.
    std::panic::set_hook(Box::new(|panic| {
        eprintln!("{panic}");
        std::process::exit(101);
    }));
    let (sender, mut requests) = tokio::sync::mpsc::unbounded_channel();
    tokio::spawn(async move {
        let mut lines = BufReader::new(tokio::io::stdin()).lines();
        while let Ok(Some(line)) = lines.next_line().await {
            sender.send(line).unwrap();
        }
        std::process::exit(0);
    });
    let store = loop {
        match settings.place.open().await {
            Err(StoreError::Backend(_)) if settings.lease.is_some() => {}
            opened => break opened.unwrap(),
        }
        sleep(Duration::from_millis(50)).await;
    };
    let (ledger, work) = (Ledger::open(&settings.ledger), settings.work);
    let store = Arc::new(Witness {
        store,
        ledger: ledger.clone(),
        held: Mutex::default(),
        calls: AtomicUsize::new(0),
    });
    let mut orders = Service::new(store.clone(), move |id, machine| {
        let (run, ledger) = (id.to_owned(), ledger.clone());
        Run::new(machine, World { run, ledger, work })
    });
    if let Some(lease) = settings.lease {
        orders = orders.lease(lease);
    }
    if let Some(runs) = settings.concurrency {
        orders = orders.concurrency(runs);
    }
    let serving = orders.clone();
    tokio::spawn(async move {
        loop {
            let Err(error) = serving.serve().await;
            assert!(
                matches!(error, Error::Store(StoreError::Backend(_))),
                "{error}"
            );
            sleep(Duration::from_millis(50)).await;
        }
    });
    while let Some(line) = requests.recv().await {
        let (number, request): (u64, Request) = serde_json::from_str(&line).unwrap();
        let (orders, store) = (orders.clone(), store.clone());
        tokio::spawn(async move {
            let reply = match handle(&orders, &store, request).await {
                Ok(reply) => reply,
                Err(SendError::Failed(Error::Store(StoreError::Backend(why)))) => {
                    Reply::Outage(why.to_string())
                }
                Err(error) => Reply::Failed(error.to_string()),
            };
            println!("{REPLY}{}", serde_json::json!((number, reply)));
        });
    }
}
