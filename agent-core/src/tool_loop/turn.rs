//! One model turn: budgeted, watched, traced and recorded.

use std::sync::{Mutex, PoisonError};

use futures::future::BoxFuture;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;
use tracing::Instrument;

use super::clock::{Clock, unless_cancelled};
use super::{StopReason, trace};
use crate::Failure;
use crate::invocation::{Interest, Invocation, Progress, Purchase, Spend};
use crate::model::{Delta, DeltaSink, Model, ModelError, Prices, Request, Turn, Usage};

/// How a turn ended. Failures are recorded too, so that a replay takes the path that the first try took.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Reply {
    Whole(Turn),
    Failed { error: ModelError, text: String },
    Interrupted { by: StopReason, text: String },
}

/// Takes a turn as the sub-step `scope`. An `Err` is not recorded: it is a turn that a resume must take again.
pub(super) async fn take(
    model: &impl Model,
    request: Request<'_>,
    attempt: u32,
    clock: &Clock,
    scope: Invocation,
) -> Result<Reply, Reply> {
    let unbegun = |by| Reply::Interrupted {
        by,
        text: String::new(),
    };
    let prices = model.prices().filter(is_usable);
    match clock.check(&scope) {
        Ok(()) => {}
        Err(StopReason::Deadline) => return Ok(unbegun(StopReason::Deadline)),
        Err(reason) => return Err(unbegun(reason)),
    }
    let admitted = scope.admit(Purchase::Turn {
        model: model.name(),
        priced: prices.is_some(),
    });
    unless_cancelled(&scope, admitted)
        .await
        .and_then(|admitted| admitted.map_err(StopReason::Budget))
        .map_err(unbegun)?;

    let listener = Listener {
        scope: &scope,
        attempt,
        text: Mutex::default(),
    };
    let stream = scope.interest() == Interest::Everything;
    let request = Request {
        stream,
        deltas: stream.then_some(&listener as &dyn DeltaSink),
        ..request
    };
    let span = trace::turn(model, request.messages, &scope);
    let began = Instant::now();
    let ended = clock
        .limit(&scope, model.turn(request).instrument(span.clone()))
        .await;
    let text = listener
        .text
        .into_inner()
        .unwrap_or_else(PoisonError::into_inner);

    let (usage, reply) = match &ended {
        Ok(Ok(turn)) => (turn.usage, Ok(&turn.message)),
        Ok(Err(error)) => (
            error.usage.as_deref().copied(),
            Err(Failure::from(error.clone())),
        ),
        Err(reason) => (None, Err(reason.failure("the turn was interrupted"))),
    };
    // A model need not stream, but whoever listens must still get its text.
    if let Ok(message) = reply
        && stream
        && text.is_empty()
        && !message.text().is_empty()
    {
        scope.report(|| Progress::Text {
            attempt,
            text: message.text().to_owned(),
        });
    }
    let spend = Spend {
        unmetered: u64::from(usage.is_none() && reply.is_ok()),
        ..priced(usage.unwrap_or_default(), prices)
    };
    scope.add(spend);
    trace::turn_ended(&span, reply.as_ref().copied(), usage, &scope);
    scope.report(|| Progress::Turn {
        model: model.name().to_owned(),
        text: reply
            .as_ref()
            .map_or(&*text, |message| message.text())
            .to_owned(),
        spend: Spend { calls: 1, ..spend },
        elapsed: began.elapsed(),
        failure: reply.err(),
    });
    match ended {
        Ok(Ok(turn)) => Ok(Reply::Whole(turn)),
        Ok(Err(error)) => Ok(Reply::Failed { error, text }),
        Err(by @ StopReason::Cancelled) => Err(Reply::Interrupted { by, text }),
        Err(by) => Ok(Reply::Interrupted { by, text }),
    }
}

/// A negative or NaN price would switch a cost limit off.
fn is_usable(prices: &Prices) -> bool {
    [prices.input, prices.cached_input, prices.output]
        .iter()
        .all(|price| price.is_finite() && *price >= 0.0)
}

fn priced(usage: Usage, prices: Option<Prices>) -> Spend {
    let cost = prices.map_or(0.0, |prices| prices.cost(usage));
    Spend {
        input_tokens: usage.input,
        output_tokens: usage.output,
        cost,
        ..Spend::default()
    }
}

struct Listener<'a> {
    scope: &'a Invocation,
    attempt: u32,
    /// What has arrived, for the transcript of a turn that does not end.
    text: Mutex<String>,
}

impl DeltaSink for Listener<'_> {
    fn send(&self, delta: Delta<'_>) -> Option<BoxFuture<'_, ()>> {
        let attempt = self.attempt;
        match delta {
            Delta::Text(text) => {
                self.text
                    .lock()
                    .unwrap_or_else(PoisonError::into_inner)
                    .push_str(text);
                self.scope.report(|| Progress::Text {
                    attempt,
                    text: text.to_owned(),
                });
            }
            Delta::Reasoning(text) => self.scope.report(|| Progress::Reasoning {
                attempt,
                text: text.to_owned(),
            }),
        }
        self.scope.room()
    }
}

impl From<ModelError> for Failure {
    /// The code is the error's kind, such as `rate_limit`.
    fn from(error: ModelError) -> Self {
        let kind = serde_json::to_value(error.kind).unwrap_or_default();
        Self {
            status: error.status,
            ..Self::new(kind.as_str().unwrap_or("model"), error)
        }
    }
}
