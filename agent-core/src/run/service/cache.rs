//! The journals of the runs that left memory last, so that a long chat is not read whole for each message.
//!
//! The store is asked before each use, so an entry that is stale costs memory and nothing else.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};

use crate::invocation::lock;
use crate::run::journal::Bookmark;
use crate::run::store::{Part, Store, StoreError, Stored};

pub(super) struct Cache {
    most_bytes: usize,
    contents: Mutex<Contents>,
}

#[derive(Default)]
struct Contents {
    /// The oldest first.
    by_age: BTreeMap<u64, (String, Box<Bookmark>)>,
    ages: HashMap<String, u64>,
    bytes: usize,
}

impl Contents {
    fn remove(&mut self, id: &str) -> Option<Box<Bookmark>> {
        let (_, bookmark) = self.by_age.remove(&self.ages.remove(id)?)?;
        self.bytes -= bookmark.bytes();
        Some(bookmark)
    }
}

impl Cache {
    pub fn new(most_bytes: usize) -> Arc<Self> {
        let contents = Mutex::default();
        Arc::new(Cache {
            most_bytes,
            contents,
        })
    }

    pub fn insert(&self, id: &str, bookmark: Bookmark) {
        let Some(room) = self.most_bytes.checked_sub(bookmark.bytes()) else {
            return;
        };
        // Declared first, so that they are freed after the lock is released.
        let mut evicted = Vec::new();
        let contents = &mut *lock(&self.contents);
        evicted.extend(contents.remove(id));
        while contents.bytes > room
            && let Some((oldest, _)) = contents.by_age.values().next()
        {
            evicted.extend(contents.remove(&oldest.clone()));
        }
        let age = contents
            .by_age
            .keys()
            .next_back()
            .map_or(0, |last| last + 1);
        contents.bytes += bookmark.bytes();
        contents.ages.insert(id.to_owned(), age);
        (contents.by_age).insert(age, (id.to_owned(), Box::new(bookmark)));
    }

    pub fn remove(&self, id: &str) -> Option<Box<Bookmark>> {
        lock(&self.contents).remove(id)
    }

    /// The run `id`: a bookmark with the entries after it, or else [`Part::Latest`].
    pub async fn read(
        &self,
        store: &dyn Store,
        id: &str,
    ) -> Result<Option<(Option<Box<Bookmark>>, Stored)>, StoreError> {
        if let Some(bookmark) = self.remove(id) {
            let Some(end) = store.read(id, Part::From(u64::MAX)).await? else {
                return Ok(None);
            };
            if bookmark.is_at_end_of(&end.summary) {
                return Ok(Some((Some(bookmark), end)));
            }
            if let Some(part) = bookmark.part_to_read(&end.summary)
                && let Some(part) = store.read(id, part).await?
                && let Some(new) = bookmark.catch_up(part)
            {
                return Ok(Some((Some(bookmark), new)));
            }
        }
        Ok(store.read(id, Part::Latest).await?.map(|run| (None, run)))
    }
}
