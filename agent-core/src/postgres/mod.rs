//! A store of runs in PostgreSQL, which processes on any number of computers can share.

mod batch;
mod changes;
mod connect;
mod error;
mod read;
mod server;
mod url;
mod write;

use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::{Instant, SystemTime};

pub use connect::Connect;
/// The pool that [`PostgresStore::with_pool`] takes, and through it the client.
pub use deadpool_postgres;
use deadpool_postgres::Pool;
use tokio::sync::Semaphore;

use self::changes::Listener;
use self::connect::Source;
use self::server::Server;
use self::write::{Lane, Write};
use crate::database::queue::Queue;
use crate::database::watch::Watch;
use crate::run::store::{
    BoxFuture, Claim, Claimed, Commit, Filter, Mark, Part, Store, StoreError, Stored, Summary,
};

/// Keeps runs in a schema of their own in PostgreSQL 13 or later.
///
/// Commits that arrive while the database is busy share the next transaction, so give all of a
/// process's runs clones of one store. It connects again by itself after the database restarts.
///
/// ```no_run
/// use agent_core::postgres::PostgresStore;
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let store = PostgresStore::connect(std::env::var("DATABASE_URL")?).await?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct PostgresStore(Arc<Database>);

struct Database {
    server: Server,
    /// What this store signs its notifications with. It sends none if it only polls.
    sender: Option<String>,
    /// When it last sent one.
    notified_at: Mutex<Option<Instant>>,
    writes: Queue<Write, bool>,
    /// Apart from the other writes, which a long journal's deletion must not hold up.
    deletions: Queue<Write, bool>,
    /// Fewer than the pool has connections, so that leases are renewed however much is being read.
    readers: Semaphore,
    watch: Arc<Watch>,
    _listener: Option<Listener>,
}

impl PostgresStore {
    /// Connects to a URL such as `postgres://user:password@host/database`, when it is awaited.
    ///
    /// Any host but this computer is reached by TLS, and its certificate is checked against the
    /// system's authorities or those in the file that `sslrootcert` names. `sslmode=disable` turns
    /// TLS off.
    pub fn connect(url: impl Into<String>) -> Connect {
        Connect::new(Source::Url(url.into()))
    }

    /// Uses the program's own pool, when it is awaited. A pool passes on no notifications, so the
    /// store is [`polling_only`](Connect::polling_only).
    pub fn with_pool(pool: Pool) -> Connect {
        Connect::new(Source::Pool(pool))
    }

    /// Runs a query once the writes that their callers have dropped are made.
    async fn reading<T>(&self, query: impl Future<Output = T>) -> T {
        self.0.writes.settle().await;
        self.0.deletions.settle().await;
        let _turn = self.0.readers.acquire().await;
        query.await
    }

    async fn write_or_conflict(&self, write: Write) -> Result<(), StoreError> {
        let id = write.id().to_owned();
        let is_made = Lane::Writes.submit(&self.0, write).await?;
        is_made.then_some(()).ok_or(StoreError::Conflict { id })
    }
}

impl Store for PostgresStore {
    fn commit(&self, commit: Commit) -> BoxFuture<'_, Result<(), StoreError>> {
        Box::pin(self.write_or_conflict(Write::Commit(Box::new(commit))))
    }

    fn read<'a>(
        &'a self,
        id: &'a str,
        part: Part,
    ) -> BoxFuture<'a, Result<Option<Stored>, StoreError>> {
        Box::pin(self.reading(read::read(&self.0.server, id, part)))
    }

    fn list<'a>(&'a self, filter: &'a Filter) -> BoxFuture<'a, Result<Vec<Summary>, StoreError>> {
        Box::pin(self.reading(read::list(&self.0.server, filter)))
    }

    fn delete<'a>(&'a self, id: &'a str) -> BoxFuture<'a, Result<bool, StoreError>> {
        Box::pin(async move {
            self.0.writes.settle().await;
            (Lane::Deletions.submit(&self.0, Write::Delete(id.to_owned()))).await
        })
    }

    fn post<'a>(
        &'a self,
        run: &'a Mark,
        letters: Vec<String>,
    ) -> BoxFuture<'a, Result<(), StoreError>> {
        Box::pin(self.write_or_conflict(Write::Post(run.clone(), letters)))
    }

    fn label<'a>(
        &'a self,
        id: &'a str,
        name: &'a str,
        value: Option<&'a str>,
    ) -> BoxFuture<'a, Result<bool, StoreError>> {
        let write = Write::Label {
            id: id.to_owned(),
            name: name.to_owned(),
            value: value.map(str::to_owned),
        };
        Box::pin(Lane::Writes.submit(&self.0, write))
    }

    fn claim<'a>(&'a self, claim: &'a Claim) -> BoxFuture<'a, Result<Claimed, StoreError>> {
        Box::pin(write::claim(&self.0, claim))
    }

    fn changed<'a>(&'a self, seen: &'a Mark) -> BoxFuture<'a, ()> {
        Box::pin(self.0.watch.changed(seen, |poller| {
            tokio::spawn(changes::poll(Arc::downgrade(&self.0), poller));
        }))
    }

    fn time_at(&self, local: SystemTime) -> SystemTime {
        self.0.server.time_at(local)
    }
}

impl fmt::Debug for PostgresStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "PostgresStore({:?})", self.0.server.schema)
    }
}
