//! Events as JSON and as tools.

use std::collections::BTreeMap;

use agent_core::machine::EventError;
use agent_core::{Event, machine};
use serde_json::{Value, json};

#[derive(Debug, PartialEq, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
struct Line {
    /// How many.
    count: u8,
    price: Option<i64>,
    unit: Unit,
}

#[derive(Debug, PartialEq, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
enum Unit {
    Piece,
    Weight { grams: u16 },
}

machine!(
    struct Shop;

    #[derive(Debug, PartialEq)]
    #[serde(rename_all = "SCREAMING_SNAKE_CASE", rename_all_fields = "camelCase")]
    enum ShopEvent {
        /// Order these.
        ///
        /// Prices are in cents.
        PlaceOrder {
            /// What to order.
            order_lines: Vec<Line>,
            #[serde(default)]
            #[schemars(range(max = 9))]
            rush: u32,
            by_floor: BTreeMap<u64, u64>,
        },
        #[serde(rename = "stop", alias = "halt")]
        Cancel,
        #[host]
        Pay { cents: u64 },
    }

    #[initial]
    #[allow(dead_end)]
    fn Open() {
        match event {
            PlaceOrder { .. } | Cancel | Pay { .. } => {}
        }
    }
);

#[test]
fn an_event_is_json_with_its_type_beside_its_fields() {
    let order = ShopEvent::PlaceOrder {
        order_lines: Vec::new(),
        rush: 1,
        by_floor: [(2, 3)].into(),
    };
    for (event, json) in [
        (
            order,
            json!({"type": "PLACE_ORDER", "orderLines": [], "rush": 1, "byFloor": {"2": 3}}),
        ),
        (ShopEvent::Cancel, json!({"type": "stop"})),
        (
            ShopEvent::Pay { cents: u64::MAX },
            json!({"type": "PAY", "cents": u64::MAX}),
        ),
    ] {
        assert_eq!(event.type_name(), json["type"]);
        assert_eq!(serde_json::to_value(&event).unwrap(), json);
        assert_eq!(event.to_json().unwrap(), json);
        assert_eq!(ShopEvent::from_json(&json.to_string()).unwrap(), event);
        assert_eq!(serde_json::from_value::<ShopEvent>(json).unwrap(), event);
    }
}

#[test]
fn a_type_as_people_type_it_is_the_same_event() {
    for json in [r#"{"type":"halt"}"#, "\u{feff} {\"type\": \" Stop \"}\r\n"] {
        assert_eq!(ShopEvent::from_json(json).unwrap(), ShopEvent::Cancel);
    }
}

#[test]
fn json_that_is_no_event_says_why() {
    for (json, words) in [
        ("stop", "not JSON"),
        ("[]", "names its type"),
        (r#"{"type": 3}"#, "names its type"),
        (r#"{"type": "go"}"#, "the events are PLACE_ORDER, stop, PAY"),
        (r#"{"type": "PAY", "cents": -1}"#, "cents"),
        (&"[".repeat(100_000), "not JSON"),
    ] {
        let error = ShopEvent::from_json(json).unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
    }
}

#[test]
fn no_tool_call_is_a_host_event() {
    for name in ["send_event_PAY", "send_event_pay", "PAY", "", "send_event_"] {
        let parsed = ShopEvent::from_tool_call(name, r#"{"cents": 1}"#);
        assert!(matches!(parsed, Err(EventError::UnknownTool(_))), "{name}");
    }
    let smuggled = ShopEvent::from_tool_call("send_event_stop", r#"{"type": "PAY", "cents": 1}"#);
    assert_eq!(smuggled.unwrap(), ShopEvent::Cancel);
    let names: Vec<String> = Shop
        .start()
        .tools()
        .iter()
        .map(|tool| tool.name().into())
        .collect();
    assert_eq!(names, ["send_event_PLACE_ORDER", "send_event_stop"]);
}

#[test]
fn a_tool_has_the_docs_and_the_nested_types() {
    let tool = serde_json::to_value(&ShopEvent::tools()[0]).unwrap();
    assert_eq!(tool["type"], "function");
    assert_eq!(
        tool["function"]["description"],
        "Order these.\n\nPrices are in cents."
    );
    let fields = &tool["function"]["parameters"]["properties"];
    assert_eq!(fields["orderLines"]["description"], "What to order.");
    assert_eq!(
        fields["orderLines"]["items"]["properties"]["count"]["maximum"],
        255
    );
    assert_eq!(fields["rush"]["maximum"], 9);
    assert!(!tool.to_string().contains("__"), "{tool}");
}

/// Swaps one value somewhere in `json` for an awkward one.
fn mutate(json: &mut Value, rng: &mut fastrand::Rng) {
    let awkward = json!([
        0, 5.0, 5.5, -1, 255, 256, 65536, 1e19, -1e19, 9.223372036854776e18, 1.8446744073709552e19,
        u64::MAX, i64::MIN, null, "Piece", "5", true, [], {}, {"300": 1}, {"07": 1}, {"-1": 1}, {"x": 1},
    ]);
    let deeper = rng.u8(..5) > 0;
    let inner = match json {
        Value::Object(fields) if deeper => rng.choice(fields.values_mut()),
        Value::Array(items) if deeper => rng.choice(items.iter_mut()),
        _ => None,
    };
    match inner {
        Some(inner) => mutate(inner, rng),
        None => *json = rng.choice(awkward.as_array().unwrap()).unwrap().clone(),
    }
}

#[test]
fn what_a_schema_accepts_the_event_parses() {
    let sample = json!({
        "orderLines": [{"count": 1, "price": 2, "unit": {"Weight": {"grams": 3}}}],
        "rush": 4,
        "byFloor": {"5": 6},
    });
    let mut rng = fastrand::Rng::with_seed(7);
    for tool in ShopEvent::tools() {
        assert!(jsonschema::meta::is_valid(tool.parameters()));
        let validator = jsonschema::validator_for(tool.parameters()).unwrap();
        let mut accepted = 0;
        for _ in 0..3000 {
            let mut arguments = sample.clone();
            mutate(&mut arguments, &mut rng);
            if validator.is_valid(&arguments) {
                accepted += 1;
                let parsed = ShopEvent::from_tool_call(tool.name(), &arguments.to_string());
                assert!(parsed.is_ok(), "{arguments}: {parsed:?}");
            }
        }
        assert!((100..3000).contains(&accepted), "{accepted}");
    }
}

#[test]
fn serde_derives_of_the_users_own_are_kept() {
    use serde::{Deserialize, Serialize};
    machine!(
        #[derive(Serialize, Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Own {
            the_count: u8,
        }

        #[derive(Serialize, Deserialize, schemars::JsonSchema)]
        #[serde(tag = "type", rename_all = "kebab-case")]
        enum OwnEvent {
            AddURL { by: u8 },
        }

        #[initial]
        #[allow(dead_end)]
        fn Counting() {
            match event {
                AddURL { by } => ctx.the_count += by,
            }
        }
    );
    let event = OwnEvent::AddURL { by: 2 };
    assert_eq!(event.to_json().unwrap()["type"], event.type_name());
    let mut machine = Own { the_count: 1 }.start();
    machine.send(event).unwrap();
    assert_eq!(machine.snapshot().unwrap().context, json!({"theCount": 3}));
}
