//! What the inspector reads of a journal, besides its steps.

use std::time::SystemTime;

use serde_json::Value;

use super::History;
use crate::conversation::Batch;
use crate::invocation::HostRequest;
use crate::machine::Persist;
use crate::run::journal::exchange::StoredExchange;
use crate::run::journal::{Entry, sub_step_of};
use crate::run::{Report, Stop, clock};

/// Something that happened between two steps. A request and what became of it have the same `key`.
pub(crate) enum Happening<'a> {
    Messages(&'a Batch),
    Report(&'a Report),
    Exchange(&'a StoredExchange),
    Asked {
        visit: u64,
        key: &'a str,
        request: &'a HostRequest,
    },
    Answered {
        key: &'a str,
        answer: &'a Value,
        by: Option<&'a str>,
        at: Option<SystemTime>,
    },
    Withdrawn {
        key: &'a str,
    },
    Stopped {
        visit: u64,
        stop: &'a Stop,
    },
    Backoff {
        until: SystemTime,
    },
    Retried,
    Resumed,
    Cancelled,
}

impl<M: Persist> History<M> {
    /// What happened where [`reports`](Self::reports) looks. Step 0 has the messages that the run began with.
    pub(crate) fn happenings(&self, number: u64) -> impl Iterator<Item = Happening<'_>> {
        let is_base = |it: &Entry| matches!(it, Entry::Base(_));
        let start = self.entries.iter().position(is_base).unwrap_or(0);
        let entries = match number {
            0 => &self.entries[..start],
            1 => self.before(1).get(start..).unwrap_or_default(),
            _ => self.before(number),
        };
        entries.iter().filter_map(happening)
    }
}

fn happening(entry: &Entry) -> Option<Happening<'_>> {
    Some(match entry {
        Entry::Messages(batch) => Happening::Messages(batch),
        Entry::Progress(report) => Happening::Report(report),
        Entry::Exchange(exchange) => Happening::Exchange(exchange),
        Entry::Asked { visit, request } => Happening::Asked {
            visit: *visit,
            key: sub_step_of(&request.key),
            request,
        },
        Entry::Answered { record, by, at, .. } => Happening::Answered {
            key: &record.key,
            answer: &record.output,
            by: by.as_deref(),
            at: at.map(clock::time),
        },
        Entry::Withdrawn { key, .. } => Happening::Withdrawn {
            key: sub_step_of(key),
        },
        Entry::Stopped { visit, stop } => Happening::Stopped {
            visit: *visit,
            stop,
        },
        Entry::Backoff { until } => Happening::Backoff {
            until: clock::time(*until),
        },
        Entry::Retried {} => Happening::Retried,
        Entry::Resumed { .. } => Happening::Resumed,
        Entry::Cancelled {} => Happening::Cancelled,
        _ => return None,
    })
}
