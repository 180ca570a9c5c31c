//! Agents in the declaration: `model!`, its conversation and its tools.

mod approvals;
mod chat;
mod compaction;
mod crashes;
mod extremes;
mod interrupts;
mod nesting;
mod puppet;
mod random;
mod repeats;
mod replicas;
#[path = "../support/server.rs"]
mod server;
mod shop;
#[path = "../durable/spy.rs"]
#[allow(dead_code)]
mod spy;
mod storage;
mod support;
mod tasks;
mod tools;
mod upgrade;
mod wire;
