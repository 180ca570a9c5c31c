//! Moves the user's values between generated code and a [`Snapshot`].

use std::collections::BTreeMap;

use agent_chart::{Chart, Kind, StateId};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::collection::{Omissions, Tail, Tails, omitted};
use super::event::Event;
use super::snapshot::{Snapshot, SnapshotError};
use crate::exact;

/// Writes one of the user's values, if it would read back the same.
pub(super) fn save<T: Saveable>(what: &str, value: &T) -> Result<Value, SnapshotError> {
    exact::round_trip(value).map_err(|why| unsavable(what, &why))
}

/// Writes a part of a `T`, if it would read back as a `T` that holds that part alone.
fn save_part<T: Saveable>(what: &str, part: &impl Serialize) -> Result<Value, SnapshotError> {
    exact::round_trip_with(part, |json| T::deserialize(json)).map_err(|why| unsavable(what, &why))
}

/// Writes an event, if it would be parsed back the same.
pub(super) fn save_event<E: Event + Serialize>(event: &E) -> Result<Value, SnapshotError> {
    exact::round_trip_with(event, |json| E::from_value(json.clone()))
        .map_err(|why| unsavable("the event", &why))
}

fn unsavable(what: &str, why: &serde_json::Error) -> SnapshotError {
    SnapshotError::Unsavable {
        what: what.to_owned(),
        why: why.to_string(),
    }
}

/// Reads one of the user's values.
pub(super) fn load<T: DeserializeOwned>(what: &str, value: &Value) -> Result<T, SnapshotError> {
    serde_path_to_error::deserialize(value).map_err(|why| SnapshotError::unfit(what, why))
}

#[doc(hidden)]
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be saved with the machine",
    label = "needs `Serialize` and `Deserialize`",
    note = "derive both for it; or, if this machine is never saved, put `#[machine(serde = false)]` on its struct"
)]
pub trait Saveable: Serialize + DeserializeOwned {}

#[diagnostic::do_not_recommend]
impl<T: Serialize + DeserializeOwned> Saveable for T {}

/// Saves and loads one type. It has no bounds, so only [`codec`] reports a type that cannot.
#[doc(hidden)]
pub struct Codec<T> {
    save: fn(&str, &T) -> Result<Value, SnapshotError>,
    load: fn(&str, &Value) -> Result<T, SnapshotError>,
}

#[doc(hidden)]
pub fn codec<T: Saveable>() -> Codec<T> {
    Codec { save, load }
}

impl<T> Codec<T> {
    pub fn save(&self, what: &str, value: &T) -> Result<Value, SnapshotError> {
        (self.save)(what, value)
    }

    pub fn load(&self, what: &str, value: &Value) -> Result<T, SnapshotError> {
        (self.load)(what, value)
    }

    /// Reads a field of an object. As in serde, a missing `Option` is `None`.
    pub fn load_field(&self, object: &Value, name: &str) -> Result<T, SnapshotError> {
        let missing = |_| SnapshotError::unfit(name, "it is missing");
        match object.get(name) {
            Some(value) => self.load(name, value),
            None => self.load(name, &Value::Null).map_err(missing),
        }
    }
}

/// Collects what generated code saves.
#[doc(hidden)]
pub struct Saver {
    chart: &'static Chart,
    pub(super) wants_context: bool,
    pub(super) omissions: Omissions,
    pub(super) context: Value,
    pub(super) states: Map<String, Value>,
    pub(super) history: BTreeMap<String, Map<String, Value>>,
}

impl Saver {
    pub(super) fn new(chart: &'static Chart) -> Self {
        Saver {
            chart,
            wants_context: true,
            omissions: Omissions::new(),
            context: Value::Null,
            states: Map::new(),
            history: BTreeMap::new(),
        }
    }

    pub fn context<T: Saveable>(&mut self, context: &T) -> Result<(), SnapshotError> {
        if self.wants_context {
            self.context = save("the context", context)?;
        }
        Ok(())
    }

    /// As [`context`](Self::context), for one that has collections.
    pub(super) fn context_tails<T: Saveable>(&mut self, context: &T) -> Result<(), SnapshotError> {
        if self.omissions.is_empty() {
            return self.context(context);
        }
        self.context = save_part::<T>("the context", &Tails(context, &self.omissions))?;
        Ok(())
    }

    /// As [`put`](Self::put), for a collection.
    pub(super) fn put_tail<T: Saveable>(
        &mut self,
        state: StateId,
        name: &str,
        value: &T,
    ) -> Result<(), SnapshotError> {
        self.data(state)[name] = match omitted(&self.omissions, state, name) {
            Some(count) => save_part::<T>(name, &Tail(value, count))?,
            None => save(name, value)?,
        };
        Ok(())
    }

    /// Notes that `tip` is active, with the states between it and `top`.
    pub fn mark(&mut self, top: StateId, tip: StateId) {
        if tip != top {
            self.mark(top, self.chart.states[tip].parent);
            self.data(tip);
        }
    }

    /// Notes that the regions of `state` are active, if it is parallel, and so on inward.
    pub fn mark_regions(&mut self, state: StateId) {
        if self.chart.states[state].kind == Kind::Parallel {
            for region in self.chart.substates(state) {
                self.data(region);
                self.mark_regions(region);
            }
        }
    }

    fn data(&mut self, state: StateId) -> &mut Value {
        let entry = self.states.entry(&self.chart.states[state].name);
        entry.or_insert_with(|| Map::new().into())
    }

    pub fn put<T>(
        &mut self,
        state: StateId,
        name: &str,
        codec: Codec<T>,
        value: &T,
    ) -> Result<(), SnapshotError> {
        self.data(state)[name] = codec.save(name, value)?;
        Ok(())
    }

    /// Saves what history remembers of `parent`.
    pub fn history(
        &mut self,
        parent: StateId,
        fill: impl FnOnce(&mut Saver) -> Result<(), SnapshotError>,
    ) -> Result<(), SnapshotError> {
        let mut inner = Saver::new(self.chart);
        fill(&mut inner)?;
        let name = self.chart.states[parent].name.clone();
        self.history.insert(name, inner.states);
        Ok(())
    }
}

/// Hands generated code what it restores.
#[doc(hidden)]
pub struct Loader<'a> {
    chart: &'static Chart,
    snapshot: &'a Snapshot,
    states: &'a Map<String, Value>,
    /// The active child of each compound state.
    children: BTreeMap<StateId, StateId>,
}

impl<'a> Loader<'a> {
    /// Checks that `states` can be active together inside `top`. Their parents are implied, so a
    /// state may have been moved into a new one since.
    pub(super) fn new(
        chart: &'static Chart,
        snapshot: &'a Snapshot,
        top: StateId,
        states: &'a Map<String, Value>,
    ) -> Result<Self, SnapshotError> {
        let mut children = BTreeMap::new();
        for name in states.keys() {
            let unfit = |why: String| SnapshotError::unfit(format!("the state {name}"), why);
            let state = chart
                .state_named(name)
                .filter(|&state| chart.contains(top, state))
                .filter(|&state| !chart.states[state].kind.is_history())
                .ok_or_else(|| unfit(format!("{} has no such state", chart.states[top].name)))?;
            for at in chart.lineage(state).take_while(|&at| at != top) {
                let parent = chart.states[at].parent;
                if chart.states[parent].kind == Kind::Compound
                    && let Some(other) = children.insert(parent, at).filter(|&other| other != at)
                {
                    let other = &chart.states[other].name;
                    return Err(unfit(format!("it cannot be active together with {other}")));
                }
            }
        }
        Ok(Loader {
            chart,
            snapshot,
            states,
            children,
        })
    }

    pub fn context<T: DeserializeOwned>(&self) -> Result<T, SnapshotError> {
        load("the context", &self.snapshot.context)
    }

    pub fn child(&self, parent: StateId) -> Result<StateId, SnapshotError> {
        self.children.get(&parent).copied().ok_or_else(|| {
            let what = &self.chart.states[parent].name;
            SnapshotError::unfit(what, "the snapshot names no active state inside it")
        })
    }

    fn data(&self, state: StateId) -> &Value {
        let data = self.states.get(&self.chart.states[state].name);
        data.unwrap_or(&Value::Null)
    }

    pub fn has(&self, state: StateId, name: &str) -> bool {
        self.data(state).get(name).is_some()
    }

    pub fn get<T>(&self, state: StateId, name: &str, codec: Codec<T>) -> Result<T, SnapshotError> {
        codec
            .load_field(self.data(state), name)
            .map_err(|error| match error {
                SnapshotError::Unfit { why, .. } => SnapshotError::unfit(
                    format!("`{name}` of {}", self.chart.states[state].name),
                    why,
                ),
                other => other,
            })
    }

    /// What history remembers of `parent`, if it has been left.
    pub fn history(&self, parent: StateId) -> Result<Option<Loader<'a>>, SnapshotError> {
        let states = self.snapshot.history.get(&self.chart.states[parent].name);
        let loader = states.map(|states| Loader::new(self.chart, self.snapshot, parent, states));
        loader.transpose()
    }
}
