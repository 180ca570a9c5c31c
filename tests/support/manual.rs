//! Compiles and runs the Rust in the README and the manual.

#[doc = include_str!("../../docs/servers.md")]
#[cfg(doctest)]
mod servers {}

#[doc = include_str!("../../docs/wire.md")]
#[cfg(doctest)]
mod wire {}

#[doc = include_str!("../../docs/agents.md")]
#[cfg(doctest)]
mod agents {}

#[doc = include_str!("../../docs/executors.md")]
#[cfg(doctest)]
mod executors {}

#[doc = include_str!("../../docs/mcp.md")]
#[cfg(doctest)]
mod mcp {}

#[doc = include_str!("../../docs/runs.md")]
#[cfg(doctest)]
mod runs {}

#[doc = include_str!("../../docs/durability.md")]
#[cfg(doctest)]
mod durability {}

#[doc = include_str!("../../docs/deploying.md")]
#[cfg(doctest)]
mod deploying {}

#[doc = include_str!("../../docs/ag-ui.md")]
#[cfg(doctest)]
mod ag_ui {}

#[doc = include_str!("../../docs/stores.md")]
#[cfg(doctest)]
mod stores {}

#[doc = include_str!("../../docs/checks.md")]
#[cfg(doctest)]
mod checks {}

#[doc = include_str!("../../docs/diagrams.md")]
#[cfg(doctest)]
mod diagrams {}

#[doc = include_str!("../../docs/testing.md")]
#[cfg(doctest)]
mod testing {}

#[doc = include_str!("../../docs/tutorial.md")]
#[cfg(doctest)]
mod tutorial {}

#[doc = include_str!("../../docs/language.md")]
#[cfg(doctest)]
mod language {}

#[doc = include_str!("../../README.md")]
#[cfg(doctest)]
mod readme {}

#[doc = include_str!("../../docs/inspector.md")]
#[cfg(doctest)]
mod inspector {}
