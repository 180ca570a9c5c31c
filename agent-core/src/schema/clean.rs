//! Brings a schema to the form that servers accept.

use schemars::generate::SchemaSettings;
use schemars::transform::transform_subschemas;
use schemars::{JsonSchema, Schema};
use serde_json::{Map, Value, json};

/// References that fan out grow exponentially when inlined. Past this many they stay references.
const MAX_INLINED: usize = 1_000;
const MAX_REFERENCE_DEPTH: usize = 16;

/// The schema of what `T` deserialises from. Only recursive types keep references.
pub(super) fn schema_of<T: JsonSchema>() -> Value {
    let settings =
        SchemaSettings::draft2020_12().with(|settings| settings.inline_subschemas = true);
    let mut schema = settings.into_generator().into_root_schema_for::<T>();
    // The Rust name of the type means nothing to a model.
    schema.remove("title");
    finish(schema)
}

/// Cleans an object schema that someone else wrote.
pub(super) fn foreign(root: Value) -> Value {
    let mut schema = Schema::try_from(root.clone()).unwrap_or_default();
    let definitions = ["$defs", "definitions"].map(|key| (key, schema.remove(key)));
    let mut inliner = Inliner {
        root: &root,
        open: vec!["#".into()],
        inlined: 0,
        references_remain: false,
    };
    inliner.visit(&mut schema);
    for (key, definitions) in definitions {
        if let Some(definitions) = definitions.filter(|_| inliner.references_remain) {
            schema.insert(key.into(), definitions);
        }
    }
    schema.insert("type".into(), "object".into());
    finish(schema)
}

fn finish(mut schema: Schema) -> Value {
    schema.remove("$schema");
    if schema.get("type").is_some_and(|kind| kind == "object") {
        // OpenAI refuses an object schema without it.
        schema
            .ensure_object()
            .entry("properties")
            .or_insert_with(|| json!({}));
    }
    bound_numbers(&mut schema);
    schema.to_value()
}

struct Inliner<'a> {
    root: &'a Value,
    /// The references being expanded: meeting one again is recursion.
    open: Vec<String>,
    inlined: usize,
    references_remain: bool,
}

impl Inliner<'_> {
    fn visit(&mut self, schema: &mut Schema) {
        transform_subschemas(&mut |child: &mut Schema| self.visit(child), schema);
        let Some(reference) = schema
            .get("$ref")
            .and_then(Value::as_str)
            .map(str::to_owned)
        else {
            return;
        };
        let within_limits = self.inlined < MAX_INLINED && self.open.len() < MAX_REFERENCE_DEPTH;
        let target = reference
            .strip_prefix('#')
            .filter(|_| within_limits && !self.open.contains(&reference))
            .and_then(|pointer| self.root.pointer(pointer))
            .and_then(Value::as_object)
            .filter(|target| can_merge(schema, target));
        let Some(target) = target else {
            self.references_remain = true;
            return;
        };
        let mut target = Schema::from(target.clone());
        self.inlined += 1;
        self.open.push(reference);
        self.visit(&mut target);
        self.open.pop();
        schema.remove("$ref");
        for (key, value) in std::mem::take(target.ensure_object()) {
            schema.ensure_object().entry(key).or_insert(value);
        }
    }
}

/// A keyword on both sides is two constraints, and a merge would lose one of them.
fn can_merge(schema: &Schema, target: &Map<String, Value>) -> bool {
    target.iter().all(|(key, value)| {
        matches!(
            key.as_str(),
            "$ref" | "description" | "title" | "default" | "examples"
        ) || schema.get(key).is_none_or(|own| own == value)
    })
}

/// Replaces number formats, which servers refuse and validators ignore, by the bounds they imply.
fn bound_numbers(schema: &mut Schema) {
    transform_subschemas(&mut bound_numbers, schema);
    if let Some(Value::Object(keys)) = schema.get_mut("patternProperties") {
        // schemars' patterns for a map's integer keys let in `07`, `-0` and any length.
        for (loose, exact) in [
            (r"^\d+$", "^(0|[1-9][0-9]{0,18})$"),
            (r"^-?\d+$", "^(0|-?[1-9][0-9]{0,17})$"),
        ] {
            if let Some(values) = keys.shift_remove(loose) {
                keys.insert(exact.into(), values);
            }
        }
    }
    let (minimum, maximum) = match schema.get("format").and_then(Value::as_str) {
        // A string in an `int64` format is protobuf's way to spell a large number.
        _ if schema.get("type").is_some_and(|kind| kind == "string") => return,
        Some("int8") => (json!(i8::MIN), json!(i8::MAX)),
        Some("int16") => (json!(i16::MIN), json!(i16::MAX)),
        Some("int32") => (json!(i32::MIN), json!(i32::MAX)),
        Some("int") => (json!(isize::MIN), json!(isize::MAX)),
        // A JSON value holds 64 bits at most.
        Some("int64" | "int128") => (json!(i64::MIN), json!(i64::MAX)),
        Some("uint8") => (json!(0), json!(u8::MAX)),
        Some("uint16") => (json!(0), json!(u16::MAX)),
        Some("uint32") => (json!(0), json!(u32::MAX)),
        Some("uint") => (json!(0), json!(usize::MAX)),
        Some("uint64" | "uint128") => (json!(0), json!(u64::MAX)),
        Some("float") => (json!(-3.4e38), json!(3.4e38)),
        Some("double") => {
            schema.remove("format");
            return;
        }
        _ => return,
    };
    schema.remove("format");
    let bound = |schema: &Schema, key| schema.get(key).and_then(Value::as_f64);
    if bound(schema, "minimum").is_none_or(|own| Some(own) < minimum.as_f64()) {
        schema.insert("minimum".into(), minimum);
    }
    if bound(schema, "maximum").is_none_or(|own| Some(own) > maximum.as_f64()) {
        schema.insert("maximum".into(), maximum);
    }
}
