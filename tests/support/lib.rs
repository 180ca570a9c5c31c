//! What the test suites share, and the manual as doctests.

pub mod errand;
mod manual;
pub mod puppet;
pub mod server;
pub mod shop;
pub mod spy;
