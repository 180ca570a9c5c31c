//! A machine's declaration as a document.

use super::{Definition, Event, Machine};

impl<M: Definition> Machine<M> {
    /// A Markdown page about the machine: a Mermaid diagram, its states and transitions, each tool
    /// with the exact schema that a model is sent, and what the compiler proved.
    ///
    /// The text depends on the declaration alone, so a test can compare it with a committed file.
    /// For the diagram by itself, see `to_svg` and `to_mermaid` on [`Chart`](crate::chart::Chart).
    pub fn markdown() -> String {
        let tools = M::Event::tool_table().iter();
        let schemas: Vec<_> = tools
            .map(|(event, tool)| (*event, tool.parameters()))
            .collect();
        #[cfg(feature = "run")]
        let declared = M::tool_definitions();
        #[cfg(not(feature = "run"))]
        let declared: super::support::Tools = &[];
        let declared = declared
            .iter()
            .map(|(id, it)| (*id, it.name(), it.parameters()));
        M::chart().to_markdown_with(&schemas, &Vec::from_iter(declared))
    }
}
