//! A request starts as the last one did, where the server allows that.

use agent_core::model::{Message, Model, Request, ToolChoice};
use agent_core::openai::Api;
use agent_core::schema::ToolDefinition;
use serde_json::{Value, json};

use crate::server::{Reply, Server};
use crate::{question, roles, tools};

async fn sent<M: Model>(model: impl Fn(&Server) -> M, request: Request<'_>) -> Value {
    let server = Server::replying([Reply::error(404, "enough")]).await;
    model(&server).turn(request).await.unwrap_err();
    server.requests().remove(0).body
}

#[tokio::test]
async fn a_server_that_can_restrict_a_list_always_gets_the_whole_of_it() {
    let (messages, all) = ([question()], tools());
    let offering = |tools, tool_choice| Request {
        tools,
        tool_choice,
        all_tools: &all,
        ..Request::new(&messages)
    };
    let chat = json!({"type": "allowed_tools", "allowed_tools": {"mode": "required", "tools": [{"type": "function", "function": {"name": "list_invoices"}}]}});
    let responses = json!({"type": "allowed_tools", "mode": "required", "tools": [{"type": "function", "name": "list_invoices"}]});
    for (api, restricted) in [(Api::ChatCompletions, chat), (Api::Responses, responses)] {
        let model = |server: &Server| server.model().api(api).allowed_tools(true);
        let whole = sent(model, offering(&all, ToolChoice::Auto)).await;
        assert!(whole.get("tool_choice").is_none());
        for (request, choice) in [
            (offering(&all[1..], ToolChoice::Required), restricted),
            (offering(&all[1..], ToolChoice::None), json!("none")),
            (offering(&[], ToolChoice::Auto), json!("none")),
        ] {
            let body = sent(model, request).await;
            assert_eq!(
                (&body["tools"], &body["tool_choice"]),
                (&whole["tools"], &choice)
            );
        }
    }
}

#[tokio::test]
async fn any_other_server_gets_only_the_tools_that_may_be_called() {
    let (messages, all) = ([question()], tools());
    let request = Request {
        tools: &all[1..],
        all_tools: &all,
        ..Request::new(&messages)
    };
    let count = |body: Value| body["tools"].as_array().unwrap().len();
    assert_eq!(count(sent(Server::model, request).await), 1);
    assert_eq!(count(sent(Server::anthropic, request).await), 1);
    let narrowed = [ToolDefinition::new::<u8>("get_invoice", "")];
    let restricting = |server: &Server| server.model().allowed_tools(true);
    assert_eq!(
        count(
            sent(
                restricting,
                Request {
                    tools: &narrowed,
                    ..request
                }
            )
            .await
        ),
        1
    );

    let server = Server::replying([
        Reply::error(400, "Invalid tool_choice"),
        Reply::text("Paid."),
    ])
    .await;
    restricting(&server).turn(request).await.unwrap();
    assert_eq!(server.requests()[1].tool_names(), ["list_invoices"]);
}

fn handed_over() -> [Message; 8] {
    [
        Message::system("Find the customer."),
        Message::system("Be brief."),
        question(),
        Message::instructions("Serve Bob."),
        Message::system("The lookup failed."),
        Message::user("I am Ada."),
        Message::assistant("Hello."),
        Message::instructions("Serve Ada."),
    ]
}

#[tokio::test]
async fn leading_system_messages_are_one_and_later_ones_stay_in_place() {
    let messages = handed_over();
    let body = sent(Server::model, Request::new(&messages)).await;
    assert_eq!(
        roles(&body),
        [
            "system",
            "user",
            "system",
            "system",
            "user",
            "assistant",
            "system"
        ]
    );
    assert_eq!(
        body["messages"][0]["content"],
        "Find the customer.\n\nBe brief."
    );
    assert_eq!(
        body["messages"][6]["content"],
        "These instructions replace the earlier ones.\n\nServe Ada."
    );

    // The Messages API takes them only after the user and before the model.
    let model = |server: &Server| server.anthropic().prompt_caching(false);
    let body = sent(model, Request::new(&messages)).await;
    assert_eq!(
        roles(&body),
        ["user", "system", "assistant", "user", "system"]
    );
    let earlier = sent(model, Request::new(&messages[..6])).await;
    assert_eq!(earlier["system"], body["system"]);
    assert_eq!(
        earlier["messages"].as_array().unwrap()[..],
        body["messages"].as_array().unwrap()[..2]
    );
}

#[tokio::test]
async fn a_server_that_refuses_them_gets_the_latest_instructions_at_the_start() {
    let folded = "Serve Ada.\n\nThe lookup failed.";
    let server = Server::answering(|request| {
        match (
            roles(&request.body)[1..].contains(&"system"),
            request.target.ends_with("messages"),
        ) {
            (true, true) => Reply::error(400, "role 'system' is not supported on this model"),
            (true, false) => Reply::error(
                500,
                "Jinja Exception: System message must be at the beginning.",
            ),
            (false, true) => Reply::blocks(json!([])),
            (false, false) => Reply::text("Hello."),
        }
    })
    .await;
    let messages = handed_over();
    for model in [
        server.model().retries(0).shared(),
        server.anthropic().shared(),
    ] {
        model.turn(Request::new(&messages)).await.unwrap();
        model.turn(Request::new(&messages)).await.unwrap();
    }
    let sent = server.requests();
    assert_eq!(sent.len(), 6, "each is refused once");
    assert_eq!(
        roles(&sent[2].body),
        ["system", "user", "user", "assistant", "user"]
    );
    assert_eq!(sent[2].body["messages"][0]["content"], folded);
    assert_eq!(sent[5].body["system"][0]["text"], folded);
}
