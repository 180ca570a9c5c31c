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

#[tokio::test]
async fn a_server_that_points_to_the_responses_api_is_believed_unless_the_api_was_chosen() {
    let server = Server::answering(|request| match request.target.contains("/responses") {
        true => Reply::new(200, json!({"output": []})),
        false => Reply::error(
            400,
            "Function tools are not supported here. Please use /v1/responses instead.",
        ),
    })
    .await;
    let (root, messages) = (server.url().trim_end_matches("/v1"), [question()]);
    let deployment = format!("{root}/openai/deployments/mine?api-version=1");
    for (model, target, name) in [
        (server.model(), "/v1/responses", "mock"),
        (
            server.model().base_url(deployment),
            "/openai/v1/responses",
            "mine",
        ),
    ] {
        let before = server.requests().len();
        model.turn(Request::new(&messages)).await.unwrap();
        model.turn(Request::new(&messages)).await.unwrap();
        let sent = server.requests().split_off(before);
        assert_eq!((sent.len(), &*sent[2].target), (3, target));
        assert_eq!(sent[2].body["model"], name);
    }
    let pinned = server.model().api(Api::ChatCompletions);
    pinned.turn(Request::new(&messages)).await.unwrap_err();
}

#[tokio::test]
async fn a_gateway_with_no_responses_api_is_reported_in_its_first_words() {
    let replies = [Reply::error(400, "Use /v1/responses"), Reply::new(404, "")];
    let server = Server::replying(replies).await;
    let error = crate::ask(&server.model(), &[question()], false)
        .await
        .turn
        .unwrap_err();
    assert_eq!(error.message, "Use /v1/responses");
}

fn after_a_call(result: Message) -> Vec<Message> {
    let call = |id: &str| ToolCall {
        id: id.into(),
        ..ToolCall::new("list_invoices", "{}")
    };
    let calls = Message::assistant("").with_calls([call("a"), call("b")]);
    vec![question(), calls, result, Message::tool("b", "none")]
}

#[tokio::test]
async fn another_providers_calls_get_the_reasoning_fields_that_a_server_demands() {
    let messages = after_a_call(Message::tool("a", "none"));
    adapted(
        |model| model,
        Request::new(&messages),
        "Function call is missing a thought_signature in functionCall parts",
        |body| body["messages"][1]["tool_calls"][0]["extra_content"]["google"].is_null(),
    )
    .await;
    adapted(
        |model| model,
        Request::new(&messages),
        "The reasoning_content in the thinking mode must be passed back to the API",
        |body| body["messages"][1]["reasoning_content"].is_null(),
    )
    .await;
}

#[tokio::test]
async fn a_tools_images_follow_all_the_results_or_become_a_note_if_they_are_refused() {
    let image = agent_core::model::Image::from_bytes("image/png", b"png");
    let messages = after_a_call(Message::tool("a", "A chart.").with_image(image));
    let server = Server::replying([Reply::text("Seen.")]).await;
    server.model().turn(Request::new(&messages)).await.unwrap();
    let body = server.requests().remove(0).body;
    assert_eq!(
        crate::roles(&body),
        ["user", "assistant", "tool", "tool", "user"]
    );
    assert_eq!(body["messages"][2]["content"], "A chart.");
    assert_eq!(
        body["messages"][4]["content"][1]["image_url"]["url"],
        "data:image/png;base64,cG5n"
    );

    for set_up in [|model| model, |model: OpenAi| model.api(Api::Responses)] {
        let has_image = |body: &Value| body.to_string().contains("cG5n");
        let words = "This model does not support image input";
        let body = adapted(set_up, Request::new(&messages), words, has_image).await;
        assert!(body.to_string().contains("could not be shown"));
    }
}

#[tokio::test]
async fn a_template_that_wants_roles_to_alternate_or_has_no_system_role_gets_its_way() {
    let messages = [
        Message::system("Be brief."),
        question(),
        Message::assistant(""),
        Message::user("Try again."),
    ];
    let words = "Conversation roles must alternate user/assistant";
    adapted(
        |model| model,
        Request::new(&messages),
        words,
        |body| crate::roles(body) != ["system", "user"],
    )
    .await;
    let words = "System role not supported";
    let body = adapted(
        |model| model,
        Request::new(&messages),
        words,
        |body| crate::roles(body) != ["user"],
    )
    .await;
    assert_eq!(
        body["messages"][0]["content"],
        "Be brief.\n\nIs invoice inv-7 paid?\n\nTry again."
    );
}
