//! What goes on the wire.

use agent_core::OpenAi;
use agent_core::model::{ErrorKind, Image, Message, Model, Request, ToolCall, ToolChoice};
use agent_core::openai::Api;
use agent_core::schema::ToolDefinition;
use serde_json::{Value, json};

use crate::server::{Received, Reply, Server};
use crate::{answered, ask, question, tools};

async fn sent(set_up: impl FnOnce(OpenAi) -> OpenAi, request: Request<'_>) -> Received {
    let server = Server::replying([Reply::error(404, "enough")]).await;
    set_up(server.model()).turn(request).await.unwrap_err();
    server.requests().remove(0)
}

/// How the arguments of the call in [`conversation`] go back.
const QUOTED: &str = r#"{"invalid_arguments":"{\"cut"}"#;

fn conversation() -> Vec<Message> {
    let call = ToolCall {
        id: "c1".into(),
        ..ToolCall::new("get invoice", "{\"cut")
    };
    vec![
        Message::system("Be brief."),
        Message::user("This one?").with_image(Image::from_bytes("image/png", b"png")),
        Message::assistant("").with_calls([call]),
        Message::tool("c1", "unknown tool"),
        Message::assistant(" "),
    ]
}

fn tuned(model: OpenAi) -> OpenAi {
    model
        .temperature(0.2)
        .top_p(0.9)
        .max_output_tokens(50)
        .reasoning_effort("Low")
}

#[tokio::test]
async fn nothing_is_sent_unasked() {
    let messages = [Message::user("Hi")];
    let received = sent(
        |model| model,
        Request {
            tool_choice: ToolChoice::Required,
            ..Request::new(&messages)
        },
    )
    .await;
    assert_eq!(
        received.body,
        json!({"model": "mock", "messages": [{"role": "user", "content": "Hi"}], "stream": false})
    );
    assert_eq!(
        (&*received.target, received.header("authorization")),
        ("/v1/chat/completions", None)
    );
}

#[tokio::test]
async fn a_full_request_has_the_shape_of_chat_completions() {
    let (messages, tools) = (conversation(), tools());
    let output = tools[0].strict().unwrap();
    let request = Request {
        tools: &tools[1..],
        tool_choice: ToolChoice::Required,
        output: Some(&output),
        stream: true,
        ..Request::new(&messages)
    };
    let expected = json!({
        "model": "mock",
        "messages": [
            {"role": "system", "content": "Be brief."},
            {"role": "user", "content": [{"type": "text", "text": "This one?"}, {"type": "image_url", "image_url": {"url": "data:image/png;base64,cG5n"}}]},
            {"role": "assistant", "content": null, "tool_calls": [{"type": "function", "id": "c1", "function": {"name": "get_invoice", "arguments": QUOTED}}]},
            {"role": "tool", "tool_call_id": "c1", "content": "unknown tool"},
        ],
        "tools": [{"type": "function", "function": {"name": "list_invoices", "description": "Lists the invoices.", "parameters": {"type": "object", "properties": {}}}}],
        "tool_choice": "required",
        "response_format": {"type": "json_schema", "json_schema": {"name": "get_invoice", "description": "Looks up an invoice.", "strict": true, "schema": output.parameters()}},
        "stream": true, "stream_options": {"include_usage": true},
        "temperature": 0.2, "top_p": 0.9, "max_tokens": 50, "reasoning_effort": "low",
    });
    assert_eq!(sent(tuned, request).await.body, expected);
}

#[tokio::test]
async fn a_full_request_has_the_shape_of_the_responses_api() {
    let (messages, tools) = (conversation(), tools());
    let request = Request {
        tools: &tools[1..],
        output: Some(&tools[0]),
        ..Request::new(&messages)
    };
    let expected = json!({
        "model": "mock",
        "input": [
            {"type": "message", "role": "system", "content": "Be brief."},
            {"type": "message", "role": "user", "content": [{"type": "input_text", "text": "This one?"}, {"type": "input_image", "image_url": "data:image/png;base64,cG5n", "detail": "auto"}]},
            {"type": "function_call", "call_id": "c1", "name": "get_invoice", "arguments": QUOTED},
            {"type": "function_call_output", "call_id": "c1", "output": "unknown tool"},
        ],
        "tools": [{"type": "function", "name": "list_invoices", "description": "Lists the invoices.", "parameters": {"type": "object", "properties": {}}, "strict": false}],
        "text": {"format": {"type": "json_schema", "name": "get_invoice", "description": "Looks up an invoice.", "strict": false, "schema": tools[0].parameters()}},
        "stream": false, "store": false, "include": ["reasoning.encrypted_content"],
        "temperature": 0.2, "top_p": 0.9, "max_output_tokens": 50, "reasoning": {"effort": "low"},
    });
    let received = sent(|model| tuned(model).api(Api::Responses), request).await;
    assert_eq!(
        (&*received.target, received.body),
        ("/v1/responses", expected)
    );
}

#[tokio::test]
async fn reasoning_survives_storage_and_goes_back_only_to_its_own_api() {
    let reasoning =
        json!({"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "sealed"});
    let call = json!({"type": "function_call", "id": "fc_1", "call_id": "c1", "name": "list_invoices", "arguments": "{}"});
    let server = Server::replying([Reply::new(200, json!({"output": [reasoning, call]}))]).await;
    let turn = ask(&server.model().api(Api::Responses), &[question()], false)
        .await
        .turn
        .unwrap();
    let mut history: Vec<Message> = serde_json::from_value(json!(answered(&turn))).unwrap();

    let input = sent(|model| model.api(Api::Responses), Request::new(&history))
        .await
        .body["input"]
        .take();
    assert_eq!((&input[1], &input[2]), (&reasoning, &call));
    assert!(
        !sent(|model| model, Request::new(&history))
            .await
            .body
            .to_string()
            .contains("sealed")
    );

    history[1] = history[1].clone().with_text("Edited.");
    let input = sent(|model| model.api(Api::Responses), Request::new(&history))
        .await
        .body["input"]
        .take();
    assert_eq!(
        (&input[1]["content"], &input[2]["call_id"]),
        (&json!("Edited."), &json!("c1"))
    );
}

#[tokio::test]
async fn extra_fields_merge_with_ours_replace_them_or_remove_them() {
    let messages = [question()];
    let extra = |model| {
        tuned(model)
            .api(Api::Responses)
            .extra_body("reasoning", json!({"summary": "auto"}))
            .extra_body("store", true)
            .extra_body("include", Value::Null)
    };
    let body = sent(extra, Request::new(&messages)).await.body;
    assert_eq!(
        body["reasoning"],
        json!({"effort": "low", "summary": "auto"})
    );
    assert_eq!(
        (body.get("store"), body.get("include")),
        (Some(&json!(true)), None)
    );
}

#[tokio::test]
async fn an_address_and_a_key_work_as_people_paste_them() {
    let server = Server::replying([Reply::text("Paid.")]).await;
    for ending in ["/?api-version=1", "/chat/completions?api-version=1 \r\n"] {
        let model = OpenAi::new("mock")
            .base_url(format!(" {}{ending}", server.url()))
            .api_key("key\n")
            .header("Api-Key", "other")
            .query("a b", "c&d");
        ask(&model, &[question()], false).await.turn.unwrap();
        let received = server.requests().pop().unwrap();
        assert_eq!(
            received.target,
            "/v1/chat/completions?api-version=1&a+b=c%26d"
        );
        assert_eq!(
            (received.header("authorization"), received.header("api-key")),
            (Some("Bearer key"), Some("other"))
        );
    }
}

#[tokio::test]
async fn what_a_server_would_refuse_is_reported_before_any_request() {
    let server = Server::replying([Reply::text("Paid.")]).await;
    let named = |name: &str| ToolDefinition::new::<()>(name, "");
    let cases = [
        (server.model(), vec![named("a.b")], "a.b"),
        (
            server.model(),
            vec![named("a"), named("b"), named("a")],
            "two tools",
        ),
        (
            server.model().base_url(server.url().replace("http://", "")),
            vec![],
            "base URL",
        ),
        (server.model().api_key("a\nb"), vec![], "line break"),
        (
            server.model().extra_body("stream", true),
            vec![],
            "`stream`",
        ),
        (server.model().temperature(f64::NAN), vec![], "finite"),
    ];
    for (model, tools, words) in cases {
        let error = model
            .turn(Request {
                tools: &tools,
                ..Request::new(&[question()])
            })
            .await
            .unwrap_err();
        assert!(
            error.kind == ErrorKind::BadRequest && error.message.contains(words),
            "{error}"
        );
    }
    assert!(server.requests().is_empty());
}

#[tokio::test]
async fn turns_share_a_connection_and_never_an_id() {
    let server = Server::replying([Reply::call("list_invoices", "")]).await;
    let model = server.model();
    let first = ask(&model, &[question()], true).await.turn.unwrap();
    let second = ask(&model, &answered(&first), true).await.turn.unwrap();
    assert_ne!(first.message.calls()[0].id, second.message.calls()[0].id);
    assert_eq!(server.requests()[1].connection, 0);
}

#[tokio::test]
async fn an_address_and_a_key_are_taken_as_people_paste_them() {
    let server = Server::replying([Reply::text("Hello.")]).await;
    let url = server.url();
    let typed = [
        (format!(" {url}/ \r\n"), " sk-one\n"),
        (format!("{url}/chat/completions/"), "Bearer sk-one"),
        (url.replace("http", "HTTP") + "//#top", "sk-one"),
    ];
    for (url, key) in typed {
        let model = OpenAi::new("mock").base_url(url).api_key(key);
        ask(&model, &[question()], false).await.turn.unwrap();
        let sent = server.requests().pop().unwrap();
        assert_eq!(
            (&*sent.target, sent.header("authorization")),
            ("/v1/chat/completions", Some("Bearer sk-one"))
        );
    }
}

#[tokio::test]
async fn an_unknown_path_points_at_the_base_url() {
    let server = Server::replying([Reply::new(404, "404 page not found")]).await;
    let error = ask(&server.model(), &[question()], false)
        .await
        .turn
        .unwrap_err();
    assert!(error.to_string().contains("base URL"), "{error}");
}

#[tokio::test]
async fn a_refusal_under_200_is_heeded_only_before_any_text() {
    let refusal = json!({"error": {"code": 400, "message": "stream_options is not supported"}});
    let text = json!({"choices": [{"delta": {"content": "Hel"}}]});
    for (events, requests) in [(vec![&refusal], 2), (vec![&text, &refusal], 1)] {
        let server = Server::replying([Reply::events(events), Reply::text("Hello.")]).await;
        let heard = ask(&server.model(), &[question()], true).await;
        assert_eq!(
            (heard.turn.is_ok(), server.requests().len()),
            (requests == 2, requests)
        );
    }
}

#[tokio::test]
async fn bytes_that_are_not_text_are_refused_and_not_mended() {
    let json = b"{\"choices\":[{\"message\":{\"content\":\"caf\xe9\"}}]}";
    for body in [
        json.to_vec(),
        [b"data: ", &json[..], b"\n\ndata: [DONE]\n\n"].concat(),
    ] {
        let server = Server::replying([Reply {
            pieces: vec![body],
            ..Reply::new(200, "")
        }])
        .await;
        let error = ask(&server.model(), &[question()], true)
            .await
            .turn
            .unwrap_err();
        assert!(
            error.kind == ErrorKind::Protocol && error.message.contains("UTF-8"),
            "{error}"
        );
    }
}

#[tokio::test]
async fn the_number_of_tools_is_the_servers_to_limit() {
    let tools: Vec<_> = (0..300)
        .map(|number| ToolDefinition::new::<()>(format!("t{number}"), ""))
        .collect();
    let messages = [question()];
    let request = Request {
        tools: &tools,
        ..Request::new(&messages)
    };
    assert_eq!(sent(|model| model, request).await.tool_names().len(), 300);
}

#[tokio::test]
async fn a_turn_says_where_it_came_from_and_what_the_cache_did() {
    let usage = json!({"prompt_tokens": 1000, "completion_tokens": 0, "prompt_tokens_details": {"cached_tokens": 600, "cache_write_tokens": 200}});
    let server = Server::replying([Reply::events([
        json!({"id": "", "model": "", "choices": []}),
        json!({"id": "chat-1", "model": "mock-2", "choices": [{"delta": {"content": "Hi"}, "finish_reason": "stop"}], "usage": usage}),
    ])])
    .await;
    let turn = ask(&server.model(), &[question()], true)
        .await
        .turn
        .unwrap();
    let origin = json!(turn.origin());
    let facts = ["response_id", "response_model", "finish_reason"].map(|name| &origin[name]);
    assert_eq!(facts, ["chat-1", "mock-2", "stop"]);
    assert_eq!(origin["server"][0], "127.0.0.1");

    let prices = agent_core::model::Prices {
        cached_input: 100.0,
        ..agent_core::model::Prices::per_million(1000.0, 0.0)
    };
    assert_eq!(
        prices.cost(turn.usage.unwrap()),
        (200.0 * 1000.0 + 600.0 * 100.0 + 200.0 * 1250.0) / 1e6
    );
}
