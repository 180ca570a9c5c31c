//! A service's chat does not forget what its model has done, whatever else happens to it.

use std::time::Duration;

use agent_core::Run;
use agent_core::invocation::Answer;
use agent_core::model::{Message, Scripted, Turn};
use agent_core::run::Service;
use agent_core::run::store::MemoryStore;
use serde_json::json;

use crate::shop::*;

/// Its model makes `call` unless the conversation shows that it has, and then gives `ending`.
fn service(store: &MemoryStore, backend: &Backend, call: Turn, ending: Turn) -> Service<Shop> {
    let model = Scripted::from_fn(move |request| {
        let calls = request.messages.iter().flat_map(Message::calls);
        Ok(match calls.count() {
            0 => Turn::call("find_user", json!({"email": "ada@example.com"})),
            1 => call.clone(),
            _ => ending.clone(),
        })
    });
    let backend = backend.clone();
    Service::new(store.clone(), move |_, shop| {
        Run::new(shop, backend.clone()).model(model.clone())
    })
}

async fn seconds(seconds: u64) {
    tokio::time::sleep(Duration::from_secs(seconds)).await;
}

#[tokio::test(start_paused = true)]
async fn a_finished_call_is_not_repeated_after_an_event_a_failure_or_a_read() {
    for ending in [Turn::text("Sent."), Turn::text("")] {
        let backend = Backend::taking(1);
        let shops = service(&MemoryStore::new(), &backend, bare("send_voucher"), ending);
        let chat = shops.start("c", Shop::default().start()).await.unwrap();
        chat.send(say("a voucher")).await.unwrap();
        drop(chat);
        for event in [
            ShopEvent::Tick,
            say("thanks"),
            ShopEvent::Tick,
            say("thanks"),
            ShopEvent::Tick,
        ] {
            seconds(60).await;
            shops.get("c").await.unwrap().read(|_| ()).await.unwrap();
            seconds(60).await;
            shops.get("c").await.unwrap().send(event).await.unwrap();
        }
        seconds(60).await;
        assert_eq!(backend.calls(), ["voucher"]);
    }
}

#[tokio::test(start_paused = true)]
async fn another_event_neither_withdraws_a_request_nor_drops_the_approved_call() {
    let backend = Backend::taking(10);
    let shops = service(
        &MemoryStore::new(),
        &backend,
        on("cancel", "a"),
        Turn::text("Done."),
    );
    let chat = shops.start("c", Shop::default().start()).await.unwrap();
    chat.send(say("cancel a")).await.unwrap();
    chat.idle().await.unwrap();
    let key = chat.requests().remove(0).key;
    chat.send(ShopEvent::Tick).await.unwrap();
    chat.answer(&key, Answer::Approve).await.unwrap();
    seconds(5).await;
    chat.send(ShopEvent::Tick).await.unwrap();
    chat.idle().await.unwrap();
    let cancelled = chat
        .read(|it| it.context().cancelled.clone())
        .await
        .unwrap();
    assert_eq!(
        (cancelled, backend.calls().len(), chat.requests().len()),
        (vec!["a".into()], 1, 0)
    );
}

#[tokio::test(start_paused = true)]
async fn a_reply_in_words_and_its_calls_outlast_a_restart() {
    let (store, backend) = (MemoryStore::new(), Backend::default());
    for (text, length) in [("a voucher", 6), ("thanks", 8)] {
        let shops = service(&store, &backend, bare("send_voucher"), Turn::text("Sent."));
        let chat = shops.start("c", Shop::default().start()).await.unwrap();
        chat.send(say(text)).await.unwrap();
        chat.idle().await.unwrap();
        let chat = chat.read(|it| it.context().chat.clone()).await.unwrap();
        assert_eq!(
            (chat.len(), chat.last().map(Message::text)),
            (length, Some("Sent."))
        );
        seconds(60).await;
    }
    assert_eq!(backend.calls(), ["voucher"]);
}
