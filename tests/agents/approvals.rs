//! Calls that wait for the host.

use std::time::Duration;

use agent_core::invocation::Answer;
use agent_core::model::Turn;
use agent_core::run::Error;
use agent_core::run::store::MemoryStore;
use serde_json::json;

use crate::shop::*;

async fn cancelling(till: Till) -> Till {
    let till = till.identified().await;
    till.model
        .reply(Turn::call("cancel", json!({"order": "a", "user": "eve"})))
        .await;
    till
}

#[tokio::test(start_paused = true)]
async fn a_request_shows_the_arguments_and_the_real_state_values() {
    let till = cancelling(Till::new(Backend::default())).await;
    let request = &till.run.requests()[0];
    assert_eq!(
        (&*request.name, &*request.label),
        ("cancel", "Cancel a for ada")
    );
    assert_eq!(
        request.arguments,
        json!({"order": "a", "user": {"name": "ada", "orders": ["a", "b", "slow"]}})
    );
    till.answer(0, Answer::Approve).await;
    assert_eq!(till.backend.calls(), ["cancel a for ada"]);
    assert_eq!(till.context().await.cancelled, ["a"]);
}

#[tokio::test(start_paused = true)]
async fn arms_that_stay_and_a_restart_neither_withdraw_a_request_nor_drop_its_call() {
    let store = MemoryStore::new();
    let till = cancelling(Till::durable(Backend::taking(5), &store)).await;
    let requests = till.run.requests();
    till.send(ShopEvent::Tick).await;
    till.send(say("thanks")).await;
    let till = till.restart(&store).await;
    assert_eq!(till.run.requests(), requests);
    till.answer(0, Answer::Approve).await;
    till.send(ShopEvent::Tick).await;
    tokio::time::sleep(Duration::from_secs(5)).await;
    till.model.reply(Turn::text("Done.")).await;
    assert_eq!(till.backend.calls(), ["cancel a for ada"]);
    assert_eq!(
        till.said().await,
        [
            "assistant: <cancel>",
            "tool: null",
            "user: thanks",
            "assistant: done."
        ]
    );
}

#[tokio::test(start_paused = true)]
async fn a_change_to_a_state_value_voids_the_request_and_asks_anew() {
    let till = cancelling(Till::new(Backend::default())).await;
    let old = till.run.requests().remove(0);
    till.send(ShopEvent::Rename { name: "bob".into() }).await;
    assert_eq!(till.labels(), ["Cancel a for bob"]);
    let late = till.run.answer(&old.key, Answer::Approve).await;
    assert!(matches!(late, Err(Error::UnknownRequest(_))));
    assert!(till.backend.calls().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_guard_that_stops_holding_withdraws_the_request() {
    let till = cancelling(Till::new(Backend::default())).await;
    till.send(ShopEvent::Disown { order: "a".into() }).await;
    assert_eq!((till.labels(), till.backend.calls()), (vec![], vec![]));
    assert_eq!(till.said().await, ["assistant: <cancel>", "tool: refused"]);
}

#[tokio::test(start_paused = true)]
async fn a_turns_requests_come_together_and_its_calls_run_in_order() {
    let till = Till::new(Backend::default()).identified().await;
    let cancel = |turn: Turn, order| turn.and_call("cancel", json!({ "order": order }));
    till.model
        .reply(cancel(cancel(on("cancel", "a"), "b"), "slow"))
        .await;
    assert_eq!(till.labels().len(), 3);
    till.answer(2, Answer::Approve).await;
    till.answer(1, Answer::Deny("not b".into())).await;
    assert!(till.backend.calls().is_empty());
    till.answer(0, Answer::Approve).await;
    assert_eq!(till.context().await.cancelled, ["a", "slow"]);
    assert_eq!(
        till.said().await[1..],
        ["tool: null", "tool: denied", "tool: null"]
    );
}

#[tokio::test(start_paused = true)]
async fn an_approval_that_waits_for_its_turn_is_void_if_its_values_change_meanwhile() {
    let till = Till::new(Backend::taking(5)).identified().await;
    till.model
        .reply(on("get_order", "a").and_call("cancel", json!({"order": "a"})))
        .await;
    till.answer(0, Answer::Approve).await;
    till.send(ShopEvent::Rename { name: "bob".into() }).await;
    tokio::time::sleep(Duration::from_secs(60)).await;
    assert_eq!(
        (till.backend.calls(), till.labels()),
        (vec!["get a".into()], vec!["Cancel a for bob".into()])
    );
}

#[tokio::test(start_paused = true)]
async fn the_hosts_arguments_must_pass_the_guard_too() {
    for (order, calls) in [("b", vec!["cancel b for ada"]), ("z", vec![])] {
        let till = cancelling(Till::new(Backend::default())).await;
        let mut edited = till.run.requests().remove(0).arguments;
        (edited["order"], edited["user"]["name"]) = (order.into(), "eve".into());
        till.answer(0, Answer::Edit(edited)).await;
        assert_eq!(till.backend.calls(), calls);
        assert_eq!(till.context().await.cancelled, vec![order; calls.len()]);
        let told = format!(r#"[The arguments were changed to {{"order":"{order}"}} before"#);
        assert!(till.model.asked().await.last().starts_with(&told));
    }
}

#[tokio::test(start_paused = true)]
async fn a_result_from_the_host_takes_its_arm_and_runs_nothing() {
    for (result, cancelled) in [(json!(null), vec!["a"]), (json!("not a unit"), vec![])] {
        let till = cancelling(Till::new(Backend::default())).await;
        till.answer(0, Answer::Result(Ok(result))).await;
        assert!(till.backend.calls().is_empty());
        assert_eq!(till.context().await.cancelled, cancelled);
        assert_eq!(
            till.model.asked().await.last().contains("invalid_result"),
            cancelled.is_empty()
        );
    }
}

#[tokio::test(start_paused = true)]
async fn arguments_that_are_no_object_are_not_put_to_the_host() {
    let till = Till::new(Backend::default()).identified().await;
    till.model.reply(Turn::call("cancel", json!(["a"]))).await;
    assert_eq!(till.said().await[1], "tool: invalid_arguments");
}
