//! Lists of tools that can change while a loop runs.

use std::fmt::Debug;
use std::sync::{Arc, PoisonError, RwLock};

use futures::future::BoxFuture;

use super::Tool;

/// What keeps a list current.
pub(crate) trait Feed: Debug + Send + Sync {
    /// Notes that the list is in use, and so is worth keeping fresh.
    fn touch(&self);

    /// If the list is out of date, a short wait for the new one.
    fn renew(&self) -> Option<BoxFuture<'_, ()>>;
}

/// Some tools. Clones share one list, which a loop reads again before each turn.
///
/// A tool, an array of tools and a `Vec` of them all convert into one.
#[derive(Clone, Debug, Default)]
pub struct ToolSet {
    tools: Arc<RwLock<Arc<[Tool]>>>,
    /// It must live as long as the list is in use.
    feed: Option<Arc<dyn Feed>>,
}

impl ToolSet {
    /// The same list, which also keeps `feed` alive.
    #[cfg(feature = "mcp")]
    pub(crate) fn fed_by(&self, feed: impl Feed + 'static) -> Self {
        Self {
            tools: self.tools.clone(),
            feed: Some(Arc::new(feed)),
        }
    }

    /// The tools as they are now.
    pub fn current(&self) -> Arc<[Tool]> {
        if let Some(feed) = &self.feed {
            feed.touch();
        }
        self.tools
            .read()
            .unwrap_or_else(PoisonError::into_inner)
            .clone()
    }

    /// Reads the list again from where it came, if it has expired.
    pub(crate) async fn renew(&self) {
        if let Some(renewal) = self.feed.as_ref().and_then(|feed| feed.renew()) {
            renewal.await;
        }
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
            feed: None,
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
