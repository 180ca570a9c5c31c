//! A reply reaches the client whole, however it connects.

use agent_core::run::store::Filter;
use serde_json::json;
use tokio::time::{sleep, timeout};

use crate::client::{Client, approved};
use crate::shop::{BEAT, Replica, ShopEvent, routes};

const COUNTED: [&str; 2] = [
    "user: echo one two three four",
    "assistant: one two three four",
];

#[tokio::test(start_paused = true)]
async fn a_reply_comes_piece_by_piece() {
    let mut ada = Replica::new().client("ada");
    let reply = ada.say("echo one two three four").await;
    assert_eq!(
        reply.events[0],
        json!({"type": "RUN_STARTED", "threadId": "1", "runId": "r", "protocolVersion": "1.0"})
    );
    assert_eq!(
        reply.all("TEXT_MESSAGE_CONTENT", "delta"),
        ["one ", "two ", "three ", "four"]
    );
    assert_eq!(reply.all("MESSAGES_SNAPSHOT", "type").len(), 1);
    assert_eq!(reply.outcome(), "success");
    assert_eq!(ada.chat(), COUNTED);
}

#[tokio::test(start_paused = true)]
async fn calls_are_streamed_and_a_later_snapshot_has_the_same() {
    let shop = Replica::new();
    let mut ada = shop.client("ada");
    let reply = ada.say("find 7 7").await;
    let calls = reply.all("TOOL_CALL_START", "toolCallId");
    assert!(calls.len() == 2 && calls[0] != calls[1]);
    assert_eq!(reply.all("TOOL_CALL_RESULT", "toolCallId"), calls);
    let mut later = shop.client("ada");
    later.connect().await;
    assert_eq!(later.messages, ada.messages);
}

#[tokio::test(start_paused = true)]
async fn a_client_that_reconnects_mid_reply_to_any_replica_gets_all_of_it() {
    for is_same_replica in [true, false] {
        let shop = Replica::new();
        let (mut ada, twin) = (shop.client("ada"), shop.twin());
        let hung_up = timeout(BEAT.mul_f32(2.5), ada.say("echo one two three four")).await;
        assert!(hung_up.is_err());
        let mut ada = if is_same_replica { &shop } else { &twin }.client("ada");
        let reply = ada.connect().await;
        assert_eq!(
            reply.all("TEXT_MESSAGE_CONTENT", "delta"),
            ["one two three four"]
        );
        assert_eq!(reply.outcome(), "success");
        assert_eq!(ada.chat(), COUNTED);
    }
}

#[tokio::test(start_paused = true)]
async fn a_reply_goes_on_after_its_replica_is_gone() {
    let shop = Replica::new();
    let twin = shop.twin();
    let _ = timeout(
        BEAT.mul_f32(2.5),
        shop.client("ada").say("echo one two three four"),
    )
    .await;
    drop(shop);
    let mut ada = twin.client("ada");
    tokio::select! {
        reply = ada.connect() => assert_eq!(reply.outcome(), "success"),
        failed = twin.service.serve() => panic!("{failed:?}"),
    }
    assert_eq!(ada.chat(), COUNTED);
}

#[tokio::test(start_paused = true)]
async fn a_repeated_request_counts_once_on_any_replica() {
    let shop = Replica::new();
    let mut ada = shop.client("ada");
    ada.write("echo one two three four");
    let (mut meanwhile, mut afterwards) = (ada.clone(), ada.clone());
    meanwhile.routes = routes(shop.twin().endpoint());
    tokio::join!(ada.connect(), meanwhile.connect());
    afterwards.connect().await;
    for client in [ada, meanwhile, afterwards] {
        assert_eq!(client.chat(), COUNTED);
    }
}

#[tokio::test(start_paused = true)]
async fn an_interrupt_is_resumed_through_another_replica_and_only_once() {
    let shop = Replica::new();
    let mut ada = shop.client("ada");
    let asked = ada.say("cancel 7").await;
    ada.routes = routes(shop.twin().endpoint());
    assert_eq!(ada.connect().await.interrupt(0), asked.interrupt(0));
    for _ in 0..2 {
        let reply = ada.resume([approved(asked.interrupt(0))]).await;
        assert_eq!(reply.outcome(), "success");
        assert_eq!(ada.chat().last().unwrap(), "assistant: That is all.");
    }
    // Nor does it approve the next request, though that asks the same.
    ada.say("cancel 7").await;
    let reply = ada.resume([approved(asked.interrupt(0))]).await;
    assert_eq!(reply.outcome(), "interrupt");
    assert_eq!(shop.done(), ["cancel 7"]);
}

#[tokio::test(start_paused = true)]
async fn clients_that_write_at_any_moment_all_end_with_the_stored_conversation() {
    for seed in 0..40 {
        let mut random = fastrand::Rng::with_seed(seed);
        let shop = Replica::new();
        let replicas = [shop.twin(), shop.twin()];
        let visits = (0..4).map(|_| {
            let mut ada = replicas[random.usize(..2)].client("ada");
            let (delay, text) = (
                random.f32() * 4.0,
                ["echo a b c d", "find 7 8"][random.usize(..2)],
            );
            async move {
                sleep(BEAT.mul_f32(delay)).await;
                assert_eq!(ada.say(text).await.outcome(), "success", "seed {seed}");
                ada
            }
        });
        let clients = futures::future::join_all(visits).await;
        let mut fresh = shop.client("ada");
        fresh.connect().await;
        let chat = fresh.chat();
        assert_eq!(chat.iter().filter(|it| it.starts_with("user")).count(), 4);
        for client in clients {
            assert_eq!(client.messages, fresh.messages, "seed {seed}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn the_text_of_a_turn_that_fails_is_taken_back_and_the_chat_goes_on() {
    let mut ada = Replica::new().client("ada");
    let reply = ada.say("fail").await;
    assert_eq!(reply.all("TEXT_MESSAGE_CONTENT", "delta"), ["Half a"]);
    assert_eq!(reply.all("RUN_ERROR", "code"), ["failed"]);
    assert_eq!(ada.chat(), ["user: fail"]);
    assert_eq!(ada.connect().await.all("RUN_ERROR", "code"), ["failed"]);
    assert_eq!(ada.say("echo Yes").await.outcome(), "success");
    assert_eq!(
        ada.chat(),
        ["user: fail", "user: echo Yes", "assistant: Yes"]
    );
    assert_eq!(
        ada.say("overload").await.all("RUN_ERROR", "code"),
        ["unavailable"]
    );
}

#[tokio::test(start_paused = true)]
async fn a_stream_ends_however_its_run_does() {
    for (end, expected) in [
        ("close", r#""type":"success""#),
        ("forget", r#""type":"success""#),
        ("cancel", r#""type":"cancelled""#),
        ("delete", r#""code":"not_found""#),
    ] {
        let shop = Replica::new();
        let mut ada = shop.client("ada");
        let (reply, ()) = tokio::join!(
            timeout(BEAT * 600, ada.say("echo one two three four")),
            async {
                sleep(BEAT.mul_f32(2.5)).await;
                match end {
                    "close" => shop.send("ada/1", ShopEvent::Close).await,
                    "forget" => shop.send("ada/1", ShopEvent::Forget).await,
                    "cancel" => shop
                        .service
                        .get("ada/1")
                        .await
                        .unwrap()
                        .cancel()
                        .await
                        .unwrap(),
                    _ => assert!(shop.service.delete("ada/1").await.unwrap()),
                }
            }
        );
        let last = reply.expect(end).last().to_string();
        assert!(last.contains(expected), "{end}: {last}");
        assert_eq!(ada.chat().is_empty(), end == "forget", "{end}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_finished_run_can_be_read_and_takes_no_message() {
    let shop = Replica::new();
    shop.client("ada").say("echo one two three four").await;
    shop.send("ada/1", ShopEvent::Close).await;
    let mut ada = shop.twin().client("ada");
    assert_eq!(ada.connect().await.outcome(), "success");
    assert_eq!(ada.chat(), COUNTED);
    assert_eq!(ada.say("echo More").await.status, 409);
}

#[tokio::test(start_paused = true)]
async fn state_is_sent_when_it_changes_and_opening_a_page_stores_nothing() {
    let shop = Replica::new();
    let endpoint = shop
        .endpoint()
        .show_state(|it| json!([it.to_string(), it.context().said]));
    let mut ada = Client::new(routes(endpoint), "ada");
    let states = ada.connect().await.all("STATE_SNAPSHOT", "snapshot");
    assert!(states.len() == 1 && states[0][1] == 0, "{states:?}");
    assert_eq!(shop.service.list(Filter::default()).await.unwrap(), []);
    let (reply, ()) = tokio::join!(ada.say("echo one two three four"), async {
        sleep(BEAT * 2).await;
        shop.send("ada/1", ShopEvent::Close).await;
    });
    let states = reply.all("STATE_SNAPSHOT", "snapshot");
    assert!(states.len() == 2 && states[0][1] == 1, "{states:?}");
    assert_eq!(states[1], json!(["Closed", 1]));
}
