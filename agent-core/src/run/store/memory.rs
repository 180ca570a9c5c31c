//! A store that lasts as long as its process.

use std::collections::BTreeMap;
use std::fmt;
use std::future::ready;
use std::ops::Bound;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::SystemTime;

use tokio::sync::Notify;

use super::{
    BoxFuture, Claim, Claimed, Commit, Filter, Lease, Letter, Mark, Part, Store, StoreError,
    Stored, Summary,
};
use crate::run::clock;

/// Keeps runs in memory: for tests, and to record a run's history. Clones share the same runs.
#[derive(Clone, Default)]
pub struct MemoryStore {
    runs: Arc<Mutex<BTreeMap<String, Kept>>>,
}

#[derive(Default)]
struct Kept {
    summary: Summary,
    lease_ends: Option<SystemTime>,
    entries: Vec<String>,
    /// The positions of the entries with each tag.
    tags: BTreeMap<u64, Vec<usize>>,
    /// With the number of entries that it covers.
    checkpoint: Option<(usize, String)>,
    inbox: Vec<Letter>,
    watchers: Weak<Notify>,
}

impl Kept {
    /// The summary, with its lease as it is at `now`.
    fn at(&mut self, now: SystemTime) -> &Summary {
        if self.lease_ends.take_if(|end| *end <= now).is_some() {
            self.summary.lease = Lease::Lapsed;
        }
        &self.summary
    }

    fn has_changed(&mut self) {
        let first_letter = self.inbox.first().map(|letter| letter.at);
        self.summary.due = self.summary.due.into_iter().chain(first_letter).min();
        self.watchers.upgrade().inspect(|it| it.notify_waiters());
    }
}

impl MemoryStore {
    /// A store with no runs.
    pub fn new() -> Self {
        Self::default()
    }

    fn runs(&self) -> MutexGuard<'_, BTreeMap<String, Kept>> {
        self.runs.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn apply(&self, mut commit: Commit) -> Result<(), StoreError> {
        let (mut runs, now) = (self.runs(), clock::now());
        let stored = runs.get_mut(&commit.summary.id);
        let mut inbox = stored.iter().flat_map(|run| &run.inbox);
        let next_letter = inbox.find(|it| it.number > commit.handled).map(|it| it.at);
        if !commit.follows(stored.map(|run| run.at(now)), next_letter) {
            let id = commit.summary.id;
            return Err(StoreError::Conflict { id });
        }
        let run = runs.entry(commit.summary.id.clone()).or_default();
        commit.summary.letters = run.summary.letters;
        commit.summary.labels = std::mem::take(&mut run.summary.labels);
        run.lease_ends = (commit.summary.lease.owner()).map(|_| now + commit.lease_time);
        run.summary = commit.summary;
        for (index, tag) in commit.tags {
            (run.tags.entry(tag).or_default()).push(run.entries.len() + index);
        }
        commit
            .untag
            .iter()
            .for_each(|tag| drop(run.tags.remove(tag)));
        run.entries.extend(commit.entries);
        if let Some(checkpoint) = commit.checkpoint {
            run.checkpoint = Some((run.entries.len(), checkpoint));
        }
        run.inbox.retain(|letter| letter.number > commit.handled);
        run.has_changed();
        Ok(())
    }

    fn take_due(&self, claim: &Claim) -> Claimed {
        let (mut runs, now, mut claimed) = (self.runs(), clock::now(), Claimed::default());
        let mut due = Vec::new();
        for run in runs.values_mut() {
            let found = run.at(now);
            let is_open = found.machine == claim.machine && found.version <= claim.version;
            match found
                .due
                .filter(|_| is_open && found.lease.owner().is_none())
            {
                Some(since) if since <= now => due.push(run),
                later => claimed.next_due = claimed.next_due.into_iter().chain(later).min(),
            }
        }
        due.sort_by_key(|run| run.summary.due);
        for run in due.into_iter().take(claim.limit) {
            claimed.taken_over += usize::from(run.summary.lease == Lease::Lapsed);
            claimed.ids.push(run.summary.id.clone());
            run.summary.epoch += 1;
            (run.summary.lease, run.lease_ends) =
                (Lease::Held(claim.owner), Some(now + claim.lease_time));
            run.has_changed();
        }
        claimed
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
        let stored = self.runs().get_mut(id).map(|run| {
            let summary = run.at(clock::now()).clone();
            let checkpoint = run.checkpoint.as_ref().filter(|_| part == Part::Latest);
            let first = match part {
                Part::From(position) => position.min(run.entries.len() as u64) as usize,
                _ => checkpoint.map_or(0, |(covered, _)| *covered),
            };
            let tagged = checkpoint
                .iter()
                .flat_map(|_| run.tags.values().flatten().copied());
            let mut tagged = Vec::from_iter(tagged.filter(|&at| at < first));
            tagged.sort_unstable();
            Stored {
                summary,
                checkpoint: checkpoint.map(|(_, text)| text.clone()),
                tagged: (tagged.into_iter().map(|at| run.entries[at].clone())).collect(),
                entries: run.entries[first..].to_vec(),
                inbox: run.inbox.clone(),
            }
        });
        Box::pin(ready(Ok(stored)))
    }

    fn list<'a>(&'a self, filter: &'a Filter) -> BoxFuture<'a, Result<Vec<Summary>, StoreError>> {
        let first = filter.after.as_deref().max(filter.prefix.as_deref());
        let (mut runs, now) = (self.runs(), clock::now());
        let runs = runs
            .range_mut::<str, _>((Bound::Included(first.unwrap_or_default()), Bound::Unbounded));
        let found = (runs.map(|(_, run)| run.at(now)))
            .take_while(|run| {
                run.id
                    .starts_with(filter.prefix.as_deref().unwrap_or_default())
            })
            .filter(|run| filter.matches(run))
            .take(filter.limit.unwrap_or(usize::MAX));
        Box::pin(ready(Ok(found.cloned().collect())))
    }

    fn delete<'a>(&'a self, id: &'a str) -> BoxFuture<'a, Result<bool, StoreError>> {
        let deleted = self.runs().remove(id).map(|mut run| run.has_changed());
        Box::pin(ready(Ok(deleted.is_some())))
    }

    fn post<'a>(
        &'a self,
        run: &'a Mark,
        letters: Vec<String>,
    ) -> BoxFuture<'a, Result<(), StoreError>> {
        let mut runs = self.runs();
        let kept = runs
            .get_mut(&run.id)
            .filter(|it| it.summary.created == run.created);
        let posted = kept.map(|kept| {
            for text in letters {
                kept.summary.letters += 1;
                kept.inbox
                    .push(Letter::new(kept.summary.letters, clock::now(), text));
            }
            kept.has_changed();
        });
        Box::pin(ready(
            posted.ok_or_else(|| StoreError::Conflict { id: run.id.clone() }),
        ))
    }

    fn label<'a>(
        &'a self,
        id: &'a str,
        name: &'a str,
        value: Option<&'a str>,
    ) -> BoxFuture<'a, Result<bool, StoreError>> {
        let labelled = self.runs().get_mut(id).map(|run| match value {
            Some(value) => run.summary.labels.insert(name.into(), value.into()),
            None => run.summary.labels.remove(name),
        });
        Box::pin(ready(Ok(labelled.is_some())))
    }

    fn claim<'a>(&'a self, claim: &'a Claim) -> BoxFuture<'a, Result<Claimed, StoreError>> {
        Box::pin(ready(Ok(self.take_due(claim))))
    }

    fn changed<'a>(&'a self, seen: &'a Mark) -> BoxFuture<'a, ()> {
        Box::pin(async move {
            loop {
                let (change, lease_left) = {
                    let (mut runs, now) = (self.runs(), clock::now());
                    let Some(run) = runs.get_mut(&seen.id) else {
                        return;
                    };
                    if run.at(now).mark() != *seen {
                        return;
                    }
                    let watchers = run.watchers.upgrade().unwrap_or_default();
                    run.watchers = Arc::downgrade(&watchers);
                    let lease_left = run.lease_ends.and_then(|end| end.duration_since(now).ok());
                    (watchers.notified_owned(), lease_left)
                };
                match lease_left {
                    Some(left) => drop(Box::pin(tokio::time::timeout(left, change)).await),
                    None => change.await,
                }
            }
        })
    }
}

impl fmt::Debug for MemoryStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "MemoryStore({} runs)", self.runs().len())
    }
}
