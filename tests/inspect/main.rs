//! The inspector's page and the `tracing` spans. `.ci/browser` tests the page in a browser.

mod asked;
mod changes;
mod chat;
mod desk;
mod pages;
#[path = "../agents/puppet.rs"]
#[allow(dead_code)]
mod puppet;
mod reader;
#[path = "../agents/shop.rs"]
#[allow(dead_code)]
mod shop;
mod spans;
mod steps;
mod stories;
mod talks;
