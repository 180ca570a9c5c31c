//! Runs that wait, stop, crash and are cancelled, and what their pages hold.

use std::time::Duration;

use agent_core::invocation::Answer;
use agent_core::model::{ErrorKind, ModelError, Scripted, Turn};
use agent_core::run::Service;
use agent_core::run::store::MemoryStore;
use agent_core::sqlite::SqliteStore;
use agent_core::{Prompt, Run, inspect, machine, run::History};
use serde_json::{Value, json};

use crate::desk::HOSTILE;
use crate::puppet::settle;
use crate::reader::{list, page, run_in};
use crate::shop::{Backend, Shop, ShopEvent, Till, on, say};

/// A chat with a refused call, a steered turn, a denial, an approval and a crash, which ends waiting for an approval.
pub async fn shop(store: &MemoryStore) -> Till {
    let (backend, later) = (Backend::taking(2), || {
        tokio::time::sleep(Duration::from_secs(3))
    });
    let mut till = Till::durable(backend, store);
    till.send(say("Hello, I am ada@example.com. Where is my order?"))
        .await;
    let find = Turn::call("find_user", json!({"email": "ada@example.com"}));
    for turn in [find, on("get_order", "z"), on("get_order", "a")] {
        till.model.reply(turn.with_usage(412, 18)).await;
        later().await;
    }
    let asked = till.model.asked().await;
    till.send(say("Actually, please cancel it.")).await;
    asked
        .reply(Turn::text("Order a has not shipped yet."))
        .await;
    let cancel = async |till: &Till, order, by, answer| {
        till.model
            .reply(on("cancel", order).with_usage(530, 21))
            .await;
        let key = till.run.requests().remove(0).key;
        till.run.answer_as(by, &key, answer).await.unwrap();
        settle().await;
    };
    cancel(&till, "a", "support-desk", Answer::Approve).await;
    later().await;
    till.model
        .reply(Turn::text("It is cancelled. Is there anything else?"))
        .await;
    till.send(say("Cancel b as well.")).await;
    cancel(
        &till,
        "b",
        HOSTILE,
        Answer::Deny("it is already packed".into()),
    )
    .await;
    cancel(&till, "b", "warehouse", Answer::Approve).await;
    till = till.restart(store).await;
    till.model.reply(Turn::text("")).await;
    till.model
        .reply(Turn::text("I cannot tell whether b was cancelled."))
        .await;
    till.send(say(HOSTILE)).await;
    till.model.reply(on("cancel", "slow")).await;
    till
}

/// A service's chat whose model fails twice. It waits for its second retry.
pub async fn backing_off() -> String {
    let (store, down) = (
        MemoryStore::new(),
        ModelError::new(ErrorKind::Server, "the server is overloaded"),
    );
    let model = Scripted::from_fn(move |_| Err(down.clone()));
    let asked = model.clone();
    let service = Service::new(store.clone(), move |_, machine| {
        Run::new(machine, Backend::default()).model(model.clone())
    });
    let chat = service
        .start("chat", Shop::default().start())
        .await
        .unwrap();
    chat.send(say("Where is my order?")).await.unwrap();
    for _ in 0..6000 {
        tokio::time::sleep(Duration::from_millis(100)).await;
        if asked.requests().len() > 1 {
            break;
        }
    }
    settle().await;
    page::<Shop>(&store, "chat").await
}

machine!(
    struct Claim {}

    enum ClaimEvent {
        /// Files the claim.
        File,
    }

    #[initial]
    fn New() {
        match event {
            File => Filed,
        }
    }

    #[terminal]
    fn Filed();
);

/// A decision that the model answers in words.
pub async fn in_words() -> String {
    let (store, model) = (
        MemoryStore::new(),
        Scripted::new([Turn::text("What was damaged?")]),
    );
    let run = Run::new(Claim {}.start(), ()).decide(model, |_| {
        Some(Prompt::new("I want to claim.").may_decline())
    });
    run.durable(store.clone(), "claim").await.unwrap();
    page::<Claim>(&store, "claim").await
}

/// A run that the first release stored, of a machine that has changed since.
pub async fn format_1() -> String {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("runs.db");
    std::fs::write(&path, include_bytes!("../durable/format-1.db")).unwrap();
    let store = SqliteStore::open(path).await.unwrap();
    inspect::page(&History::<Claim>::read(&store, "claim-1").await.unwrap())
}

fn column(rows: &Value, name: &str) -> Value {
    list(rows).iter().map(|row| row[name].clone()).collect()
}

fn kinds(work: &Value) -> Vec<&str> {
    let reports = list(&work["reports"]).iter();
    reports.filter_map(|it| it[2]["type"].as_str()).collect()
}

#[tokio::test(start_paused = true)]
async fn a_request_has_who_answered_it_and_is_open_only_while_the_run_waits_for_it() {
    for is_cancelled in [false, true] {
        let store = MemoryStore::new();
        let till = shop(&store).await;
        let requests = async || run_in(&page::<Shop>(&store, "chat").await)["requests"].take();
        let waiting = requests().await;
        assert_eq!(
            column(&waiting, "by"),
            json!(["support-desk", HOSTILE, "warehouse", null])
        );
        assert_eq!(
            column(&waiting, "is_open"),
            json!([false, false, false, true])
        );
        match is_cancelled {
            true => till.run.cancel().await.unwrap(),
            false => till.send(ShopEvent::Pause).await,
        }
        assert_eq!(requests().await[3]["is_open"], false);
    }
}

#[tokio::test(start_paused = true)]
async fn each_retry_is_shown_with_its_wait() {
    let run = run_in(&backing_off().await);
    let work = list(&run["steps"]).iter().chain([&run["since"]]);
    let mut kinds = Vec::from_iter(work.flat_map(kinds));
    kinds.retain(|it| !["turn", "exchange"].contains(it));
    assert_eq!(
        kinds,
        ["stopped", "backoff", "retried", "stopped", "backoff"]
    );
}

#[tokio::test]
async fn a_run_of_format_1_has_its_turns_and_its_waiting_request() {
    let run = run_in(&format_1().await);
    let kinds = kinds(&run["since"]);
    assert!(
        kinds.contains(&"turn") && !kinds.contains(&"exchange"),
        "{kinds:?}"
    );
    assert_eq!(list(&run["requests"]).last().unwrap()["is_open"], true);
}
