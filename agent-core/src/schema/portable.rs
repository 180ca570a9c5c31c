//! Loosens the parts of a schema for which servers refuse a whole request.
//!
//! What is sent accepts all that the original does. Arguments are still checked against the original.

use schemars::Schema;
use schemars::transform::transform_subschemas;
use serde_json::{Map, Value, json};

/// Keywords that OpenAI and Anthropic refuse at the root, other than `allOf`, which can be merged.
const NOT_AT_THE_ROOT: [&str; 5] = ["anyOf", "oneOf", "enum", "const", "not"];

/// How many references are followed for the root's fields. They may loop or fan out.
const MAX_REFERENCES: usize = 256;

pub(super) fn convert(original: &Value) -> Value {
    let mut schema = Schema::try_from(original.clone()).unwrap_or_default();
    let root = schema.ensure_object();
    if NOT_AT_THE_ROOT
        .iter()
        .chain(&["allOf"])
        .any(|key| root.contains_key(*key))
    {
        flatten(root, original);
    }
    spell_out(&mut schema);
    schema.to_value()
}

/// Lists the fields of every alternative, and says in words which go together.
fn flatten(root: &mut Map<String, Value>, original: &Value) {
    let mut references = MAX_REFERENCES;
    let fields = Fields::of(original, original, &mut references);
    root.retain(|key, _| key != "allOf" && !NOT_AT_THE_ROOT.contains(&key.as_str()));
    root.insert("properties".into(), fields.properties.into());
    if !fields.required.is_empty() {
        root.insert("required".into(), fields.required.into());
    }
    for rule in fields.rules {
        add_note(root, &format!("The arguments must also fit {rule}"));
    }
}

/// Adds to a schema's description.
pub(super) fn add_note(schema: &mut Map<String, Value>, note: &str) {
    let description = match schema.get("description").and_then(Value::as_str) {
        Some(own) => format!("{own}\n\n{note}"),
        None => note.into(),
    };
    schema.insert("description".into(), description.into());
}

/// What an object schema and those that it combines say of its fields.
#[derive(Default)]
struct Fields {
    properties: Map<String, Value>,
    required: Vec<Value>,
    /// What the two above cannot say.
    rules: Vec<Value>,
}

impl Fields {
    fn of(schema: &Value, root: &Value, references: &mut usize) -> Self {
        let list = |key: &str| schema[key].as_array().into_iter().flatten();
        let mut fields = Self {
            properties: schema["properties"]
                .as_object()
                .cloned()
                .unwrap_or_default(),
            required: list("required").cloned().collect(),
            rules: Vec::new(),
        };
        let target = referent(schema, root).filter(|_| *references > 0);
        *references -= usize::from(target.is_some());
        for part in list("allOf").chain(target) {
            fields.and(Self::of(part, root, references));
        }
        for key in ["anyOf", "oneOf"] {
            let choices = list(key).map(|choice| Self::of(choice, root, references));
            fields.and(choices.reduce(Self::or).unwrap_or_default().without_rules());
        }
        let rules = NOT_AT_THE_ROOT
            .iter()
            .filter_map(|key| Some(json!({*key: schema.get(key)?})));
        fields.rules.extend(rules);
        fields
    }

    /// An alternative's rules are quoted with the alternative.
    fn without_rules(self) -> Self {
        Self {
            rules: Vec::new(),
            ..self
        }
    }

    fn and(&mut self, other: Self) {
        for (name, theirs) in other.properties {
            match (self.properties.get_mut(&name), theirs) {
                // The first of two rules for a keyword is enough, since this may only loosen.
                (Some(Value::Object(ours)), Value::Object(theirs)) => {
                    for (key, value) in theirs {
                        ours.entry(key).or_insert(value);
                    }
                }
                (_, theirs) => drop(self.properties.insert(name, theirs)),
            }
        }
        for name in other.required {
            if !self.required.contains(&name) {
                self.required.push(name);
            }
        }
        self.rules.extend(other.rules);
    }

    fn or(mut self, other: Self) -> Self {
        for (name, theirs) in other.properties {
            match self.properties.get_mut(&name) {
                Some(ours) => widen(ours, theirs),
                None => drop(self.properties.insert(name, theirs)),
            }
        }
        self.required.retain(|name| other.required.contains(name));
        self
    }
}

/// What a `$ref` within the document points at.
pub(super) fn referent<'a>(schema: &Value, root: &'a Value) -> Option<&'a Value> {
    root.pointer(schema.get("$ref")?.as_str()?.strip_prefix('#')?)
}

/// Makes `ours` accept what `theirs` does as well.
fn widen(ours: &mut Value, theirs: Value) {
    let literals = |schema: &Value| match schema.get("const") {
        Some(only) => Some(vec![only.clone()]),
        None => schema["enum"].as_array().cloned(),
    };
    if *ours == theirs {
        return;
    }
    // The tag of an enum.
    if let (Some(mut all), Some(more)) = (literals(ours), literals(&theirs))
        && ours["type"] == theirs["type"]
    {
        let new: Vec<_> = more.into_iter().filter(|it| !all.contains(it)).collect();
        all.extend(new);
        *ours = match theirs.get("type") {
            Some(kind) => json!({"type": kind, "enum": all}),
            None => json!({"enum": all}),
        };
        return;
    }
    if ours.as_object().is_none_or(|keys| keys.len() != 1) || !ours["anyOf"].is_array() {
        *ours = json!({"anyOf": [ours.take()]});
    }
    if let Value::Array(choices) = &mut ours["anyOf"]
        && !choices.contains(&theirs)
    {
        choices.push(theirs);
    }
}

/// Servers want an object where JSON Schema also takes `true`, a list or nothing.
fn spell_out(schema: &mut Schema) {
    if let Some(keys) = schema.as_object_mut() {
        if let Some(Value::Object(fields)) = keys.get_mut("properties") {
            let anything = fields.values_mut().filter(|field| **field == true);
            anything.for_each(|field| *field = json!({}));
        }
        if has_type(keys, "array") && !keys.get("items").is_some_and(Value::is_object) {
            // How a tuple was written before 2020.
            if let Some(tuple @ Value::Array(_)) = keys.insert("items".into(), json!({})) {
                keys.insert("prefixItems".into(), tuple);
            }
        }
    }
    transform_subschemas(&mut spell_out, schema);
}

pub(super) fn has_type(schema: &Map<String, Value>, wanted: &str) -> bool {
    match schema.get("type") {
        Some(Value::Array(kinds)) => kinds.iter().any(|kind| kind == wanted),
        kind => kind.is_some_and(|kind| kind == wanted),
    }
}
