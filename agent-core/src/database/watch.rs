//! The waits of [`Store::changed`](crate::run::store::Store::changed), which share one poller.
//!
//! A wait makes no query. The poller reads, all together, the runs whose waits are new, whose
//! leases have ended, or which the database says have changed, and ends the waits that are stale.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::hash::Hasher;
use std::mem;
use std::ops::RangeInclusive;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use siphasher::sip::SipHasher13;
use tokio::sync::{Notify, oneshot};
use tokio::time::{sleep, timeout};

use super::lock;
use crate::run::store::{Commit, Mark};

/// How processes name a run that has changed. Many ids share each, so it gives none away.
pub(crate) type Bucket = u16;

pub(crate) fn bucket(id: &str) -> Bucket {
    let mut hasher = SipHasher13::new();
    hasher.write(id.as_bytes());
    hasher.finish() as Bucket
}

/// The runs that may have changed.
pub(crate) enum Changes {
    In(HashSet<Bucket>),
    Anywhere,
}

/// A lease that is held, by what could end it.
#[derive(Clone, Copy)]
pub(crate) struct Held {
    /// In nanoseconds, on the database's clock.
    pub ends: i64,
    /// The open store that took it, where the database records that.
    #[cfg(feature = "sqlite")]
    pub holder: i64,
}

/// The runs that the poller is to read.
pub(crate) struct Look {
    pub ids: Vec<String>,
    waits: Vec<Key>,
}

/// The runs that a [`Look`] found, by id.
pub(crate) type Found = HashMap<String, (Mark, Option<Held>)>;

#[derive(Default)]
pub(crate) struct Watch {
    waits: Mutex<Waits>,
    /// Tells the poller that there is something new to look at.
    pub news: Notify,
}

#[derive(Default)]
struct Waits {
    by_key: BTreeMap<Key, Wait>,
    issued: u64,
    has_poller: bool,
}

type Key = (Bucket, u64);

fn keys(bucket: Bucket) -> RangeInclusive<Key> {
    (bucket, 0)..=(bucket, u64::MAX)
}

struct Wait {
    seen: Mark,
    /// Whether a look that began after the wait found the run as it was seen.
    is_checked: bool,
    held: Option<Held>,
    /// Dropping this ends the wait.
    _waker: oneshot::Sender<()>,
}

impl Watch {
    /// Waits for a change from `seen`. It calls `start_poller` if there is none at work.
    pub async fn changed(self: &Arc<Self>, seen: &Mark, start_poller: impl FnOnce(Poller)) {
        let (_waker, ended) = oneshot::channel();
        let wait = Wait {
            seen: seen.clone(),
            is_checked: false,
            held: None,
            _waker,
        };
        let (key, has_poller) = {
            let mut waits = lock(&self.waits);
            waits.issued += 1;
            let key = (bucket(&seen.id), waits.issued);
            waits.by_key.insert(key, wait);
            (key, mem::replace(&mut waits.has_poller, true))
        };
        let _registered = Registered { watch: self, key };
        self.news.notify_one();
        if !has_poller {
            start_poller(Poller {
                watch: self.clone(),
                is_finished: false,
            });
        }
        let _ = ended.await;
    }

    /// Ends the waits for a run that this store has just changed.
    pub fn wake(&self, id: &str) {
        let mut waits = lock(&self.waits);
        let by_key = &mut waits.by_key;
        (by_key.extract_if(keys(bucket(id)), |_, wait| wait.seen.id == id)).for_each(drop);
    }

    /// As [`wake`](Self::wake), but for the waits whose marks the commit has left as they were.
    pub fn committed(&self, commit: &Commit) {
        let (run, mut waits) = (&commit.summary, lock(&self.waits));
        let after = (run.length, run.epoch, run.lease.owner().is_some());
        let is_stale = |_: &Key, Wait { seen, .. }: &mut Wait| {
            seen.id == run.id && (seen.length, seen.epoch, seen.is_held) != after
        };
        (waits.by_key.extract_if(keys(bucket(&run.id)), is_stale)).for_each(drop);
    }
}

struct Registered<'a> {
    watch: &'a Watch,
    key: Key,
}

impl Drop for Registered<'_> {
    fn drop(&mut self) {
        lock(&self.watch.waits).by_key.remove(&self.key);
    }
}

/// The duty to look for changes while anybody waits.
pub(crate) struct Poller {
    watch: Arc<Watch>,
    is_finished: bool,
}

impl Poller {
    /// Waits for `least`, and then for up to `more` unless there is news.
    pub async fn pause(&self, least: Duration, more: Duration) {
        sleep(least).await;
        if more > least {
            let _ = timeout(more, self.watch.news.notified()).await;
        }
    }

    /// Gives up the duty if nobody waits, and says whether it did.
    pub fn try_finish(&mut self) -> bool {
        let mut waits = lock(&self.watch.waits);
        self.is_finished = waits.by_key.is_empty();
        waits.has_poller = !self.is_finished;
        self.is_finished
    }

    /// What to read. A wait stays in every later look until [`settle`](Self::settle) is given one.
    pub fn look(&self, changes: &Changes, mut has_lapsed: impl FnMut(Held) -> bool) -> Look {
        let (mut ids, mut keys) = (Vec::new(), Vec::new());
        for (key, wait) in &mut lock(&self.watch.waits).by_key {
            let has_changed = match changes {
                Changes::In(buckets) => buckets.contains(&key.0),
                Changes::Anywhere => true,
            };
            if !wait.is_checked || has_changed || wait.held.is_some_and(&mut has_lapsed) {
                wait.is_checked = false;
                if ids.last() != Some(&wait.seen.id) {
                    ids.push(wait.seen.id.clone());
                }
                keys.push(*key);
            }
        }
        Look { ids, waits: keys }
    }

    /// Ends the waits of `look` whose runs are not as they were seen.
    pub fn settle(&self, look: Look, found: &Found) {
        let by_key = &mut lock(&self.watch.waits).by_key;
        for key in look.waits {
            let Some(wait) = by_key.get_mut(&key) else {
                continue;
            };
            match found.get(&wait.seen.id) {
                Some((mark, held)) if *mark == wait.seen => {
                    (wait.is_checked, wait.held) = (true, *held);
                }
                _ => drop(by_key.remove(&key)),
            }
        }
    }
}

impl Drop for Poller {
    /// A runtime that shuts down drops its tasks. Waits on other runtimes end, and start a new poller.
    fn drop(&mut self) {
        if !self.is_finished {
            let mut waits = lock(&self.watch.waits);
            waits.by_key.clear();
            waits.has_poller = false;
        }
    }
}
