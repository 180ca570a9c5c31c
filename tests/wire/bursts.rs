//! Many chunks that arrive at once read as they would one at a time.

use agent_core::model::ErrorKind;
use serde_json::{Value, json};

use crate::server::{Ending, Reply, Server};
use crate::{Heard, ask, question};

/// More than is gathered in one go.
const WORDS: usize = 2_000;

fn word(number: usize) -> String {
    format!("wörd{number} ")
}

fn text() -> String {
    (0..WORDS).map(word).collect()
}

/// A chunk as OpenAI sends it: the time moves on now and then, and the padding is never the same.
fn chunk(number: usize) -> Value {
    let choice = json!({"delta": {"content": word(number)}, "finish_reason": null});
    json!({"created": number / 300, "choices": [choice], "obfuscation": format!("x{number}")})
}

async fn hear(last: Value, ending: Ending) -> Heard {
    let events = (0..WORDS).map(chunk).chain([last]);
    let server = Server::replying([Reply::events(events).split(|| 101).ending(ending)]).await;
    ask(&server.model(), &[question()], true).await
}

#[tokio::test(flavor = "multi_thread")]
async fn every_piece_arrives_in_order() {
    let mut last = chunk(WORDS);
    last["choices"][0]["finish_reason"] = "stop".into();
    let heard = hear(last, Ending::Clean).await;
    assert_eq!(heard.text, text() + &word(WORDS));
    assert_eq!(heard.turn.unwrap().message.text(), heard.text);
}

#[tokio::test]
async fn what_came_before_the_connection_broke_is_handed_over() {
    let heard = hear(chunk(WORDS), Ending::Cut).await;
    assert_eq!(heard.text, text() + &word(WORDS));
    let error = heard.turn.unwrap_err();
    assert_eq!(error.kind, ErrorKind::Truncated);
    assert!(error.message.contains("connection broke"), "{error}");
}

#[tokio::test]
async fn an_error_beside_a_delta_is_not_taken_for_part_of_it() {
    let mut last = chunk(WORDS);
    let error = json!({"message": "out of memory"});
    last["choices"][0] = json!({"delta": {}, "error": error, "finish_reason": null});
    let heard = hear(last, Ending::Clean).await;
    assert_eq!(heard.text, text());
    let error = heard.turn.unwrap_err();
    assert!(error.message.contains("out of memory"), "{error}");
}
