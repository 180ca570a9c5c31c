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
    /// Tokens that models wrote, reasoning included.
    pub output_tokens: u64,
    /// The cost of priced models and of tools, in the currency of the prices.
    pub cost: f64,
    /// Replies whose server did not say how many tokens they took.
    pub unmetered: u64,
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
        self.output_tokens = self.output_tokens.saturating_add(more.output_tokens);
        // JSON has no infinity, and a spend must read back.
        self.cost = (self.cost + more.cost).min(f64::MAX);
        self.unmetered = self.unmetered.saturating_add(more.unmetered);
    }
}

/// Limits on what work may spend. By default there are none.
///
/// A limit is looked at before each model call, so the call that crosses it is the last.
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
        self.cost = Some(cost);
        self
    }

    fn check_cost(&self, spent: &Spend) -> Result<(), Overspent> {
        match self.cost {
            Some(limit) if spent.cost >= limit || limit.is_nan() => Err(Overspent::Cost {
                limit,
                spent: spent.cost,
            }),
            _ => Ok(()),
        }
    }

    fn check(&self, spent: &Spend) -> Result<(), Overspent> {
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
    /// A run's guard against a model that goes round for ever.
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

/// A budget with its running total, for drivers. Clones share one total, so one meter spans a run.
#[derive(Clone, Debug, Default)]
pub struct Meter(Arc<Mutex<Account>>);

#[derive(Debug, Default)]
struct Account {
    budget: Budget,
    spent: Spend,
    call_limit: Option<u64>,
    streak: u64,
}

/// What work is about to spend on.
#[derive(Clone, Copy)]
pub(crate) enum Purchase<'a> {
    /// A request to a model.
    Turn { model: &'a str, priced: bool },
    /// A decision that needs no request.
    Decision,
    /// A tool that has a price.
    Tool,
}

impl Meter {
    /// A meter at zero.
    pub fn new(budget: Budget) -> Self {
        Self(Arc::new(Mutex::new(Account {
            budget,
            ..Account::default()
        })))
    }

    /// Replaces the limits and keeps the total.
    pub fn set_budget(&self, budget: Budget) {
        lock(&self.0).budget = budget;
    }

    /// Limits the [`streak`](Self::streak).
    pub fn set_call_limit(&self, limit: u64) {
        lock(&self.0).call_limit = Some(limit);
    }

    /// The total so far.
    pub fn spent(&self) -> Spend {
        lock(&self.0).spent
    }

    /// The decisions and model calls since the host last acted.
    pub fn streak(&self) -> u64 {
        lock(&self.0).streak
    }

    /// Starts the streak again.
    pub fn host_acted(&self) {
        lock(&self.0).streak = 0;
    }

    /// Carries a total and a streak over from before a resume.
    pub fn restore(&self, spent: Spend, streak: u64) {
        let mut account = lock(&self.0);
        (account.spent, account.streak) = (spent, streak);
    }

    pub(super) fn add(&self, spend: Spend) {
        lock(&self.0).spent += spend;
    }

    /// Checks and counts under one lock, so that calls made side by side cannot pass a limit together.
    pub(super) fn admit(&self, purchase: Purchase<'_>) -> Result<(), Overspent> {
        let account = &mut *lock(&self.0);
        match purchase {
            Purchase::Tool => return account.budget.check_cost(&account.spent),
            Purchase::Turn {
                model,
                priced: false,
            } if account.budget.cost.is_some() => {
                return Err(Overspent::Unpriced {
                    model: model.to_owned(),
                });
            }
            Purchase::Turn { .. } | Purchase::Decision => account.budget.check(&account.spent)?,
        }
        if let Some(limit) = account.call_limit.filter(|limit| account.streak >= *limit) {
            return Err(Overspent::CallLimit { limit });
        }
        account.streak += 1;
        account.spent.calls += 1;
        Ok(())
    }

    /// Takes back a call that another meter then refused.
    pub(super) fn refund(&self) {
        let account = &mut *lock(&self.0);
        account.streak = account.streak.saturating_sub(1);
        account.spent.calls = account.spent.calls.saturating_sub(1);
    }
}
