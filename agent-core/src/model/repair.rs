//! Corrects tool calls that can mean only one thing. Everything here is a pure function.

use serde_json::Value;

use super::{MAX_CALLS, Message, ToolCall};
use crate::schema::{self, ToolDefinition};

/// `reply` with its calls as the model meant them. What is right already, or is in doubt, stays as it is.
pub(crate) fn repair_calls(reply: Message, tools: &[ToolDefinition]) -> Message {
    let repairs: Vec<_> = reply
        .calls()
        .iter()
        .map(|call| repair_call(call, tools))
        .collect();
    if repairs.iter().all(Option::is_none) {
        return reply;
    }
    let calls: Vec<_> = std::iter::zip(repairs, reply.calls())
        .flat_map(|(repair, call)| repair.unwrap_or_else(|| vec![call.clone()]))
        .collect();
    match calls.len() <= MAX_CALLS.max(reply.calls().len()) {
        true => reply.with_calls(calls),
        false => reply,
    }
}

/// The call or calls that `call` stands for, or `None` if it is to be left alone.
pub(crate) fn repair_call(call: &ToolCall, tools: &[ToolDefinition]) -> Option<Vec<ToolCall>> {
    let tool = find_tool(&call.name, tools)?;
    let (mut objects, mut changed) = match schema::arguments(&call.arguments) {
        Ok(arguments) => (vec![arguments], false),
        Err(_) => separate(&call.arguments).map_or((Vec::new(), false), |all| (all, true)),
    };
    for arguments in &mut objects {
        changed |= tool.coerce(arguments);
    }
    let named = |arguments: String| ToolCall {
        id: call.id.clone(),
        name: tool.name().into(),
        arguments,
        echo: call.echo.clone(),
    };
    if !changed {
        return (tool.name() != call.name).then(|| vec![named(call.arguments.clone())]);
    }
    let mut calls: Vec<_> = objects.iter().map(|it| named(it.to_string())).collect();
    for (number, later) in calls.iter_mut().enumerate().skip(1) {
        later.id = ToolCall::id_for((&call.id, number));
        later.echo.clear();
    }
    Some(calls)
}

/// The one tool that `name` can mean, whatever its case, and with a namespace before it or a control token after it.
pub(crate) fn find_tool<'a>(name: &str, tools: &'a [ToolDefinition]) -> Option<&'a ToolDefinition> {
    let exact = |name: &str| tools.iter().find(|tool| tool.name() == name);
    exact(name).or_else(|| {
        let bare = name.split(['<', '[']).next()?.trim();
        let bare = ["functions.", "functions/", "default_api.", "default_api:"]
            .iter()
            .find_map(|namespace| bare.strip_prefix(namespace))
            .unwrap_or(bare);
        let mut alike = tools
            .iter()
            .filter(|tool| tool.name().eq_ignore_ascii_case(bare));
        exact(bare).or(alike.next().filter(|_| alike.next().is_none()))
    })
}

/// Whole objects written back to back, as gateways do with several calls of one tool.
fn separate(arguments: &str) -> Option<Vec<Value>> {
    let texts = serde_json::Deserializer::from_str(arguments);
    let mut objects: Vec<Value> = Vec::new();
    for (number, text) in texts
        .into_iter::<&serde_json::value::RawValue>()
        .enumerate()
    {
        let object = schema::arguments(text.ok()?.get()).ok()?;
        let is_empty = object
            .as_object()
            .filter(|_| number < MAX_CALLS)?
            .is_empty();
        // A placeholder, or the whole sent again.
        if is_empty || objects.contains(&object) {
            continue;
        }
        if objects.last().is_some_and(|last| !differ(last, &object)) {
            return None;
        }
        objects.push(object);
    }
    if objects.is_empty() {
        objects.push(serde_json::Map::new().into());
    }
    Some(objects)
}

/// Whether the two disagree on a field. If not, they may be parts or drafts of one call.
fn differ(earlier: &Value, later: &Value) -> bool {
    match (earlier, later) {
        (Value::Object(earlier), Value::Object(later)) => earlier
            .iter()
            .any(|(name, value)| later.get(name).is_some_and(|other| differ(value, other))),
        (Value::Array(earlier), Value::Array(later)) => {
            std::iter::zip(earlier, later).any(|(value, other)| differ(value, other))
        }
        _ => earlier != later,
    }
}
