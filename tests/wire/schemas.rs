//! Schemas are in the form that servers take, and what they accept parses.

#![allow(dead_code, reason = "the types are here for their schemas")]

use std::collections::BTreeMap;
use std::num::{NonZeroI16, NonZeroU32};

use agent_core::schema::{self, SchemaError, ToolDefinition};
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

#[derive(Debug, Deserialize, JsonSchema)]
struct Order {
    /// What was bought.
    lines: Vec<Line>,
    note: Option<String>,
    #[serde(default)]
    rush: bool,
    payment: Payment,
}

#[derive(Debug, Deserialize, JsonSchema)]
struct Line {
    cents: u8,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(tag = "kind")]
enum Payment {
    Cash,
    Card { number: u32 },
}

#[derive(Deserialize, JsonSchema)]
struct Tree {
    size: u8,
    /// The next one along.
    next: Option<Box<Tree>>,
    children: Vec<Tree>,
}

fn define<T: JsonSchema>() -> ToolDefinition {
    ToolDefinition::new::<T>("tool", "")
}

fn accepts(tool: &ToolDefinition, value: &Value) -> bool {
    jsonschema::validator_for(tool.parameters())
        .unwrap()
        .is_valid(value)
}

fn accepted_values_parse<T: JsonSchema + DeserializeOwned>() {
    let edges = [7, 8, 15, 16, 31, 32, 53, 63, 64, 100]
        .map(|bits| 1_i128 << bits)
        .into_iter()
        .chain([0, 5]);
    let integers = edges.flat_map(|edge| [edge - 1, edge, -edge, -edge - 1]);
    let numbers = integers.flat_map(|integer| {
        [
            format!("{integer}"),
            format!("{integer}.0"),
            format!("{integer}.5"),
        ]
    });
    let others = [
        "1e2", "-0.0", "1e300", "null", "true", "\"\"", "\"é\"", "\"😀\"", "\"ab\"", "[]",
    ]
    .map(String::from);
    let tool = define::<Vec<T>>();
    let validator = jsonschema::validator_for(tool.parameters()).unwrap();
    let values = numbers
        .chain(others)
        .map(|text| schema::arguments(&format!("{{\"value\": [{text}]}}")).unwrap());
    let accepted: Vec<_> = values.filter(|value| validator.is_valid(value)).collect();
    assert!(!accepted.is_empty() && !tool.parameters().to_string().contains("format"));
    for value in accepted {
        assert_eq!(
            tool.parse::<Vec<T>>(&value).err(),
            None,
            "{value} as {}",
            std::any::type_name::<T>()
        );
    }
}

#[test]
fn what_a_schema_accepts_parses() {
    macro_rules! each {
        ($($kind:ty),*) => { $(accepted_values_parse::<$kind>();)* };
    }
    each!(
        u8,
        u16,
        u32,
        u64,
        u128,
        usize,
        i8,
        i16,
        i32,
        i64,
        i128,
        isize,
        f32,
        f64,
        char,
        NonZeroU32,
        NonZeroI16,
        Option<u16>
    );
}

#[test]
fn a_whole_float_is_an_integer_at_any_depth() {
    let order: Order = schema::parse(
        &json!({"lines": [{"cents": 5.0}], "payment": {"kind": "Card", "number": 7.0}}),
    )
    .unwrap();
    assert!(matches!(
        (order.lines[0].cents, order.payment),
        (5, Payment::Card { number: 7 })
    ));
}

#[test]
fn an_error_names_the_field() {
    let error =
        schema::parse::<Order>(&json!({"lines": [{"cents": 1.0}, {"cents": 256}]})).unwrap_err();
    assert_eq!(
        error.to_string(),
        "at `lines[1].cents`: invalid value: integer `256`, expected u8"
    );
}

#[test]
fn no_arguments_fit_a_tool_that_takes_none() {
    assert_eq!(
        define::<()>().parse::<()>(&schema::arguments(" ").unwrap()),
        Ok(())
    );
}

#[test]
fn references_are_inlined() {
    let text = define::<Order>().parameters().to_string();
    assert!(
        !text.contains('$') && text.contains("What was bought."),
        "{text}"
    );
}

#[test]
fn a_recursive_type_is_checked_at_every_depth() {
    let tree = |size| json!({"size": 1, "next": null, "children": [{"size": 1, "children": [], "next": {"size": size, "next": null, "children": []}}]});
    for strict in [false, true] {
        let form = |tool: ToolDefinition| if strict { tool.strict().unwrap() } else { tool };
        let (root, list) = (form(define::<Tree>()), form(define::<Vec<Tree>>()));
        assert!(accepts(&root, &tree(255)) && !accepts(&root, &tree(256)));
        assert!(
            accepts(&list, &json!({"value": [tree(255)]}))
                && !accepts(&list, &json!({"value": [tree(256)]}))
        );
    }
}

#[test]
fn the_strict_form_requires_every_field_and_no_other() {
    let tool = define::<Order>().strict().unwrap();
    let whole = json!({"lines": [], "note": null, "rush": false, "payment": {"kind": "Cash"}});
    assert!(accepts(&tool, &whole) && tool.parse::<Order>(&whole).is_ok());
    assert!(!accepts(
        &tool,
        &json!({"lines": [], "rush": false, "payment": {"kind": "Cash"}})
    ));
    assert!(!accepts(
        &tool,
        &json!({"lines": [{"cents": 1, "more": 1}], "note": null, "rush": false, "payment": {"kind": "Cash"}})
    ));
    assert!(!tool.json().get().contains("oneOf") && tool.json().get().contains("\"strict\":true"));
}

#[test]
fn what_strict_mode_cannot_express_is_named() {
    for (tool, words) in [
        (define::<Vec<BTreeMap<String, u8>>>(), "a map"),
        (define::<(u8, u8)>(), "a tuple"),
        (define::<Value>(), "any type"),
    ] {
        let error = tool.strict().unwrap_err().to_string();
        assert!(
            error.contains(words) && error.contains("at `value`"),
            "{error}"
        );
    }
}

#[test]
fn a_run_time_schema_is_cleaned_and_checked() {
    let given = json!({"$schema": "x", "properties": {"format": {"$ref": "#/definitions/id", "description": "Own."}}, "definitions": {"id": {"type": "integer", "format": "uint8", "description": "Shared."}}});
    let cleaned = json!({"type": "object", "properties": {"format": {"type": "integer", "description": "Own.", "minimum": 0, "maximum": 255}}});
    assert_eq!(
        *ToolDefinition::from_schema("tool", "", given)
            .unwrap()
            .parameters(),
        cleaned
    );
    assert!(matches!(
        ToolDefinition::from_schema("a b", "", json!({})),
        Err(SchemaError::Name { .. })
    ));
    assert!(matches!(
        ToolDefinition::from_schema("a", "", json!({"type": "array"})),
        Err(SchemaError::NotAnObject { .. })
    ));
}

#[test]
fn references_that_fan_out_or_loop_stay_small_and_right() {
    let link = |level: usize| json!({"$ref": format!("#/$defs/d{}", level % 40)});
    let levels: BTreeMap<_, _> = (0..40).map(|level| (format!("d{level}"), json!({"type": "object", "properties": {"a": link(level + 1), "b": link(level + 1)}}))).collect();
    let tool = ToolDefinition::from_schema(
        "tool",
        "",
        json!({"properties": {"a": link(0)}, "$defs": levels}),
    )
    .unwrap();
    assert!(tool.json().get().len() < 200_000);
    let nested = |leaf| (0..50).fold(leaf, |inner, _| json!({"a": inner}));
    assert!(accepts(&tool, &nested(json!({}))) && !accepts(&tool, &nested(json!(1))));
}

#[derive(Debug, Deserialize, JsonSchema)]
struct Checkout {
    order: u32,
    #[serde(flatten)]
    payment: Payment,
}

#[test]
fn a_flattened_enum_is_sent_as_one_list_of_fields_and_still_checked_as_itself() {
    let tool = define::<Checkout>();
    let sent = tool.parameters();
    assert_eq!(sent["required"], json!(["order", "kind"]));
    assert_eq!(sent["properties"]["kind"]["enum"], json!(["Cash", "Card"]));
    assert!(sent.get("oneOf").is_none() && sent["description"].to_string().contains("oneOf"));
    let card = json!({"order": 1, "kind": "Card", "number": 7});
    assert!(accepts(&tool, &card) && tool.parse::<Checkout>(&card).is_ok());
    assert!(
        tool.parse::<Checkout>(&json!({"order": 1, "kind": "Card"}))
            .is_err()
    );
    let cash = json!({"order": 1, "kind": "Cash", "number": null});
    assert!(accepts(&tool.strict().unwrap(), &cash) && tool.parse::<Checkout>(&cash).is_ok());
}

#[tokio::test]
async fn a_run_time_schema_is_loosened_for_servers_and_enforced_as_written() {
    let text = json!({"properties": {"text": {"type": "string"}}, "required": ["text"]});
    let url = json!({"properties": {"url": {"type": "string"}, "text": {"type": "null"}}, "required": ["url"]});
    for (schema, good, bad) in [
        (
            json!({"anyOf": [text, url]}),
            json!({"url": "u", "text": null}),
            json!({}),
        ),
        (
            json!({"oneOf": [{"$ref": "#/$defs/a"}, url], "$defs": {"a": text}}),
            json!({"text": "t"}),
            json!({"text": null}),
        ),
        (
            json!({"allOf": [text, {"anyOf": [{"required": ["a"]}, {"required": ["b"]}]}]}),
            json!({"text": "t", "b": 1}),
            json!({"text": "t"}),
        ),
        (
            json!({"not": {"required": ["a"]}}),
            json!({}),
            json!({"a": 1}),
        ),
    ] {
        let tool = agent_core::Tool::from_schema("tool", "", schema, async |_, _| Ok(())).unwrap();
        let sent = tool.definition().parameters();
        assert!(
            ["anyOf", "oneOf", "allOf", "not"]
                .iter()
                .all(|key| sent.get(key).is_none()),
            "{sent}"
        );
        let call = agent_core::Invocation::new();
        assert!(
            accepts(tool.definition(), &good) && tool.call(&good, &call).await.is_ok(),
            "{sent}"
        );
        assert!(tool.call(&bad, &call).await.is_err(), "{bad}");
    }
}

/// It bites when the tests are built with serde_json's `arbitrary_precision`.
#[test]
fn a_tagged_type_reads_a_float_however_it_is_spelt() {
    #[derive(Deserialize)]
    #[serde(tag = "kind")]
    enum Tip {
        Share { of_bill: f64 },
    }
    for spelling in ["0.50", "5e-1"] {
        let sent = schema::arguments(&format!(r#"{{"kind": "Share", "of_bill": {spelling}}}"#));
        let Tip::Share { of_bill } = schema::parse(&sent.unwrap()).unwrap();
        assert_eq!(of_bill, 0.5);
    }
}

#[test]
fn every_list_says_what_it_holds() {
    let given = json!({"properties": {
        "bare": {"type": ["array", "null"]},
        "inner": {"anyOf": [{"type": "array", "items": {"type": "array", "items": true}}]},
        "pair": {"type": "array", "items": [{"type": "string"}]},
        "free": true,
    }});
    let sent = json!({
        "bare": {"type": ["array", "null"], "items": {}},
        "inner": {"anyOf": [{"type": "array", "items": {"type": "array", "items": {}}}]},
        "pair": {"type": "array", "prefixItems": [{"type": "string"}], "items": {}},
        "free": {},
    });
    let tool = ToolDefinition::from_schema("tool", "", given).unwrap();
    assert_eq!(tool.parameters()["properties"], sent);
    let list = define::<Vec<Value>>();
    assert_eq!(list.parameters()["properties"]["value"]["items"], json!({}));
}

#[test]
fn the_strict_form_lets_null_stand_for_an_optional_field_and_has_no_refused_format() {
    let given = json!({"required": ["link"], "minProperties": 1, "properties": {
        "link": {"type": "string", "format": "uri"},
        "day": {"type": "string", "format": "date"},
        "state": {"enum": ["open", "closed"]},
    }});
    let tool = ToolDefinition::from_schema("tool", "", given)
        .unwrap()
        .strict()
        .unwrap();
    let sent = tool.parameters();
    assert_eq!(
        sent["properties"]["link"],
        json!({"type": "string", "description": "format: \"uri\""})
    );
    assert!(sent.to_string().contains(r#""format":"date""#) && sent.get("minProperties").is_none());
    assert!(accepts(
        &tool,
        &json!({"link": "a", "day": null, "state": null})
    ));
    assert!(!accepts(
        &tool,
        &json!({"link": null, "day": null, "state": null})
    ));

    let unhurried = json!({"lines": [], "note": null, "rush": null, "payment": {"kind": "Cash"}});
    let order = define::<Order>().strict().unwrap();
    assert!(accepts(&order, &unhurried) && !order.parse::<Order>(&unhurried).unwrap().rush);
}

#[test]
fn fields_are_offered_in_the_order_that_they_were_declared() {
    let tool = define::<Order>();
    let names = tool.parameters()["properties"].as_object().unwrap().keys();
    assert!(names.eq(["lines", "note", "rush", "payment"]));
}
