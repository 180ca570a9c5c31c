//! Drives a machine on tokio.

pub(crate) mod clock;
pub mod store;
