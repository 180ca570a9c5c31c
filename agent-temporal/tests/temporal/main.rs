//! Machines on a real Temporal dev server, which the tests start on loopback.

#![allow(
    clippy::duplicate_mod,
    reason = "the scenarios are compiled once for each driver"
)]

mod agents;
mod bank;
mod clients;
mod costs;
mod crash;
mod drivers;
mod long_runs;
mod machines;
mod server;
mod traffic;
mod upgrade;
mod workers;

#[path = "."]
mod on_tokio {
    use crate::drivers::OnTokio as Driven;
    #[path = "scenarios/mod.rs"]
    mod scenarios;
}

#[path = "."]
mod on_temporal {
    use crate::drivers::OnTemporal as Driven;
    #[path = "scenarios/mod.rs"]
    mod scenarios;
}
