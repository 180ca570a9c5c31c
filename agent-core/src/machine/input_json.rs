//! Inputs as JSON, for journals and for drivers that run actors in another process.

use agent_chart::WaitKind;
use serde_json::{Value, json};

use super::codec::load;
use super::definition::Definition;
use super::event::Event;
use super::snapshot::SnapshotError;
use super::value::Machine;
use super::work::{Input, WorkId};

impl<M: Definition> Input<M> {
    /// `{"event": {"type": ..}}`, `{"visit": 3, "result": ..}`, `{"timer": 4}`, `{"unknown": 3}`, or
    /// for a model's work `{"visit": 5, "model": ..}`.
    pub fn to_json(&self) -> Result<Value, SnapshotError> {
        let (mut json, name, value) = match self {
            Input::Event(event) => (json!({}), "event", event.to_json()?),
            Input::Reply(id, reply) => (json!({ "visit": id }), "result", M::save_reply(reply)?),
            Input::Timer(id) => (json!({}), "timer", id.0.into()),
            Input::Unknown(id) => (json!({}), "unknown", id.0.into()),
            #[cfg(feature = "run")]
            Input::Model(id, input) => (
                json!({ "visit": id }),
                "model",
                super::codec::save("the model's work", input)?,
            ),
        };
        json[name] = value;
        Ok(json)
    }

    /// Reads what [`to_json`](Self::to_json) wrote. `machine` is about to take the input, and
    /// says which actor a result is from.
    pub fn from_json(json: &Value, machine: &Machine<M>) -> Result<Self, SnapshotError> {
        if let Some(event) = json.get("event") {
            let event = M::Event::from_value(event.clone());
            return event
                .map(Input::Event)
                .map_err(|why| SnapshotError::unfit("the event", why));
        }
        if json.get("timer").is_some() {
            return load("the timer", &json["timer"]).map(Input::Timer);
        }
        if let Some(id) = json.get("unknown") {
            return load("the visit", id).map(Input::Unknown);
        }
        let id: WorkId = load("the visit", &json["visit"])?;
        #[cfg(feature = "run")]
        if let Some(input) = json.get("model") {
            return load("the model's work", input).map(|input| Input::Model(id, input));
        }
        let wait = machine.work(id).map(|work| &M::chart().waits[work.wait]);
        match wait.map(|wait| &wait.kind) {
            Some(&WaitKind::Actor(actor)) => {
                M::load_reply(actor, &json["result"]).map(|reply| Input::Reply(id, reply))
            }
            _ => Err(SnapshotError::unfit(
                format!("the result of visit {id}"),
                "the machine is not waiting for it",
            )),
        }
    }
}
