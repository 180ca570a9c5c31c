//! The waker of a run's tasks.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::task::{Wake, Waker};

use futures::task::AtomicWaker;

/// Notes that a task has been woken, and wakes the driver only if that is waiting.
///
/// The driver answers its tasks from inside its own tokio task, and polls them before it waits again.
/// If such an answer woke it, tokio would take that for a yield, and wake another thread to help.
#[derive(Default)]
pub(super) struct TaskWaker {
    is_woken: AtomicBool,
    driver: AtomicWaker,
}

impl TaskWaker {
    /// Passes the next wake on to `driver`.
    pub fn forward_to(&self, driver: &Waker) {
        self.driver.register(driver);
    }

    pub fn stop_forwarding(&self) {
        self.driver.take();
    }

    /// What to poll the tasks with.
    pub fn for_polling(self: &Arc<Self>) -> Waker {
        self.is_woken.store(false, SeqCst);
        self.clone().into()
    }

    /// Whether a task has been woken since they were last polled.
    pub fn is_woken(&self) -> bool {
        self.is_woken.load(SeqCst)
    }
}

impl Wake for TaskWaker {
    fn wake(self: Arc<Self>) {
        self.is_woken.store(true, SeqCst);
        self.driver.wake();
    }
}
