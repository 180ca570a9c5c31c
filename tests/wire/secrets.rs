//! Keys go to the server that they are for, and nowhere else.

use std::sync::Arc;

use agent_core::model::ErrorKind;
use serde_json::json;

use crate::server::{Ending, Reply, Server};
use crate::{ask, question};

const SECRETS: [&str; 3] = ["sk-bearer-secret", "header-secret", "query-secret"];

#[tokio::test]
async fn a_key_is_in_no_log_line_debug_output_or_error() {
    let log = tempfile::NamedTempFile::new().unwrap();
    // Global, since tracing caches across threads whether anyone listens.
    tracing_subscriber::fmt()
        .with_max_level(tracing::Level::TRACE)
        .with_writer(Arc::new(log.reopen().unwrap()))
        .init();

    let quoted = SECRETS.join(" ");
    let replies = [
        Reply::error(401, &quoted),
        Reply::new(500, &quoted),
        Reply::new(400, json!({"error": {"code": quoted}})),
        Reply::new(200, &quoted),
        Reply::new(200, json!({"choices": quoted})),
        Reply::events([json!({"error": quoted})]),
        Reply::new(200, "data: {").ending(Ending::Cut),
        Reply::silence().ending(Ending::Cut),
    ];
    let mut shown = String::new();
    for reply in replies {
        let server = Server::replying([reply.header("retry-after", "0")]).await;
        let model = server
            .model()
            .api_key(SECRETS[0])
            .header("api-key", SECRETS[1])
            .query("key", SECRETS[2])
            .retries(1);
        let error = ask(&model, &[question()], true).await.turn.unwrap_err();
        shown += &format!("{model:?} {error} {error:?} {}\n", json!(error));
        assert_eq!(
            server.requests()[0].header("authorization"),
            Some("Bearer sk-bearer-secret")
        );
    }
    shown += &std::fs::read_to_string(log.path()).unwrap();
    assert!(shown.contains("[redacted]") && shown.contains("trying the model request again"));
    assert_eq!(
        shown
            .lines()
            .find(|line| SECRETS.iter().any(|secret| line.contains(secret))),
        None
    );
}

#[tokio::test]
async fn a_redirect_is_reported_and_not_followed() {
    let elsewhere = Server::replying([Reply::text("Thanks.")]).await;
    let server = Server::replying([Reply::new(307, "").header("location", elsewhere.url())]).await;
    let error = ask(
        &server.model().header("api-key", SECRETS[1]),
        &[question()],
        false,
    )
    .await
    .turn
    .unwrap_err();
    assert_eq!((error.kind, error.status), (ErrorKind::Protocol, Some(307)));
    assert!(elsewhere.requests().is_empty());
}

#[tokio::test]
async fn a_key_is_blanked_in_each_form_that_a_server_can_quote() {
    let server = Server::answering(|request| {
        let token = request
            .header("x-auth")
            .unwrap()
            .split(' ')
            .next_back()
            .unwrap();
        Reply::new(404, format!("Cannot POST {} as {token}", request.target))
    })
    .await;
    let model = server
        .model()
        .base_url(format!("{}/path-hidden-0123456789ab", server.url()))
        .api_key("same-start")
        .header("x-auth", "bearer same-start-hidden")
        .query("key", "a+b/hidden==");
    let error = ask(&model, &[question()], false).await.turn.unwrap_err();
    assert_eq!(
        error.message,
        "Cannot POST /v1/[redacted]/chat/completions?key=[redacted] as [redacted]"
    );
}
