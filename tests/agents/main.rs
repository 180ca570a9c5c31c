//! Agents in the declaration: `model!`, its conversation and its tools.

mod approvals;
mod cache;
mod chat;
mod compaction;
mod crashes;
mod extremes;
mod interrupts;
mod nesting;
mod random;
mod repeats;
mod replicas;
mod storage;
mod support;
mod tasks;
mod tools;
mod upgrade;
mod wire;

use agent_tests::{puppet, server, shop, spy};
