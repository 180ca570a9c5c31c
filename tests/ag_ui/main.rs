//! The AG-UI endpoint, as its clients see it. `.ci/ag-ui` runs the official client against it too.

mod access;
mod client;
mod input;
mod privacy;
mod shop;
mod streams;
