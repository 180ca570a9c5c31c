//! The subsets of JSON Schema to which servers can hold a model.

use serde_json::{Map, Value, json};

use super::SchemaError;
use super::portable::{add_note, has_type};

/// What every server takes. Any keyword that is not named in this file is dropped.
const STRUCTURE: [&str; 12] = [
    "$defs",
    "$ref",
    "additionalProperties",
    "anyOf",
    "const",
    "definitions",
    "description",
    "enum",
    "items",
    "properties",
    "required",
    "title",
];

/// Limits on a value. Where a server refuses one, the model reads it in the description.
const LIMITS: [&str; 10] = [
    "exclusiveMaximum",
    "exclusiveMinimum",
    "maxItems",
    "maxLength",
    "maximum",
    "minItems",
    "minLength",
    "minimum",
    "multipleOf",
    "pattern",
];

const FORMATS: [&str; 9] = [
    "date",
    "date-time",
    "duration",
    "email",
    "hostname",
    "ipv4",
    "ipv6",
    "time",
    "uuid",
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

/// What one server's strict mode takes.
#[derive(Clone, Copy)]
pub(super) struct Subset {
    limits: bool,
    optional_fields: bool,
    references: bool,
}

impl Subset {
    pub const OPENAI: Self = Self {
        limits: true,
        optional_fields: false,
        references: true,
    };

    /// Only recursion is left as a reference, and Anthropic refuses recursion.
    #[cfg(feature = "anthropic")]
    pub const ANTHROPIC: Self = Self {
        limits: false,
        optional_fields: true,
        references: false,
    };

    pub fn convert(self, tool: &str, schema: &Value) -> Result<Value, SchemaError> {
        let mut schema = schema.clone();
        let mut path = Vec::new();
        match self.tighten(&mut schema, &mut path) {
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
    fn tighten(self, schema: &mut Value, path: &mut Vec<String>) -> Result<(), &'static str> {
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
        if !self.references && schema.contains_key("$ref") {
            return Err("a recursive type");
        }
        if let Some(choices) = schema.shift_remove("oneOf")
            && schema.insert("anyOf".into(), choices).is_some()
        {
            return Err("`oneOf` beside `anyOf`");
        }
        self.drop_keywords(schema);
        if schema.len() > 1
            && let Some(reference) = schema.shift_remove("$ref")
        {
            schema.insert("anyOf".into(), json!([{"$ref": reference}]));
        }
        if has_type(schema, "array") {
            let items = schema.get_mut("items");
            self.tighten(items.ok_or("a list of values of any type")?, path)?;
        }
        let is_object = has_type(schema, "object");
        if is_object && schema.contains_key("anyOf") {
            return Err("a flattened enum");
        }
        let choices = schema.get_mut("anyOf").and_then(Value::as_array_mut);
        for choice in choices.into_iter().flatten() {
            self.tighten(choice, path)?;
        }
        for key in ["properties", "$defs", "definitions"] {
            let children = schema.get_mut(key).and_then(Value::as_object_mut);
            for (name, child) in children.into_iter().flatten() {
                path.push(name.clone());
                self.tighten(child, path)?;
                path.pop();
            }
        }
        if is_object {
            self.close_object(schema)?;
        }
        Ok(())
    }

    fn drop_keywords(self, schema: &mut Map<String, Value>) {
        let mut in_words = Vec::new();
        schema.retain(|key, value| {
            let is_taken = match key.as_str() {
                "format" => FORMATS.iter().any(|format| value == format),
                key if LIMITS.contains(&key) => self.limits,
                key => return key == "type" || STRUCTURE.contains(&key),
            };
            if !is_taken {
                in_words.push(format!("{key}: {value}"));
            }
            is_taken
        });
        if !in_words.is_empty() {
            add_note(schema, &in_words.join(", "));
        }
    }

    /// Forbids other fields. Where every field must be given, null stands for one that is left out.
    fn close_object(self, schema: &mut Map<String, Value>) -> Result<(), &'static str> {
        if schema
            .get("additionalProperties")
            .is_some_and(|others| others != false)
        {
            return Err("a map");
        }
        let required = schema.get("required").and_then(Value::as_array).cloned();
        let fields = schema.entry("properties").or_insert_with(|| json!({}));
        if !self.optional_fields {
            let mut names = Vec::new();
            for (name, field) in fields.as_object_mut().into_iter().flatten() {
                if !required.iter().flatten().any(|it| it == name) && !allows_null(field) {
                    *field = json!({"anyOf": [field.take(), {"type": "null"}]});
                }
                names.push(name.clone());
            }
            schema.insert("required".into(), names.into());
        }
        schema.insert("additionalProperties".into(), false.into());
        Ok(())
    }
}

fn allows_null(schema: &Value) -> bool {
    let is_typed = schema.as_object().is_some_and(|it| has_type(it, "null"));
    let is_listed = schema["enum"]
        .as_array()
        .is_none_or(|all| all.contains(&Value::Null));
    let choices = schema["anyOf"].as_array();
    (is_typed && is_listed) || choices.is_some_and(|all| all.iter().any(allows_null))
}
