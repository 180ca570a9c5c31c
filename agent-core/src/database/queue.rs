//! Group commit: writes that arrive while the database is busy go to it together.

use std::collections::VecDeque;
use std::mem;
use std::sync::Mutex;

use futures::FutureExt;
use futures::future::{Shared, join_all};
use tokio::sync::oneshot;

use super::lock;
use crate::run::store::StoreError;

pub(crate) type Reply<T> = oneshot::Sender<Result<T, StoreError>>;
type Written<T> = oneshot::Receiver<Result<T, StoreError>>;

/// Writes of type `W` that wait for a flusher, which answers each with a `T`.
pub(crate) struct Queue<W, T>(Mutex<State<W, T>>);

struct State<W, T> {
    writes: VecDeque<(W, Reply<T>)>,
    has_flusher: bool,
    /// Writes that nobody waits for any more. They will still be made, so reads wait for them.
    abandoned: Vec<Shared<Written<T>>>,
}

impl<W, T> Default for Queue<W, T> {
    fn default() -> Self {
        Queue(Mutex::new(State {
            writes: VecDeque::new(),
            has_flusher: false,
            abandoned: Vec::new(),
        }))
    }
}

impl<W, T: Clone> Queue<W, T> {
    /// Waits for the outcome of `write`. It calls `start_flusher` if there is none at work.
    pub fn submit(
        &self,
        write: W,
        start_flusher: impl FnOnce(),
    ) -> impl Future<Output = Result<T, StoreError>> {
        let (reply, written) = oneshot::channel();
        let mut state = lock(&self.0);
        state.writes.push_back((write, reply));
        let has_flusher = mem::replace(&mut state.has_flusher, true);
        drop(state);
        if !has_flusher {
            start_flusher();
        }
        let mut awaited = Awaited {
            written: Some(written),
            queue: self,
        };
        async move {
            let outcome = awaited.outcome().await;
            outcome.unwrap_or_else(|| Err(StoreError::backend("the runtime shut down")))
        }
    }

    /// The oldest writes, for as long as `fits` holds, and at least one if there are any.
    pub fn take(&self, mut fits: impl FnMut(&W) -> bool) -> Vec<(W, Reply<T>)> {
        let writes = &mut lock(&self.0).writes;
        let fitting = writes.iter().take_while(|(write, _)| fits(write)).count();
        writes.drain(..fitting.max(1).min(writes.len())).collect()
    }

    /// Relieves the flusher if there is nothing left to write, and says whether it did.
    pub fn try_finish(&self) -> bool {
        let mut state = lock(&self.0);
        state.has_flusher = !state.writes.is_empty();
        if !state.has_flusher {
            state.abandoned.clear();
        }
        !state.has_flusher
    }

    /// Fails every write, for a flusher that its runtime has dropped. Other runtimes may go on.
    pub fn abort(&self) {
        let mut state = lock(&self.0);
        state.writes.clear();
        state.abandoned.clear();
        state.has_flusher = false;
    }

    /// Waits for the writes whose callers have gone, so that none lands after a later read.
    pub async fn settle(&self) {
        let abandoned = {
            let abandoned = &mut lock(&self.0).abandoned;
            abandoned.retain(|written| written.peek().is_none());
            abandoned.clone()
        };
        join_all(abandoned).await;
    }
}

/// A caller's wait for its write, which the queue takes over if that is dropped.
struct Awaited<'a, W, T: Clone> {
    written: Option<Written<T>>,
    queue: &'a Queue<W, T>,
}

impl<W, T: Clone> Awaited<'_, W, T> {
    async fn outcome(&mut self) -> Option<Result<T, StoreError>> {
        self.written.as_mut()?.await.ok()
    }
}

impl<W, T: Clone> Drop for Awaited<'_, W, T> {
    fn drop(&mut self) {
        if let Some(written) = self.written.take().filter(|it| !it.is_terminated()) {
            lock(&self.queue.0).abandoned.push(written.shared());
        }
    }
}
