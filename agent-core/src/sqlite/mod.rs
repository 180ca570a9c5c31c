//! A store of runs in one SQLite file.

mod changes;
mod claim;
mod erase;
mod error;
mod file;
mod flush;
mod list;
mod presence;
mod read;
mod spare;
mod tables;
mod write;

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use rusqlite::Connection;
use tokio::task::spawn_blocking;

use self::error::Error;
use self::flush::{Flusher, Job};
use self::presence::{Leases, Presence};
use self::write::{Done, Write};
use crate::database::lock;
use crate::database::queue::Queue;
use crate::database::watch::Watch;
use crate::run::store::{
    BoxFuture, Claim, Claimed, Commit, Filter, Mark, Part, Store, StoreError, Stored, Summary,
};

/// Keeps runs in a SQLite file, which several processes on one computer can share.
///
/// Every commit is synced to disk before it is acknowledged. Commits that arrive while the disk is
/// busy share the next sync, so give all of a process's runs clones of one store.
///
/// ```
/// use agent_core::run::store::{Filter, Store};
/// use agent_core::sqlite::SqliteStore;
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let folder = tempfile::tempdir()?;
/// let store = SqliteStore::open(folder.path().join("runs.db")).await?;
/// assert!(store.list(&Filter::default()).await?.is_empty());
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct SqliteStore {
    database: Arc<Database>,
    /// Apart from the database, which work on other threads may keep open a little longer.
    _presence: Arc<Presence>,
}

struct Database {
    path: PathBuf,
    /// It cannot change while the file has a log.
    page_size: u32,
    /// What this store is called in the leases that it takes.
    holder: i64,
    /// Apart from the writer, so that a read never waits for a sync.
    reader: Mutex<Connection>,
    /// Looks for changes and for work, which a long listing must not hold up.
    lookout: Mutex<Connection>,
    writer: Mutex<Connection>,
    queue: Queue<Job, Done>,
    watch: Arc<Watch>,
}

impl Database {
    fn leases(&self) -> Leases<'_> {
        Leases::now(&self.path, self.holder)
    }
}

impl SqliteStore {
    /// Opens the store at `path`, or creates one that only its owner can read.
    ///
    /// A file that holds anything else, or a newer format, is an error and is left as it is.
    pub async fn open(path: impl AsRef<Path>) -> Result<Self, StoreError> {
        let path = path.as_ref().to_owned();
        let opened = spawn_blocking(move || {
            let opened = file::open(&path)?;
            let [reader, lookout] = opened.readers.map(Mutex::new);
            let database = Arc::new(Database {
                path: opened.path,
                page_size: opened.page_size,
                holder: opened.presence.holder,
                reader,
                lookout,
                writer: Mutex::new(opened.writer),
                queue: Queue::default(),
                watch: Arc::default(),
            });
            erase::finish_interrupted(&database);
            Ok(SqliteStore {
                database,
                _presence: Arc::new(opened.presence),
            })
        });
        opened.await.map_err(StoreError::backend)?
    }

    async fn off_thread<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Database) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, StoreError> {
        let database = self.database.clone();
        database.queue.settle().await;
        let done = spawn_blocking(move || work(&database).map_err(|e| e.at(&database.path)));
        done.await.map_err(StoreError::backend)?
    }

    async fn submit(&self, job: Job) -> Result<Done, StoreError> {
        let start = || Flusher::start(self.database.clone());
        self.database.queue.submit(job, start).await
    }
}

impl Store for SqliteStore {
    fn commit(&self, commit: Commit) -> BoxFuture<'_, Result<(), StoreError>> {
        let job = Job::Write(Write::Commit(Box::new(commit)));
        Box::pin(async move { self.submit(job).await.map(drop) })
    }

    fn read<'a>(
        &'a self,
        id: &'a str,
        part: Part,
    ) -> BoxFuture<'a, Result<Option<Stored>, StoreError>> {
        let id = id.to_owned();
        Box::pin(self.off_thread(move |database| {
            read::read(
                &mut lock(&database.reader),
                &mut database.leases(),
                &id,
                part,
            )
        }))
    }

    fn list<'a>(&'a self, filter: &'a Filter) -> BoxFuture<'a, Result<Vec<Summary>, StoreError>> {
        let filter = filter.clone();
        Box::pin(self.off_thread(move |database| {
            list::list(&mut lock(&database.reader), &mut database.leases(), &filter)
        }))
    }

    fn delete<'a>(&'a self, id: &'a str) -> BoxFuture<'a, Result<bool, StoreError>> {
        Box::pin(async move { Ok(self.submit(Job::Delete(id.to_owned())).await?.found_run) })
    }

    fn post<'a>(
        &'a self,
        run: &'a Mark,
        letters: Vec<String>,
    ) -> BoxFuture<'a, Result<(), StoreError>> {
        let job = Job::Write(Write::Post(run.clone(), letters));
        Box::pin(async move { self.submit(job).await.map(drop) })
    }

    fn label<'a>(
        &'a self,
        id: &'a str,
        name: &'a str,
        value: Option<&'a str>,
    ) -> BoxFuture<'a, Result<bool, StoreError>> {
        let job = Job::Write(Write::Label {
            id: id.to_owned(),
            name: name.to_owned(),
            value: value.map(str::to_owned),
        });
        Box::pin(async move { Ok(self.submit(job).await?.found_run) })
    }

    fn claim<'a>(&'a self, claim: &'a Claim) -> BoxFuture<'a, Result<Claimed, StoreError>> {
        Box::pin(async move {
            // Most claims find nothing, and need not take the write lock to learn that.
            let asked = claim.clone();
            let peek = self.off_thread(move |database| {
                claim::peek(&lock(&database.lookout), &mut database.leases(), &asked)
            });
            if let Some(nothing) = peek.await? {
                return Ok(nothing);
            }
            let done = self.submit(Job::Write(Write::Claim(claim.clone()))).await?;
            Ok(done.claimed)
        })
    }

    fn changed<'a>(&'a self, seen: &'a Mark) -> BoxFuture<'a, ()> {
        Box::pin(self.database.watch.changed(seen, |poller| {
            tokio::spawn(changes::poll(Arc::downgrade(&self.database), poller));
        }))
    }
}

impl fmt::Debug for SqliteStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "SqliteStore({:?})", self.database.path)
    }
}

#[cfg(test)]
mod tests {
    use std::time::UNIX_EPOCH;

    use super::*;
    use crate::run::store::Status;

    fn commit(length: u64, entry: String) -> Commit {
        let summary = Summary {
            id: "a".to_owned(),
            machine: "Order".to_owned(),
            version: 1,
            status: Status::Waiting,
            states: Vec::new(),
            deadline: None,
            created: UNIX_EPOCH,
            updated: UNIX_EPOCH,
            length,
            ..Summary::default()
        };
        Commit {
            entries: vec![entry],
            ..Commit::new(summary)
        }
    }

    #[tokio::test]
    async fn a_full_disk_is_named_and_loses_nothing() {
        let folder = tempfile::tempdir().unwrap();
        let store = SqliteStore::open(folder.path().join("runs.db")).await;
        let store = store.unwrap();
        let set_room = |pages: u32| {
            let writer = lock(&store.database.writer);
            writer.pragma_update(None, "max_page_count", pages).unwrap();
        };
        store.commit(commit(1, "0".to_owned())).await.unwrap();
        let before = store.read("a", Part::Journal).await.unwrap();

        set_room(1);
        let large = commit(2, "1".repeat(100_000));
        let refused = store.commit(large.clone()).await;
        assert!(matches!(refused, Err(StoreError::Full)), "{refused:?}");
        assert_eq!(store.read("a", Part::Journal).await.unwrap(), before);

        set_room(1_000);
        store.commit(large).await.unwrap();
    }

    #[tokio::test]
    async fn every_commit_is_synced() {
        let folder = tempfile::tempdir().unwrap();
        let store = SqliteStore::open(folder.path().join("runs.db")).await;
        let store = store.unwrap();
        let writer = lock(&store.database.writer);
        let level = writer.pragma_query_value(None, "synchronous", |row| row.get::<_, u8>(0));
        assert_eq!(level.unwrap(), 2, "2 is FULL");
    }
}
