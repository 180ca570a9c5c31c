//! A second model for when the first fails.

use std::sync::atomic::{AtomicBool, Ordering};

use futures::future::BoxFuture;

use super::{Delta, DeltaSink, ErrorKind, Model, ModelError, Origin, Prices, Request, Turn};

/// Two models as one. Made by [`Model::or`].
pub(super) struct Fallback<A, B> {
    primary: A,
    backup: B,
    name: String,
}

impl<A: Model, B: Model> Fallback<A, B> {
    pub(super) fn new(primary: A, backup: B) -> Self {
        Self {
            name: format!("{} or {}", primary.name(), backup.name()),
            primary,
            backup,
        }
    }
}

impl<A: Model, B: Model> Model for Fallback<A, B> {
    async fn turn(&self, request: Request<'_>) -> Result<Turn, ModelError> {
        let watch = request.deltas.map(|sink| Watch {
            sink,
            has_text: AtomicBool::new(false),
        });
        let watched = Request {
            deltas: watch.as_ref().map(|watch| watch as &dyn DeltaSink),
            ..request
        };
        let error = match ask(&self.primary, watched, &Origin::default()).await {
            Ok(turn) => return Ok(turn),
            Err(error) => error,
        };
        let has_text = watch.is_some_and(|watch| watch.has_text.into_inner());
        // These two are answers of a kind: the model is to be told of one, and the caller of the other.
        if has_text || error.is_bad_reply() || error.kind == ErrorKind::ContentFilter {
            return Err(error);
        }
        tracing::warn!(
            failed = self.primary.name(),
            kind = ?error.kind,
            status = error.status,
            backup = self.backup.name(),
            "asking the backup model"
        );
        let mut paid = error.origin().cloned().unwrap_or_default();
        let usage = error.usage.as_deref().copied().unwrap_or_default();
        paid.abandoned += usage;
        paid.abandoned_cost += paid.prices.map_or(0.0, |prices| prices.cost(usage));
        ask(&self.backup, request, &paid).await
    }

    fn name(&self) -> &str {
        &self.name
    }

    fn provider(&self) -> &str {
        self.primary.provider()
    }

    /// The most that a turn can cost. Each is charged at the prices in its [`Origin`].
    fn prices(&self) -> Option<Prices> {
        let usable = |prices: Option<Prices>| prices.filter(Prices::is_usable);
        let (one, other) = (
            usable(self.primary.prices())?,
            usable(self.backup.prices())?,
        );
        Some(Prices {
            input: one.input.max(other.input),
            output: one.output.max(other.output),
            cached_input: one.cached_input.max(other.cached_input),
            cache_write: one.cache_write.max(other.cache_write),
        })
    }
}

/// Takes a turn, and says in its origin who took it and what was `paid` before.
async fn ask(model: &impl Model, request: Request<'_>, paid: &Origin) -> Result<Turn, ModelError> {
    let signed = |origin: Option<&Origin>| {
        let mut origin = origin.cloned().unwrap_or_default();
        // A fallback inside this one knows better.
        if origin.model.is_none() {
            origin.model = Some(model.name().into());
            origin.provider = Some(model.provider().into());
            origin.prices = model.prices().filter(Prices::is_usable);
        }
        origin.abandoned += paid.abandoned;
        origin.abandoned_cost += paid.abandoned_cost;
        origin
    };
    match model.turn(request).await {
        Ok(turn) => {
            let origin = signed(turn.origin());
            Ok(turn.with_origin(origin))
        }
        Err(error) => {
            let origin = signed(error.origin());
            Err(error.with_origin(origin))
        }
    }
}

/// Passes pieces on, and notes whether any was text, which cannot be taken back.
struct Watch<'a> {
    sink: &'a dyn DeltaSink,
    has_text: AtomicBool,
}

impl DeltaSink for Watch<'_> {
    fn send(&self, delta: Delta<'_>) -> Option<BoxFuture<'_, ()>> {
        if matches!(delta, Delta::Text(_)) {
            self.has_text.store(true, Ordering::Relaxed);
        }
        self.sink.send(delta)
    }
}
