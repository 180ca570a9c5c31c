//! Runs on tokio: actors, timers, decisions, budgets, handles, observers and child machines.

mod actors;
mod approvals;
mod children;
mod decisions;
#[path = "../support/errand.rs"]
mod errand;
mod examples;
mod handles;
mod observers;
#[path = "../support/server.rs"]
mod server;
mod spans;
mod timers;
