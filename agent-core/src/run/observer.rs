//! Watching a run without holding it up.

use std::collections::VecDeque;
use std::fmt;
use std::pin::Pin;
use std::sync::{Arc, Mutex, Weak};
use std::task::{Context, Poll, Waker};

use futures::Stream;

use super::engine::Transition;
use super::error::Error;
use super::journal::{Cursor, Report};
use crate::invocation::{HostRequest, Progress, lock};
use crate::model::Message;

/// The most updates that wait for one observer. Past it, the oldest are dropped.
const CAPACITY: usize = 4096;
/// Once this many wait, pieces of text are joined, so that a burst of them pushes nothing out.
const BACKLOG: usize = 256;
const MAX_JOINED_BYTES: usize = 4096;

/// Something that happened in a run.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Update {
    /// The machine started or took an input. In a durable run, that is committed.
    Transition(Transition),
    /// Progress of an actor, a model or a decision: streamed text, a model turn, a tool call.
    Progress(Report),
    /// An actor or a tool asks for the host's [`answer`](super::RunHandle::answer).
    Request(HostRequest),
    /// No actor or decision is running any more.
    Idle,
    /// The run, or a piece of its work, stopped with this error.
    Stopped(Error),
    /// The observer fell behind, and this many updates were dropped here. One that
    /// [follows](super::Service::follow) the run can follow it again from its last cursor.
    Missed(u64),
    /// For an observer that [follows](super::Service::follow) the run: a conversation has a new message.
    Message {
        /// Identifies the conversation within the run.
        conversation: u64,
        /// Identifies the message within the conversation.
        number: usize,
        /// What was said.
        message: Message,
    },
    /// For an observer that [follows](super::Service::follow) the run: it has received every update up to this cursor.
    Committed(Cursor),
}

impl Update {
    /// The piece of a model's answer, if that is what this is. A sub-agent's text is not: it has a
    /// [`parent_call`](Report::parent_call).
    pub fn text(&self) -> Option<&str> {
        match self {
            Update::Progress(report) if report.parent_call.is_none() => match &report.progress {
                Progress::Text { text, .. } => Some(text),
                _ => None,
            },
            _ => None,
        }
    }

    /// Whether no entry of the journal says the same.
    pub(super) fn is_ephemeral(&self) -> bool {
        match self {
            Update::Progress(report) => report.progress.is_piece(),
            other => matches!(
                other,
                Update::Idle
                    | Update::Stopped(
                        Error::Cancelled | Error::Version { .. } | Error::NotFound(_)
                    )
            ),
        }
    }

    /// Appends `next` to this if both are pieces of the same text.
    fn absorb(&mut self, next: &Update) -> bool {
        use Progress::{Arguments, Reasoning, Text};
        let (Update::Progress(last), Update::Progress(next)) = (self, next) else {
            return false;
        };
        match (&mut last.progress, &next.progress) {
            (
                Text { attempt, text },
                Text {
                    attempt: same,
                    text: more,
                },
            )
            | (
                Reasoning { attempt, text },
                Reasoning {
                    attempt: same,
                    text: more,
                },
            ) if last.key == next.key && attempt == same && text.len() < MAX_JOINED_BYTES => {
                text.push_str(more);
                true
            }
            (
                Arguments {
                    index,
                    offset,
                    text,
                    ..
                },
                Arguments {
                    index: same,
                    offset: end,
                    text: more,
                    ..
                },
            ) if last.key == next.key
                && index == same
                && *offset + text.len() == *end
                && (1..MAX_JOINED_BYTES).contains(&text.len()) =>
            {
                text.push_str(more);
                true
            }
            _ => false,
        }
    }
}

/// A run's [`Update`]s, from [`RunHandle::observe`](super::RunHandle::observe).
///
/// The stream ends when the run finishes, returns an error or is dropped. It goes on across an idle
/// return and [`resume`](super::Outcome::resume).
pub struct Observer {
    /// What was committed before it began, which no limit cuts short.
    past: VecDeque<Update>,
    queue: Arc<Mutex<Queue>>,
    /// Keeps a service's run in memory.
    _residence: Option<Box<dyn Send + Sync>>,
}

#[derive(Default)]
struct Queue {
    updates: VecDeque<Update>,
    missed: u64,
    has_ended: bool,
    waker: Option<Waker>,
}

/// The run's end of an [`Observer`]. Dropping it ends the stream.
pub(super) struct Feed {
    queue: Weak<Mutex<Queue>>,
    /// Whether it is fed from the journal, and not as things happen.
    pub follows: bool,
}

impl Observer {
    pub(super) fn new(residence: Option<Box<dyn Send + Sync>>, follows: bool) -> (Self, Feed) {
        let queue = Arc::default();
        let feed = Feed {
            queue: Arc::downgrade(&queue),
            follows,
        };
        (
            Observer {
                past: VecDeque::new(),
                queue,
                _residence: residence,
            },
            feed,
        )
    }

    /// Puts `past`, which ends at `end`, ahead of all that it is fed.
    pub(super) fn begin_with(&mut self, past: Vec<Update>, end: Cursor) {
        self.past = past.into();
        self.past
            .extend(self.past.is_empty().then_some(Update::Committed(end)));
    }

    /// The next update, or `None` at the end.
    pub async fn recv(&mut self) -> Option<Update> {
        futures::StreamExt::next(self).await
    }
}

impl Stream for Observer {
    type Item = Update;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Update>> {
        if let Some(update) = self.past.pop_front() {
            return Poll::Ready(Some(update));
        }
        let mut queue = lock(&self.queue);
        if queue.missed > 0 {
            return Poll::Ready(Some(Update::Missed(std::mem::take(&mut queue.missed))));
        }
        if queue.updates.is_empty() && !queue.has_ended {
            queue.waker = Some(cx.waker().clone());
            return Poll::Pending;
        }
        Poll::Ready(queue.updates.pop_front())
    }
}

impl fmt::Debug for Observer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Observer").finish_non_exhaustive()
    }
}

impl Feed {
    pub fn has_reader(&self) -> bool {
        self.queue.strong_count() > 0
    }

    pub fn push(&self, update: &Update) {
        self.change(|queue| {
            let is_behind = queue.updates.len() >= BACKLOG;
            if is_behind && (queue.updates.back_mut()).is_some_and(|last| last.absorb(update)) {
                return;
            }
            if queue.updates.len() == CAPACITY {
                queue.updates.pop_front();
                queue.missed += 1;
            }
            queue.updates.push_back(update.clone());
        });
    }

    fn change(&self, change: impl FnOnce(&mut Queue)) {
        let Some(queue) = self.queue.upgrade() else {
            return;
        };
        let mut queue = lock(&queue);
        change(&mut queue);
        if let Some(waker) = queue.waker.take() {
            waker.wake();
        }
    }
}

impl Drop for Feed {
    fn drop(&mut self) {
        self.change(|queue| queue.has_ended = true);
    }
}
