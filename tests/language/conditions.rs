//! `cfg` and `cfg_attr` in a declaration, and state data that is not saved.

use std::sync::mpsc::Sender;

use agent_core::{Event, Machine, machine};
use serde_json::json;

machine!(
    #[cfg_attr(test, derive(Debug))]
    pub struct Till;

    #[cfg_attr(test, derive(Debug, PartialEq), serde(rename_all = "snake_case"))]
    pub enum TillEvent {
        #[cfg_attr(test, serde(rename = "PAY"))]
        #[cfg_attr(not(test), host)]
        Pay {
            #[cfg(not(test))]
            /// Its type does not exist.
            absent: Missing<u8, u8>,
            #[cfg_attr(all(test, not(false)), serde(rename = "amount"))]
            cents: u32,
            #[cfg(test)]
            note: String,
        },
        #[cfg_attr(not(test), serde(rename = "NEVER"))]
        CloseUp,
    }

    #[initial]
    fn Open() {
        match event {
            Pay { cents, .. } => Paid {
                cents,
                printer: Some(std::sync::mpsc::channel().0),
            },
        }
    }

    fn Paid(
        cents: u32,
        #[serde(skip)] printer: Option<Sender<u32>>,
        #[cfg_attr(test, serde(skip))]
        #[default(7)]
        tries: u8,
    ) {
        match event {
            Pay { .. } => tries += 1,
            CloseUp => Closed,
        }
    }

    #[terminal]
    fn Closed();
);

fn pay() -> TillEvent {
    TillEvent::Pay {
        cents: 5,
        note: "Tea".into(),
    }
}

#[test]
fn a_condition_gives_an_event_one_name_and_one_set_of_fields_everywhere() {
    assert_eq!(TillEvent::TYPES, ["PAY", "close_up"]);
    let json = json!({"type": "PAY", "amount": 5, "note": "Tea"});
    assert_eq!(pay().to_json().unwrap(), json);
    assert_eq!(TillEvent::from_json(&json.to_string()).unwrap(), pay());
    let tool = &Till.start().tools()[0];
    assert_eq!(
        (tool.name(), &tool.parameters()["required"]),
        ("send_event_PAY", &json!(["amount", "note"]))
    );
}

#[test]
fn skipped_state_data_is_not_saved_and_comes_back_as_its_default() {
    let mut till = Till.start();
    till.send(pay()).unwrap();
    till.send(pay()).unwrap();
    let saved = serde_json::to_string(&till).unwrap();
    assert!(!saved.contains("printer") && !saved.contains("tries"));
    let restored: Machine<Till> = serde_json::from_str(&saved).unwrap();
    assert!(matches!(
        restored.state(),
        TillState::Paid {
            cents: 5,
            printer: None,
            tries: 7
        }
    ));
}
