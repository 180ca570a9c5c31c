//! Agents in the declaration: `model!`, its conversation and its tools.

mod approvals;
mod chat;
mod compaction;
mod crashes;
mod interrupts;
mod nesting;
mod puppet;
mod shop;
#[path = "../durable/spy.rs"]
#[allow(dead_code)]
mod spy;
mod storage;
mod tasks;
mod tools;
