//! Works out what a model is offered, and what is kept from it.

use std::collections::HashSet;
use std::fmt::Write;

use serde_json::Value;

use crate::invocation::Withheld;
use crate::machine::{AsOf, Definition, Event};
use crate::schema::ToolDefinition;

/// The events on offer at one moment.
#[derive(Debug)]
pub(super) struct Menu {
    pub(super) tools: Vec<ToolDefinition>,
    /// The `"type"` of each of `tools`.
    pub(super) types: Vec<&'static str>,
    pub(super) withheld: Vec<Withheld>,
    /// The only events that may be chosen, as JSON, if the host listed them.
    candidates: Option<Vec<Value>>,
}

impl Menu {
    /// An error is a mistake in the prompt.
    pub(super) fn new<M: Definition>(
        machine: AsOf<'_, M>,
        only: Option<&[String]>,
        candidates: Option<&[M::Event]>,
    ) -> Result<Self, String> {
        let known = M::Event::TYPES;
        if let Some(name) = only
            .into_iter()
            .flatten()
            .find(|name| !known.contains(&name.as_str()))
        {
            return Err(format!(
                "there is no event {name:?}; the events are {}",
                known.join(", ")
            ));
        }
        let offer = machine.offer();
        let mut menu = Self {
            tools: Vec::new(),
            types: Vec::new(),
            withheld: Vec::new(),
            candidates: None,
        };
        for refusal in &offer.withheld {
            menu.withhold(refusal.event(), refusal);
        }
        let mut legal = Vec::new();
        for candidate in candidates.into_iter().flatten() {
            let json = candidate
                .to_json()
                .map_err(|error| format!("a candidate has no JSON form: {error}"))?;
            match machine.check(candidate) {
                _ if candidate.is_host() => menu.withhold(json, "only the host may send it"),
                Err(refusal) => menu.withhold(json, refusal),
                Ok(()) => legal.push(json),
            }
        }
        let mut seen = HashSet::new();
        legal.retain(|json| seen.insert(json.clone()));

        // Both lists are in declaration order, so one pass pairs them.
        let mut table = M::Event::tool_table().iter();
        for tool in offer.tools {
            let Some(&(index, _)) = table.find(|(_, listed)| listed.name() == tool.name()) else {
                break;
            };
            let name = known[index];
            let choices: Vec<_> = legal.iter().filter(|json| json["type"] == name).collect();
            if only.is_some_and(|only| !only.iter().any(|allowed| allowed == name)) {
                menu.withhold(name, format!("{name} is not on offer now"));
            } else if candidates.is_some() && choices.is_empty() {
                menu.withhold(name, format!("{name} has no legal candidate"));
            } else {
                menu.types.push(name);
                menu.tools.push(if choices.is_empty() {
                    tool
                } else {
                    narrow(&tool, &choices)?
                });
            }
        }
        legal.retain(|json| menu.types.iter().any(|name| json["type"] == *name));
        menu.candidates = candidates.map(|_| legal);
        Ok(menu)
    }

    fn withhold(&mut self, event: impl ToString, reason: impl ToString) {
        self.withheld.push(Withheld {
            event: event.to_string(),
            reason: reason.to_string(),
        });
    }

    /// Checks that the model was offered `event`, and otherwise says why not.
    pub(super) fn admit<E: Event>(&self, event: &E) -> Result<(), String> {
        let name = event.type_name();
        let json = self.candidates.as_ref().and_then(|_| event.to_json().ok());
        let listed = self
            .candidates
            .as_ref()
            .is_none_or(|all| json.as_ref().is_some_and(|json| all.contains(json)));
        if listed && self.types.contains(&name) {
            return Ok(());
        }
        let json = json.map(|json| json.to_string());
        let reason = |event: &str| {
            self.withheld
                .iter()
                .find(|it| it.event == event)
                .map(|it| it.reason.clone())
        };
        Err(json
            .as_deref()
            .and_then(reason)
            .or_else(|| reason(name))
            .unwrap_or_else(|| format!("{} is not on offer now", json.as_deref().unwrap_or(name))))
    }

    /// The one thing that the model could say, if there is just one.
    pub(super) fn only_choice<E: Event>(&self) -> Option<E> {
        match (self.candidates.as_deref(), self.tools.as_slice()) {
            (Some([candidate]), _) => E::from_value(candidate.clone()).ok(),
            (None, [tool])
                if E::chart()
                    .events
                    .iter()
                    .any(|event| event.type_name == self.types[0] && event.fields.is_empty()) =>
            {
                E::from_tool_call(tool.name(), "{}").ok()
            }
            _ => None,
        }
    }
}

/// Limits each field to the values that it has among `choices`.
fn narrow(tool: &ToolDefinition, choices: &[&Value]) -> Result<ToolDefinition, String> {
    let mut schema = tool.parameters().clone();
    let mut combinations = 1_usize;
    for (name, field) in schema
        .get_mut("properties")
        .and_then(Value::as_object_mut)
        .into_iter()
        .flatten()
    {
        let mut seen = HashSet::new();
        let values: Vec<_> = choices
            .iter()
            .filter_map(|json| json.get(name))
            .filter(|value| seen.insert(*value))
            .cloned()
            .collect();
        if let (Some(field), false) = (field.as_object_mut(), values.is_empty()) {
            combinations = combinations.saturating_mul(values.len());
            field.insert("enum".into(), values.into());
        }
    }
    let mut description = tool.description().to_owned();
    // Servers want an object at the root, so the schema cannot say which values go together.
    if combinations > choices.len() {
        description.push_str("\n\nThe arguments must be exactly one of:");
        for &choice in choices {
            let mut payload = choice.clone();
            payload
                .as_object_mut()
                .map(|fields| fields.shift_remove("type"));
            write!(description, "\n{payload}").ok();
        }
    }
    ToolDefinition::from_schema(tool.name(), description.trim_start(), schema)
        .map_err(|error| error.to_string())
}
