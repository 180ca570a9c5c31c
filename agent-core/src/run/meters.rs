//! Counts for monitoring. With the feature `metrics` they go to that crate's recorder.
#![cfg_attr(not(feature = "metrics"), allow(unused_variables))]

use std::time::Duration;

use crate::invocation::Spend;

pub(super) fn at_work(machine: &'static str, change: isize) {
    #[cfg(feature = "metrics")]
    metrics::gauge!("agent_runs_at_work", "machine" => machine).increment(change as f64);
}

pub(super) fn queued(machine: &'static str, count: usize) {
    #[cfg(feature = "metrics")]
    metrics::gauge!("agent_runs_queued", "machine" => machine).set(count as f64);
}

pub(super) fn taken_over(machine: &'static str, count: usize) {
    #[cfg(feature = "metrics")]
    metrics::counter!("agent_takeovers_total", "machine" => machine).increment(count as u64);
}

pub(super) fn committed(machine: &'static str, took: Duration) {
    #[cfg(feature = "metrics")]
    metrics::histogram!("agent_commit_seconds", "machine" => machine).record(took);
}

pub(super) fn spent(machine: &'static str, spend: &Spend) {
    #[cfg(feature = "metrics")]
    for (kind, tokens) in [
        ("input", spend.input_tokens),
        ("output", spend.output_tokens),
    ] {
        metrics::counter!("agent_tokens_total", "machine" => machine, "type" => kind)
            .increment(tokens);
    }
}
