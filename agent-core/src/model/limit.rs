//! A limit on requests at once.

use std::sync::Arc;

use tokio::sync::Semaphore;

use super::{ErrorKind, Model, ModelError, Prices, Request, Turn};

/// The most requests that may be under way at once. Clones share one count, so it can span runs and models.
///
/// ```
/// use agent_core::model::{ConcurrencyLimit, Model, Scripted};
///
/// # let (writer, judge) = (Scripted::new([]), Scripted::new([]));
/// let limit = ConcurrencyLimit::new(8);
/// let (writer, judge) = (writer.limited(&limit), judge.limited(&limit));
/// ```
#[derive(Clone, Debug)]
pub struct ConcurrencyLimit(Arc<Semaphore>);

impl ConcurrencyLimit {
    /// Allows this many. Under a limit of 0, every turn fails.
    pub fn new(requests: usize) -> Self {
        let permits = Semaphore::new(requests.min(Semaphore::MAX_PERMITS));
        if requests == 0 {
            permits.close();
        }
        Self(Arc::new(permits))
    }
}

/// A model under a [`ConcurrencyLimit`]. Made by [`Model::limited`].
pub(super) struct Limited<M> {
    pub(super) model: M,
    pub(super) limit: ConcurrencyLimit,
}

impl<M: Model> Model for Limited<M> {
    async fn turn(&self, request: Request<'_>) -> Result<Turn, ModelError> {
        let _permit = self.limit.0.acquire().await.map_err(|_| {
            let message = "the concurrency limit is 0, so no request can be made; raise it";
            ModelError::new(ErrorKind::BadRequest, message)
        })?;
        self.model.turn(request).await
    }

    fn name(&self) -> &str {
        self.model.name()
    }

    fn provider(&self) -> &str {
        self.model.provider()
    }

    fn prices(&self) -> Option<Prices> {
        self.model.prices()
    }
}
