//! How each piece of a model's work can end. These are stored in journals, as steps' inputs.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::is_default;
use crate::Failure;
use crate::invocation::{Answer, Needs};
use crate::model::Message;

/// What a driver has to say of a turn, a request to the host, or a tool call.
#[doc(hidden)]
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ModelInput {
    Turn(Replied),
    /// In place of a turn: the first lines of the conversation were summarised.
    Summary {
        covers: usize,
        text: String,
    },
    /// The turn could not be taken. It was to answer this many lines.
    Failed {
        seen: usize,
        error: Failure,
    },
    Answer(Answer),
    Ended(Ended),
    /// The call has not begun, and its guard or its `#[state]` values have changed.
    Outdated,
}

/// A turn that was taken.
#[doc(hidden)]
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Replied {
    /// How many lines of the conversation the model was sent.
    pub seen: usize,
    /// The instructions that it was given, unless the conversation had them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub instructions: Option<Message>,
    /// `None` if the server refused the reply, or cut it off.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<Message>,
    /// Why the reply is no answer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub problem: Option<Failure>,
    /// For each call, what is known of its tool if that is in a group. Empty if none is.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub listed: Vec<Option<Listed>>,
}

/// What the driver, which has the `#[tools]` groups, found of one call.
#[doc(hidden)]
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Listed {
    pub group: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub problem: Option<Failure>,
    pub manner: CallPolicy,
}

/// How one call is to be run.
#[doc(hidden)]
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct CallPolicy {
    pub label: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub needs: Option<Needs>,
    #[serde(skip_serializing_if = "is_default")]
    pub read_only: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub idempotent: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub parallel: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub polled: bool,
}

/// How a call ended.
#[doc(hidden)]
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ended {
    Returned(Returned),
    /// The function did not return, as after a timeout. This goes to the model alone.
    Failed(Failure),
}

/// What a tool's function returned.
#[doc(hidden)]
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Returned {
    pub outcome: Result<Value, Failure>,
    /// The error in its own type, for the arms, where that is not a `Failure`.
    #[serde(default, skip_serializing_if = "Option::is_none", with = "present")]
    pub error: Option<Value>,
    /// The result in the tool's own words.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rendered: Option<String>,
}

impl From<Result<Value, Failure>> for Returned {
    fn from(outcome: Result<Value, Failure>) -> Self {
        let (error, rendered) = (None, None);
        Returned {
            outcome,
            error,
            rendered,
        }
    }
}

/// What has arrived of a turn.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Streamed {
    /// As in [`Replied`].
    pub seen: usize,
    pub text: String,
}

/// Keeps `Some(null)`, which is a unit error, apart from `None`.
mod present {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};
    use serde_json::Value;

    pub fn serialize<S: Serializer>(value: &Option<Value>, to: S) -> Result<S::Ok, S::Error> {
        value.serialize(to)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Value>, D::Error> {
        Value::deserialize(from).map(Some)
    }
}
