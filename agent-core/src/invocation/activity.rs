//! Knows when all of an actor's sub-steps are waiting, so that suspending it interrupts no paid call.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use tokio::sync::watch;

/// Counts the sub-steps that are at work themselves: those with no other sub-step or wait inside them.
#[derive(Debug, Default)]
pub(super) struct Activity {
    working: watch::Sender<usize>,
}

/// A sub-step in flight, or a wait.
#[derive(Debug)]
pub(super) struct Node {
    parent: Option<Arc<Node>>,
    /// Changed only under the lock of `working`. One more than the nodes inside it, and zero if it is not a
    /// sub-step in flight.
    load: AtomicUsize,
}

/// Ends its node when dropped.
pub(super) struct Entered {
    activity: Arc<Activity>,
    pub(super) node: Arc<Node>,
}

impl Activity {
    pub(super) fn enter(self: &Arc<Self>, parent: Option<Arc<Node>>, works: bool) -> Entered {
        let node = Arc::new(Node {
            parent,
            load: AtomicUsize::new(usize::from(works)),
        });
        self.working.send_modify(|working| {
            *working += usize::from(works);
            if node
                .parent
                .as_ref()
                .is_some_and(|parent| parent.shift(1) == 1)
            {
                *working -= 1;
            }
        });
        Entered {
            activity: self.clone(),
            node,
        }
    }

    /// Resolves once no sub-step is at work.
    pub(super) async fn quiet(&self) {
        let mut working = self.working.subscribe();
        loop {
            working.wait_for(|working| *working == 0).await.ok();
            // A sibling that has just finished one sub-step gets its turn to begin the next.
            tokio::task::yield_now().await;
            if matches!(working.has_changed(), Ok(false)) {
                return;
            }
        }
    }

    /// Resolves once any sub-step or wait begins or ends.
    pub(super) fn next_change(&self) -> impl Future<Output = ()> + use<> {
        let mut working = self.working.subscribe();
        async move {
            working.changed().await.ok();
        }
    }
}

impl Node {
    /// Changes the load of a node that is still in flight, and returns what it was.
    fn shift(&self, by: isize) -> usize {
        let (Ok(load) | Err(load)) = self.load.fetch_update(Relaxed, Relaxed, |load| {
            (load > 0).then(|| load.saturating_add_signed(by))
        });
        load
    }
}

impl Drop for Entered {
    fn drop(&mut self) {
        self.activity.working.send_modify(|working| {
            if self
                .node
                .parent
                .as_ref()
                .is_some_and(|parent| parent.shift(-1) == 2)
            {
                *working += 1;
            }
            if self.node.load.swap(0, Relaxed) == 1 {
                *working -= 1;
            }
        });
    }
}
