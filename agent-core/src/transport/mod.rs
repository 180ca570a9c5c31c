//! What every model API shares: settings, HTTP, retries, limits, secrets, and reading a reply as it arrives.
//!
//! An API is a [`Protocol`]: it writes a request, reads the events of a reply, and knows what to change after a refusal.

// Only Chat Completions needs its fragments matched to their calls.
#[cfg_attr(not(feature = "openai"), expect(dead_code))]
pub(crate) mod calls;
mod client;
pub(crate) mod dialect;
pub(crate) mod draft;
pub(crate) mod endpoint;
pub(crate) mod failure;
pub(crate) mod fields;
mod framing;
pub(crate) mod history;
pub(crate) mod json;
mod reply;
pub(crate) mod settings;
mod source;
mod think;
mod watchdog;

pub(crate) use client::{Client, Protocol};
pub(crate) use history::Written;
