//! The inspector's page and the `tracing` spans. `.ci/browser` tests the page in a browser.

mod asked;
mod changes;
mod chat;
mod desk;
mod pages;
mod reader;
mod spans;
mod steps;
mod stories;
mod talks;

use agent_tests::{puppet, shop};
