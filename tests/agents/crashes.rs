//! What runs again after a crash or a failed write, and what must not.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::Duration;

use agent_core::invocation::{Answer, Budget};
use agent_core::model::{Prices, Scripted, Turn};
use agent_core::run::store::{MemoryStore, Part, Status, Store};
use agent_core::run::{History, Source};
use agent_core::{Run, machine};
use serde_json::json;

use crate::puppet::settle;
use crate::shop::*;
use crate::spy::Spy;

async fn a_while() {
    tokio::time::sleep(Duration::from_secs(100)).await;
}

#[tokio::test(start_paused = true)]
async fn an_approved_call_that_was_cut_off_is_unknown_and_never_runs_again() {
    let store = MemoryStore::new();
    let till = Till::durable(Backend::taking(5), &store).identified().await;
    till.model.reply(on("cancel", "a")).await;
    till.answer(0, Answer::Approve).await;
    let till = till.restart(&store).await.restart(&store).await;
    a_while().await;
    assert_eq!(
        (till.backend.calls(), till.labels()),
        (vec!["cancel a for ada".into()], vec![])
    );
    assert_eq!(
        till.said().await,
        ["assistant: <cancel>", "tool: unknown_outcome"]
    );
    assert_eq!(till.context().await.doubts, ["a"]);
    let history = History::<Shop>::read(&store, "chat").await.unwrap();
    let last = history.steps().next_back().unwrap();
    assert_eq!(
        (last.source, &last.arms[..]),
        (
            Source::Recovery,
            &["Serving --cancel: Unknown--".to_owned()][..]
        )
    );
    history.verify().unwrap();
}

#[tokio::test(start_paused = true)]
async fn calls_that_are_read_only_or_idempotent_run_again_under_the_same_key() {
    for turn in [on("get_order", "a"), bare("subscribe")] {
        let store = MemoryStore::new();
        let till = Till::durable(Backend::taking(5), &store).identified().await;
        till.model.reply(turn).await;
        let till = till.restart(&store).await;
        a_while().await;
        let (calls, keys) = (till.backend.calls(), till.backend.keys());
        assert_eq!((calls.len(), &calls[0], &keys[0]), (2, &calls[1], &keys[1]));
        assert!(!till.model.asked().await.last().contains("error"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_is_not_made_again_with_values_or_a_guard_that_have_changed() {
    let changes = [
        (
            bare("subscribe"),
            ShopEvent::Rename { name: "bob".into() },
            "tool: unknown_outcome",
        ),
        (
            on("get_order", "a"),
            ShopEvent::Disown { order: "a".into() },
            "tool: refused",
        ),
    ];
    for (turn, change, answer) in changes {
        let store = MemoryStore::new();
        let till = Till::durable(Backend::taking(5), &store).identified().await;
        till.model.reply(turn).await;
        till.send(change).await;
        let till = till.restart(&store).await;
        a_while().await;
        assert_eq!(
            (till.backend.calls().len(), &*till.said().await[1]),
            (1, answer)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_that_waited_for_the_budget_has_not_begun() {
    let store = MemoryStore::new();
    let set_up = |run: Run<Shop>| {
        run.budget(Budget::new().max_cost(0.5))
            .durable(store.clone(), "chat")
    };
    let priced = Prices::per_million(0.0, 0.0);
    let model = Scripted::new([
        Turn::call("find_user", json!({"email": "ada@example.com"})).with_usage(1, 1),
        bare("send_voucher")
            .and_call("send_voucher", "{}")
            .with_usage(1, 1),
    ]);
    let backend = Backend::default();
    let mut run =
        set_up(Run::new(Shop::default().start(), backend.clone()).model(model.with_prices(priced)));
    run.send(say("two vouchers")).await.unwrap();
    assert!(matches!(
        run.await.unwrap_err().error(),
        agent_core::run::Error::Budget(_)
    ));
    assert_eq!(backend.calls(), ["voucher"]);

    let till = Till::durable(backend, &store);
    settle().await;
    assert_eq!(till.said().await[1..], ["tool: sent", "tool: sent"]);
}

#[tokio::test(start_paused = true)]
async fn a_failed_write_loses_no_turn_and_no_result_and_repeats_neither() {
    for is_written in [false, true] {
        let store = Spy::default();
        let fault = if is_written {
            &store.loses_replies
        } else {
            &store.is_full
        };
        let till = Till::durable(Backend::taking(5), &store).identified().await;
        let asked = till.model.asked().await;
        fault.store(true, SeqCst);
        asked.reply(bare("send_voucher")).await;
        assert_eq!(till.backend.calls().len(), usize::from(is_written));
        fault.store(false, SeqCst);
        while till.backend.calls().is_empty() {
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
        fault.store(true, SeqCst);
        tokio::time::sleep(Duration::from_secs(10)).await;
        fault.store(false, SeqCst);
        a_while().await;
        assert_eq!(till.backend.calls(), ["voucher"]);
        assert_eq!(
            till.said().await,
            ["assistant: <send_voucher>", "tool: sent"]
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_chat_that_waits_for_a_person_needs_no_process() {
    let store = MemoryStore::new();
    let status = async || {
        store
            .read("chat", Part::Latest)
            .await
            .unwrap()
            .unwrap()
            .summary
            .status
    };
    let till = Till::durable(Backend::default(), &store).identified().await;
    assert_eq!(status().await, Status::Running);
    till.model.reply(on("cancel", "a")).await;
    assert_eq!(status().await, Status::Waiting);
    till.answer(0, Answer::Approve).await;
    till.model.reply(Turn::text("Done.")).await;
    assert_eq!(status().await, Status::Waiting);
    let till = till.restart(&store).await;
    assert!(till.model.poll().await.is_none());
    assert_eq!(till.said().await.last().unwrap(), "assistant: done.");
}

machine!(
    struct Payout;

    trait PayoutActors {
        async fn pay(&self) -> Result<(), String>;
    }

    #[initial]
    fn Paying() {
        match pay().await {
            Ok(()) => Paid,
            Err(_) => Paying,
            unknown!() => Checking,
        }
    }

    #[terminal]
    fn Paid();

    #[terminal]
    fn Checking();
);

impl PayoutActors for Arc<AtomicU32> {
    async fn pay(&self) -> Result<(), String> {
        self.fetch_add(1, SeqCst);
        tokio::time::sleep(Duration::from_secs(5)).await;
        Ok(())
    }
}

#[tokio::test(start_paused = true)]
async fn an_actor_with_an_unknown_arm_runs_at_most_once() {
    for (lives, end) in [(0, "Paid"), (1, "Checking"), (6, "Paid")] {
        let (store, payments) = (MemoryStore::new(), Arc::new(AtomicU32::new(0)));
        let run = || Run::new(Payout.start(), payments.clone()).durable(store.clone(), "pay");
        if lives > 0 {
            let _ = tokio::time::timeout(Duration::from_secs(lives), run()).await;
        }
        assert_eq!(
            (run().await.unwrap().to_string(), payments.load(SeqCst)),
            (end.into(), 1)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_that_waits_for_the_budget_is_held_back_by_a_message_meanwhile() {
    for (event, calls) in [(ShopEvent::Tick, 2), (say("only one!"), 1)] {
        let turns = [
            Turn::call("find_user", json!({"email": "ada@example.com"})),
            bare("send_voucher").and_call("send_voucher", "{}"),
            Turn::text("Sent."),
        ];
        let model = Scripted::new(turns.map(|it| it.with_usage(1, 1)));
        let (model, backend) = (
            model.with_prices(Prices::per_million(0.0, 0.0)),
            Backend::default(),
        );
        let mut run = Run::new(Shop::default().start(), backend.clone()).model(model);
        run.send(say("two vouchers")).await.unwrap();
        let stopped = run.budget(Budget::new().max_cost(0.5)).await.unwrap_err();
        let mut run = stopped.resume().budget(Budget::new());
        run.send(event).await.unwrap();
        run.await.unwrap();
        assert_eq!(backend.calls().len(), calls);
    }
}
