//! Progress as a `Stream`, with no task and no unbounded buffer.

use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};

use futures::future::{BoxFuture, MaybeDone, maybe_done};
use futures::task::AtomicWaker;
use futures::{FutureExt, Stream, StreamExt};
use tokio::sync::Notify;

use super::{Invocation, Progress, lock};

/// With this many items unread, a model is held back.
const FULL: usize = 64;
/// A note cannot wait, so with this many items unread it is dropped.
const OVERFLOWING: usize = 1024;

#[derive(Default)]
pub(super) struct Backlog {
    /// `None` once the stream is gone.
    items: Mutex<Option<VecDeque<Progress>>>,
    reader: AtomicWaker,
    drained: Notify,
}

impl Backlog {
    fn push(&self, progress: &Progress) {
        if let Some(items) = &mut *lock(&self.items)
            && (items.len() < OVERFLOWING || !matches!(progress, Progress::Note { .. }))
        {
            items.push_back(progress.clone());
        }
        self.reader.wake();
    }

    fn pop(&self) -> Option<Progress> {
        lock(&self.items).as_mut()?.pop_front()
    }

    fn is_full(&self) -> bool {
        lock(&self.items)
            .as_ref()
            .is_some_and(|items| items.len() >= FULL)
    }
}

/// The progress of some work, made by [`Invocation::stream`]. The work advances only as this is read.
#[must_use = "the work does nothing until the stream is read"]
pub struct ProgressStream<F: Future> {
    work: Pin<Box<MaybeDone<F>>>,
    backlog: Arc<Backlog>,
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
            items: Mutex::new(Some(VecDeque::new())),
            ..Backlog::default()
        });
        let writer = backlog.clone();
        let watched = self
            .with_observer(move |progress| writer.push(progress))
            .with(|work| work.backlogs.push(backlog.clone()));
        ProgressStream {
            work: Box::pin(maybe_done(work(watched))),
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

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Progress>> {
        if let Some(progress) = self.backlog.pop() {
            return Poll::Ready(Some(progress));
        }
        self.backlog.drained.notify_waiters();
        let work = self.work.as_mut().poll(context);
        self.backlog.reader.register(context.waker());
        match self.backlog.pop() {
            Some(progress) => Poll::Ready(Some(progress)),
            None => work.map(|()| None),
        }
    }
}

impl<F: Future> Drop for ProgressStream<F> {
    fn drop(&mut self) {
        *lock(&self.backlog.items) = None;
        self.backlog.drained.notify_waiters();
    }
}
