//! The subset of JSON Schema that OpenAI's strict mode takes.

use serde_json::{Map, Value, json};

use super::SchemaError;

/// Keywords that strict mode refuses, and whose loss lets through nothing that fails to parse.
const DROPPED: [&str; 6] = [
    "default",
    "deprecated",
    "examples",
    "readOnly",
    "uniqueItems",
    "writeOnly",
];

/// Keywords that strict mode refuses, with what a user would call them.
const REFUSED: [(&str, &str); 7] = [
    ("allOf", "`allOf`"),
    ("dependentRequired", "`dependentRequired`"),
    ("if", "`if`"),
    ("not", "`not` (a signed non-zero integer has it)"),
    ("patternProperties", "a map"),
    ("prefixItems", "a tuple"),
    ("propertyNames", "a map"),
];

pub(super) fn convert(tool: &str, schema: &Value) -> Result<Value, SchemaError> {
    let mut schema = schema.clone();
    let mut path = Vec::new();
    match tighten(&mut schema, &mut path) {
        Ok(()) => Ok(schema),
        Err(what) => Err(SchemaError::NotStrict {
            tool: tool.into(),
            path: if path.is_empty() {
                ".".into()
            } else {
                path.join(".")
            },
            what: what.into(),
        }),
    }
}

/// On failure, `path` is left at the field at fault.
fn tighten(schema: &mut Value, path: &mut Vec<String>) -> Result<(), &'static str> {
    let typed = |schema: &&mut Map<String, Value>| {
        ["type", "$ref", "anyOf", "oneOf", "allOf", "enum", "const"]
            .iter()
            .any(|key| schema.contains_key(*key))
    };
    let schema = schema
        .as_object_mut()
        .filter(typed)
        .ok_or("a value of any type")?;
    if let Some((_, what)) = REFUSED.iter().find(|(key, _)| schema.contains_key(*key)) {
        return Err(what);
    }
    schema.retain(|key, _| !DROPPED.contains(&key.as_str()));
    if let Some(choices) = schema.shift_remove("oneOf")
        && schema.insert("anyOf".into(), choices).is_some()
    {
        return Err("`oneOf` beside `anyOf`");
    }
    if schema.len() > 1
        && let Some(reference) = schema.shift_remove("$ref")
    {
        schema.insert("anyOf".into(), json!([{"$ref": reference}]));
    }
    if has_type(schema, "object") {
        close_object(schema)?;
    }
    if has_type(schema, "array") {
        tighten(
            schema
                .get_mut("items")
                .ok_or("a list of values of any type")?,
            path,
        )?;
    }
    for choice in schema
        .get_mut("anyOf")
        .and_then(Value::as_array_mut)
        .into_iter()
        .flatten()
    {
        tighten(choice, path)?;
    }
    for key in ["properties", "$defs", "definitions"] {
        for (name, child) in schema
            .get_mut(key)
            .and_then(Value::as_object_mut)
            .into_iter()
            .flatten()
        {
            path.push(name.clone());
            tighten(child, path)?;
            path.pop();
        }
    }
    Ok(())
}

fn has_type(schema: &Map<String, Value>, wanted: &str) -> bool {
    match schema.get("type") {
        Some(Value::Array(kinds)) => kinds.iter().any(|kind| kind == wanted),
        kind => kind.is_some_and(|kind| kind == wanted),
    }
}

/// Requires every field and forbids others. An `Option` already allows null; a field with a default
/// does not gain it, because null would not parse.
fn close_object(schema: &mut Map<String, Value>) -> Result<(), &'static str> {
    if schema.contains_key("anyOf") {
        return Err("a flattened enum");
    }
    if schema
        .get("additionalProperties")
        .is_some_and(|others| others != false)
    {
        return Err("a map");
    }
    let fields = schema.entry("properties").or_insert_with(|| json!({}));
    let names = fields
        .as_object()
        .into_iter()
        .flat_map(Map::keys)
        .cloned()
        .collect();
    schema.insert("required".into(), names);
    schema.insert("additionalProperties".into(), false.into());
    Ok(())
}
