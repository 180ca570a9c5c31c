//! The inspector's page and the `tracing` spans. `.ci/browser` tests the page in a browser.

mod changes;
mod chat;
mod desk;
mod pages;
mod reader;
mod spans;
mod steps;
