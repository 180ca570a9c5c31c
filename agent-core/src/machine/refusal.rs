//! Why a machine did not take an input.

use std::borrow::Cow;
use std::error::Error;
use std::fmt;

use agent_chart::{Arm, Chart, EventId, Kind, StateId, Trigger};
use serde::{Deserialize, Serialize};

use super::definition::Definition;
use super::stepper::SETTLE_LIMIT;
use super::work::WorkId;
use crate::Failure;

/// Why an event cannot be taken now. Its `Display` is written for people and models alike.
#[derive(Clone)]
pub struct Refusal {
    pub(super) chart: fn() -> &'static Chart,
    pub(super) event: u16,
    pub(super) state: u16,
    pub(super) cause: Cause,
    pub(super) reason: Option<Cow<'static, str>>,
}

/// A refusal by names, for a sender in another process.
#[cfg(feature = "run")]
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct SavedRefusal {
    event: String,
    state: String,
    cause: Cause,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
    pub message: String,
}

#[cfg(feature = "run")]
impl Refusal {
    pub(crate) fn save(&self) -> SavedRefusal {
        SavedRefusal {
            event: self.event().to_owned(),
            state: (self.chart)().states[StateId::from(self.state)]
                .name
                .clone(),
            cause: self.cause,
            reason: self.reason().map(str::to_owned),
            message: self.to_string(),
        }
    }

    /// `None` if the chart lacks one of its names.
    pub(crate) fn restore(chart: fn() -> &'static Chart, saved: &SavedRefusal) -> Option<Self> {
        let event = chart()
            .events
            .iter()
            .position(|it| it.type_name == saved.event)?;
        Some(Refusal {
            chart,
            event: event.try_into().ok()?,
            state: chart().state_named(&saved.state)?.try_into().ok()?,
            cause: saved.cause,
            reason: saved.reason.clone().map(Cow::Owned),
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Cause {
    NoArm,
    Guard,
    GuardPanicked,
    /// A quarantine is active, and has no arm for it.
    Quarantined,
    /// Its `Seen` is not the machine's.
    OutOfDate,
    /// It came as JSON without its `Seen`.
    Unseen,
    Poisoned,
}

impl Refusal {
    /// The `"type"` of the event.
    pub fn event(&self) -> &'static str {
        &(self.chart)().events[EventId::from(self.event)].type_name
    }

    /// The text of the `#[reason]` on the arm that refused it.
    pub fn reason(&self) -> Option<&str> {
        self.reason.as_deref()
    }

    /// Whether an active state has an arm for the event, and a guard or pattern refused it.
    pub fn is_by_guard(&self) -> bool {
        matches!(self.cause, Cause::Guard | Cause::GuardPanicked)
    }

    /// Whether the event's [`Seen`](super::Seen) is out of date, so that the person must be shown the
    /// machine again.
    pub fn is_out_of_date(&self) -> bool {
        self.cause == Cause::OutOfDate
    }

    /// What the arms for the event ask for.
    fn conditions(&self, chart: &Chart) -> String {
        let arms = chart.in_sight_of_model(self.state.into());
        let arms = arms.flat_map(|state| &chart.arms[chart.arms_of(state)]);
        conditions(arms.filter(|arm| arm.trigger == Trigger::Event(self.event.into())))
    }
}

/// What `arms` ask for, in their own words.
pub(super) fn conditions<'a>(arms: impl Iterator<Item = &'a Arm>) -> String {
    let conditions = arms.filter_map(|arm| match (&arm.pattern, &arm.guard) {
        (Some(pattern), Some(guard)) => Some(format!("`{pattern} if {guard}`")),
        (Some(only), None) | (None, Some(only)) => Some(format!("`{only}`")),
        (None, None) => None,
    });
    Vec::from_iter(conditions).join(" or ")
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (chart, event) = ((self.chart)(), self.event());
        let at = StateId::from(self.state);
        let state = &chart.states[at];
        let name = &state.name;
        match (self.cause, self.reason()) {
            (Cause::Poisoned, _) => write!(f, "{event} is refused: the machine is poisoned"),
            (Cause::GuardPanicked, _) => write!(f, "{event} is refused: its guard panicked"),
            (Cause::OutOfDate, _) => write!(
                f,
                "{event} is refused: what was seen is out of date, or is of another run; look again"
            ),
            (Cause::Unseen, _) => write!(
                f,
                "{event} is refused: it lacks the `Seen` that says what was approved"
            ),
            (Cause::Quarantined, _) => write!(
                f,
                "{event} is refused: the quarantine {name} does not take it"
            ),
            (Cause::Guard, Some(reason)) => write!(f, "{event} is refused in {name}: {reason}"),
            (Cause::Guard, None) => {
                let conditions = self.conditions(chart);
                write!(f, "{event} is refused in {name}: it needs {conditions}")
            }
            (Cause::NoArm, _) if state.kind == Kind::Terminal && chart.lineage(at).count() == 2 => {
                write!(f, "{event} is refused: the machine has finished in {name}")
            }
            (Cause::NoArm, _) if state.kind == Kind::Parallel => {
                write!(f, "{event} is refused: no active state in {name} takes it")
            }
            (Cause::NoArm, _) => write!(f, "{event} is refused: {name} does not take it"),
        }
    }
}

impl fmt::Debug for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Refusal").field(&self.to_string()).finish()
    }
}

impl Error for Refusal {}

/// What stopped a step half way. The machine takes no more inputs and cannot be saved, unless a
/// durable run has undone the step.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Poison {
    /// An action, or a guard on something other than a sent event, panicked with this message.
    #[error("a step panicked: {0}")]
    Panicked(String),
    /// Eventless arms or raised events went on past [`SETTLE_LIMIT`], and were last in this state.
    #[error(
        "a step had not settled after {SETTLE_LIMIT} moves; look for a loop of eventless arms or raised events around {0}"
    )]
    Unsettled(String),
}

/// Why [`Machine::send`](super::Machine::send) failed.
#[derive(thiserror::Error)]
pub enum TransitionError<E> {
    /// The event was not taken, and nothing changed.
    #[error("{refusal}")]
    Refused {
        /// Why.
        refusal: Refusal,
        /// The event, handed back.
        event: E,
    },
    /// This step or an earlier one did not finish.
    #[error("the machine is poisoned: {0}")]
    Poisoned(Poison),
}

/// Why [`Machine::step`](super::Machine::step) failed.
#[derive(thiserror::Error)]
#[non_exhaustive]
pub enum StepError<M: Definition> {
    /// The event was not taken, and nothing changed.
    #[error("{refusal}")]
    Refused {
        /// Why.
        refusal: Refusal,
        /// The event, handed back.
        event: M::Event,
    },
    /// The machine is not waiting for this result or timer, and nothing changed.
    #[error("the machine is not waiting for that result or timer (visit {0})")]
    Stale(WorkId),
    /// This step or an earlier one did not finish.
    #[error("the machine is poisoned: {0}")]
    Poisoned(Poison),
}

impl<M: Definition> From<TransitionError<M::Event>> for StepError<M> {
    fn from(error: TransitionError<M::Event>) -> Self {
        match error {
            TransitionError::Refused { refusal, event } => StepError::Refused { refusal, event },
            TransitionError::Poisoned(poison) => StepError::Poisoned(poison),
        }
    }
}

// By hand, so that `?` and `unwrap` work on events that are not `Debug`.
impl<E> fmt::Debug for TransitionError<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("TransitionError")
            .field(&self.to_string())
            .finish()
    }
}

impl<M: Definition> fmt::Debug for StepError<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("StepError").field(&self.to_string()).finish()
    }
}

impl<E> From<TransitionError<E>> for Failure {
    fn from(error: TransitionError<E>) -> Self {
        match error {
            TransitionError::Refused { .. } => Failure::new("refused", error),
            TransitionError::Poisoned(_) => Failure::new("poisoned", error),
        }
    }
}
