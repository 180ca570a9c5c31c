//! Starting replicas, sending them requests, and stopping them in every way.

use std::collections::HashMap;
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use agent_core::run::store::Store;
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, Command};
use tokio::sync::{MutexGuard, mpsc, oneshot};

use crate::ledger::{Ledger, Line};
use crate::proxy::Proxy;
use crate::replica::{Place, REPLY, Reply, Request, SETTINGS, Settings};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Database {
    Sqlite,
    #[cfg(feature = "postgres")]
    Postgres,
}

pub struct Fleet {
    pub replicas: Vec<Replica>,
    pub ledger: PathBuf,
    /// The store, with no proxy in the way.
    place: Place,
    _folder: TempDir,
}

impl Fleet {
    /// The replicas start together, on a store that is not there yet.
    pub async fn start(
        database: Database,
        count: usize,
        lease: Option<Duration>,
        work: Duration,
    ) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let ledger = folder.path().join("ledger");
        let place = match database {
            Database::Sqlite => Place::Sqlite(folder.path().join("runs.db")),
            #[cfg(feature = "postgres")]
            Database::Postgres => Place::Postgres {
                url: crate::postgres::url(),
                schema: crate::postgres::new_schema(),
                polls: false,
            },
        };
        let mut replicas = Vec::new();
        for _ in 0..count {
            // Each reaches a server through its own proxy, and the third does without notifications.
            let (place, proxy) = match &place {
                Place::Sqlite(_) => (place.clone(), None),
                #[cfg(feature = "postgres")]
                Place::Postgres { schema, .. } => {
                    let (url, proxy) = crate::postgres::proxied().await;
                    let (schema, polls) = (schema.clone(), replicas.len() == 2);
                    (Place::Postgres { url, schema, polls }, Some(proxy))
                }
            };
            let ledger = ledger.clone();
            let settings = Settings {
                place,
                ledger,
                lease,
                // The second is often full, and leaves work in the queue for the others.
                concurrency: (replicas.len() == 1).then_some(3),
                work,
            };
            let (child, inlet) = spawn(&settings);
            replicas.push(Replica {
                settings,
                proxy,
                child: child.into(),
                inlet: inlet.into(),
            });
        }
        for replica in &replicas {
            replica.calls().await;
        }
        Fleet {
            replicas,
            ledger,
            place,
            _folder: folder,
        }
    }

    pub async fn store(&self) -> Arc<dyn Store> {
        self.place.open().await.unwrap()
    }
}

type Inlet = mpsc::UnboundedSender<(Request, oneshot::Sender<Reply>)>;

/// One place in the fleet, which one process after another fills.
pub struct Replica {
    settings: Settings,
    pub proxy: Option<Proxy>,
    child: tokio::sync::Mutex<Child>,
    inlet: Mutex<Inlet>,
}

fn spawn(settings: &Settings) -> (Child, Inlet) {
    let mut child = Command::new(std::env::current_exe().unwrap())
        .args(["be_a_replica", "--exact", "--ignored", "--nocapture"])
        .env(SETTINGS, serde_json::to_string(settings).unwrap())
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .unwrap();
    let mut input = child.stdin.take().unwrap();
    let mut output = BufReader::new(child.stdout.take().unwrap()).lines();
    let (inlet, mut requests): (Inlet, _) = mpsc::unbounded_channel();
    tokio::spawn(async move {
        let (mut waiting, mut number) = (HashMap::new(), 0u64);
        loop {
            tokio::select! {
                Some((request, replier)) = requests.recv() => {
                    number += 1;
                    waiting.insert(number, replier);
                    let line = format!("{}\n", serde_json::json!((number, request)));
                    let _ = input.write_all(line.as_bytes()).await;
                }
                line = output.next_line() => {
                    let Ok(Some(line)) = line else { return };
                    if let Some((_, reply)) = line.split_once(REPLY) {
                        let (number, reply) = serde_json::from_str(reply).unwrap();
                        let _ = waiting.remove::<u64>(&number).unwrap().send(reply);
                    }
                }
            }
        }
    });
    (child, inlet)
}

impl Replica {
    /// Gives `None` if the process ends before it replies.
    pub async fn ask(&self, request: Request) -> Option<Reply> {
        let (replier, reply) = oneshot::channel();
        self.inlet.lock().unwrap().send((request, replier)).ok()?;
        reply.await.ok()
    }

    /// How many calls its process has made to the store.
    pub async fn calls(&self) -> usize {
        match self.ask(Request::Count).await {
            Some(Reply::Count(calls)) => calls,
            other => panic!("a replica is not serving: {other:?}"),
        }
    }

    /// Waits until no other fault has it.
    pub async fn seize(&self) -> Process<'_> {
        let mut child = self.child.lock().await;
        let ended = child.try_wait().unwrap();
        assert_eq!(ended, None, "a replica ended by itself");
        Process(self, child)
    }
}

pub struct Process<'a>(&'a Replica, MutexGuard<'a, Child>);

impl Process<'_> {
    /// With SIGKILL.
    pub async fn kill(&mut self) {
        self.1.kill().await.unwrap();
    }

    pub async fn shut_down(&mut self, grace: Duration) {
        self.0.ask(Request::Shutdown { grace }).await;
        assert!(self.1.wait().await.unwrap().success());
    }

    pub fn replace(&mut self) {
        (*self.1, *self.0.inlet.lock().unwrap()) = spawn(&self.0.settings);
    }

    pub async fn pause(&mut self, time: Duration) {
        let process = self.1.id().unwrap();
        let signal = async |name| {
            let kill = format!("kill -s {name} {process}");
            let status = Command::new("sh").args(["-c", &kill]).status().await;
            assert!(status.unwrap().success());
        };
        signal("STOP").await;
        tokio::time::sleep(time).await;
        Ledger::open(&self.0.settings.ledger).add(Line::Resumed { process });
        signal("CONT").await;
    }
}
