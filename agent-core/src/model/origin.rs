//! Where a reply came from.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Prices, Usage};

/// What is known of who gave a turn or an error, for bills and traces. It is not stored with either.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Origin {
    /// The model that answered, where the one that was asked passed the request on.
    pub model: Option<String>,
    /// Who serves that model.
    pub provider: Option<String>,
    /// What that model's tokens cost.
    pub prices: Option<Prices>,
    /// Tokens that were paid to models which failed before it.
    pub abandoned: Usage,
    /// What those tokens cost.
    pub abandoned_cost: f64,
    /// The server's host and port.
    pub server: Option<(String, u16)>,
    /// The model's name as the server gives it, often with a version.
    pub response_model: Option<String>,
    /// The server's id for the response.
    pub response_id: Option<String>,
    /// Why the model stopped, in the server's own word.
    pub finish_reason: Option<String>,
}

/// An origin that takes no part in the equality of what carries it, so that a value equals its stored copy.
#[derive(Clone, Default)]
pub(super) struct Attached(pub Option<Arc<Origin>>);

impl PartialEq for Attached {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for Attached {}

impl fmt::Debug for Attached {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("..")
    }
}
