//! What is no answer is asked for again, and what can mean only one thing is taken.

use agent_core::model::{Image, Message, Role, Scripted, Turn};
use agent_core::tool::Content;
use agent_core::tool_loop::Cause;
use agent_core::{Invocation, Prompt, Tool, ToolLoop, decide, generate, machine};
use serde_json::json;

use crate::fixtures::*;
use crate::server::{Reply, Server};

machine!(
    pub struct Claim;

    pub enum ClaimEvent {
        /// Offer this sum.
        Propose { cents: u32 },
    }

    #[initial]
    fn Deciding() {
        match event {
            Propose { .. } => Proposed,
        }
    }

    #[terminal]
    fn Proposed();
);

#[tokio::test]
async fn nothing_or_a_call_in_text_is_explained_three_times_and_never_run() {
    for (text, code) in [
        (" \n", "empty"),
        (
            "<tool_call>\n<function=pay>\n<parameter=cents>\n5",
            "call_as_text",
        ),
        (
            r#"I will pay. <tool_call>{"name": "pay", "arguments": {"cents": 5}}</tool_call>"#,
            "call_as_text",
        ),
        ("Paying.\n<tool_call>\n{}", "call_as_text"),
        (r#"[TOOL_CALLS]pay{"cents": 5}"#, "call_as_text"),
        (
            "```json\n{\"name\": \"pay\", \"parameters\": {\"cents\": 5}}\n```",
            "call_as_text",
        ),
    ] {
        let log = Log::default();
        let (agent, call) = (ToolLoop::new().tools(pay(log.clone())), Invocation::new());
        let model = Scripted::new([Turn::text(text), Turn::text("Done.")]);
        let done = agent.run(&model, "Pay.", &call).await.unwrap();
        assert_eq!(
            (&*done.all_text, &*done.attempts[0].problem.code),
            ("Done.", code)
        );
        assert!(
            model.requests()[1].messages[2]
                .text()
                .contains(&done.attempts[0].problem.message)
        );

        let model = Scripted::from_fn(move |_| Ok(Turn::text(text)));
        let error = agent.run(&model, "Pay.", &call).await.unwrap_err();
        assert_eq!((error.cause, model.requests().len()), (Cause::Rejected, 3));
        assert!(log.entries().is_empty());
    }
}

#[tokio::test]
async fn an_answer_may_speak_of_calls() {
    for text in [
        "Qwen wraps a call of pay in <tool_call> tags, as for pay.",
        "Like this:\n```\n<tool_call>{\"name\": \"pay\"}</tool_call>\n```",
        r#"{"name": "Ada", "arguments": []}"#,
    ] {
        let agent = ToolLoop::new().tools(pay(Log::default()));
        let done = agent
            .run(
                &Scripted::new([Turn::text(text)]),
                "How?",
                &Invocation::new(),
            )
            .await;
        assert_eq!(done.unwrap().text, text);
    }
}

#[tokio::test]
async fn a_bare_end_reasoning_alone_and_a_call_that_the_server_could_not_parse_are_asked_again() {
    for first in [
        Reply::events(["[DONE]"]),
        Reply::deltas([json!({"reasoning_content": "It is 42."})]),
        Reply::text("<think>It is 42."),
        Reply::error(500, "error parsing tool call: raw='{]'"),
    ] {
        let server = Server::replying([first, Reply::text("42.")]).await;
        let text = generate::text(&server.model(), "Total?", &Invocation::new()).await;
        assert_eq!(text.unwrap(), "42.");
        assert!(
            server.requests()[1]
                .body
                .to_string()
                .contains("could not be used")
        );
    }
}

#[tokio::test]
async fn a_decision_that_may_be_declined_is_not_declined_by_a_call_in_text() {
    let model = Scripted::new([
        Turn::text("<tool_call>send_event_Propose</tool_call>"),
        Turn::call(
            "send_event_propose<|channel|>json",
            json!(r#"{"cents": "42"}"#),
        ),
    ]);
    let (claim, prompt) = (Claim.start(), Prompt::new("Choose.").may_decline());
    let decision = decide(&model, &claim, prompt, &Invocation::new()).await;
    assert!(matches!(
        decision.unwrap().event,
        Some(ClaimEvent::Propose { cents: 42 })
    ));
}

#[tokio::test]
async fn a_corrected_call_is_what_the_host_approves() {
    let model = script([Turn::call("Pay", r#"{"cents": "500"}{"cents": 600}"#)]);
    let agent = ToolLoop::new().tools(pay(Log::default()));
    let paused = agent.run(&model, "Pay.", &Invocation::new()).await.unwrap();
    let asked: Vec<_> = paused
        .requests()
        .into_iter()
        .map(|it| it.arguments)
        .collect();
    assert_eq!(asked, [json!({"cents": 500}), json!({"cents": 600})]);
}

#[tokio::test]
async fn typed_output_has_one_system_message_and_reads_a_number_in_a_string() {
    let model = Scripted::new([Turn::text(r#"{"value": ["42"]}"#)]);
    let prompt = [
        Message::system("You add up invoices."),
        Message::user("Totals?"),
    ];
    let totals: Vec<u32> = generate::typed(&model, prompt, &Invocation::new())
        .await
        .unwrap();
    assert_eq!(totals, [42]);
    let sent = model.requests().remove(0).messages;
    assert!(
        sent.iter()
            .map(Message::role)
            .eq([Role::System, Role::User])
    );
    assert!(sent[0].text().contains("schema") && sent[0].text().contains("You add up"));
}

#[tokio::test]
async fn a_tools_image_is_shown_but_never_one_that_the_server_would_fetch() {
    let photo = Image::from_bytes("image/png", b"png");
    let content = Content::new("Two.")
        .with_image(photo.clone())
        .with_image(Image::from_url("https://example.com/a"));
    let look = Tool::new("look", "Looks.", move |(): (), _| {
        std::future::ready(Ok(content.clone()))
    });
    let model = script([Turn::call("look", "{}")]);
    let done = ToolLoop::new()
        .tools(look)
        .run(&model, "Look.", &Invocation::new())
        .await
        .unwrap();
    assert_eq!(done.messages[2].images(), [photo]);
    assert_eq!(
        done.messages[2].text(),
        "Two.\n[an image, https://example.com/a, not shown]"
    );
}
