use std::path::Path;
use std::sync::Arc;

use agent_core::model::{Model, Scripted, Turn};
use agent_core::run::store::MemoryStore;
use agent_core::sqlite::SqliteStore;
use axum::Router;
use axum::body::to_bytes;
use axum::http::Request;
use serde_json::{Value, json};
use tower::ServiceExt;

#[allow(dead_code, reason = "its main")]
#[path = "../../examples/service/main.rs"]
pub mod service;

use service::machine::{CLOSE_AFTER, Chat};

const CUSTOMER: &str = "Bearer a-secret-of-one-customer";
/// `sam:staff`
const STAFF: &str = "Basic c2FtOnN0YWZm";

async fn start(file: &Path) -> Router {
    let counts =
        Scripted::from_fn(|request| Ok(Turn::text(format!("Read:{}", request.messages.len()))));
    let store = Arc::new(SqliteStore::open(file).await.unwrap());
    let chats = service::chats(store.clone(), counts.shared());
    service::routes(&chats, store, "staff", Some("hook"))
}

/// A POST if there is a body. Gives the status and the reply.
async fn request(routes: &Router, path: &str, authorization: &str, body: &str) -> String {
    let request = Request::builder()
        .method(if body.is_empty() { "GET" } else { "POST" })
        .uri(path)
        .header("authorization", authorization)
        .header("content-type", "application/json");
    let request = request.body(body.to_owned()).unwrap();
    let response = routes.clone().oneshot(request).await.unwrap();
    let status = response.status().as_u16();
    let reply = to_bytes(response.into_body(), usize::MAX).await.unwrap();
    format!("{status} {}", String::from_utf8_lossy(&reply))
}

async fn say(routes: &Router, text: &str) -> String {
    let messages = json!([{"id": text, "role": "user", "content": text}]);
    let input = json!({"threadId": "1", "runId": "1", "messages": messages});
    request(routes, "/chat", CUSTOMER, &input.to_string()).await
}

async fn only_chat(routes: &Router) -> String {
    let listed = request(routes, "/staff/runs?view=all&limit=9", STAFF, "").await;
    let [run]: [Value; 1] = serde_json::from_str(&listed[4..]).unwrap();
    run["id"].as_str().unwrap().to_owned()
}

#[tokio::test(flavor = "multi_thread")]
async fn the_chat_service_streams_guards_its_webhook_and_carries_on_after_a_restart() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("chats.db");
    let routes = start(&file).await;
    assert!(say(&routes, "Hello").await.contains("Read:2"));
    let news = format!("/news/1/{}", only_chat(&routes).await);
    let forged = request(&routes, &news, "Bearer wrong", "Forged").await;
    assert!(forged.starts_with("401"));
    let taken = request(&routes, &news, "Bearer hook", "Shipped").await;
    assert_eq!(taken, "200 taken");
    let astray = request(&routes, "/news/1/bob", "Bearer hook", "Shipped").await;
    assert!(astray.starts_with("404"));
    // The model passes the news on.
    assert!(say(&routes, "Hello").await.contains("Read:6"));
    drop(routes);

    let routes = start(&file).await;
    let repeated = request(&routes, &news, "Bearer hook", "Shipped").await;
    assert_eq!(repeated, "200 already taken");
    assert!(say(&routes, "And now?").await.contains("Read:8"));
    let page = format!(
        "/staff/runs/{}",
        only_chat(&routes).await.replace('/', "%2F")
    );
    let shown = request(&routes, &page, STAFF, "").await;
    assert!(shown.contains("Listening") && shown.contains("Shipped") && !shown.contains("Forged"));
}

#[tokio::test(flavor = "multi_thread")]
async fn only_staff_reach_the_staff_routes_and_they_never_see_a_customers_secret() {
    let folder = tempfile::tempdir().unwrap();
    let routes = start(&folder.path().join("chats.db")).await;
    say(&routes, "Hello").await;
    let id = only_chat(&routes).await;
    assert!(!id.contains("secret"), "{id}");
    let page = format!("/staff/runs/{}", id.replace('/', "%2F"));
    for (path, body) in [
        ("/staff", ""),
        ("/staff/runs?view=all&limit=9", ""),
        (&page, ""),
        (&format!("{page}/actions"), r#"{"action": "retry"}"#),
    ] {
        // The last two are `sam:hook` and `sam:`.
        for other in ["", CUSTOMER, "Basic c2FtOmhvb2s=", "Basic c2FtOg=="] {
            let refused = request(&routes, path, other, body).await;
            assert!(refused.starts_with("401"), "{path} for {other}");
        }
        let allowed = request(&routes, path, STAFF, body).await;
        assert!(allowed.starts_with("200"), "{path}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_chat_that_is_left_alone_closes() {
    let store = MemoryStore::new();
    let chats = service::chats(store.clone(), Scripted::new([]).shared());
    chats.start("ada", Chat::default().start()).await.unwrap();
    let _ = tokio::time::timeout(CLOSE_AFTER.mul_f32(1.01), chats.serve()).await;
    assert_eq!(
        crate::spy::stored(&store, "ada").await.summary.states,
        ["Closed"]
    );
}
