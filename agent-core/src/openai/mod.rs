//! Models on OpenAI, and on the many servers that speak its APIs more or less.
//!
//! ```
//! use agent_core::openai::OpenAi;
//!
//! let hosted = OpenAi::new("gpt-5.4-mini").api_key("sk-...").reasoning_effort("low");
//! let local = OpenAi::new("qwen3").base_url("http://localhost:11434/v1").temperature(0.2);
//! ```

mod body;
mod chat;
mod envelope;
mod history;
#[cfg(feature = "async-openai")]
mod interop;
mod protocol;
mod responses;
mod settings;
mod usage;

#[cfg(feature = "async-openai")]
pub use interop::{ConversionError, chat_messages};
pub use settings::{Api, OpenAi};
