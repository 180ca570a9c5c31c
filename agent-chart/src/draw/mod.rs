//! A chart as SVG, Mermaid and Markdown.

mod labels;
mod level;
mod markup;
mod mermaid;
mod page;
mod review;
mod scene;
mod svg;

pub use page::rustdoc;
