//! Runs on tokio: actors, timers, decisions, budgets, handles, observers and child machines.

mod actors;
mod approvals;
mod children;
mod decisions;
mod examples;
mod handles;
mod observers;
mod spans;
mod timers;

use agent_tests::{errand, server};
