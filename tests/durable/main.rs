//! Durable runs: stores, resuming, racing writers, history, migration and the service.

mod collections;
mod deploys;
mod example;
mod first_release;
mod format;
mod history;
mod migration;
mod operators;
mod replicas;
mod resume;
mod rolling;
mod scale;
mod service;
mod setbacks;
mod sqlite;
mod stores;
mod time;
mod writers;

use agent_tests::{errand, spy};
