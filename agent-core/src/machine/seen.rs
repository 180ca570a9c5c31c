//! Ties an approval to what the person was shown.

use std::fmt;
use std::hash::{BuildHasher, Hash, Hasher, RandomState};
use std::str::FromStr;

use agent_chart::Chart;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;
use siphasher::sip::SipHasher13;

use super::codec::Saver;
use super::definition::{Definition, Parts};
use super::value::Machine;
use super::work::Move;
#[cfg(feature = "run")]
use super::{Event, Input};
use crate::Failure;

/// A token for what a machine held when the host read it, like an ETag. A `#[host]` event with a field of this type
/// is refused once that is out of date.
///
/// Take it from [`Machine::seen`] in the same read as what the person is shown. It goes out of date
/// when a state that takes such an event is entered, or one whose `exit` changes data; when the
/// context or any state's data change; and in any other run. What is added to a model's
/// conversation does not count.
///
/// As text, and in JSON, it is one short word that is safe in a URL. It is no secret.
///
/// ```
/// use agent_core::{Seen, machine};
///
/// machine!(
///     struct Expense {}
///
///     enum ExpenseEvent {
///         Amend { to: u32 },
///         #[host]
///         SignOff { seen: Seen },
///     }
///
///     #[initial]
///     fn Waiting(#[default(100)] cents: u32) {
///         match event {
///             Amend { to } => cents = to,
///             SignOff => Paid { cents },
///         }
///     }
///
///     #[terminal]
///     #[only_after(SignOff)]
///     fn Paid(cents: u32);
/// );
///
/// let mut machine = Expense {}.start();
/// let seen = machine.seen();
/// machine.send(ExpenseEvent::Amend { to: 999_999 })?;
/// assert!(machine.check(&ExpenseEvent::SignOff { seen }).unwrap_err().is_out_of_date());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Seen(u64);

impl Seen {
    /// What JSON with no such field gives, as old journals have. No machine's is ever this.
    pub(super) const ABSENT: Seen = Seen(0);
}

impl fmt::Display for Seen {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

impl fmt::Debug for Seen {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Seen({self})")
    }
}

impl FromStr for Seen {
    type Err = Failure;

    fn from_str(text: &str) -> Result<Self, Failure> {
        let digits = Some(text.trim()).filter(|it| it.len() == 16);
        let number = digits.and_then(|it| u64::from_str_radix(it, 16).ok());
        let expected = "a `Seen` is the 16 letters and digits that `machine.seen()` gave";
        (number.map(Seen)).ok_or_else(|| Failure::new("invalid_seen", expected))
    }
}

impl Serialize for Seen {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_some(&self.to_string())
    }
}

impl<'de> Deserialize<'de> for Seen {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let text = Option::<String>::deserialize(from)?;
        text.map_or(Ok(Seen::ABSENT), |it| {
            it.parse()
                .map_err(|error: Failure| D::Error::custom(error.message))
        })
    }
}

impl schemars::JsonSchema for Seen {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Seen".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({ "type": "string" })
    }
}

/// What a machine's [`Seen`] is made from, as a [`Snapshot`](super::Snapshot) keeps it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Revision {
    /// Identifies this run. In halves, which pass unharmed through any JSON store.
    run: [u32; 2],
    /// How many steps have put a `Seen` out of date.
    number: u64,
    /// Whether newer code will take the run's inputs again. That may save the same data in another
    /// form, so they are then left out of a `Seen`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    replayed: bool,
}

impl Revision {
    pub(super) fn of_a_new_run() -> Self {
        Self::of(RandomState::new().hash_one(()))
    }

    fn of(run: u64) -> Self {
        Revision {
            run: [(run >> 32) as u32, run as u32],
            ..Revision::default()
        }
    }
}

/// Follows one step, to see if it puts a [`Seen`] out of date.
#[derive(Clone, Copy, Default)]
pub(super) struct Changes {
    asks_anew: bool,
    /// By what the macro could tell of the code that ran.
    may_change_data: bool,
}

impl Changes {
    pub(super) fn note(&mut self, chart: &Chart, each: Move) {
        let (access, has_data) = match each {
            Move::Take(arm) => {
                self.asks_anew |= chart.checks_seen(arm) && !chart.leaves_own_state(arm);
                (&chart.arms[arm].access, false)
            }
            Move::Enter(at) => {
                // The approval would run this `exit`, whose change nobody has seen yet.
                let changes_on_exit = !chart.states[at].exit.changes.is_empty();
                self.asks_anew |= chart.waits_for_seen(at) || changes_on_exit;
                (&chart.states[at].entry, !chart.states[at].fields.is_empty())
            }
            Move::Exit(at) => (&chart.states[at].exit, !chart.states[at].fields.is_empty()),
        };
        self.may_change_data |= has_data || !access.changes.is_empty();
    }
}

impl<M: Definition> Parts<M> {
    /// The context, and the data of the active and the remembered states, less models' conversations.
    fn data_in_sight(&self) -> Option<Value> {
        let (state, mut saver) = (self.state.as_ref()?, Saver::new(M::chart()));
        let save = || M::save(&self.context, state, &self.memory, &mut saver);
        self.without_conversations(save).ok()?;
        let mut data = vec![saver.context];
        for mut states in [saver.states]
            .into_iter()
            .chain(saver.history.into_values())
        {
            states.retain(|_, data| data.as_object().is_none_or(|it| !it.is_empty()));
            data.extend((!states.is_empty()).then(|| states.into()));
        }
        Some(data.into())
    }

    #[cfg(feature = "run")]
    fn without_conversations<T>(&self, save: impl FnOnce() -> T) -> T {
        let of = |(at, _)| M::conversation(&self.context, self.state.as_ref()?, at);
        let named = M::chart().agents().filter_map(of).map(std::ptr::from_ref);
        crate::conversation::Abridged::Without(named.collect()).during(save)
    }

    #[cfg(not(feature = "run"))]
    fn without_conversations<T>(&self, save: impl FnOnce() -> T) -> T {
        save()
    }
}

/// The same for values that differ only in order, as a `HashSet` does once it has been stored.
fn digest(value: &Value) -> u64 {
    match value {
        Value::Array(items) => hash(items.iter().map(digest).fold(1, u64::wrapping_add)),
        Value::Object(fields) => {
            let each = fields
                .iter()
                .map(|(name, value)| hash((name, digest(value))));
            hash(each.fold(2, u64::wrapping_add))
        }
        plain => hash(plain.to_string()),
    }
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = SipHasher13::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// What a machine was like before a step, as far as a [`Seen`] is concerned.
pub(super) enum Before {
    NotWaiting,
    Data(Option<Value>),
}

impl<M: Definition> Machine<M> {
    /// A token for what the machine holds now, for an approval to carry. See [`Seen`].
    pub fn seen(&self) -> Seen {
        let Revision {
            run,
            number,
            replayed,
        } = self.parts.agenda.revision();
        // The number is enough within one line of steps. The data tell apart copies that have diverged.
        let data = (!replayed).then(|| self.parts.data_in_sight()).flatten();
        let data = data.as_ref().map_or(0, digest);
        Seen(hash((run[0], run[1], number, M::chart().version, data)).max(1))
    }

    /// Makes this a new run, in which no [`Seen`] from before is current. A driver calls it when it
    /// first stores a machine, and for a fork. `is_replayed` says that it resumes by replay.
    #[doc(hidden)]
    pub fn begin_run(&mut self, is_replayed: bool) {
        if const { M::TABLE.seen } {
            *self.parts.agenda.revision_mut() = Revision {
                replayed: is_replayed,
                ..Revision::of_a_new_run()
            };
        }
    }

    /// Tells the run `id` from others, if it was stored before its machine had a [`Seen`].
    #[cfg(feature = "run")]
    pub(crate) fn resume_run(&mut self, id: &str) {
        if const { M::TABLE.seen } && self.parts.agenda.revision().run == [0; 2] {
            self.parts.agenda.revision_mut().run = Revision::of(hash(id)).run;
        }
    }

    /// Gives `input` the current [`Seen`], if it has a field for one. For a replay, since the
    /// approval was checked when it was first taken.
    #[cfg(feature = "run")]
    pub(crate) fn refresh_seen(&self, input: &mut Input<M>) {
        if let Input::Event(event) = input
            && let Some(seen) = event.seen_mut()
        {
            *seen = self.seen();
        }
    }

    pub(super) fn before_step(&self) -> Before {
        match self.any_active(|at| M::chart().waits_for_seen(at)) {
            true => Before::Data(self.parts.data_in_sight()),
            false => Before::NotWaiting,
        }
    }

    pub(super) fn after_step(&mut self, before: Before) {
        let changes = self.parts.agenda.take_changes();
        let has_changed = || match before {
            Before::NotWaiting => false,
            Before::Data(None) => changes.may_change_data,
            Before::Data(data) => {
                (M::TABLE.has_unsaved_data && changes.may_change_data)
                    || data != self.parts.data_in_sight()
            }
        };
        if changes.asks_anew || has_changed() {
            self.parts.agenda.revision_mut().number += 1;
        }
    }
}

#[cfg(feature = "run")]
impl<M: Definition> Input<M> {
    /// Whether it is an event that has a field for a [`Seen`], and was read from JSON without one.
    pub(crate) fn lacks_seen(&self) -> bool {
        matches!(self, Input::Event(event) if event.seen() == Some(&Seen::ABSENT))
    }
}
