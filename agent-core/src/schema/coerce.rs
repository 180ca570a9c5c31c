//! Corrects arguments that a schema rules out as they are, and that can mean only one thing.

use serde_json::Value;

use super::portable::referent;

/// How many subschemas are looked at for one value. References may loop or fan out.
const MAX_STEPS: usize = 500;

/// An `f64` keeps this many decimal digits, whatever they are.
const EXACT_DIGITS: usize = 15;

/// A set of JSON's types, with one more for a field that is left out.
type Kinds = u8;
const NULL: Kinds = 1;
const BOOLEAN: Kinds = 1 << 1;
const INTEGER: Kinds = 1 << 2;
const STRING: Kinds = 1 << 3;
const ARRAY: Kinds = 1 << 4;
const OBJECT: Kinds = 1 << 5;
const ABSENT: Kinds = 1 << 6;
/// A number with a decimal point. `"49.00"` for an integer is more likely a sum in another unit than 49.
const DECIMAL: Kinds = 1 << 7;
const ANY: Kinds = Kinds::MAX;

/// What may be corrected.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Corrections {
    /// Null for an optional field that cannot be null, which is how strict mode leaves one out.
    Nulls,
    /// That, and JSON sent inside a string.
    All,
}

/// Returns whether it changed anything.
pub(super) fn apply(schema: &Value, arguments: &mut Value, corrections: Corrections) -> bool {
    let mut walk = Walk {
        schema,
        corrections,
        changed: false,
    };
    walk.visit(arguments, None);
    walk.changed
}

#[derive(Clone, Copy)]
enum Step<'a> {
    Field(&'a str),
    Item(usize),
}

/// The way to a value, last step first.
struct Path<'a>(Step<'a>, Option<&'a Path<'a>>);

struct Walk<'a> {
    schema: &'a Value,
    corrections: Corrections,
    changed: bool,
}

impl Walk<'_> {
    fn visit(&mut self, value: &mut Value, path: Option<&Path<'_>>) {
        if let Value::String(text) = value
            && self.corrections == Corrections::All
            && let Some(meant) = decode(text)
            && self.allowed(path) & (STRING | kind_of(&meant)) == kind_of(&meant)
        {
            *value = meant;
            self.changed = true;
        }
        match value {
            Value::Array(items) => {
                for (at, item) in items.iter_mut().enumerate() {
                    self.visit(item, Some(&Path(Step::Item(at), path)));
                }
            }
            Value::Object(fields) => fields.retain(|name, field| {
                let path = Path(Step::Field(name), path);
                self.visit(field, Some(&path));
                let is_left_out =
                    field.is_null() && self.allowed(Some(&path)) & (NULL | ABSENT) == ABSENT;
                self.changed |= is_left_out;
                !is_left_out
            }),
            _ => {}
        }
    }

    fn allowed(&self, path: Option<&Path<'_>>) -> Kinds {
        let mut steps: Vec<_> = std::iter::successors(path, |path| path.1)
            .map(|path| path.0)
            .collect();
        steps.reverse();
        let mut left = MAX_STEPS;
        kinds_at(self.schema, &steps, self.schema, &mut left).unwrap_or(ANY)
    }
}

/// The value that `text` spells, if reading it loses nothing.
fn decode(text: &str) -> Option<Value> {
    let text = text.trim();
    match text.as_bytes().first()? {
        b'[' | b'{' => super::arguments(text).ok(),
        b'-' | b'0'..=b'9' => {
            let number: serde_json::Number = text.parse().ok()?;
            let digits = text.split(['e', 'E']).next()?.bytes();
            let is_exact = number.is_i64()
                || number.is_u64()
                || (digits.clone().filter(u8::is_ascii_digit).count() <= EXACT_DIGITS
                    && (number.as_f64()?.is_normal() || digits.max() == Some(b'0')));
            is_exact.then_some(number.into())
        }
        _ if text.eq_ignore_ascii_case("true") => Some(true.into()),
        _ if text.eq_ignore_ascii_case("false") => Some(false.into()),
        _ => (text == "null").then_some(Value::Null),
    }
}

fn kind_of(value: &Value) -> Kinds {
    match value {
        Value::Null => NULL,
        Value::Bool(_) => BOOLEAN,
        Value::Number(number) if number.is_f64() => DECIMAL,
        Value::Number(_) => INTEGER,
        Value::String(_) => STRING,
        Value::Array(_) => ARRAY,
        Value::Object(_) => OBJECT,
    }
}

/// What `schema` allows by its own `type`, `enum` and `const`.
fn own_kinds(schema: &Value) -> Kinds {
    let named = |name: &Value| match name.as_str() {
        Some("null") => NULL,
        Some("boolean") => BOOLEAN,
        Some("integer") => INTEGER,
        Some("number") => INTEGER | DECIMAL,
        Some("string") => STRING,
        Some("array") => ARRAY,
        Some("object") => OBJECT,
        _ => ANY,
    };
    let union = |all: &[Value], kind: &dyn Fn(&Value) -> Kinds| {
        all.iter().fold(0, |kinds, one| kinds | kind(one))
    };
    let typed = match &schema["type"] {
        Value::Array(names) => union(names, &named),
        name => named(name),
    };
    let listed = schema["enum"]
        .as_array()
        .map_or(ANY, |all| union(all, &kind_of));
    // OpenAPI's way to allow null, which many servers' schemas keep.
    let nullable = if schema["nullable"] == true { NULL } else { 0 };
    (typed & listed & schema.get("const").map_or(ANY, kind_of)) | nullable
}

/// What `schema` allows at the end of `path`, or `None` if it does not mention that place.
fn kinds_at(schema: &Value, path: &[Step<'_>], root: &Value, left: &mut usize) -> Option<Kinds> {
    let Some(fewer) = left.checked_sub(1) else {
        return Some(ANY);
    };
    *left = fewer;
    let own = own_kinds(schema);
    let mut kinds = match path {
        [] => Some(own | ABSENT),
        [Step::Field(name), rest @ ..] if own & OBJECT != 0 => {
            let child = schema["properties"].get(name).or_else(|| {
                let patterned = schema["patternProperties"].as_object();
                match patterned.map(|all| (all.len(), all.values().next())) {
                    None => schema
                        .get("additionalProperties")
                        .filter(|it| it.is_object()),
                    Some((1, only)) if schema["additionalProperties"] == false => only,
                    Some(_) => Some(&Value::Bool(true)),
                }
            });
            let required = schema["required"].as_array();
            let is_required =
                rest.is_empty() && required.is_some_and(|all| all.iter().any(|it| it == name));
            child
                .and_then(|child| kinds_at(child, rest, root, left))
                .map(|kinds| if is_required { kinds & !ABSENT } else { kinds })
        }
        [Step::Item(at), rest @ ..] if own & ARRAY != 0 => [
            schema["prefixItems"].get(at),
            schema["items"].get(at),
            schema.get("items").filter(|items| items.is_object()),
        ]
        .into_iter()
        .find_map(|child| child)
        .and_then(|child| kinds_at(child, rest, root, left)),
        _ => return None,
    };
    let mut narrow = |more: Option<Kinds>| {
        kinds = more.map(|more| more & kinds.unwrap_or(ANY)).or(kinds);
    };
    let list = |key: &str| schema[key].as_array().into_iter().flatten();
    for part in list("allOf").chain(referent(schema, root)) {
        narrow(kinds_at(part, path, root, left));
    }
    for key in ["anyOf", "oneOf"] {
        let (mut union, mut unmentioned) = (None, 0);
        for choice in list(key) {
            match kinds_at(choice, path, root, left) {
                Some(kinds) => union = Some(kinds | union.unwrap_or(0)),
                None => unmentioned = ABSENT,
            }
        }
        narrow(union.map(|kinds| kinds | unmentioned));
    }
    kinds
}
