//! Models on OpenAI, and on the many servers that speak its APIs more or less.
//!
//! ```
//! use agent_core::openai::OpenAi;
//!
//! let hosted = OpenAi::new("gpt-5.4-mini").api_key("sk-...").reasoning_effort("low");
//! let local = OpenAi::new("qwen3").base_url("http://localhost:11434/v1").temperature(0.2);
//! ```

mod body;
mod calls;
mod chat;
mod client;
mod dialect;
mod endpoint;
mod failure;
mod fields;
mod framing;
mod history;
mod opening;
mod reply;
mod responses;
mod settings;
mod watchdog;

pub use settings::{Api, OpenAi};
