//! A store that lasts as long as its process.

use std::collections::BTreeMap;
use std::fmt;
use std::future::ready;
use std::ops::Bound;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::{BoxFuture, Commit, Filter, Part, Store, StoreError, Stored, Summary};

/// Keeps runs in memory: for tests, and to record a run's history. Clones share the same runs.
#[derive(Clone, Default)]
pub struct MemoryStore {
    runs: Arc<Mutex<BTreeMap<String, Kept>>>,
}

struct Kept {
    summary: Summary,
    entries: Vec<String>,
    /// The positions of the entries with each tag.
    tags: BTreeMap<u64, Vec<usize>>,
    /// With the number of entries that it covers.
    checkpoint: Option<(usize, String)>,
}

impl MemoryStore {
    /// A store with no runs.
    pub fn new() -> Self {
        Self::default()
    }

    fn runs(&self) -> MutexGuard<'_, BTreeMap<String, Kept>> {
        self.runs.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn apply(&self, commit: Commit) -> Result<(), StoreError> {
        let mut runs = self.runs();
        let id = commit.summary.id.clone();
        let stored = runs.get(&id).map(|run| &run.summary);
        if !commit.follows(stored.map(|run| (run.created, run.length))) {
            return Err(StoreError::Conflict { id });
        }
        let run = runs.entry(id).or_insert_with(|| Kept {
            summary: commit.summary.clone(),
            entries: Vec::new(),
            tags: BTreeMap::new(),
            checkpoint: None,
        });
        run.summary = commit.summary;
        for (index, tag) in commit.tags {
            run.tags
                .entry(tag)
                .or_default()
                .push(run.entries.len() + index);
        }
        commit
            .untag
            .iter()
            .for_each(|tag| drop(run.tags.remove(tag)));
        run.entries.extend(commit.entries);
        if let Some(checkpoint) = commit.checkpoint {
            run.checkpoint = Some((run.entries.len(), checkpoint));
        }
        Ok(())
    }
}

impl Store for MemoryStore {
    fn commit(&self, commit: Commit) -> BoxFuture<'_, Result<(), StoreError>> {
        Box::pin(ready(self.apply(commit)))
    }

    fn read<'a>(
        &'a self,
        id: &'a str,
        part: Part,
    ) -> BoxFuture<'a, Result<Option<Stored>, StoreError>> {
        let stored = self.runs().get(id).map(|run| {
            let checkpoint = run.checkpoint.as_ref().filter(|_| part == Part::Latest);
            let first = match part {
                Part::From(position) => position.min(run.entries.len() as u64) as usize,
                _ => checkpoint.map_or(0, |(covered, _)| *covered),
            };
            let tagged = run.tags.values().flatten().copied();
            let mut tagged =
                Vec::from_iter(tagged.filter(|&at| checkpoint.is_some() && at < first));
            tagged.sort_unstable();
            Stored {
                tagged: tagged
                    .into_iter()
                    .map(|at| run.entries[at].clone())
                    .collect(),
                summary: run.summary.clone(),
                checkpoint: checkpoint.map(|(_, text)| text.clone()),
                entries: run.entries[first..].to_vec(),
            }
        });
        Box::pin(ready(Ok(stored)))
    }

    fn list<'a>(&'a self, filter: &'a Filter) -> BoxFuture<'a, Result<Vec<Summary>, StoreError>> {
        let prefix = filter.prefix.as_deref().unwrap_or_default();
        let first = prefix.max(filter.after.as_deref().unwrap_or_default());
        let runs = self.runs();
        let found = (runs.range::<str, _>((Bound::Included(first), Bound::Unbounded)))
            .map(|(_, run)| &run.summary)
            .take_while(|run| run.id.starts_with(prefix))
            .filter(|run| filter.matches(run))
            .take(filter.limit.unwrap_or(usize::MAX));
        Box::pin(ready(Ok(found.cloned().collect())))
    }

    fn delete<'a>(&'a self, id: &'a str) -> BoxFuture<'a, Result<bool, StoreError>> {
        Box::pin(ready(Ok(self.runs().remove(id).is_some())))
    }
}

impl fmt::Debug for MemoryStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "MemoryStore({} runs)", self.runs().len())
    }
}
