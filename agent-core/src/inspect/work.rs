//! What models, tools and the host did between two steps, as the page reads it: see `page/run.js`.

use std::cell::LazyCell;
use std::collections::HashMap;

use serde::Serialize;
use serde_json::Value;

use super::prompts::{Asked, Prompts};
use super::timeline::millis;
use crate::conversation::Kind;
use crate::invocation::{HostRequest, Progress};
use crate::machine::{Persist, WorkId};
use crate::run::engine::DECISION;
use crate::run::store::Status;
use crate::run::{Happening, History};

#[derive(Default, Serialize)]
pub(super) struct Work<'a> {
    /// In order, each with its visit, its key and the tool call that it is inside.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    reports: Vec<(Option<u64>, &'a str, WorkItem<'a>, Option<&'a str>)>,
    /// What the step added to conversations: the log, the message and its kind.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    lines: Vec<(u64, usize, Kind)>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum WorkItem<'a> {
    Exchange(Asked),
    Request {
        request: usize,
    },
    Stopped {
        reason: String,
    },
    Backoff {
        until: i64,
    },
    Retried,
    Resumed,
    Cancelled,
    #[serde(untagged)]
    Progress(&'a Progress),
}

/// A request to the host, and what became of it.
#[derive(Serialize)]
pub(super) struct Request<'a> {
    #[serde(flatten)]
    request: &'a HostRequest,
    answer: Option<&'a Value>,
    by: Option<&'a str>,
    at: Option<i64>,
    /// Whether the run still waits for it. One that is neither open nor answered was withdrawn.
    is_open: bool,
    #[serde(skip)]
    visit: u64,
}

/// Reads a run's work in order.
pub(super) struct Reader<'a, M> {
    history: &'a History<M>,
    prompts: Prompts,
    requests: Vec<Request<'a>>,
    /// By key, the requests that are neither answered nor withdrawn.
    unsettled: HashMap<&'a str, usize>,
    /// How many requests were made before the work that was last read.
    earlier: usize,
}

impl<'a, M: Persist> Reader<'a, M> {
    pub fn new(history: &'a History<M>) -> Self {
        Reader {
            history,
            prompts: Prompts::new(history),
            requests: Vec::new(),
            unsettled: HashMap::new(),
            earlier: 0,
        }
    }

    /// What happened between step `number` and the one before it.
    pub fn before(&mut self, number: u64) -> Work<'a> {
        let mut work = Work::default();
        self.earlier = self.requests.len();
        let of = |visit| Some(visit).filter(|&it| it != DECISION);
        for happening in self.history.happenings(number) {
            let (visit, key, told, inside) = match happening {
                Happening::Messages(batch) => {
                    let line = |(message, kind)| (batch.log, self.prompts.number(message), kind);
                    work.lines.extend(batch.lines().map(line));
                    continue;
                }
                Happening::Report(it) => {
                    let told = WorkItem::Progress(&it.progress);
                    (it.visit, &*it.key, told, it.parent_call.as_deref())
                }
                Happening::Exchange(it) => {
                    let told = WorkItem::Exchange(self.prompts.read(it));
                    (of(it.visit), &*it.key, told, it.parent_call.as_deref())
                }
                Happening::Asked {
                    visit,
                    key,
                    request,
                } => {
                    let told = WorkItem::Request {
                        request: self.requests.len(),
                    };
                    self.unsettled.insert(key, self.requests.len());
                    self.requests.push(Request {
                        request,
                        answer: None,
                        by: None,
                        at: None,
                        is_open: false,
                        visit,
                    });
                    (of(visit), key, told, None)
                }
                Happening::Answered {
                    key,
                    answer,
                    by,
                    at,
                } => {
                    if let Some(index) = self.unsettled.remove(key) {
                        let request = &mut self.requests[index];
                        (request.answer, request.by, request.at) =
                            (Some(answer), by, at.map(millis));
                    }
                    continue;
                }
                Happening::Withdrawn { key } => {
                    self.unsettled.remove(key);
                    continue;
                }
                Happening::Stopped { visit, stop } => {
                    let reason = stop.to_string();
                    (of(visit), "", WorkItem::Stopped { reason }, None)
                }
                Happening::Backoff { until } => (
                    None,
                    "",
                    WorkItem::Backoff {
                        until: millis(until),
                    },
                    None,
                ),
                Happening::Retried => (None, "", WorkItem::Retried, None),
                Happening::Resumed => (None, "", WorkItem::Resumed, None),
                Happening::Cancelled => (None, "", WorkItem::Cancelled, None),
            };
            work.reports.push((visit, key, told, inside));
        }
        work
    }

    /// The work since the last step must have been read last.
    pub fn finish(mut self) -> (Vec<Request<'a>>, Prompts) {
        let summary = self.history.summary();
        if matches!(summary.status, Status::Finished | Status::Cancelled) {
            self.unsettled.clear();
        }
        // Leaving a state ends its requests with no entry, and format 1 lists none in its summary.
        let last = self.history.steps().next_back().map_or(0, |it| it.number);
        let machine = LazyCell::new(|| self.history.machine_at(last));
        for index in self.unsettled.into_values() {
            let it = &mut self.requests[index];
            it.is_open = index >= self.earlier
                || summary.requests.contains(it.request)
                || (machine.as_ref()).is_ok_and(|machine| machine.waits_for(WorkId(it.visit)));
        }
        (self.requests, self.prompts)
    }
}
