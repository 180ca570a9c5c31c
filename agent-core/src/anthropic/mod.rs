//! Models on Anthropic's Messages API, and on the servers that copy it.
//!
//! ```
//! use agent_core::anthropic::{Anthropic, Thinking};
//!
//! let hosted = Anthropic::new("claude-sonnet-5-5").api_key("sk-ant-...").thinking(Thinking::Adaptive);
//! let local = Anthropic::new("qwen3").base_url("http://localhost:8080");
//! ```

mod history;
mod protocol;
mod reply;
mod settings;

pub use settings::{Anthropic, Thinking};
