//! What the mock answers. Each last answer depends on what the client sent, so a client that left
//! out a message or a tool gets a different result from the others.

use std::time::Duration;

use bench_work::{NO_BYTES, hash};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

/// The first segments of the base URL's path.
pub enum Script {
    /// `/decide`: calls `send_event_Revise`.
    Decide,
    /// `/loop/TURNS`: calls `read_page` on each turn but the last.
    Loop { turns: usize },
    /// `/chat`: calls `read_page` after each of the user's messages, if there are tools.
    Chat,
    /// `/stream/CHUNKS/MICROSECONDS`: streams so many chunks of text, this far apart.
    Stream { chunks: usize, pause: Duration },
}

pub enum Reply {
    Whole(String),
    Events {
        events: Vec<String>,
        pause: Duration,
    },
}

#[derive(Deserialize)]
struct Request<'a> {
    #[serde(borrow)]
    messages: Vec<Message<'a>>,
    #[serde(borrow, default)]
    tools: Vec<&'a RawValue>,
    #[serde(default)]
    stream: bool,
}

#[derive(Deserialize)]
struct Message<'a> {
    role: &'a str,
    #[serde(borrow)]
    content: Option<&'a RawValue>,
}

impl Script {
    pub fn of(path: &str) -> Option<Self> {
        let segments: Vec<_> = path.strip_suffix("/chat/completions")?.split('/').collect();
        match segments[1..] {
            ["decide"] => Some(Self::Decide),
            ["chat"] => Some(Self::Chat),
            ["loop", turns] => turns.parse().ok().map(|turns| Self::Loop { turns }),
            ["stream", chunks, pause] => {
                let chunks = chunks.parse().ok()?;
                let pause = Duration::from_micros(pause.parse().ok()?);
                Some(Self::Stream { chunks, pause })
            }
            _ => None,
        }
    }

    pub fn reply(&self, body: &[u8]) -> serde_json::Result<Reply> {
        let request: Request = serde_json::from_slice(body)?;
        let results = request.messages.iter().filter(|m| m.role == "tool").count();
        let is_asked = request.messages.last().is_some_and(|m| m.role == "user");
        let read_page = || call(results, "read_page", json!({ "number": results }));
        let (message, finish) = match *self {
            Self::Stream { chunks, pause } => {
                let words = (1..chunks).map(|n| json!({ "content": format!(" word{n}") }));
                let first = json!({ "role": "assistant", "content": request.summary()? });
                let events = events([first].into_iter().chain(words), "stop");
                return Ok(Reply::Events { events, pause });
            }
            Self::Decide => call(
                0,
                "send_event_Revise",
                json!({ "notes": request.summary()? }),
            ),
            Self::Loop { turns } if results + 1 < turns => read_page(),
            Self::Chat if is_asked && !request.tools.is_empty() => read_page(),
            Self::Loop { .. } | Self::Chat => {
                let message = json!({ "role": "assistant", "content": request.summary()? });
                (message, "stop")
            }
        };
        if request.stream {
            let (events, pause) = (events([message].into_iter(), finish), Duration::ZERO);
            return Ok(Reply::Events { events, pause });
        }
        let choice =
            json!({ "index": 0, "message": message, "logprobs": null, "finish_reason": finish });
        Ok(Reply::Whole(envelope(
            "chat.completion",
            &[choice],
            usage(),
        )))
    }
}

impl Request<'_> {
    /// The count of messages and tools, and a hash of all the messages' text.
    fn summary(&self) -> serde_json::Result<String> {
        let mut seen = NO_BYTES;
        for content in self.messages.iter().filter_map(|message| message.content) {
            let parts = match serde_json::from_str(content.get())? {
                Value::Array(parts) => parts.into_iter().map(|mut p| p["text"].take()).collect(),
                text => vec![text],
            };
            let texts = parts.iter().filter_map(Value::as_str);
            seen = texts.fold(seen, |seen, text| hash(seen, text.as_bytes()));
        }
        let (messages, tools) = (self.messages.len(), self.tools.len());
        Ok(format!(
            "{messages} messages, {tools} tools, text {seen:x}."
        ))
    }
}

fn call(number: usize, name: &str, arguments: Value) -> (Value, &'static str) {
    let function = json!({ "name": name, "arguments": arguments.to_string() });
    let id = format!("call_{number:024}");
    let call = json!({ "index": 0, "id": id, "type": "function", "function": function });
    let message = json!({ "role": "assistant", "content": null, "tool_calls": [call] });
    (message, "tool_calls")
}

fn events(deltas: impl Iterator<Item = Value>, finish: &str) -> Vec<String> {
    let chunk = |delta: Value, finish: Option<&str>| {
        let choice =
            json!({ "index": 0, "delta": delta, "logprobs": null, "finish_reason": finish });
        envelope("chat.completion.chunk", &[choice], Value::Null)
    };
    let mut events: Vec<_> = deltas.map(|delta| chunk(delta, None)).collect();
    events.push(chunk(json!({}), Some(finish)));
    events.push(envelope("chat.completion.chunk", &[], usage()));
    events.push("[DONE]".to_owned());
    events
}

fn usage() -> Value {
    json!({ "prompt_tokens": 120, "completion_tokens": 30, "total_tokens": 150 })
}

fn envelope(object: &str, choices: &[Value], usage: Value) -> String {
    let envelope = json!({
        "id": "chatcmpl-0123456789abcdefghijklmnopqrs",
        "object": object,
        "created": 1_790_000_000,
        "model": "mock",
        "system_fingerprint": "fp_0123456789",
        "choices": choices,
        "usage": usage,
    });
    envelope.to_string()
}
