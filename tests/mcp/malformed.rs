//! One bad part of a server's message does not cost the rest, or the whole timeout.

use agent_core::mcp::Client;
use serde_json::{Value, json};

use crate::client::{connect, page};
use crate::http::{Reply, Server};
use crate::{call, names};

/// A response whose result has this for its text.
fn response(id: &Value, text: &[u8]) -> Vec<u8> {
    let start =
        format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{{"content":[{{"type":"text","text":"#);
    [start.as_bytes(), text, b"}]}}"].concat()
}

fn uneven_list() -> Value {
    json!({"tools": [
        {"name": "read", "inputSchema": {"type": "object"}},
        {"name": "bare"},
        {"name": "odd", "inputSchema": null, "annotations": {"readOnlyHint": "yes"}},
        {"name": "bad", "inputSchema": "object"},
        7,
    ]})
}

#[tokio::test(start_paused = true)]
async fn a_malformed_tool_does_not_cost_the_others() {
    let (tools, _line) = connect(|client| client, &[uneven_list()]).await;
    assert_eq!(names(&tools), ["db_read", "db_bare", "db_odd"]);
}

#[tokio::test(start_paused = true)]
async fn a_result_that_is_not_unicode_or_not_json_is_settled_at_once() {
    let (tools, mut line) = connect(|client| client, &[page(&["read"])]).await;
    for (text, outcome) in [
        (&br#""cut \ud83d""#[..], Ok("cut \u{fffd}")),
        (
            br#""\ude00\ud83d\ud83d\ude00 \\ud83d""#,
            Ok("\u{fffd}\u{fffd}😀 \\ud83d"),
        ),
        (b"\"caf\xe9\"", Ok("caf\u{fffd}")),
        (
            br#""Kept."},{"type":"hologram""#,
            Ok("Kept.\n[content of an unknown kind, not shown]"),
        ),
        (b"NaN", Err("server_error")),
    ] {
        let serve = async {
            let request = line.expect("tools/call").await;
            line.send_bytes(b"Starting up: \"result\" \\").await;
            line.send_bytes(&response(&request["id"], text)).await;
        };
        let (found, ()) = tokio::join!(call(&tools, "db_read", json!({})), serve);
        let wanted = outcome.map(Value::from).map_err(String::from);
        assert_eq!(found.map_err(|failure| failure.code), wanted);
    }
}

#[tokio::test(start_paused = true)]
async fn a_message_over_the_limit_fails_its_call_and_not_the_next() {
    let (tools, mut line) = connect(|client| client, &[page(&["read"])]).await;
    for (length, is_ok) in [(17 << 20, false), (1 << 20, true)] {
        let serve = async {
            let request = line.expect("tools/call").await;
            let text = format!("\"{}\"", "a".repeat(length));
            line.send_bytes(&response(&request["id"], text.as_bytes()))
                .await;
        };
        let (found, ()) = tokio::join!(call(&tools, "db_read", json!({})), serve);
        assert_eq!(
            found.map(drop).map_err(|it| it.code),
            if is_ok {
                Ok(())
            } else {
                Err("server_error".into())
            }
        );
    }
}

#[tokio::test]
async fn the_same_holds_over_http_in_json_and_in_streams_and_for_a_server_that_fails_on_the_probe()
{
    for streams in [false, true] {
        let server = Server::answering(move |request| {
            let id = &request.body["id"];
            let result = |result: Value| json!({"jsonrpc": "2.0", "id": id, "result": result}).to_string();
            let body = match request.body["method"].as_str().unwrap() {
                "server/discover" => return Reply::new(500, "Internal Server Error"),
                "initialize" => result(json!({"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": {"name": "test", "version": "1"}})),
                "tools/list" => result(uneven_list()),
                "tools/call" if request.body["params"]["name"] == "bare" => return Reply::new(401, "who is token-hidden?"),
                "tools/call" => String::from_utf8(response(id, br#""cut \ud83d""#)).unwrap(),
                _ => return Reply::new(202, ""),
            };
            match streams {
                true => Reply::events([body]),
                false => Reply::new(200, body).header("content-type", "application/json"),
            }
        })
        .await;
        let client = Client::http("db", server.url()).header("x-key", "token-hidden");
        let tools = client.connect().await.unwrap();
        assert_eq!(names(&tools), ["db_read", "db_bare", "db_odd"]);
        assert_eq!(
            call(&tools, "db_read", json!({})).await.unwrap(),
            "cut \u{fffd}"
        );
        let refused = call(&tools, "db_bare", json!({}))
            .await
            .unwrap_err()
            .message;
        assert!(
            refused.contains("401") && !refused.contains("hidden"),
            "{refused}"
        );
        assert_eq!(
            server.requests().pop().unwrap().header("x-key"),
            Some("token-hidden")
        );
    }
}
