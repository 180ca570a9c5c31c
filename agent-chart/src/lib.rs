//! A statechart as plain data.
