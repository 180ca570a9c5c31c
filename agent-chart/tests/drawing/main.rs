//! The SVG, Mermaid and Markdown of a chart.

mod geometry;
#[path = "../checks/outline.rs"]
#[allow(dead_code)]
mod outline;
#[path = "../checks/random.rs"]
mod random;
mod text;
