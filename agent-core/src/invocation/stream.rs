//! Progress as a `Stream`, with no task and no unbounded buffer.

use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Wake, Waker};

use futures::future::{BoxFuture, MaybeDone, maybe_done};
use futures::{FutureExt, Stream, StreamExt};
use tokio::sync::Notify;

use super::{Invocation, Progress, lock};

/// With this many items unread, a model is held back.
const FULL: usize = 64;
/// A note cannot wait, so with this many items unread it is dropped.
const OVERFLOWING: usize = 1024;

pub(super) struct Backlog {
    /// `None` once the stream is gone.
    unread: Mutex<Option<Unread>>,
    drained: Notify,
}

struct Unread {
    items: VecDeque<Progress>,
    /// Whether the work has been woken since it was last polled.
    is_woken: bool,
    /// Set only while the reader waits. Waking a task from inside its own poll makes tokio wake a second thread.
    reader: Option<Waker>,
}

impl Backlog {
    fn push(&self, progress: &Progress) {
        self.tell_reader(|unread| {
            if unread.items.len() < OVERFLOWING || !matches!(progress, Progress::Note { .. }) {
                unread.items.push_back(progress.clone());
            }
        });
    }

    fn tell_reader(&self, change: impl FnOnce(&mut Unread)) {
        let reader = lock(&self.unread).as_mut().and_then(|unread| {
            change(unread);
            unread.reader.take()
        });
        if let Some(reader) = reader {
            reader.wake();
        }
    }

    fn is_full(&self) -> bool {
        lock(&self.unread)
            .as_ref()
            .is_some_and(|unread| unread.items.len() >= FULL)
    }
}

/// The work has a waker of its own, so that reading an item does not poll it for nothing.
impl Wake for Backlog {
    fn wake(self: Arc<Self>) {
        self.tell_reader(|unread| unread.is_woken = true);
    }
}

/// The progress of some work, made by [`Invocation::stream`]. The work advances only as this is read.
#[must_use = "the work does nothing until the stream is read"]
pub struct ProgressStream<F: Future> {
    work: Pin<Box<MaybeDone<F>>>,
    backlog: Arc<Backlog>,
    waker: Waker,
}

impl Invocation {
    /// Runs `work`, and gives its text, reasoning, calls, notes and results as a `Stream`.
    ///
    /// A reader that is slow holds the model back, and dropping the stream stops the work.
    ///
    /// ```
    /// use agent_core::invocation::{Invocation, Progress};
    /// use agent_core::model::{Scripted, Turn};
    /// use futures::StreamExt;
    ///
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), agent_core::Failure> {
    /// let model = Scripted::new([Turn::text("Hello there")]);
    /// let mut stream = Invocation::new().stream(async |call| agent_core::generate::text(&model, "Hi", &call).await);
    /// assert_eq!(stream.next().await, Some(Progress::Text { attempt: 1, text: "Hello ".into() }));
    /// assert_eq!(stream.finish().await?, "Hello there");
    /// # Ok(()) }
    /// ```
    pub fn stream<F: Future, W: FnOnce(Invocation) -> F>(&self, work: W) -> ProgressStream<F> {
        let backlog = Arc::new(Backlog {
            unread: Mutex::new(Some(Unread {
                items: VecDeque::new(),
                is_woken: true,
                reader: None,
            })),
            drained: Notify::new(),
        });
        let writer = backlog.clone();
        let watched = self
            .with_observer(move |progress| writer.push(progress))
            .with(|work| work.backlogs.push(backlog.clone()));
        ProgressStream {
            work: Box::pin(maybe_done(work(watched))),
            waker: backlog.clone().into(),
            backlog,
        }
    }

    /// If a stream's reader is behind, a future that ends when it has caught up.
    pub(crate) fn room(&self) -> Option<BoxFuture<'_, ()>> {
        let backlog = self
            .work
            .backlogs
            .iter()
            .find(|backlog| backlog.is_full())?;
        let drained = backlog.drained.notified();
        backlog.is_full().then(|| drained.boxed())
    }
}

impl<F: Future> ProgressStream<F> {
    /// Skips what progress is left, and returns what the work returned.
    pub async fn finish(mut self) -> F::Output {
        while self.next().await.is_some() {}
        self.work
            .as_mut()
            .take_output()
            .expect("the stream ends only after its work")
    }
}

impl<F: Future> Stream for ProgressStream<F> {
    type Item = Progress;

    fn poll_next(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Progress>> {
        let Self {
            work,
            backlog,
            waker,
        } = self.get_mut();
        let mut polled = false;
        loop {
            let mut guard = lock(&backlog.unread);
            let unread = guard.as_mut().expect("only dropping the stream takes it");
            if let Some(progress) = unread.items.pop_front() {
                if unread.items.len() + 1 == FULL {
                    // Those who wait may be the work, whose waker takes the lock.
                    drop(guard);
                    backlog.drained.notify_waiters();
                }
                return Poll::Ready(Some(progress));
            }
            if !matches!(**work, MaybeDone::Future(_)) {
                return Poll::Ready(None);
            }
            if !unread.is_woken {
                unread.reader = Some(context.waker().clone());
                return Poll::Pending;
            }
            if polled {
                // The work yielded, so other tasks get their turn.
                context.waker().wake_by_ref();
                return Poll::Pending;
            }
            (unread.is_woken, polled) = (false, true);
            drop(guard);
            let _ = work.as_mut().poll(&mut Context::from_waker(waker));
        }
    }
}

impl<F: Future> Drop for ProgressStream<F> {
    fn drop(&mut self) {
        *lock(&self.backlog.unread) = None;
        self.backlog.drained.notify_waiters();
    }
}

impl<F: Future> std::fmt::Debug for ProgressStream<F> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("ProgressStream").finish_non_exhaustive()
    }
}
