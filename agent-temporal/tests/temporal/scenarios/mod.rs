//! The rules of a run. Each test here runs twice: with `Driven` as a service on tokio, and as a
//! workflow on Temporal. To add one, write a test that starts a `Driven` and uses [`Driver`].

mod actors;
mod agents;
mod approvals;
mod decisions;
mod events;
mod examples;
mod requests;
mod spending;
mod time;

use super::Driven;
use crate::drivers::{Driver, Setup};
