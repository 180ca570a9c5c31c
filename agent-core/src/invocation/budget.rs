//! Limits on model calls, tokens and money, and what has been spent against them.

use std::ops::AddAssign;
use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};

use super::lock;

/// What some work used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Spend {
    /// Requests to a model, and decisions that needed none.
    pub calls: u64,
    /// Tokens that models read.
    pub input_tokens: u64,
    /// The part of `input_tokens` that came from a server's cache.
    #[serde(skip_serializing_if = "is_zero")]
    pub cached_input_tokens: u64,
    /// The part of `input_tokens` that was written to a server's cache.
    #[serde(skip_serializing_if = "is_zero")]
    pub cache_write_tokens: u64,
    /// Tokens that models wrote, reasoning included.
    pub output_tokens: u64,
    /// The cost of priced models and of tools, in the currency of the prices.
    #[serde(deserialize_with = "float")]
    pub cost: f64,
    /// Replies whose server did not say how many tokens they took.
    pub unmetered: u64,
}

/// Under serde_json's `arbitrary_precision`, a plain `f64` cannot be read inside a tagged or flattened type.
fn float<'de, D: serde::Deserializer<'de>>(from: D) -> Result<f64, D::Error> {
    let number = serde_json::Number::deserialize(from)?;
    (number.as_f64()).ok_or_else(|| serde::de::Error::custom("the number is out of range"))
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

impl Spend {
    /// Input and output tokens together.
    pub fn tokens(&self) -> u64 {
        self.input_tokens.saturating_add(self.output_tokens)
    }
}

impl AddAssign for Spend {
    fn add_assign(&mut self, more: Self) {
        self.calls = self.calls.saturating_add(more.calls);
        self.input_tokens = self.input_tokens.saturating_add(more.input_tokens);
        self.cached_input_tokens =
            (self.cached_input_tokens).saturating_add(more.cached_input_tokens);
        self.cache_write_tokens = (self.cache_write_tokens).saturating_add(more.cache_write_tokens);
        self.output_tokens = self.output_tokens.saturating_add(more.output_tokens);
        // JSON has no infinity, and a spend must read back.
        self.cost = (self.cost + more.cost).min(f64::MAX);
        self.unmetered = self.unmetered.saturating_add(more.unmetered);
    }
}

/// Limits on what work may spend. By default there are none.
///
/// A limit is checked before each model call, so the call that crosses it is the last.
///
/// ```
/// use agent_core::invocation::{Budget, Invocation};
///
/// let budget = Budget::new().max_cost(0.50).max_calls(20);
/// let call = Invocation::new().with_budget(budget);
/// call.charge(0.25);
/// assert_eq!(call.spent().cost, 0.25);
/// ```
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[must_use]
pub struct Budget {
    calls: Option<u64>,
    tokens: Option<u64>,
    cost: Option<f64>,
}

impl Budget {
    /// A budget with no limits.
    pub fn new() -> Self {
        Self::default()
    }

    /// Limits the number of model calls.
    pub fn max_calls(mut self, calls: u64) -> Self {
        self.calls = Some(calls);
        self
    }

    /// Limits input and output tokens together.
    pub fn max_tokens(mut self, tokens: u64) -> Self {
        self.tokens = Some(tokens);
        self
    }

    /// Limits the cost of models and tools together. Each model used then needs its [`prices`](crate::model::Model::prices).
    pub fn max_cost(mut self, cost: f64) -> Self {
        // JSON would read NaN and infinity back as no limit.
        self.cost = Some(if cost.is_nan() {
            0.0
        } else {
            cost.clamp(0.0, f64::MAX)
        });
        self
    }

    fn check_cost(&self, spent: &Spend) -> Result<(), Overspent> {
        match self.cost {
            Some(limit) if spent.cost >= limit => Err(Overspent::Cost {
                limit,
                spent: spent.cost,
            }),
            _ => Ok(()),
        }
    }

    /// Whether work that has `spent` this much may make `purchase`.
    pub(crate) fn allows(&self, purchase: &Purchase, spent: &Spend) -> Result<(), Overspent> {
        match purchase {
            Purchase::Tool => return self.check_cost(spent),
            Purchase::UnpricedCall(model) if self.cost.is_some() => {
                let model = model.clone();
                return Err(Overspent::Unpriced { model });
            }
            Purchase::Call | Purchase::UnpricedCall(_) => {}
        }
        if let Some(limit) = self.calls.filter(|limit| spent.calls >= *limit) {
            return Err(Overspent::Calls { limit });
        }
        if let Some(limit) = self.tokens.filter(|limit| spent.tokens() >= *limit) {
            return Err(Overspent::Tokens {
                limit,
                spent: spent.tokens(),
            });
        }
        if spent.unmetered > 0 && (self.tokens.is_some() || self.cost.is_some()) {
            return Err(Overspent::Unmetered);
        }
        self.check_cost(spent)
    }
}

/// Why a budget allows no more.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
#[allow(missing_docs, reason = "the fields are named in each message")]
pub enum Overspent {
    /// A run's guard against a model that loops forever.
    #[error(
        "{limit} decisions and model calls were made with no host event between; raise the call limit to go on"
    )]
    CallLimit { limit: u64 },
    /// [`Budget::max_calls`] was reached.
    #[error("the budget of {limit} model calls is spent; raise it to go on")]
    Calls { limit: u64 },
    /// [`Budget::max_tokens`] was reached.
    #[error("{spent} tokens were used of a budget of {limit}; raise it to go on")]
    Tokens { limit: u64, spent: u64 },
    /// [`Budget::max_cost`] was reached.
    #[error("{spent} was spent of a budget of {limit}; raise it to go on")]
    Cost { limit: f64, spent: f64 },
    /// There is a cost limit, and no usable price for the model.
    #[error(
        "there is a cost limit but no valid price for the model {model:?}; give the model its prices"
    )]
    Unpriced { model: String },
    /// There is a token or cost limit, and the server does not count tokens.
    #[error(
        "the server reported no usage, so a token or cost limit cannot be kept; limit calls instead"
    )]
    Unmetered,
}

/// What work is about to spend on.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[doc(hidden)]
pub enum Purchase {
    /// A request to a model that has prices, or a decision that needs no request.
    Call,
    /// A request to the model of this name, which has no prices.
    UnpricedCall(String),
    /// A tool that has a price.
    Tool,
}

impl Purchase {
    /// What it counts for as soon as it is allowed.
    pub(crate) fn spend(&self) -> Spend {
        Spend {
            calls: u64::from(!matches!(self, Purchase::Tool)),
            ..Spend::default()
        }
    }
}

/// A budget that work has set itself, with its running total. Clones share one total.
#[derive(Clone, Debug, Default)]
pub(crate) struct Meter(Arc<Mutex<(Budget, Spend)>>);

impl Meter {
    pub fn new(budget: Budget, spent: Spend) -> Self {
        Self(Arc::new(Mutex::new((budget, spent))))
    }

    pub fn spent(&self) -> Spend {
        lock(&self.0).1
    }

    pub(super) fn add(&self, spend: Spend) {
        lock(&self.0).1 += spend;
    }

    /// Checks and counts under one lock, so that calls made side by side cannot pass a limit together.
    pub(super) fn admit(&self, purchase: &Purchase) -> Result<(), Overspent> {
        let (budget, spent) = &mut *lock(&self.0);
        budget.allows(purchase, spent)?;
        *spent += purchase.spend();
        Ok(())
    }

    /// Takes back a purchase that another budget then refused.
    pub(super) fn refund(&self, purchase: &Purchase) {
        let (_, spent) = &mut *lock(&self.0);
        spent.calls = spent.calls.saturating_sub(purchase.spend().calls);
    }
}
