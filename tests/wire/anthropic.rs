//! What goes to the Messages API. Its replies are among the cases.

use std::collections::BTreeMap;

use agent_core::anthropic::Thinking;
use agent_core::model::{Image, Message, Model, Request, ToolCall, ToolChoice};
use agent_core::openai::Api;
use agent_core::schema::ToolDefinition;
use agent_core::{Anthropic, Invocation, generate};
use serde_json::{Value, json};

use crate::server::{Received, Reply, Server};
use crate::{answered, ask, question, tools};

async fn sent(set_up: impl FnOnce(Anthropic) -> Anthropic, request: Request<'_>) -> Received {
    let server = Server::replying([Reply::error(404, "enough")]).await;
    set_up(server.anthropic()).turn(request).await.unwrap_err();
    server.requests().remove(0)
}

fn says(text: &str) -> Reply {
    Reply::blocks(json!([{"type": "text", "text": text}]))
}

#[tokio::test]
async fn a_full_request_has_the_shape_of_the_messages_api() {
    let call = |id: &str, arguments| ToolCall {
        id: id.into(),
        ..ToolCall::new("get invoice", arguments)
    };
    let failure = r#"{"error":{"code":"no","message":"No."}}"#;
    let messages = [
        Message::system("Be brief."),
        Message::user("This one?").with_image(Image::from_url("https://example.com/a.png")),
        Message::assistant(" ").with_calls([call("a", "{\"cut"), call("b", "")]),
        Message::tool("a", failure),
        Message::tool("b", "").with_image(Image::from_bytes("image/png", b"png")),
        Message::assistant(""),
        Message::user("Well?"),
    ];
    let tools = tools();
    let request = Request {
        tools: &tools[1..],
        tool_choice: ToolChoice::Required,
        stream: true,
        ..Request::new(&messages)
    };
    let mark = json!({"type": "ephemeral"});
    let expected = json!({
        "model": "mock",
        "tools": [{"name": "list_invoices", "description": "Lists the invoices.", "input_schema": {"type": "object", "properties": {}}, "cache_control": mark}],
        "system": [{"type": "text", "text": "Be brief.", "cache_control": mark}],
        "messages": [
            {"role": "user", "content": [
                {"type": "text", "text": "This one?"},
                {"type": "image", "source": {"type": "url", "url": "https://example.com/a.png"}, "cache_control": mark},
            ]},
            {"role": "assistant", "content": [
                {"type": "tool_use", "id": "a", "name": "get_invoice", "input": {"invalid_arguments": "{\"cut"}},
                {"type": "tool_use", "id": "b", "name": "get_invoice", "input": {}},
            ]},
            {"role": "user", "content": [
                {"type": "tool_result", "tool_use_id": "a", "content": [{"type": "text", "text": failure}], "is_error": true},
                {"type": "tool_result", "tool_use_id": "b", "content": [{"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "cG5n"}}]},
                {"type": "text", "text": "Well?", "cache_control": mark},
            ]},
        ],
        "stream": true, "max_tokens": 32_000, "tool_choice": {"type": "any"},
        "thinking": {"type": "adaptive", "display": "summarized"}, "output_config": {"effort": "low"},
    });
    let set_up = |model: Anthropic| {
        model
            .api_key("key\n")
            .thinking(Thinking::Adaptive)
            .reasoning_effort("Low")
    };
    let received = sent(set_up, request).await;
    assert_eq!(received.body, expected);
    let headers = ["x-api-key", "anthropic-version", "authorization"].map(|it| received.header(it));
    assert_eq!(headers, [Some("key"), Some("2023-06-01"), None]);
}

#[tokio::test]
async fn an_address_works_with_or_without_its_path() {
    let server = Server::replying([says("Paid.")]).await;
    for path in ["", "/", "/v1", "/v1/messages/ \n"] {
        let model = server
            .anthropic()
            .base_url(server.url().replace("/v1", path));
        ask(&model, &[question()], false).await.turn.unwrap();
        assert_eq!(server.requests().pop().unwrap().target, "/v1/messages");
    }
}

#[tokio::test]
async fn each_request_of_a_loop_has_a_breakpoint_where_the_last_one_ended() {
    let calls: Value = (0..30)
        .map(|_| json!({"type": "tool_use", "name": "list_invoices", "input": {}}))
        .collect();
    let server = Server::replying([Reply::blocks(calls)]).await;
    let (model, mut history) = (
        server.anthropic(),
        vec![Message::system("Be brief."), question()],
    );
    for _ in 0..4 {
        let turn = ask(&model, &history, false).await.turn.unwrap();
        history.extend(answered(&turn).drain(1..));
    }
    for pair in server.requests().windows(2) {
        let [earlier, later] = [0, 1].map(|at| pair[at].body["messages"].as_array().unwrap());
        assert_eq!(earlier.last(), later.get(earlier.len() - 1));
        assert_eq!(pair[1].body.to_string().matches("cache_control").count(), 4);
    }
    ask(&model.prompt_caching(false), &history, false).await;
    assert!(
        !server.requests()[4]
            .body
            .to_string()
            .contains("cache_control")
    );
}

#[tokio::test]
async fn a_thinking_budget_leaves_room_for_the_answer_and_forces_no_call() {
    let (messages, tools) = ([question()], tools());
    let request = Request {
        tools: &tools,
        tool_choice: ToolChoice::Required,
        ..Request::new(&messages)
    };
    let body = sent(|model| model.thinking(Thinking::Budget(40_000)), request)
        .await
        .body;
    assert!(body["max_tokens"].as_u64() > Some(40_000) && body.get("tool_choice").is_none());
}

#[derive(Debug, PartialEq, serde::Deserialize, schemars::JsonSchema)]
struct Total {
    cents: u8,
    note: Option<String>,
}

#[tokio::test]
async fn typed_output_is_held_to_the_schema_where_the_server_can_and_asked_for_in_words_where_not()
{
    let server = Server::replying([says(r#"{"cents": 42}"#)]).await;
    let total: Total = generate::typed(&server.anthropic(), "Total?", &Invocation::new())
        .await
        .unwrap();
    assert_eq!(total.cents, 42);
    let schema = json!({"type": "object", "required": ["cents"], "additionalProperties": false, "properties": {
        "cents": {"type": "integer", "description": "maximum: 255, minimum: 0"},
        "note": {"type": ["string", "null"]},
    }});
    assert_eq!(
        server.requests()[0].body["output_config"],
        json!({"format": {"type": "json_schema", "schema": schema}})
    );

    let (messages, map) = (
        [question()],
        ToolDefinition::new::<BTreeMap<String, u8>>("totals", ""),
    );
    let body = sent(
        |model| model,
        Request {
            output: Some(&map),
            ..Request::new(&messages)
        },
    )
    .await
    .body;
    assert!(
        body.get("output_config").is_none()
            && body["messages"]
                .to_string()
                .contains("additionalProperties")
    );
}

#[tokio::test]
async fn a_refused_part_is_left_out() {
    let (messages, shape) = ([question()], ToolDefinition::new::<Total>("total", ""));
    let tools = [shape.strict().unwrap()];
    let request = Request {
        tools: &tools,
        tool_choice: ToolChoice::Required,
        output: Some(&shape),
        ..Request::new(&messages)
    };
    for (part, words) in [
        (
            "cache_control",
            "system.0.cache_control: Extra inputs are not permitted",
        ),
        (
            "32000",
            "max_tokens: 32000 > 8192, which is the maximum allowed",
        ),
        (
            "32000",
            "input length and `max_tokens` exceed context limit: 190000 + 32000 > 200000",
        ),
        (
            "tool_choice",
            "Thinking may not be enabled when tool_choice forces tool use.",
        ),
        (
            "adaptive",
            "a final `assistant` message must start with a thinking block",
        ),
        ("\"strict\"", "Schema is too complex for compilation."),
        (
            "output_config",
            "'claude-3' does not support output format.",
        ),
    ] {
        let server =
            Server::answering(
                move |request| match request.body.to_string().contains(part) {
                    true => Reply::error(400, words),
                    false => says("Paid."),
                },
            )
            .await;
        server
            .anthropic()
            .thinking(Thinking::Adaptive)
            .turn(request)
            .await
            .expect(words);
        assert_eq!(server.requests().len(), 2, "{words}");
    }
}

#[tokio::test]
async fn a_conversation_moves_between_providers_and_each_gets_back_only_its_own_reasoning() {
    let server = Server::answering(|request| match request.target.rsplit('/').next().unwrap() {
        "messages" => Reply::blocks(json!([
            {"type": "thinking", "thinking": "Hm.", "signature": "seal-of-messages"},
            {"type": "tool_use", "id": "toolu_1", "name": "list_invoices", "input": {}},
        ])),
        "responses" => Reply::new(
            200,
            json!({"output": [
                {"type": "reasoning", "encrypted_content": "seal-of-responses"},
                {"type": "function_call", "call_id": "call_1", "name": "list_invoices"},
            ]}),
        ),
        _ => Reply::deltas([
            json!({"reasoning_content": "seal-of-completions", "tool_calls": [
                {"id": "functions.list_invoices:0", "function": {"name": "list_invoices"}},
            ]}),
        ]),
    })
    .await;
    let models = [
        server.model().shared(),
        server.model().api(Api::Responses).shared(),
        server.anthropic().shared(),
    ];
    let mut history = vec![question()];
    for model in models.iter().chain(&models) {
        let turn = ask(model, &history, false).await.turn.unwrap();
        history.extend(answered(&turn).drain(1..));
    }
    for request in &server.requests()[3..] {
        let (body, api) = (
            request.body.to_string(),
            request.target.rsplit('/').next().unwrap(),
        );
        assert!(
            body.contains(&format!("seal-of-{api}")) && body.matches("seal-of").count() == 1,
            "{body}"
        );
    }
    let sent = &server.requests()[5].body["messages"];
    let id = sent[1]["content"][0]["id"].as_str().unwrap();
    assert!(id.chars().all(char::is_alphanumeric) && sent[2]["content"][0]["tool_use_id"] == id);
}

#[tokio::test]
async fn the_key_is_in_no_error() {
    let server = Server::replying([Reply::error(401, "invalid x-api-key sk-ant-hidden")]).await;
    let model = server.anthropic().api_key("sk-ant-hidden");
    let error = ask(&model, &[question()], true).await.turn.unwrap_err();
    assert!(
        !format!("{model:?} {error:?}").contains("hidden") && error.message.contains("[redacted]")
    );
}
