//! The changes in a page give each step's context, and cost no more than they must.

use serde_json::json;

use crate::chat::*;
use crate::reader::{list, page, run_in, values};

async fn assert_exact(case: u64, events: impl Fn() -> Vec<ChatEvent>) {
    let run = run_in(&page::<Chat>(&recorded(events()).await, "chat").await);
    let expected = contexts(events());
    assert_eq!(list(&run["steps"]).len(), expected.len());
    for (step, (shown, expected)) in values(&run, "context").zip(expected).enumerate() {
        assert_eq!(shown, expected, "case {case}, step {step}");
    }
}

#[tokio::test]
async fn the_changes_give_the_context_of_every_step() {
    for seed in 0..12 {
        assert_exact(seed, || random_events(seed)).await;
    }
}

#[tokio::test]
async fn an_arm_that_has_only_ever_appended_is_seen_to_change_the_start() {
    for at in [300, 301, 399] {
        let event = |number| match number == at {
            true => ChatEvent::Say {
                text: CORRECTION.into(),
            },
            false => say(number),
        };
        assert_exact(at as u64, || (0..400).map(event).collect()).await;
    }
}

#[tokio::test]
async fn a_growing_conversation_costs_the_same_for_each_message() {
    let mut costs = Vec::new();
    for length in [800, 4000] {
        let store = recorded((0..length).map(say)).await;
        READ.set(0);
        let run = run_in(&page::<Chat>(&store, "chat").await);
        costs.push((READ.get() / length, run["steps"].to_string().len() / length));
    }
    let [(read, bytes), (later_read, later_bytes)] = costs[..] else {
        unreachable!()
    };
    assert!(
        later_read <= read * 5 / 4,
        "messages read a step: {costs:?}"
    );
    assert!(later_bytes <= bytes * 5 / 4, "bytes a step: {costs:?}");
}

#[tokio::test]
async fn a_sliding_window_stores_only_what_came_and_went() {
    let slide = ChatEvent::Slide { text: "new".into() };
    let store = recorded((0..100).map(say).chain([slide])).await;
    let run = run_in(&page::<Chat>(&store, "chat").await);
    let expected = json!([
        {"path": ["messages"], "op": "splice", "at": 0, "cut": 1, "add": []},
        {"path": ["messages"], "op": "splice", "at": 99, "cut": 0, "add": ["new"]},
    ]);
    assert_eq!(run["steps"][101]["context"], expected);
}
