//! One chat with a handover, reports, steering and an interrupt, through the real adapters. Each mock refuses what
//! its server is known to refuse.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use agent_core::model::{Message, Model};
use agent_core::openai::Api;
use agent_core::{Conversation, Run, machine};
use serde_json::{Value, json};

use crate::server::{Ending, Reply, Server};

machine!(
    #[derive(Default)]
    struct Desk {
        chat: Conversation,
    }

    enum DeskEvent {
        #[host]
        Say {
            text: String,
        },
        #[host]
        News,
        #[host]
        Stop,
        ToBilling,
    }

    trait DeskActors {
        /// Pays.
        #[tool(needs_approval)]
        async fn refund(&self) {}
    }

    #[initial]
    fn Open() {
        #[initial]
        fn Front() {
            model!(ctx.chat, "Front desk.");
            match event {
                ToBilling => Billing,
            }
        }

        fn Billing() {
            match model!(ctx.chat, "Billing desk.") {
                refund => run!(),
            }
            match event {
                Stop => Stopped,
            }
        }

        fn Stopped() {
            match event {
                Say { text } => {
                    ctx.chat.push(Message::user(text));
                    Billing
                }
            }
        }

        match event {
            Say { text } => ctx.chat.push(Message::user(text)),
            News => ctx.chat.report("news", "It has shipped."),
        }
    }
);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Chat,
    /// A chat template such as Mistral's or Gemma's.
    Alternating,
    Gemini,
    Responses,
    Messages,
}

/// The model's turns: words, a call by its name, or words that never end.
const TURNS: [&str; 9] = [
    "",
    "",
    "",
    "send_event_ToBilling",
    "refund",
    "",
    "...",
    "refund",
    "",
];

fn reply(kind: Kind, number: usize) -> Reply {
    let (id, name) = (format!("call_{number}"), TURNS[number]);
    let endless = |events: &[Value]| Reply::events(events).ending(Ending::Hang);
    let output = |item| Reply::new(200, json!({"status": "completed", "output": [item]}));
    match (kind, name) {
        (Kind::Responses, "") => output(
            json!({"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "So."}]}),
        ),
        (Kind::Responses, "...") => {
            endless(&[json!({"type": "response.output_text.delta", "delta": "Well"})])
        }
        (Kind::Responses, _) => {
            output(json!({"type": "function_call", "call_id": id, "name": name, "arguments": "{}"}))
        }
        (Kind::Messages, "") => Reply::blocks(json!([{"type": "text", "text": "So."}])),
        (Kind::Messages, "...") => endless(&[
            json!({"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}}),
            json!({"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "Well"}}),
        ]),
        (Kind::Messages, _) => {
            Reply::blocks(json!([{"type": "tool_use", "id": id, "name": name, "input": {}}]))
        }
        (_, "") => Reply::text("So."),
        (_, "...") => endless(&[json!({"choices": [{"delta": {"content": "Well"}}]})]),
        _ => {
            let mut call =
                json!({"index": 0, "id": id, "function": {"name": name, "arguments": "{}"}});
            if kind == Kind::Gemini {
                call["extra_content"] = json!({"google": {"thought_signature": "sealed"}});
            }
            Reply::deltas([json!({ "tool_calls": [call] })])
        }
    }
}

/// What a request says, in order and without cache marks: messages, items or blocks.
fn parts(kind: Kind, body: &Value) -> Vec<Value> {
    let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
    match kind {
        Kind::Responses => list(&body["input"]),
        Kind::Messages => {
            let system = json!({"role": "system", "content": body["system"]});
            let entries = [system].into_iter().chain(list(&body["messages"]));
            let blocks = entries.flat_map(|entry| {
                list(&entry["content"]).into_iter().map(move |mut block| {
                    block.as_object_mut().unwrap().shift_remove("cache_control");
                    block["role"] = entry["role"].clone();
                    block
                })
            });
            blocks.collect()
        }
        _ => list(&body["messages"]),
    }
}

/// One letter for a part: `s`ystem, `u`ser, `a`ssistant, `c`all or `r`esult.
fn letter(part: &Value) -> char {
    match (part["type"].as_str(), part["role"].as_str().unwrap_or("")) {
        (Some("function_call_output" | "tool_result"), _) | (_, "tool") => 'r',
        (Some("function_call" | "tool_use"), _) => 'c',
        _ if part["tool_calls"].is_array() => 'c',
        (_, role) => role.chars().next().unwrap(),
    }
}

fn refusal(kind: Kind, body: &Value) -> Option<&'static str> {
    let parts = parts(kind, body);
    let shape = String::from_iter(parts.iter().map(letter));
    let spoken = shape.replace('s', "");
    let plain = shape.strip_prefix('s').unwrap_or(&shape).replace("cr", "");
    let this_turn = &parts[shape.rfind('u').unwrap_or(0)..];
    let is_unsigned =
        |it: &Value| letter(it) == 'c' && it["tool_calls"][0]["extra_content"].is_null();
    let roles = body["messages"].as_array().into_iter().flatten();
    let roles = String::from_iter(roles.map(|it| &it["role"].as_str().unwrap()[..1]));
    Some(match kind {
        _ if shape.replace("cr", "").contains(['c', 'r']) => {
            "each call must be followed by its answer"
        }
        _ if spoken.ends_with('a') => "the last word must not be the assistant's",
        Kind::Alternating
            if !spoken.starts_with('u')
                || spoken.contains("ac")
                || !plain
                    .chars()
                    .zip("ua".chars().cycle())
                    .all(|(it, due)| it == due) =>
        {
            "After the optional system message, conversation roles must alternate user/assistant/user/assistant/..."
        }
        Kind::Gemini if spoken.starts_with('c') || spoken.contains("ac") => {
            "Please ensure that function call turn comes immediately after a user turn or after a function response turn."
        }
        Kind::Gemini if this_turn.iter().any(is_unsigned) => {
            "Function call is missing a thought_signature in functionCall parts."
        }
        Kind::Messages
            if !roles.starts_with('u')
                || ["aa", "uu", "as", "su"].iter().any(|it| roles.contains(it)) =>
        {
            "messages: out of order"
        }
        _ => return None,
    })
}

/// The requests that the server took.
async fn chat(kind: Kind) -> Vec<Value> {
    let taken = AtomicUsize::new(0);
    let server = Server::answering(move |request| match refusal(kind, &request.body) {
        Some(why) => Reply::error(400, why),
        None => reply(kind, taken.fetch_add(1, SeqCst)),
    })
    .await;
    let model = match kind {
        Kind::Chat => server.model().allowed_tools(true).shared(),
        Kind::Responses => server
            .model()
            .api(Api::Responses)
            .allowed_tools(true)
            .shared(),
        Kind::Messages => server.anthropic().shared(),
        Kind::Alternating | Kind::Gemini => server.model().shared(),
    };
    let run = Run::new(Desk::default().start(), ()).model(model);
    let desk = run.handle();
    let mut updates = desk.observe();
    let say = || DeskEvent::Say { text: "Hi".into() };
    let talk = async {
        for event in [DeskEvent::News, say(), DeskEvent::News, say(), say()] {
            desk.send(event).await.unwrap();
            desk.idle().await.unwrap();
        }
        let approve = agent_core::invocation::Answer::Approve;
        desk.answer(&desk.requests()[0].key, approve).await.unwrap();
        desk.idle().await.unwrap();
        desk.send(say()).await.unwrap();
        while updates.recv().await.unwrap().text() != Some("Well") {}
        for event in [
            DeskEvent::Stop,
            say(),
            DeskEvent::Stop,
            DeskEvent::News,
            say(),
        ] {
            desk.send(event).await.unwrap();
            desk.idle().await.unwrap();
        }
    };
    tokio::select! {
        biased;
        ended = run.until_finished() => panic!("{kind:?}: {ended:?}"),
        () = talk => {}
    }
    let bodies = server.requests().into_iter().map(|it| it.body);
    bodies.filter(|it| refusal(kind, it).is_none()).collect()
}

#[tokio::test]
async fn every_request_is_valid_and_starts_with_the_bytes_of_the_last_where_the_server_allows() {
    // The handover is the request 4. Gemini's first refusal is at the very start.
    for (kind, new_messages, new_tools) in [
        (Kind::Chat, &[][..], &[][..]),
        (Kind::Responses, &[], &[]),
        (Kind::Messages, &[], &[4]),
        (Kind::Gemini, &[], &[4]),
        (Kind::Alternating, &[4, 5], &[4]),
    ] {
        let bodies = chat(kind).await;
        let text =
            |at: usize| String::from_iter(parts(kind, &bodies[at]).iter().map(Value::to_string));
        let tools = |at: usize| bodies[at]["tools"].to_string();
        let later = 1..TURNS.len();
        assert_eq!(bodies.len(), TURNS.len());
        let rewritten = later
            .clone()
            .filter(|&at| !text(at).starts_with(&text(at - 1)));
        assert_eq!(Vec::from_iter(rewritten), new_messages, "{kind:?}");
        let relisted = later.filter(|&at| tools(at) != tools(at - 1));
        assert_eq!(Vec::from_iter(relisted), new_tools, "{kind:?}");
        assert!(text(8).contains("Well") && text(8).contains("interrupted there"));
    }
}
