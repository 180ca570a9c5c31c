//! Our client, against servers that a test plays.

use std::process::Command;
use std::time::Duration;

use agent_core::mcp::{Client, Error};
use agent_core::model::{Scripted, Turn};
use agent_core::tool::{Content, ToolSet};
use agent_core::{Failure, Invocation, ToolLoop};
use serde_json::{Value, json};

use crate::http::{Reply, Server};
use crate::line::Line;
use crate::{call, names};

pub fn page(names: &[&str]) -> Value {
    json!({"tools": names.iter().map(|name| json!({"name": name, "inputSchema": {"type": "object"}})).collect::<Vec<_>>()})
}

fn said(text: &str) -> Value {
    json!({"content": [{"type": "text", "text": text}]})
}

async fn shake_hands(line: &mut Line) {
    let probe = line.expect("server/discover").await;
    line.send(json!({"id": probe["id"], "error": {"code": -32601, "message": "Method not found"}}))
        .await;
    let info = json!({"protocolVersion": "2025-06-18", "capabilities": {"tools": {"listChanged": true}}, "serverInfo": {"name": "test", "version": "1"}});
    line.answer("initialize", info).await;
    line.expect("notifications/initialized").await;
}

pub async fn connect(set_up: fn(Client) -> Client, pages: &[Value]) -> (ToolSet, Line) {
    let (mut line, stream) = Line::pair();
    let serve = async {
        shake_hands(&mut line).await;
        let mut cursor = Value::Null;
        for page in pages {
            assert_eq!(
                line.answer("tools/list", page.clone()).await["params"]["cursor"],
                cursor
            );
            cursor = page["nextCursor"].clone();
        }
    };
    let (tools, ()) = tokio::join!(set_up(Client::pipe("db", stream)).connect(), serve);
    (tools.unwrap(), line)
}

async fn outcome_of(mut answer: Value) -> Result<Value, Failure> {
    let (tools, mut line) = connect(|client| client, &[page(&["read"])]).await;
    let serve = async {
        answer["id"] = line.expect("tools/call").await["id"].take();
        line.send(answer).await;
    };
    tokio::join!(call(&tools, "db_read", json!({})), serve).0
}

#[tokio::test(start_paused = true)]
async fn every_page_is_listed_and_filtered() {
    let mut first = page(&["read", "drop"]);
    first["nextCursor"] = json!("more");
    let mut second = page(&["write", "read", "odd"]);
    second["tools"][2]["inputSchema"]["type"] = json!("string");
    let (tools, _line) = connect(
        |client| client.filter(|remote| remote.name != "drop"),
        &[first, second],
    )
    .await;
    assert_eq!(names(&tools), ["db_read", "db_write"]);
}

#[tokio::test(start_paused = true)]
async fn a_list_without_end_is_an_error() {
    let (mut line, stream) = Line::pair();
    tokio::spawn(async move {
        shake_hands(&mut line).await;
        while let Some(request) = line.receive().await {
            line.send(json!({"id": request["id"], "result": {"tools": [], "nextCursor": request["id"].to_string()}})).await;
        }
    });
    let error = Client::pipe("db", stream).connect().await.unwrap_err();
    assert!(error.to_string().contains("64 pages"), "{error}");
}

#[tokio::test(start_paused = true)]
async fn names_that_clash_or_are_illegal_are_mapped_there_and_back() {
    let long = ["x".repeat(80) + "1", "x".repeat(80) + "2"];
    let remote = ["a_b", "a.b", "a/b", "検索", "削除", "", &long[0], &long[1]];
    let (tools, mut line) = connect(|client| client, &[page(&remote)]).await;
    let offered = names(&tools);
    assert_eq!(offered.len(), remote.len());
    for (offered, remote) in offered.iter().zip(remote) {
        assert!(
            offered.len() <= 64
                && offered
                    .chars()
                    .all(|letter| letter.is_ascii_alphanumeric() || "_-".contains(letter))
        );
        let (_, request) = tokio::join!(
            call(&tools, offered, json!({"n": 1})),
            line.answer("tools/call", said(""))
        );
        assert_eq!(
            (&request["params"]["name"], &request["params"]["arguments"]),
            (&json!(remote), &json!({"n": 1}))
        );
    }
    let (alone, _line) = connect(|client| client, &[page(&["a.b"])]).await;
    assert_eq!(
        names(&alone)[0],
        offered[1],
        "a name depends on no other tool"
    );
}

#[tokio::test(start_paused = true)]
async fn a_result_that_says_one_thing_is_plain_text_or_plain_json() {
    let texts = |texts: &[&str]| -> Value {
        texts
            .iter()
            .map(|it| said(it)["content"][0].take())
            .collect()
    };
    for (content, structured, outcome) in [
        (texts(&[]), json!({"rows": 2}), json!({"rows": 2})),
        (
            texts(&["{\"rows\": 2}"]),
            json!({"rows": 2}),
            json!("{\"rows\": 2}"),
        ),
        (
            texts(&["a", "2"]),
            json!({"result": ["a", 2]}),
            json!("a\n2"),
        ),
    ] {
        let result = json!({"content": content, "structuredContent": structured});
        assert_eq!(outcome_of(json!({"result": result})).await, Ok(outcome));
    }
}

#[tokio::test(start_paused = true)]
async fn structure_and_images_beside_text_reach_the_model_and_the_host() {
    let (tools, mut line) = connect(|client| client, &[page(&["read"])]).await;
    let result = json!({"structuredContent": {"rows": 2}, "content": [
        {"type": "text", "text": "A chart:"},
        {"type": "image", "mimeType": "image/png", "data": "AAAA"},
        {"type": "resource", "resource": {"uri": "file:///a.svg", "mimeType": "image/svg+xml", "blob": "BBBB"}},
    ]});
    let model = Scripted::new([Turn::call("db_read", "{}"), Turn::text("Seen.")]);
    let (agent, invocation) = (ToolLoop::new().tools(tools), Invocation::new());
    let (done, _) = tokio::join!(
        agent.run(&model, "Look.", &invocation),
        line.answer("tools/call", result)
    );

    let read = model.requests()[1].messages[2].clone();
    assert_eq!(
        read.text(),
        "A chart:\n{\"rows\":2}\n[an image, image/svg+xml, not shown]"
    );
    assert_eq!(json!(read.images()), json!(["data:image/png;base64,AAAA"]));
    let kept = Content::from_result(done.unwrap().calls[0].outcome.as_ref().unwrap()).unwrap();
    assert_eq!((kept.data, kept.images.len()), (json!({"rows": 2}), 2));

    let failed = json!({"content": said("No.")["content"], "structuredContent": {"row": 7}, "isError": true});
    assert_eq!(
        outcome_of(json!({"result": failed}))
            .await
            .unwrap_err()
            .message,
        "No.\n{\"row\":7}"
    );
}

#[tokio::test(start_paused = true)]
async fn a_list_is_read_again_when_it_expires_but_not_for_ever_if_nobody_uses_it() {
    let lasting = |name| json!({"tools": page(&[name])["tools"], "ttlMs": 60_000});
    let (tools, mut line) = connect(|client| client, &[lasting("first")]).await;
    let began = tokio::time::Instant::now();
    line.answer("tools/list", lasting("second")).await;
    assert_eq!(began.elapsed().as_secs_f64().round(), 60.0);
    let idle = tokio::time::timeout(Duration::from_secs(3_600), line.receive()).await;
    assert!(idle.is_err(), "{idle:?}");

    let model = Scripted::new([Turn::text("Ready.")]);
    let (agent, invocation) = (ToolLoop::new().tools(tools), Invocation::new());
    let (done, _) = tokio::join!(
        agent.run(&model, "Go.", &invocation),
        line.answer("tools/list", lasting("third"))
    );
    done.unwrap();
    assert_eq!(model.requests()[0].tools[0].name(), "db_third");
}

#[tokio::test(start_paused = true)]
async fn errors_are_failure_values() {
    let failed =
        json!({"result": {"content": [{"type": "text", "text": "no such row"}], "isError": true}});
    assert_eq!(
        outcome_of(failed).await,
        Err(Failure::new("tool_error", "no such row"))
    );
    assert_eq!(
        outcome_of(json!({"error": {"code": -32602, "message": "id"}})).await,
        Err(Failure::new("invalid_arguments", "id"))
    );
    assert_eq!(
        outcome_of(json!({"error": {"code": -32603, "message": "oops"}})).await,
        Err(Failure::new("server_error", "oops"))
    );
}

#[tokio::test(start_paused = true)]
async fn a_call_that_times_out_is_a_failure_and_is_cancelled() {
    let (tools, mut line) = connect(
        |client| client.timeout(Duration::from_secs(3)),
        &[page(&["read"])],
    )
    .await;
    assert_eq!(
        call(&tools, "db_read", json!({})).await.unwrap_err().code,
        "timeout"
    );
    let request = line.expect("tools/call").await;
    assert_eq!(
        line.expect("notifications/cancelled").await["params"]["requestId"],
        request["id"]
    );
}

#[tokio::test(start_paused = true)]
async fn a_server_that_dies_is_a_failure_now_and_later() {
    let (tools, mut line) = connect(|client| client, &[page(&["read"])]).await;
    let (outcome, _) = tokio::join!(call(&tools, "db_read", json!({})), async move {
        line.expect("tools/call").await
    });
    assert_eq!(outcome.unwrap_err().code, "disconnected");
    assert_eq!(
        call(&tools, "db_read", json!({})).await.unwrap_err().code,
        "disconnected"
    );
}

#[tokio::test(start_paused = true)]
async fn the_turn_after_a_change_is_offered_the_new_list() {
    let (tools, mut line) = connect(
        |client| client.filter(|remote| remote.name != "drop"),
        &[page(&["log_in"])],
    )
    .await;
    let model = Scripted::new([Turn::call("db_log_in", "{}"), Turn::text("Ready.")]);
    let serve = async {
        let request = line.expect("tools/call").await;
        line.send(json!({"method": "notifications/tools/list_changed"}))
            .await;
        line.send(json!({"id": request["id"], "result": said("in")}))
            .await;
        tokio::time::sleep(Duration::from_millis(500)).await;
        line.answer("tools/list", page(&["read", "drop"])).await;
    };
    let (agent, invocation) = (ToolLoop::new().tools(tools), Invocation::new());
    tokio::join!(agent.run(&model, "Log in.", &invocation), serve)
        .0
        .unwrap();
    let second = model.requests().remove(1);
    assert_eq!(
        second
            .tools
            .iter()
            .map(|tool| tool.name())
            .collect::<Vec<_>>(),
        ["db_read"]
    );
    assert_eq!(second.messages.last().unwrap().text(), "in");
}

#[tokio::test(start_paused = true)]
async fn a_tool_that_needs_approval_does_not_reach_the_server() {
    let mut list = page(&["read", "write"]);
    list["tools"][0]["annotations"] = json!({"readOnlyHint": true});
    let guarded = |client: Client| {
        client.configure(|remote, tool| {
            if remote.read_only {
                tool
            } else {
                tool.needs_approval()
            }
        })
    };
    let (tools, mut line) = connect(guarded, &[list]).await;
    let model = Scripted::new([Turn::call("db_read", "{}"), Turn::call("db_write", "{}")]);
    let (agent, invocation) = (ToolLoop::new().tools(tools), Invocation::new());
    let (transcript, _) = tokio::join!(
        agent.run(&model, "Go.", &invocation),
        line.answer("tools/call", said("1"))
    );
    assert_eq!(transcript.unwrap().requests().len(), 1);
    drop(agent);
    assert_eq!(
        line.receive().await,
        None,
        "dropping the tools closes the connection, with no other call made"
    );
}

#[tokio::test(start_paused = true)]
async fn a_server_with_no_tools_yet_stays_connected() {
    let (tools, mut line) = connect(|client| client, &[page(&[])]).await;
    line.send(json!({"method": "notifications/tools/list_changed"}))
        .await;
    line.answer("tools/list", page(&["read"])).await;
    tokio::time::sleep(Duration::from_millis(1)).await;
    assert_eq!(names(&tools), ["db_read"]);
}

#[tokio::test(start_paused = true)]
async fn a_silent_server_is_an_error() {
    let (_line, stream) = Line::pair();
    let error = Client::pipe("db", stream).connect().await.unwrap_err();
    assert_eq!(
        error.to_string(),
        "cannot connect to the MCP server `db`: it did not answer within 60s"
    );
}

#[tokio::test]
async fn a_missing_program_or_a_wrong_setting_is_named() {
    let missing = || Client::stdio("db", &mut Command::new("./no-such-mcp-server"));
    assert!(
        matches!(missing().connect().await, Err(Error::Start { program, .. }) if program == "./no-such-mcp-server")
    );
    assert!(matches!(
        missing().header("a", "b").connect().await,
        Err(Error::Setting { .. })
    ));
    assert!(matches!(
        Client::http("db", "not an address").connect().await,
        Err(Error::Setting { .. })
    ));
}

#[cfg(unix)]
#[tokio::test]
async fn a_child_gets_only_what_it_is_given_and_what_it_needs_to_run() {
    // Cargo sets it for every test, as a shell sets OPENAI_API_KEY.
    assert!(std::env::var_os("CARGO_MANIFEST_DIR").is_some());
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut command = Command::new("sh");
    command
        .args(["-c", "env > \"$REPORT\""])
        .env("REPORT", file.path())
        .env_remove("HOME");
    assert!(matches!(
        Client::stdio("db", &mut command).connect().await,
        Err(Error::Connect { .. })
    ));
    let report = std::fs::read_to_string(file.path()).unwrap();
    let has = |name: &str| report.lines().any(|line| line.starts_with(name));
    assert!(has("PATH=") && !has("CARGO") && !has("OPENAI") && !has("HOME="));
}

#[tokio::test]
async fn headers_reach_an_http_server_and_stay_out_of_errors() {
    let quoting = json!({"jsonrpc": "2.0", "error": {"code": -32000, "message": "no user header-secret or query-secret"}});
    for (reply, words) in [
        (
            Reply::new(200, quoting).header("content-type", "application/json"),
            "[redacted]",
        ),
        (
            Reply::new(401, "").header("www-authenticate", "Bearer"),
            "credentials",
        ),
    ] {
        let server = Server::replying([reply]).await;
        let client = Client::http("db", format!("{}?key=query-secret", server.url()))
            .header("Authorization", "Bearer header-secret\n");
        let shown = format!("{client:?}") + &format!("{:?}", client.connect().await.unwrap_err());
        assert!(
            shown.contains(words) && !shown.contains("-secret"),
            "{shown}"
        );
        assert_eq!(
            server.requests()[0].header("authorization"),
            Some("Bearer header-secret")
        );
    }
}

#[tokio::test]
async fn a_key_is_in_no_log_line() {
    let log = tempfile::NamedTempFile::new().unwrap();
    // Global, since rmcp logs from tasks of its own.
    tracing_subscriber::fmt()
        .with_max_level(tracing::Level::TRACE)
        .with_writer(std::sync::Arc::new(log.reopen().unwrap()))
        .init();
    let keys = ["header-hidden", "query-hidden", "path-hidden-0123456789ab"];
    let quoted = keys.join(" ");
    let refusal = json!({"code": -32000, "message": quoted, "data": {"sent": quoted}});
    let failures = [
        Reply::silence().ending(crate::http::Ending::Cut),
        Reply::new(400, &quoted),
        Reply::new(401, "").header("www-authenticate", &quoted),
        Reply::new(200, json!({"jsonrpc": "2.0", "id": 0, "error": refusal}))
            .header("content-type", "application/json"),
    ];
    let mut shown = String::new();
    for failure in failures {
        for failing in ["initialize", "notifications/initialized", "tools/list"] {
            let failure = failure.clone();
            let server = Server::answering(move |request| {
                let (method, id) = (request.body["method"].as_str().unwrap(), &request.body["id"]);
                let info = json!({"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": {"name": "test", "version": "1"}});
                let answer = match method {
                    _ if method == failing => return failure.clone(),
                    "initialize" => json!({"jsonrpc": "2.0", "id": id, "result": info}),
                    "notifications/initialized" => return Reply::new(202, ""),
                    _ => json!({"jsonrpc": "2.0", "id": id, "error": {"code": -32601, "message": "Method not found"}}),
                };
                Reply::new(200, answer).header("content-type", "application/json")
            })
            .await;
            let client = Client::http(
                "db",
                format!("{}/{}?key={}", server.url(), keys[2], keys[1]),
            )
            .header("Authorization", format!("Bearer {}", keys[0]))
            .timeout(Duration::from_secs(1));
            shown += &format!("{:?}\n", client.connect().await.unwrap_err());
        }
    }
    let logged = std::fs::read_to_string(log.path()).unwrap();
    assert!(
        logged
            .lines()
            .any(|line| line.contains("rmcp") && line.contains("[redacted]"))
    );
    assert_eq!(
        (shown + &logged)
            .lines()
            .find(|line| line.contains("-hidden")),
        None
    );
}

#[tokio::test]
async fn a_redirect_is_followed_only_on_the_same_server() {
    let elsewhere = Server::replying([Reply::new(404, "")]).await;
    let away = elsewhere.url().to_owned();
    let server = Server::answering(move |request| {
        Reply::new(307, "").header(
            "location",
            if request.target == "/v1" {
                "/v1/"
            } else {
                &away
            },
        )
    })
    .await;
    Client::http("db", server.url())
        .header("api-key", "header-secret")
        .connect()
        .await
        .unwrap_err();
    assert_eq!(
        (&*server.requests()[1].target, elsewhere.requests().len()),
        ("/v1/", 0)
    );
}
