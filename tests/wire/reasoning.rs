//! Reasoning is kept apart from the answer, and a server that refuses it back does not end the conversation.

use agent_core::model::{Message, Model, Turn};
use agent_core::openai::Api;
use serde_json::{Value, json};

use crate::server::{Reply, Server};
use crate::{answered, ask, question};

fn in_pieces(text: &str, random: &mut fastrand::Rng) -> Reply {
    let pieces = text.split_inclusive(|_| random.u8(..3) == 0);
    Reply::deltas(pieces.map(|piece| json!({"content": piece})))
}

#[tokio::test]
async fn only_a_leading_think_block_is_reasoning_wherever_the_stream_is_cut() {
    let mut random = fastrand::Rng::with_seed(1);
    let unchanged = [
        "Use <think>a</think> tags.",
        "It ends with </think> and then answers.",
        "Strip `</think>` or \"</think>\" from it.",
        "```\nplan\n</think>\n```",
        r#"{"tag": "a.</think>"}"#,
        " <thin ice",
        "1 < 2 <",
    ];
    let split = [
        ("<think>Sum é.</think>\n\nPaid.", "Sum é.", "Paid."),
        (
            "\n <think></think>See <think>x</think>.",
            "",
            "See <think>x</think>.",
        ),
        ("<think>It never ends <", "It never ends <", ""),
        ("<think>Nothing follows.</think>\n", "Nothing follows.", ""),
    ];
    for (text, reasoning, answer) in unchanged.map(|it| (it, "", it)).into_iter().chain(split) {
        let server = Server::replying((0..20).map(|_| in_pieces(text, &mut random))).await;
        let model = server.model();
        for _ in 0..20 {
            let heard = ask(&model, &[question()], true).await;
            assert_eq!((&*heard.reasoning, &*heard.text), (reasoning, answer));
            assert_eq!(heard.turn.unwrap().message.text(), answer);
        }
    }
}

#[tokio::test]
async fn reasoning_with_no_opening_tag_is_never_the_answer_and_is_held_back_once_it_has_been_seen()
{
    let mut random = fastrand::Rng::with_seed(2);
    for reasoning in [
        "Add `a` and `b`.\n",
        "Add them",
        "Is it \"paid\"",
        "Done. ",
        "",
    ] {
        let text = format!("{reasoning}</think>\nPaid.");
        let server = Server::replying((0..10).map(|_| in_pieces(&text, &mut random))).await;
        let model = server.model();
        for number in 0..10 {
            let heard = ask(&model, &[question()], true).await;
            assert_eq!(heard.turn.unwrap().message.text(), "Paid.");
            assert!(number == 0 || (&*heard.reasoning, &*heard.text) == (reasoning, "Paid."));
        }
    }
}

#[tokio::test]
async fn text_that_was_held_back_is_the_answer_if_no_tag_comes() {
    let server =
        Server::replying([Reply::text("Hm.</think>Yes."), Reply::text("It is paid.")]).await;
    let model = server.model();
    ask(&model, &[question()], true).await.turn.unwrap();
    assert_eq!(ask(&model, &[question()], true).await.text, "It is paid.");
}

#[tokio::test]
async fn thoughts_before_a_call_go_back_as_they_came() {
    let call = json!({"tool_calls": [{"id": "a", "function": {"name": "list_invoices"}}]});
    let server = Server::replying([Reply::deltas([
        json!({"content": "<think>List.</think>"}),
        call,
    ])])
    .await;
    let turn = ask(&server.model(), &[question()], true)
        .await
        .turn
        .unwrap();
    assert_eq!(turn.message.text(), "");
    ask(&server.model(), &answered(&turn), true).await;
    let sent = &server.requests()[1].body["messages"][1];
    assert_eq!(sent["content"], "<think>List.</think>\n\n");
    assert!(sent.get("think").is_none());
}

#[tokio::test]
async fn commentary_is_not_the_answer_even_if_its_phase_comes_late() {
    let item = |text: &str, phase: &str| {
        let item = json!({"type": "message", "phase": phase, "content": [{"type": "output_text", "text": text}]});
        [
            json!({"type": "response.output_text.delta", "delta": text}),
            json!({"type": "response.output_item.done", "item": item}),
        ]
    };
    let events = [
        item("Let me look.", "commentary"),
        item("Paid.", "final_answer"),
    ]
    .concat();
    let end = json!({"type": "response.completed"});
    let server = Server::replying([Reply::events(events.into_iter().chain([end]))]).await;
    let heard = ask(&server.model().api(Api::Responses), &[question()], true).await;
    assert_eq!(heard.turn.unwrap().message.text(), "Paid.");
    assert!(heard.text.ends_with("Paid."));
}

/// The server seals reasoning with the number of the request, and refuses the first seal.
async fn outlives_a_refused_seal<M: Model>(
    model: impl Fn(&Server) -> M,
    reply: fn(&str) -> Reply,
    words: &'static str,
) {
    let count = std::sync::atomic::AtomicUsize::new(0);
    let server = Server::answering(move |request| {
        let number = count.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
        match request.body.to_string().contains("seal-0") {
            true => Reply::error(400, words),
            false => reply(&format!("seal-{number}")),
        }
    })
    .await;
    let model = model(&server);
    let mut history = vec![question()];
    for _ in 0..3 {
        let turn: Turn = ask(&model, &history, false).await.turn.unwrap();
        history.extend(answered(&turn).drain(1..));
        // As a durable run would.
        history = serde_json::from_value::<Vec<Message>>(json!(history)).unwrap();
    }
    let sent: Vec<Value> = server.requests().into_iter().map(|it| it.body).collect();
    assert_eq!(sent.len(), 4, "it is refused once");
    let last = sent[3].to_string();
    assert!(
        last.contains("seal-2") && !last.contains("fc_seal-0"),
        "later reasoning is kept: {last}"
    );
}

#[tokio::test]
async fn a_conversation_goes_on_without_reasoning_that_is_refused() {
    let responses: fn(&str) -> Reply = |seal| {
        let reasoning = json!({"type": "reasoning", "id": "rs", "encrypted_content": seal});
        let call =
            json!({"type": "function_call", "id": format!("fc_{seal}"), "name": "list_invoices"});
        Reply::new(200, json!({"output": [reasoning, call]}))
    };
    for words in [
        "The encrypted content gAAA could not be verified.",
        "Item with id 'rs' not found.",
    ] {
        outlives_a_refused_seal(|it| it.model().api(Api::Responses), responses, words).await;
    }
    let chat = |seal: &str| {
        let call = json!({"function": {"name": "list_invoices"}, "extra_content": seal});
        Reply::deltas([json!({"tool_calls": [call]})])
    };
    outlives_a_refused_seal(Server::model, chat, "Corrupted thought signature.").await;
    let messages = |seal: &str| {
        let thinking = json!({"type": "thinking", "thinking": "", "signature": seal});
        Reply::blocks(json!([thinking, {"type": "tool_use", "name": "list_invoices", "input": {}}]))
    };
    let words = "messages.1.content.0: Invalid `signature` in `thinking` block. The `system` prompt differs.";
    outlives_a_refused_seal(Server::anthropic, messages, words).await;
}
