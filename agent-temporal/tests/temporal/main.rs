//! Machines on a real Temporal dev server, which the tests start on loopback.

mod actors;
mod crash;
mod decisions;
mod errand;
mod events;
mod examples;
mod long_runs;
mod server;
