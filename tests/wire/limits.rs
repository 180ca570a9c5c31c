//! A server that never stops, or never starts, ends in an error.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use agent_core::model::{Delta, DeltaSink, ErrorKind, Model, ModelError, Request};
use agent_core::schema::{self, ParseError};
use futures::future::BoxFuture;
use serde_json::json;

use crate::server::{Ending, Reply, Server};
use crate::{answered, ask, question};

const SHORT: Duration = Duration::from_millis(50);

async fn error_from(reply: Reply) -> ModelError {
    let server = Server::replying([reply]).await;
    let error = ask(&server.model(), &[question()], true)
        .await
        .turn
        .unwrap_err();
    assert_eq!(server.requests().len(), 1);
    error
}

fn endless(start: &str, piece: impl Into<Vec<u8>>) -> Reply {
    Reply::new(200, start).ending(Ending::Repeat(piece.into()))
}

fn assert_is(error: &ModelError, kind: ErrorKind, words: &str) {
    assert!(
        error.kind == kind && error.message.contains(words),
        "{error:?}"
    );
}

#[tokio::test]
async fn an_endless_stream_is_refused() {
    let chunk = json!({"choices": [{"delta": {"content": "a".repeat(60_000)}}]});
    assert_is(
        &error_from(endless("", format!("data: {chunk}\n\n"))).await,
        ErrorKind::Protocol,
        "64 MiB",
    );
}

#[tokio::test]
async fn an_endless_line_event_or_body_is_refused() {
    let filler = "a".repeat(60_000);
    for reply in [
        endless("data: ", &*filler),
        endless("data: {\"a\":\n", format!("data: {filler}\n")),
        endless("{\"a\":\"", &*filler),
    ] {
        assert_is(&error_from(reply).await, ErrorKind::Protocol, "16 MiB");
    }
}

#[tokio::test]
async fn an_endless_error_page_is_cut_short() {
    let error =
        error_from(Reply::new(400, "").ending(Ending::Repeat("é\x1b".repeat(999).into()))).await;
    assert_eq!(
        (error.kind, error.status),
        (ErrorKind::BadRequest, Some(400))
    );
    assert!(error.message.len() < 2_010 && !error.message.contains('\x1b'));
}

#[tokio::test]
async fn a_turn_has_at_most_128_calls() {
    let calls = |count| {
        Reply::deltas((0..count).map(|index| json!({"tool_calls": [{"index": index, "function": {"name": "list_invoices"}}]})))
    };
    assert_is(
        &error_from(calls(129)).await,
        ErrorKind::Protocol,
        "128 tool calls",
    );
    let server = Server::replying([calls(128)]).await;
    assert_eq!(
        ask(&server.model(), &[question()], true)
            .await
            .turn
            .unwrap()
            .message
            .calls()
            .len(),
        128
    );
}

#[tokio::test]
async fn a_silent_server_times_out() {
    for reply in [
        Reply::silence(),
        Reply::events([json!({"choices": []})]).ending(Ending::Hang),
    ] {
        let server = Server::replying([reply]).await;
        let idle = ask(&server.model().idle_timeout(SHORT), &[question()], true).await;
        assert_is(&idle.turn.unwrap_err(), ErrorKind::Timeout, "idle_timeout");
        let overall = ask(&server.model().timeout(SHORT), &[question()], false).await;
        assert_is(
            &overall.turn.unwrap_err(),
            ErrorKind::Timeout,
            "OpenAi::timeout",
        );
    }
}

#[tokio::test]
async fn keep_alive_comments_do_not_outlast_the_turn() {
    let server = Server::replying([endless("", ": working\n\n")]).await;
    let heard = ask(&server.model().timeout(SHORT), &[question()], true).await;
    assert_is(
        &heard.turn.unwrap_err(),
        ErrorKind::Timeout,
        "OpenAi::timeout",
    );
}

#[tokio::test]
async fn a_whole_turn_does_not_wait_for_the_body_to_close() {
    let server = Server::replying([Reply::text("Paid.").ending(Ending::Hang)]).await;
    let model = server
        .model()
        .timeout(Duration::MAX)
        .idle_timeout(Duration::MAX);
    assert_eq!(
        ask(&model, &[question()], true)
            .await
            .turn
            .unwrap()
            .message
            .text(),
        "Paid."
    );
}

#[tokio::test]
async fn a_server_that_hangs_up_is_a_connection_error_after_two_retries() {
    let server = Server::replying([Reply::silence().ending(Ending::Cut)]).await;
    assert_is(
        &ask(&server.model(), &[question()], true)
            .await
            .turn
            .unwrap_err(),
        ErrorKind::Connection,
        "127.0.0.1",
    );
    assert_eq!(server.requests().len(), 3);
}

#[tokio::test]
async fn deeply_nested_arguments_are_an_error_and_stay_out_of_the_history() {
    let deep = format!("{}1{}", "{\"a\":".repeat(100_000), "}".repeat(100_000));
    let as_object = format!(
        r#"{{"choices":[{{"message":{{"tool_calls":[{{"function":{{"name":"f","arguments":{deep}}}}}]}}}}]}}"#
    );
    for reply in [Reply::call("f", &deep), Reply::new(200, as_object)] {
        let server = Server::replying([reply, Reply::text("Sorry.")]).await;
        let turn = ask(&server.model(), &[question()], true)
            .await
            .turn
            .unwrap();
        assert_eq!(
            schema::arguments(&turn.message.calls()[0].arguments),
            Err(ParseError::TooDeep)
        );
        ask(&server.model(), &answered(&turn), true)
            .await
            .turn
            .unwrap();
        assert_eq!(
            server.requests()[1].body["messages"][1]["tool_calls"][0]["function"]["arguments"],
            json!({"invalid_arguments": deep[..4096]}).to_string()
        );
    }
    let content = format!(r#"{{"choices":[{{"message":{{"content":{deep}}}}}]}}"#);
    assert_is(
        &error_from(Reply::new(200, content)).await,
        ErrorKind::Protocol,
        "nested",
    );
}

#[tokio::test]
async fn a_slow_listener_holds_the_model_back() {
    struct Full(AtomicUsize, tokio::sync::Notify);

    impl DeltaSink for Full {
        fn send(&self, _: Delta<'_>) -> Option<BoxFuture<'_, ()>> {
            self.0.fetch_add(1, Ordering::Relaxed);
            self.1.notify_one();
            Some(Box::pin(std::future::pending()))
        }
    }

    let server = Server::replying([Reply::text("one two three")]).await;
    let (model, messages, sink) = (
        server.model(),
        [question()],
        Full(0.into(), Default::default()),
    );
    tokio::select! {
        turn = model.turn(Request { stream: true, deltas: Some(&sink), ..Request::new(&messages) }) => panic!("{turn:?}"),
        () = async { sink.1.notified().await; tokio::time::sleep(SHORT).await } => {}
    }
    assert_eq!(sink.0.into_inner(), 1);
}

#[tokio::test]
async fn a_reply_cut_at_the_token_limit_still_counts_its_tokens() {
    let usage = json!({"choices": [], "usage": {"prompt_tokens": 4, "completion_tokens": 9}});
    let error = error_from(Reply::events([
        json!({"choices": [{"finish_reason": "length"}]}),
        usage,
    ]))
    .await;
    assert_eq!(
        (error.kind, error.usage.unwrap().total()),
        (ErrorKind::Truncated, 13)
    );
}

#[tokio::test]
async fn an_https_address_is_never_spoken_to_in_the_clear() {
    let server = Server::replying([Reply::text("Paid.")]).await;
    let model = server
        .model()
        .base_url(server.url().replace("http:", "https:"))
        .connect_timeout(SHORT)
        .retries(0);
    let error = ask(&model, &[question()], true).await.turn.unwrap_err();
    assert!(
        matches!(error.kind, ErrorKind::Connection | ErrorKind::Timeout),
        "{error}"
    );
    assert!(server.requests().is_empty());
}
