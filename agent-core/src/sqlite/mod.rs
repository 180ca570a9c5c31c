//! A store of runs in one SQLite file.

mod file;
mod rows;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::{fmt, mem};

use futures::FutureExt;
use futures::future::{Shared, join_all};
use rusqlite::Connection;
use tokio::sync::oneshot;
use tokio::task::spawn_blocking;

use crate::run::store::{BoxFuture, Commit, Filter, Part, Store, StoreError, Stored, Summary};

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
}

struct Database {
    path: PathBuf,
    /// Apart from the writer, so that a read never waits for a sync.
    reader: Mutex<Connection>,
    writer: Mutex<Connection>,
    queue: Mutex<Queue>,
}

#[derive(Default)]
struct Queue {
    commits: Vec<Commit>,
    replies: Vec<oneshot::Sender<Result<(), StoreError>>>,
    has_flusher: bool,
    /// Commits that nobody waits for any more. They will still be written, so reads wait for them.
    abandoned: Vec<Shared<Written>>,
}

type Written = oneshot::Receiver<Result<(), StoreError>>;

/// A caller's wait for its commit, which the queue takes over if that is dropped.
struct Awaited<'a> {
    written: Option<Written>,
    queue: &'a Mutex<Queue>,
}

impl Drop for Awaited<'_> {
    fn drop(&mut self) {
        if let Some(written) = self.written.take().filter(|it| !it.is_terminated()) {
            lock(self.queue).abandoned.push(written.shared());
        }
    }
}

impl SqliteStore {
    /// Opens the store at `path`, or creates one that only its owner can read.
    ///
    /// A file that holds anything else, or a newer format, is an error and is left as it is.
    pub async fn open(path: impl AsRef<Path>) -> Result<Self, StoreError> {
        let path = path.as_ref().to_owned();
        let opened = spawn_blocking(move || {
            let (writer, reader) = file::open(&path)?;
            let database = Arc::new(Database {
                path,
                reader: Mutex::new(reader),
                writer: Mutex::new(writer),
                queue: Mutex::default(),
            });
            Ok(SqliteStore { database })
        });
        opened.await.map_err(StoreError::backend)?
    }

    fn off_thread<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Database) -> Result<T, rows::Error> + Send + 'static,
    ) -> BoxFuture<'_, Result<T, StoreError>> {
        let database = self.database.clone();
        Box::pin(async move {
            let abandoned = {
                let abandoned = &mut lock(&database.queue).abandoned;
                abandoned.retain(|written| written.peek().is_none());
                abandoned.clone()
            };
            join_all(abandoned).await;
            let done = spawn_blocking(move || work(&database).map_err(|e| e.at(&database.path)));
            done.await.map_err(StoreError::backend)?
        })
    }
}

impl Store for SqliteStore {
    fn commit(&self, commit: Commit) -> BoxFuture<'_, Result<(), StoreError>> {
        Box::pin(async move {
            let (reply, written) = oneshot::channel();
            let has_flusher = {
                let mut queue = lock(&self.database.queue);
                queue.commits.push(commit);
                queue.replies.push(reply);
                mem::replace(&mut queue.has_flusher, true)
            };
            if !has_flusher {
                let flusher = Flusher(Some(self.database.clone()));
                spawn_blocking(move || flusher.flush());
            }
            let gone = |_| StoreError::backend("the runtime shut down before the write");
            let queue = &self.database.queue;
            let mut awaited = Awaited {
                written: None,
                queue,
            };
            awaited.written.insert(written).await.map_err(gone)?
        })
    }

    fn read<'a>(
        &'a self,
        id: &'a str,
        part: Part,
    ) -> BoxFuture<'a, Result<Option<Stored>, StoreError>> {
        let id = id.to_owned();
        self.off_thread(move |database| rows::read(&mut lock(&database.reader), &id, part))
    }

    fn list<'a>(&'a self, filter: &'a Filter) -> BoxFuture<'a, Result<Vec<Summary>, StoreError>> {
        let filter = filter.clone();
        self.off_thread(move |database| rows::list(&lock(&database.reader), &filter))
    }

    fn delete<'a>(&'a self, id: &'a str) -> BoxFuture<'a, Result<bool, StoreError>> {
        let id = id.to_owned();
        self.off_thread(move |database| rows::delete(&mut lock(&database.writer), &id))
    }
}

/// The duty to write the queue until it is empty.
struct Flusher(Option<Arc<Database>>);

impl Flusher {
    fn flush(mut self) {
        while let Some(database) = &self.0 {
            let mut queue = lock(&database.queue);
            let commits = mem::take(&mut queue.commits);
            let replies = mem::take(&mut queue.replies);
            drop(queue);
            let results = rows::write(&mut lock(&database.writer), &commits);
            let results: Vec<_> = (results.into_iter())
                .map(|result| result.map_err(|error| error.at(&database.path)))
                .collect();
            let mut queue = lock(&database.queue);
            queue.has_flusher = !queue.commits.is_empty();
            let is_done = !queue.has_flusher;
            if is_done {
                queue.abandoned.clear();
            }
            drop(queue);
            // Let go before replying, so that a caller who then drops the store closes the file.
            self.0.take_if(|_| is_done);
            for (reply, result) in replies.into_iter().zip(results) {
                let _ = reply.send(result);
            }
        }
    }
}

impl Drop for Flusher {
    /// A runtime that shuts down drops its blocking tasks, and other runtimes may share the store.
    fn drop(&mut self) {
        if let Some(database) = &self.0 {
            *lock(&database.queue) = Queue::default();
        }
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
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
