//! A chart as SVG, Mermaid and Markdown.

mod markup;
mod mermaid;
mod page;
mod review;
#[cfg(feature = "svg")]
mod svg;
mod words;

pub use page::rustdoc;
