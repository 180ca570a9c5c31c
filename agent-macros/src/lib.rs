//! The macros of `agent-core`.
