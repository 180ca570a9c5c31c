//! Decisions, the tool loop, typed output and the invocation that carries them.

mod approval;
mod budgets;
mod driver;
mod examples;
mod fixtures;
mod hostile;
mod limits;
mod replay;
#[path = "../support/server.rs"]
mod server;
mod spans;
mod streams;
mod tool_loop;
mod tool_macro;
mod typed;
