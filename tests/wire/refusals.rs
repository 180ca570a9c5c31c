//! A request bends to a server that refuses a part of it, and stays bent.

use agent_core::OpenAi;
use agent_core::model::{ErrorKind, Message, Model, Request, ToolCall, ToolChoice};
use agent_core::openai::Api;
use agent_core::schema::ToolDefinition;
use serde_json::{Value, json};

use crate::server::{Reply, Server};
use crate::{question, tools};

/// Takes two turns with a server that refuses what `is_refused` picks, and gives the last body.
async fn adapted(
    set_up: fn(OpenAi) -> OpenAi,
    request: Request<'_>,
    words: &'static str,
    is_refused: fn(&Value) -> bool,
) -> Value {
    let server = Server::answering(move |received| match is_refused(&received.body) {
        true => Reply::error(400, words),
        false if received.target.ends_with("responses") => Reply::new(200, json!({"output": []})),
        false => Reply::text("Paid."),
    })
    .await;
    let model = set_up(server.model()).retries(0);
    model.turn(request).await.unwrap();
    model.clone().turn(request).await.unwrap();
    assert_eq!(server.requests().len(), 3, "one refusal, then two turns");
    server.requests().remove(2).body
}

#[tokio::test]
async fn a_refused_tool_choice_is_dropped() {
    let (messages, tools) = ([question()], tools());
    for (tool_choice, offered) in [(ToolChoice::Required, true), (ToolChoice::None, false)] {
        let request = Request {
            tools: &tools,
            tool_choice,
            ..Request::new(&messages)
        };
        let body = adapted(
            |model| model,
            request,
            "Thinking mode does not support this tool_choice",
            |body| body["tool_choice"].is_string(),
        )
        .await;
        assert_eq!(body["tools"].is_array(), offered);
    }
}

#[tokio::test]
async fn a_change_that_did_not_help_is_not_remembered() {
    let refusal = Reply::error(400, "No such model, in the request {tool_choice: required}");
    let server = Server::replying([refusal.clone(), refusal, Reply::text("Paid.")]).await;
    let (model, messages, tools) = (server.model(), [question()], tools());
    let request = Request {
        tools: &tools,
        tool_choice: ToolChoice::Required,
        ..Request::new(&messages)
    };
    assert_eq!(
        model.turn(request).await.unwrap_err().kind,
        ErrorKind::BadRequest
    );
    model.turn(request).await.unwrap();
    assert_eq!(server.requests()[2].body["tool_choice"], "required");
}

#[tokio::test]
async fn the_models_own_bad_call_is_not_a_refusal() {
    let body = json!({"error": {"code": "tool_use_failed", "message": "Tool choice is required, but no tool was called"}});
    let server = Server::replying([Reply::new(400, body)]).await;
    let (messages, tools) = ([question()], tools());
    let request = Request {
        tools: &tools,
        tool_choice: ToolChoice::Required,
        ..Request::new(&messages)
    };
    assert!(
        server
            .model()
            .turn(request)
            .await
            .unwrap_err()
            .is_bad_reply()
    );
    assert_eq!(server.requests().len(), 1);
}

#[tokio::test]
async fn refused_options_are_dropped_or_renamed() {
    let messages = [question()];
    let request = Request {
        stream: true,
        ..Request::new(&messages)
    };
    adapted(
        |model| model,
        request,
        "Extra input: stream_options",
        |body| body["stream_options"].is_object(),
    )
    .await;
    adapted(
        |model| model.api(Api::Responses),
        request,
        "Encrypted content is not supported",
        |body| body["include"].is_array(),
    )
    .await;
    let body = adapted(
        |model| model.max_output_tokens(9),
        request,
        "Use max_completion_tokens",
        |body| body["max_tokens"] == 9,
    )
    .await;
    assert_eq!(body["max_completion_tokens"], 9);
}

#[tokio::test]
async fn a_refused_output_format_is_asked_for_in_words() {
    let (messages, output) = ([question()], ToolDefinition::new::<bool>("answer", ""));
    let request = Request {
        output: Some(&output),
        ..Request::new(&messages)
    };
    let body = adapted(
        |model| model,
        request,
        "This response_format type is unavailable",
        |body| body["response_format"].is_object(),
    )
    .await;
    assert!(
        body["messages"][1]["content"]
            .as_str()
            .unwrap()
            .contains(&output.parameters().to_string())
    );
}

#[tokio::test]
async fn refused_reasoning_is_not_sent_back() {
    let echo = [("reasoning_content".into(), "Hmm.".into())]
        .into_iter()
        .collect();
    let messages = [
        question(),
        Message::assistant("Which?").with_echo(echo),
        question(),
    ];
    let is_refused = |body: &Value| body["messages"][1]["reasoning_content"] == "Hmm.";
    adapted(
        |model| model,
        Request::new(&messages),
        "property 'reasoning_content' is unsupported",
        is_refused,
    )
    .await;
}

#[tokio::test]
async fn a_history_from_elsewhere_is_fitted_to_mistrals_rules() {
    let call = |id: &str| ToolCall {
        id: id.into(),
        ..ToolCall::new("list_invoices", "{}")
    };
    let calls = Message::assistant("").with_calls([call("call_1"), call("call_2")]);
    let messages = [
        question(),
        calls,
        Message::tool("call_1", "a"),
        Message::tool("call_2", "b"),
        Message::assistant(""),
        question(),
    ];
    let is_refused =
        |body: &Value| body["messages"][2]["tool_call_id"].as_str().unwrap().len() != 9;
    let body = adapted(
        |model| model,
        Request::new(&messages),
        "Tool call id was call_1 but must have a length of 9",
        is_refused,
    )
    .await;

    let sent = body["messages"].as_array().unwrap();
    let roles: Vec<_> = sent.iter().map(|message| &message["role"]).collect();
    assert_eq!(
        roles,
        ["user", "assistant", "tool", "tool", "assistant", "user"]
    );
    assert_eq!(sent[1]["tool_calls"][0]["id"], sent[2]["tool_call_id"]);
    assert_eq!(sent[1]["tool_calls"][1]["id"], sent[3]["tool_call_id"]);
    assert_ne!(sent[2]["tool_call_id"], sent[3]["tool_call_id"]);
}
