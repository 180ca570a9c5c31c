//! Durable runs: stores, resuming, racing writers, history, migration and the service.

mod deploys;
#[path = "../support/errand.rs"]
mod errand;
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
mod spy;
mod sqlite;
mod stores;
mod time;
mod writers;
