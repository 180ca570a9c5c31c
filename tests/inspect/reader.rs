//! Reads a run back out of its page.

use agent_core::inspect;
use agent_core::machine::Persist;
use agent_core::run::History;
use agent_core::run::store::MemoryStore;
use serde::Serialize;
use serde_json::{Value, json};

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

/// For each model turn in order, its request, and its reply unless a step's input has that.
pub fn exchanges(run: &Value) -> Vec<(Value, Value)> {
    let work = list(&run["steps"]).iter().chain([&run["since"]]);
    let reports = work.flat_map(|it| list(&it["reports"])).map(|it| &it[2]);
    let lists = lists(run);
    let parts = |list: &Value| -> Vec<Value> {
        let numbers = index(list).into_iter().flat_map(|at| &lists[at]);
        numbers.map(|&part| whole(run, part)).collect()
    };
    let read = |it: &Value| {
        let messages = [parts(&it["instructions"]), parts(&it["messages"])].concat();
        let request = json!({
            "messages": messages,
            "tools": parts(&it["tools"]),
            "tool_choice": it["tool_choice"],
            "output": parts(&it["output"]),
        });
        (request, parts(&it["replied"]).pop().unwrap_or_default())
    };
    reports
        .filter(|it| it["type"] == "exchange")
        .map(read)
        .collect()
}

fn index(number: &Value) -> Option<usize> {
    number.as_u64().map(|it| it as usize)
}

/// The numbers of each list's parts.
fn lists(run: &Value) -> Vec<Vec<usize>> {
    let mut lists: Vec<Vec<usize>> = Vec::new();
    for link in list(&run["lists"]) {
        let mut parts = index(&link[0]).map_or(Vec::new(), |at| lists[at].clone());
        match Vec::from_iter(list(&link[1]).iter().filter_map(index))[..] {
            [other, from, to] => parts.extend(&lists[other][from..to]),
            _ => parts.push(index(&link[1]).unwrap()),
        }
        lists.push(parts);
    }
    lists
}

fn whole(run: &Value, number: usize) -> Value {
    let mut part = run["parts"][number].clone();
    if let Some(start) = part.as_object_mut().unwrap().remove("start") {
        let earlier = &run["parts"][index(&start[0]).unwrap()];
        let (all, own) = (
            whole(run, index(&start[0]).unwrap()),
            earlier["text"].as_str().unwrap(),
        );
        let mut units = Vec::from_iter(all["text"].as_str().unwrap().encode_utf16());
        units.truncate(units.len() - own.encode_utf16().count() + index(&start[1]).unwrap());
        let text = String::from_utf16(&units).unwrap() + part["text"].as_str().unwrap_or_default();
        part["text"] = text.into();
    }
    part
}
