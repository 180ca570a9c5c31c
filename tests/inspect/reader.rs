//! Reads a run back out of its page.

use agent_core::inspect;
use agent_core::machine::Persist;
use agent_core::run::History;
use agent_core::run::store::MemoryStore;
use serde::Serialize;
use serde_json::Value;

pub async fn page<M: Persist + Serialize>(store: &MemoryStore, id: &str) -> String {
    inspect::page(&History::<M>::read(store, id).await.unwrap())
}

/// The run's data, cut where a browser would cut it.
pub fn run_in(page: &str) -> Value {
    let (_, rest) = page.split_once(r#"type="application/json">"#).unwrap();
    serde_json::from_str(rest.split_once("</script").unwrap().0).unwrap()
}

pub fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// What `part` (`context` or `data`) is after each step.
pub fn values(run: &Value, part: &str) -> impl Iterator<Item = Value> {
    list(&run["steps"])
        .iter()
        .scan(Value::Null, move |value, step| {
            list(&step[part]).iter().for_each(|it| apply(value, it));
            Some(value.clone())
        })
}

fn apply(mut value: &mut Value, change: &Value) {
    let number = |name: &str| change[name].as_u64().unwrap() as usize;
    let mut path = list(&change["path"]);
    let removed = (change["op"] == "remove").then(|| path.split_off_last().unwrap());
    for key in path {
        value = match key.as_str() {
            Some(name) => &mut value[name],
            None => &mut value[key.as_u64().unwrap() as usize],
        };
    }
    match change["op"].as_str().unwrap() {
        "set" => *value = change["value"].clone(),
        "remove" => {
            let name = removed.unwrap().as_str().unwrap();
            value.as_object_mut().unwrap().remove(name).unwrap();
        }
        "splice" => {
            let range = number("at")..number("at") + number("cut");
            let added = list(&change["add"]).to_vec();
            value.as_array_mut().unwrap().splice(range, added);
        }
        "text" => {
            let mut units: Vec<u16> = value.as_str().unwrap().encode_utf16().collect();
            let end = units.len() - number("keep");
            let added = change["add"].as_str().unwrap().encode_utf16();
            units.splice(end - number("cut")..end, added);
            *value = String::from_utf16(&units).unwrap().into();
        }
        other => panic!("no such change: {other}"),
    }
}
