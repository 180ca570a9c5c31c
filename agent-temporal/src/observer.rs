//! Showing a worker's observer what runs do.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::SystemTime;

use agent_core::invocation::Progress;
use agent_core::run::Report;

#[derive(Clone)]
pub(crate) struct Observer(pub Arc<dyn Fn(&Report) + Send + Sync>);

impl Observer {
    /// A panic here is the observer's alone: it must not fail a workflow task or a call.
    pub fn show(&self, report: &Report) {
        catch_unwind(AssertUnwindSafe(|| self.0(report))).ok();
    }
}

/// Shows one activity's progress.
///
/// The workflow says when a turn's text is void. But an activity streams on until it hears that it
/// is cancelled, so unless the workflow has taken its result, this says so again when it is dropped.
pub(crate) struct Display {
    observer: Observer,
    /// The key and the visit, if the activity does a model's work.
    models_work: Option<(String, u64)>,
    has_streamed: AtomicBool,
}

impl Display {
    pub fn new(observer: Observer, models_work: Option<(String, u64)>) -> Self {
        Display {
            observer,
            models_work,
            has_streamed: AtomicBool::new(false),
        }
    }

    pub fn show(&self, report: &Report) {
        if self.models_work.is_some() && report.parent_call.is_none() {
            match report.progress {
                Progress::Text { .. } | Progress::Reasoning { .. } | Progress::Arguments { .. } => {
                    self.has_streamed.store(true, Relaxed);
                }
                Progress::Void => self.has_streamed.store(false, Relaxed),
                _ => {}
            }
        }
        self.observer.show(report);
    }

    pub fn has_streamed(&self) -> bool {
        self.has_streamed.load(Relaxed)
    }

    /// Notes that the workflow has the turn, and will say if its text is void.
    pub fn hand_over(&self) {
        self.has_streamed.store(false, Relaxed);
    }
}

impl Drop for Display {
    fn drop(&mut self) {
        if self.has_streamed()
            && let Some((key, visit)) = self.models_work.take()
        {
            self.observer.show(&Report::about(
                key,
                visit,
                Progress::Void,
                SystemTime::now(),
            ));
        }
    }
}
