//! One model turn: budgeted, watched, traced and recorded.

use std::pin::pin;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, PoisonError};

use futures::future::BoxFuture;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;
use tracing::Instrument;

use super::clock::{Clock, unless_cancelled};
use super::{StopReason, estimate, trace};
use crate::Failure;
use crate::invocation::{Interest, Invocation, Progress, Purchase, Purpose, Spend};
use crate::model::{
    Delta, DeltaSink, Message, Model, ModelError, Origin, Prices, Request, Turn, Usage,
    repair_calls,
};

/// How a turn ended. Failures are recorded too, so that a replay takes the path that the first try took.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Reply {
    Whole(Turn),
    Failed { error: ModelError, text: String },
    Interrupted { by: StopReason, text: String },
}

/// How much of a turn observers see.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Visibility {
    /// Its pieces, and that they are void if the turn is dropped.
    Shown,
    /// Its pieces. Whoever drops the turn may keep them, and says if they are void.
    Kept,
    /// Only what it cost, since it answers nobody.
    Hidden,
}

impl Visibility {
    fn purpose(self) -> Purpose {
        match self {
            Self::Shown => Purpose::Work,
            Self::Kept => Purpose::State,
            Self::Hidden => Purpose::Summary,
        }
    }
}

impl Reply {
    pub(super) fn has_text(&self) -> bool {
        match self {
            Self::Whole(turn) => !turn.message.text().is_empty(),
            Self::Failed { text, .. } | Self::Interrupted { text, .. } => !text.is_empty(),
        }
    }

    pub(super) fn is_over_budget(&self) -> bool {
        matches!(
            self,
            Self::Interrupted {
                by: StopReason::Budget(_),
                ..
            }
        )
    }
}

/// The record of a turn.
#[derive(Serialize, Deserialize)]
pub(super) struct Taken {
    #[serde(flatten)]
    pub(super) reply: Reply,
    #[serde(flatten)]
    pub(super) setting: Setting,
}

/// What a replay must know of a turn besides its reply.
#[derive(Serialize, Deserialize)]
pub(super) struct Setting {
    /// Whether the records hold all that changed the history. In stored format 1 they do not: the changes of
    /// `before_turn` are made again, and the text of a cut turn stays out, or later digests would not match.
    #[serde(default)]
    pub(super) exact: bool,
    /// The names of the tools, if `before_turn` changed them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) tools: Option<Vec<String>>,
}

/// A turn that is not recorded, so that a resume takes it again.
pub(super) struct Unrecorded(pub(super) Reply);

/// Takes a turn as the sub-step `scope`.
///
/// `earlier` is as in [`Exchange`](crate::invocation::Exchange).
pub(super) async fn take(
    model: &impl Model,
    (request, earlier): (Request<'_>, &[Message]),
    (attempt, visibility): (u32, Visibility),
    clock: &Clock,
    scope: Invocation,
) -> Result<Reply, Unrecorded> {
    let unbegun = |by| Reply::Interrupted {
        by,
        text: String::new(),
    };
    let prices = model.prices().filter(Prices::is_usable);
    match clock.check(&scope) {
        Ok(()) => {}
        Err(StopReason::Deadline) => return Ok(unbegun(StopReason::Deadline)),
        Err(reason) => return Err(Unrecorded(unbegun(reason))),
    }
    let admitted = scope.admit(match prices {
        Some(_) => Purchase::Call,
        None => Purchase::UnpricedCall(model.name().to_owned()),
    });
    unless_cancelled(&scope, admitted)
        .await
        .and_then(|admitted| admitted.map_err(StopReason::Budget))
        .map_err(|reason| Unrecorded(unbegun(reason)))?;

    let listener = Listener {
        scope: &scope,
        attempt,
        text: Mutex::default(),
        received: AtomicUsize::new(0),
    };
    let tools = request.tools;
    let stream = scope.interest() == Interest::Everything && visibility != Visibility::Hidden;
    let request = Request {
        stream,
        deltas: stream.then_some(&listener as &dyn DeltaSink),
        ..request
    };
    let span = trace::turn(model, request.messages, &scope);
    let began = Instant::now();
    let bill = Bill {
        listener: &listener,
        request,
        earlier,
        prices,
        is_paid: false,
        visibility,
    };
    let ended = {
        // Pinned here, so that each layer around it does not hold a copy.
        let turn = pin!(model.turn(request));
        clock.limit(&scope, turn.instrument(span.clone())).await
    };
    let origin = match &ended {
        Ok(Ok(turn)) => turn.origin(),
        Ok(Err(error)) => error.origin(),
        Err(_) => None,
    };
    let spend = bill.pay(&ended, origin);
    let text = std::mem::take(&mut *crate::invocation::lock(&listener.text));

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
    trace::turn_ended(&span, reply.as_ref().copied(), usage, origin, &scope);
    let answered = origin.and_then(|origin| origin.model.as_deref());
    scope.report(|| Progress::Turn {
        model: answered.unwrap_or(model.name()).to_owned(),
        text: match &reply {
            _ if visibility == Visibility::Hidden => String::new(),
            Ok(message) => message.text().to_owned(),
            Err(_) => text.clone(),
        },
        spend: Spend { calls: 1, ..spend },
        elapsed: began.elapsed(),
        failure: reply.err(),
    });
    let reply = match ended {
        // Before the turn is recorded, so that a replay runs the very calls that were run.
        Ok(Ok(Turn { message, usage })) => Ok(Reply::Whole(Turn {
            message: repair_calls(message.without_origin(), tools),
            usage,
        })),
        Ok(Err(error)) => Ok(Reply::Failed { error, text }),
        Err(by @ StopReason::Cancelled) => Err(Unrecorded(Reply::Interrupted { by, text })),
        Err(by) => Ok(Reply::Interrupted { by, text }),
    };
    let message = match &reply {
        Ok(Reply::Whole(turn)) => Some(&turn.message),
        _ => None,
    };
    scope.keep_exchange(visibility.purpose(), (&request, earlier), message);
    reply
}

fn priced(usage: Usage, prices: Option<Prices>) -> Spend {
    let cost = prices.map_or(0.0, |prices| prices.cost(usage));
    Spend {
        input_tokens: usage.input,
        cached_input_tokens: usage.cached_input,
        cache_write_tokens: usage.cache_write,
        output_tokens: usage.output,
        cost,
        ..Spend::default()
    }
}

/// Counts what a request used, even if the turn's future is dropped, as when a run leaves the state.
struct Bill<'a> {
    listener: &'a Listener<'a>,
    request: Request<'a>,
    earlier: &'a [Message],
    prices: Option<Prices>,
    is_paid: bool,
    visibility: Visibility,
}

impl Bill<'_> {
    fn pay(
        mut self,
        ended: &Result<Result<Turn, ModelError>, StopReason>,
        origin: Option<&Origin>,
    ) -> Spend {
        let own_prices = origin.and_then(|origin| origin.prices);
        self.prices = own_prices.filter(Prices::is_usable).or(self.prices);
        let mut spend = match ended {
            Ok(Ok(turn)) => Spend {
                unmetered: u64::from(turn.usage.is_none()),
                ..priced(turn.usage.unwrap_or_default(), self.prices)
            },
            Ok(Err(error)) => match &error.usage {
                Some(usage) => priced(**usage, self.prices),
                None if self.received() > 0 || estimate::may_be_billed(error) => self.estimate(),
                None => Spend::default(),
            },
            Err(_) => self.estimate(),
        };
        if let Some(origin) = origin {
            spend += Spend {
                cost: origin.abandoned_cost.max(0.0),
                ..priced(origin.abandoned, None)
            };
        }
        self.is_paid = true;
        self.listener.scope.add(spend);
        spend
    }

    fn received(&self) -> usize {
        self.listener.received.load(Ordering::Relaxed)
    }

    /// Not counted as unmetered, which would trip a limit for good.
    fn estimate(&self) -> Spend {
        priced(estimate::usage(&self.request, self.received()), self.prices)
    }
}

impl Drop for Bill<'_> {
    fn drop(&mut self) {
        if !self.is_paid {
            self.listener.scope.add(self.estimate());
            (self.listener.scope).keep_exchange(
                self.visibility.purpose(),
                (&self.request, self.earlier),
                None,
            );
            if self.visibility == Visibility::Shown && self.received() > 0 {
                self.listener.scope.report(|| Progress::Void);
            }
        }
    }
}

struct Listener<'a> {
    scope: &'a Invocation,
    attempt: u32,
    /// What has arrived, for the transcript of a turn that does not end.
    text: Mutex<String>,
    /// The bytes of text, reasoning and arguments so far.
    received: AtomicUsize,
}

impl DeltaSink for Listener<'_> {
    fn send(&self, delta: Delta<'_>) -> Option<BoxFuture<'_, ()>> {
        let attempt = self.attempt;
        let (Delta::Text(piece)
        | Delta::Reasoning(piece)
        | Delta::Call {
            arguments: piece, ..
        }) = delta;
        self.received.fetch_add(piece.len(), Ordering::Relaxed);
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
            Delta::Call {
                index,
                id,
                name,
                offset,
                arguments,
            } => self.scope.report(|| Progress::Arguments {
                index,
                id: id.to_owned(),
                name: name.to_owned(),
                offset,
                text: arguments.to_owned(),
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
