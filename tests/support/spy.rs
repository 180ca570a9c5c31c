//! A store that counts what passes through it, and can be made to stall or fail.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use agent_core::run::store::*;

#[derive(Clone, Default)]
pub struct Spy {
    pub inner: MemoryStore,
    pub is_full: Arc<AtomicBool>,
    pub is_unreadable: Arc<AtomicBool>,
    /// Each commit then takes a second, as does the reply to a delete.
    pub is_slow: Arc<AtomicBool>,
    /// Each commit is then written, and reported as failed.
    pub loses_replies: Arc<AtomicBool>,
    pub bytes_written: Arc<AtomicUsize>,
    pub bytes_read: Arc<AtomicUsize>,
    pub commits: Arc<AtomicUsize>,
}

impl Store for Spy {
    fn commit(&self, commit: Commit) -> BoxFuture<'_, Result<(), StoreError>> {
        Box::pin(async move {
            if self.is_slow.load(SeqCst) {
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
            if self.is_full.load(SeqCst) {
                return Err(StoreError::Full);
            }
            let bytes = commit
                .entries
                .iter()
                .chain(&commit.checkpoint)
                .map(String::len);
            self.bytes_written.fetch_add(bytes.sum(), SeqCst);
            self.commits.fetch_add(1, SeqCst);
            self.inner.commit(commit).await?;
            match self.loses_replies.load(SeqCst) {
                true => Err(StoreError::backend("the reply was lost")),
                false => Ok(()),
            }
        })
    }

    fn read<'a>(
        &'a self,
        id: &'a str,
        part: Part,
    ) -> BoxFuture<'a, Result<Option<Stored>, StoreError>> {
        Box::pin(async move {
            if self.is_unreadable.load(SeqCst) {
                return Err(StoreError::backend("no connection"));
            }
            let stored = self.inner.read(id, part).await?;
            let texts = stored
                .iter()
                .flat_map(|it| it.entries.iter().chain(&it.checkpoint).chain(&it.tagged));
            self.bytes_read
                .fetch_add(texts.map(String::len).sum(), SeqCst);
            Ok(stored)
        })
    }

    fn list<'a>(&'a self, filter: &'a Filter) -> BoxFuture<'a, Result<Vec<Summary>, StoreError>> {
        self.inner.list(filter)
    }

    fn delete<'a>(&'a self, id: &'a str) -> BoxFuture<'a, Result<bool, StoreError>> {
        Box::pin(async move {
            let deleted = self.inner.delete(id).await;
            if self.is_slow.load(SeqCst) {
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
            deleted
        })
    }

    fn post<'a>(
        &'a self,
        run: &'a Mark,
        letters: Vec<String>,
    ) -> BoxFuture<'a, Result<(), StoreError>> {
        self.inner.post(run, letters)
    }

    fn label<'a>(
        &'a self,
        id: &'a str,
        name: &'a str,
        value: Option<&'a str>,
    ) -> BoxFuture<'a, Result<bool, StoreError>> {
        self.inner.label(id, name, value)
    }

    fn claim<'a>(&'a self, claim: &'a Claim) -> BoxFuture<'a, Result<Claimed, StoreError>> {
        match self.is_full.load(SeqCst) {
            true => Box::pin(async { Err(StoreError::Full) }),
            false => self.inner.claim(claim),
        }
    }

    fn changed<'a>(&'a self, seen: &'a Mark) -> BoxFuture<'a, ()> {
        self.inner.changed(seen)
    }
}

pub async fn stored(store: &impl Store, id: &str) -> Stored {
    store.read(id, Part::Journal).await.unwrap().unwrap()
}

/// A copy of a run with its entries edited, and no checkpoint.
pub async fn copy_of(
    store: &impl Store,
    id: &str,
    edit: impl Fn(&String) -> String,
) -> MemoryStore {
    let Stored {
        summary, entries, ..
    } = stored(store, id).await;
    let (copy, mut commit) = (MemoryStore::new(), Commit::new(summary));
    commit.entries = entries.iter().map(edit).collect();
    copy.commit(commit).await.unwrap();
    copy
}
