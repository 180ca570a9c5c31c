//! Operations on a declared agent's chat, through a service.

use std::convert::Infallible;
use std::sync::atomic::{AtomicUsize, Ordering};

use agent_core::ag_ui::{Access, AgUi};
use agent_core::run::store::{MemoryStore, Store};
use agent_core::run::{Cursor, Service, Update};
use axum::Router;
use axum::body::{Body, to_bytes};
use axum::http::Request;
use bench_agents::assistant::{self, Assistant, AssistantEvent, left_memory, take_turn};
use bench_agents::sqlite;
use bench_work::chat::QUESTION;
use serde_json::{Value, json};
use tower::ServiceExt;

use crate::time;

const ID: &str = "ada/1";
/// Keeps each prompt short, however long the chat.
const COMPACT_AT: u64 = 4000;

/// Takes every turn of a chat, and checks that all of them were kept. Gives the last reply too.
async fn hold(store: impl Store, turns: usize, compact_at: u64) -> (Service<Assistant>, String) {
    let (service, mut reply) = (assistant::service(store), String::new());
    let new = Assistant {
        compact_at,
        ..Assistant::after(0)
    };
    service.start(ID, new.start()).await.unwrap();
    for _ in 0..turns {
        reply = take_turn(&service, ID).await;
    }
    assert_eq!(messages(&service).await, 4 * turns);
    (service, reply)
}

async fn messages(service: &Service<Assistant>) -> usize {
    let chat = service.get(ID).await.unwrap();
    chat.read(|it| it.context().chat.len()).await.unwrap()
}

/// The mock's reply counts the messages that it was sent.
fn sent(reply: &str) -> usize {
    reply.split(' ').next().unwrap().parse().unwrap()
}

pub async fn chat(size: usize) {
    time(|| async {
        let (_, reply) = hold(MemoryStore::default(), size, u64::MAX).await;
        assert_eq!(sent(&reply), 4 * size);
    })
    .await;
}

pub async fn compaction(size: usize) {
    time(|| async {
        let (_, reply) = hold(MemoryStore::default(), size, COMPACT_AT).await;
        assert!(sent(&reply) < 100, "{reply}");
    })
    .await;
}

/// By a new service each time, as after a restart.
pub async fn reload(size: usize) {
    let (store, model) = (sqlite().await, bench_agents::model());
    hold(store.clone(), size, COMPACT_AT).await;
    time(|| async {
        let model = model.clone();
        let service = Service::new(store.clone(), move |_, it| assistant::run(it, &model));
        assert_eq!(messages(&service).await, 4 * size);
    })
    .await;
}

pub async fn follow(size: usize) {
    let (service, _) = hold(MemoryStore::default(), size, COMPACT_AT).await;
    time(|| async {
        let mut updates = service.follow(ID, Cursor::START).await.unwrap();
        for _ in 0..4 * size {
            while !matches!(updates.recv().await.unwrap(), Update::Message { .. }) {}
        }
    })
    .await;
}

async fn endpoint(size: usize) -> (Router, Service<Assistant>) {
    let (service, _) = hold(MemoryStore::default(), size, COMPACT_AT).await;
    let say = |text| AssistantEvent::Say { text };
    let endpoint = AgUi::new(service.clone(), |it| &it.chat, say);
    let router = endpoint.router(async |(), _| Ok::<_, Infallible>(Access::new("ada")));
    (router, service)
}

/// Gives the whole stream of events.
async fn post((router, service): &(Router, Service<Assistant>), messages: Value) -> String {
    let input = json!({ "threadId": "1", "runId": "1", "messages": messages });
    let request = Request::post("/").header("content-type", "application/json");
    let request = request.body(Body::from(input.to_string())).unwrap();
    let response = router.clone().oneshot(request).await.unwrap();
    let events = to_bytes(response.into_body(), usize::MAX).await.unwrap();
    left_memory(service).await;
    let events = String::from_utf8(events.into()).unwrap();
    assert!(
        events
            .trim_end()
            .lines()
            .last()
            .unwrap()
            .contains("success")
    );
    events
}

pub async fn reconnect(size: usize) {
    let (endpoint, last) = (endpoint(size).await, format!("stored-{}", 4 * size - 1));
    time(|| async { assert!(post(&endpoint, json!([])).await.contains(&last)) }).await;
}

pub async fn ag_ui(size: usize) {
    let (endpoint, turns) = (endpoint(size).await, AtomicUsize::new(size));
    time(|| async {
        let turn = turns.fetch_add(1, Ordering::Relaxed);
        let message = json!({ "id": turn.to_string(), "role": "user", "content": QUESTION });
        let events = post(&endpoint, json!([message])).await;
        assert!(events.contains(&format!("stored-{}", 4 * turn + 3)));
    })
    .await;
}
