//! Tool definitions, their JSON Schemas, and the parsing of what a model sends for them.
//!
//! ```
//! use agent_core::schema::{self, ToolDefinition};
//!
//! #[derive(serde::Deserialize, schemars::JsonSchema)]
//! struct Refund {
//!     cents: u32,
//! }
//!
//! let tool = ToolDefinition::new::<Refund>("refund", "Pays money back.");
//! assert_eq!(tool.parameters()["properties"]["cents"]["maximum"], u32::MAX);
//!
//! let refund: Refund = tool.parse(&schema::arguments(r#"{"cents": 5.0}"#)?)?;
//! assert_eq!(refund.cents, 5);
//! # Ok::<(), schema::ParseError>(())
//! ```

mod clean;
mod coerce;
mod definition;
mod parsing;
mod portable;
mod strict;

#[cfg(feature = "_http")]
pub(crate) use definition::legal_name;
pub use definition::{SchemaError, ToolDefinition};
#[cfg(feature = "run")]
pub(crate) use parsing::is_deeper_than;
pub use parsing::{ParseError, arguments, parse};
