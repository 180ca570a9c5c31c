//! Calls stream as they are written, and are read as they were meant.

use std::sync::Mutex;

use agent_core::model::{Delta, Model, Request, Scripted, Turn};
use agent_core::openai::Api;
use agent_core::schema::ToolDefinition;
use serde_json::{Value, json};

use crate::server::{Ending, Reply, Server};
use crate::{question, tools};

const PIECES: [&str; 2] = [r#"{"invoiceId": "#, r#""inv-7"}"#];

/// Checks that the pieces add up to the turn's calls, and gives how many had arguments in them.
async fn pieces_shown(model: impl Model) -> usize {
    let shown = Mutex::new((Vec::<[String; 3]>::new(), 0));
    let listen = |delta: Delta<'_>| {
        if let Delta::Call {
            index,
            id,
            name,
            offset,
            arguments,
        } = delta
        {
            let (calls, count) = &mut *shown.lock().unwrap();
            calls.resize(calls.len().max(index + 1), Default::default());
            calls[index] = [
                id.into(),
                name.into(),
                [&calls[index][2][..offset], arguments].concat(),
            ];
            *count += usize::from(!arguments.is_empty());
        }
    };
    let (messages, tools) = ([question()], tools());
    let request = Request {
        tools: &tools,
        stream: true,
        deltas: Some(&listen),
        ..Request::new(&messages)
    };
    let turn = model.turn(request).await.unwrap();
    let calls = turn.message.calls().iter().cloned();
    let calls: Vec<_> = calls.map(|it| [it.id, it.name, it.arguments]).collect();
    let (shown, count) = shown.into_inner().unwrap();
    assert_eq!(shown, calls);
    count
}

fn chat_piece(index: usize, arguments: &str) -> Value {
    let function = json!({"name": "get_invoice", "arguments": arguments});
    json!({"tool_calls": [{"index": index, "id": format!("call_{index}"), "function": function}]})
}

#[tokio::test]
async fn two_interleaved_calls_stream_in_every_api() {
    let order = || {
        PIECES
            .into_iter()
            .flat_map(|piece| [(0, piece), (1, piece)])
    };
    let chat = Server::replying([Reply::deltas(
        order().map(|(at, piece)| chat_piece(at, piece)),
    )])
    .await;
    assert_eq!(pieces_shown(chat.model()).await, 4);

    let item = |stage: &str, at: usize, arguments: &str| {
        let item = json!({"type": "function_call", "id": format!("fc_{at}"), "call_id": format!("call_{at}"), "name": "get_invoice", "arguments": arguments});
        json!({"type": format!("response.output_item.{stage}"), "item": item})
    };
    let events = ([0, 1].map(|at| item("added", at, "")).into_iter())
        .chain(order().map(|(at, piece)| json!({"type": "response.function_call_arguments.delta", "item_id": format!("fc_{at}"), "delta": piece})))
        .chain([0, 1].map(|at| item("done", at, &PIECES.concat())))
        .chain([json!({"type": "response.completed"})]);
    let responses = Server::replying([Reply::events(events)]).await;
    assert_eq!(pieces_shown(responses.model().api(Api::Responses)).await, 4);

    let start = |at: usize| json!({"type": "content_block_start", "index": at + 3, "content_block": {"type": "tool_use", "id": format!("call_{at}"), "name": "get_invoice", "input": {}}});
    let events = ([0, 1].map(start).into_iter())
        .chain(order().map(|(at, piece)| json!({"type": "content_block_delta", "index": at + 3, "delta": {"partial_json": piece}})))
        .chain([json!({"type": "message_stop"})]);
    let messages = Server::replying([Reply::events(events)]).await;
    assert_eq!(pieces_shown(messages.anthropic()).await, 4);

    let turn = Turn::call("get_invoice", PIECES.concat()).and_call("get_invoice", PIECES.concat());
    assert_eq!(pieces_shown(Scripted::new([turn])).await, 4);
}

#[tokio::test]
async fn a_call_starts_over_after_a_retry_or_a_placeholder() {
    let cut = Reply::events([json!({"choices": [{"delta": chat_piece(0, "{\"other")}]})]);
    let whole = Reply::deltas([chat_piece(0, "{}"), chat_piece(0, &PIECES.concat())]);
    let server =
        Server::replying([cut.ending(Ending::Cut).header("retry-after", "0"), whole]).await;
    assert_eq!(pieces_shown(server.model()).await, 3);
}

/// The calls that a turn has when the server sends this one.
async fn read(name: &str, arguments: impl ToString) -> Vec<(String, String)> {
    let schema = json!({"required": ["id"], "properties": {
        "id": {"type": "string"},
        "either": {"type": ["string", "integer"]},
        "free": {},
        "count": {"type": "integer"},
        "price": {"anyOf": [{"type": "number"}, {"type": "null"}]},
        "paid": {"type": "boolean"},
        "lines": {"type": "array", "items": {"$ref": "#/$defs/line"}},
    }, "$defs": {"line": {"type": "object", "properties": {"cents": {"type": "integer"}, "part": {"$ref": "#/$defs/line"}}}}});
    let tools = ["find", "pay", "PAY"]
        .map(|name| ToolDefinition::from_schema(name, "", schema.clone()).unwrap());
    let server = Server::replying([Reply::call(name, arguments)]).await;
    let messages = [question()];
    let request = Request {
        tools: &tools,
        ..Request::new(&messages)
    };
    let turn = server.model().turn(request).await.unwrap();
    let calls = turn.message.calls().iter().cloned();
    calls.map(|call| (call.name, call.arguments)).collect()
}

#[tokio::test]
async fn a_value_in_a_string_is_read_where_the_schema_rules_a_string_out() {
    for (sent, meant) in [
        (
            json!({"count": " -3", "price": "1.5", "paid": "True"}),
            json!({"count": -3, "price": 1.5, "paid": true}),
        ),
        (
            json!({"lines": r#"[{"part": {"part": {"cents": "7"}}}]"#}),
            json!({"lines": [{"part": {"part": {"cents": 7}}}]}),
        ),
        (
            json!(r#"{"id": "7", "count": "7"}"#),
            json!({"id": "7", "count": 7}),
        ),
        (
            json!({"price": "null", "count": null}),
            json!({"price": null}),
        ),
    ] {
        assert_eq!(
            read("find", sent).await,
            [("find".into(), meant.to_string())]
        );
    }
}

#[tokio::test]
async fn a_value_that_is_in_doubt_or_would_lose_something_is_left_alone() {
    for sent in [
        json!({"id": "7", "either": "7", "free": "7", "unlisted": "7"}),
        json!({"id": null, "count": "49.00"}),
        json!({"count": "007", "paid": "1", "lines": "7"}),
        json!({"count": "123456789012345678901234567890", "price": "0.12345678901234567891"}),
        json!({"count": "1e999", "price": "1e-999"}),
        json!({"count": "1,000", "lines": "[1"}),
    ] {
        assert_eq!(read("find", &sent).await[0].1, sent.to_string());
    }
}

#[tokio::test]
async fn a_name_is_corrected_only_if_it_can_mean_one_tool() {
    for (sent, meant) in [
        ("Find", "find"),
        ("functions.find", "find"),
        ("PAY<|constrain|>json", "PAY"),
        ("Pay", "Pay"),
        ("finder", "finder"),
    ] {
        assert_eq!(read(sent, "{}").await[0].0, meant);
    }
}

#[tokio::test]
async fn objects_back_to_back_are_calls_unless_they_may_be_parts_of_one() {
    let arguments = async |sent: &str| -> Vec<_> {
        read("find", sent)
            .await
            .into_iter()
            .map(|it| it.1)
            .collect()
    };
    let (one, two) = (r#"{"id":"a"}"#, r#"{"id":"b"}"#);
    assert_eq!(arguments(&format!("{one} {two}")).await, [one, two]);
    assert_eq!(arguments(&format!("{{}}{one}{one}")).await, [one]);
    for rest in [
        r#"{"count":1}"#,
        r#"{"id":"a","count":1}"#,
        r#"{"id":"#,
        "]",
    ] {
        let sent = format!("{one}{rest}");
        assert_eq!(arguments(&sent).await, [sent]);
    }
}
