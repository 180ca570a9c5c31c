//! Models behind pointers.

use std::fmt;
use std::sync::Arc;

use futures::future::BoxFuture;

use super::{Model, ModelError, Prices, Request, Turn};

/// Any model, as a trait object that is cheap to clone. Made by [`Model::shared`].
#[derive(Clone)]
pub struct SharedModel(Arc<dyn Erased>);

/// [`Model`] with its future boxed, which `dyn` needs.
trait Erased: Send + Sync {
    fn boxed_turn<'a>(&'a self, request: Request<'a>) -> BoxFuture<'a, Result<Turn, ModelError>>;
    fn facts(&self) -> (&str, &str, Option<Prices>);
}

impl<M: Model> Erased for M {
    fn boxed_turn<'a>(&'a self, request: Request<'a>) -> BoxFuture<'a, Result<Turn, ModelError>> {
        Box::pin(self.turn(request))
    }

    fn facts(&self) -> (&str, &str, Option<Prices>) {
        (self.name(), self.provider(), self.prices())
    }
}

impl SharedModel {
    pub(super) fn new(model: impl Model + 'static) -> Self {
        Self(Arc::new(model))
    }
}

impl Model for SharedModel {
    async fn turn(&self, request: Request<'_>) -> Result<Turn, ModelError> {
        (*self.0).boxed_turn(request).await
    }

    fn name(&self) -> &str {
        (*self.0).facts().0
    }

    fn provider(&self) -> &str {
        (*self.0).facts().1
    }

    fn prices(&self) -> Option<Prices> {
        (*self.0).facts().2
    }

    fn shared(self) -> SharedModel {
        self
    }
}

impl fmt::Debug for SharedModel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("SharedModel").field(&self.name()).finish()
    }
}

macro_rules! forward_model {
    ($pointer:ty) => {
        impl<M: Model> Model for $pointer {
            fn turn(
                &self,
                request: Request<'_>,
            ) -> impl Future<Output = Result<Turn, ModelError>> + Send {
                M::turn(self, request)
            }

            fn name(&self) -> &str {
                M::name(self)
            }

            fn provider(&self) -> &str {
                M::provider(self)
            }

            fn prices(&self) -> Option<Prices> {
                M::prices(self)
            }
        }
    };
}

forward_model!(&M);
forward_model!(Arc<M>);
