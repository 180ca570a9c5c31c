//! Lists of tools that can change while a loop runs.

use std::any::Any;
use std::sync::{Arc, PoisonError, RwLock};

use super::Tool;

/// Some tools. Clones share one list, which a loop reads again before each turn.
///
/// A tool, an array of tools and a `Vec` of them all convert into one.
#[derive(Clone, Debug, Default)]
pub struct ToolSet {
    tools: Arc<RwLock<Arc<[Tool]>>>,
    /// Whatever keeps the list current, which must live as long as the list is in use.
    _source: Option<Arc<dyn Any + Send + Sync>>,
}

impl ToolSet {
    /// The same list, which also keeps `source` alive.
    #[cfg(feature = "mcp")]
    pub(crate) fn fed_by(&self, source: impl Any + Send + Sync) -> Self {
        Self {
            tools: self.tools.clone(),
            _source: Some(Arc::new(source)),
        }
    }

    /// The tools as they are now.
    pub fn current(&self) -> Arc<[Tool]> {
        self.tools
            .read()
            .unwrap_or_else(PoisonError::into_inner)
            .clone()
    }

    /// Replaces the tools, for every loop that holds a clone, from its next turn on.
    pub fn replace(&self, tools: impl IntoIterator<Item = Tool>) {
        let tools = tools.into_iter().collect();
        *self.tools.write().unwrap_or_else(PoisonError::into_inner) = tools;
    }
}

impl FromIterator<Tool> for ToolSet {
    fn from_iter<I: IntoIterator<Item = Tool>>(tools: I) -> Self {
        Self {
            tools: Arc::new(RwLock::new(tools.into_iter().collect())),
            _source: None,
        }
    }
}

impl From<Tool> for ToolSet {
    fn from(tool: Tool) -> Self {
        Self::from_iter([tool])
    }
}

impl<const N: usize> From<[Tool; N]> for ToolSet {
    fn from(tools: [Tool; N]) -> Self {
        Self::from_iter(tools)
    }
}

impl From<Vec<Tool>> for ToolSet {
    fn from(tools: Vec<Tool>) -> Self {
        Self::from_iter(tools)
    }
}
