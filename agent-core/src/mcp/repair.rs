//! Makes a server's messages readable before rmcp sees them.
//!
//! It drops a message that does not parse, so that the call waits out its timeout, and it refuses a whole list or
//! result for one bad entry.

use bytes::{Bytes, BytesMut};
use rmcp::model::{ContentBlock, ErrorCode, Tool};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::io::AsyncRead;
use tokio_util::codec::{Decoder, FramedRead};
use tokio_util::io::StreamReader;

pub(super) const MAX_MESSAGE_BYTES: usize = 16 << 20;

/// One message, with what is broken in it replaced or left out.
pub(super) fn message(bytes: &[u8]) -> String {
    let mut text = String::from_utf8_lossy(bytes).into_owned();
    replace_lone_surrogates(&mut text);
    let repaired = match serde_json::from_str(&text) {
        Ok(mut message) => repair_result(&mut message).then_some(message),
        Err(error) => response_id(&text).map(|id| {
            let message = format!("the server's reply is not JSON: {error}");
            let error = json!({"code": ErrorCode::PARSE_ERROR, "message": message});
            json!({"jsonrpc": "2.0", "id": id, "error": error})
        }),
    };
    repaired.map_or(text, |message: Value| message.to_string())
}

/// JavaScript and Python write half of a pair when a string was cut inside an emoji.
fn replace_lone_surrogates(text: &mut String) {
    let unit = |text: &str, at: usize| {
        u16::from_str_radix(text.get(at..at + 6)?.strip_prefix("\\u")?, 16).ok()
    };
    let mut from = 0;
    while let Some(found) = text.get(from..).and_then(|rest| rest.find('\\')) {
        let at = from + found;
        from = match (unit(text, at), unit(text, at + 6)) {
            (Some(0xD800..0xDC00), Some(0xDC00..0xE000)) => at + 12,
            (Some(0xD800..0xE000), _) => {
                text.replace_range(at..at + 6, "\\uFFFD");
                at + 6
            }
            _ => at + 2,
        };
    }
}

/// The id of a response that does not parse. Servers write it just before the result, or last.
fn response_id(text: &str) -> Option<Value> {
    let result = text.find("\"result\"").filter(|_| text.starts_with('{'))?;
    let at = text[..result].rfind("\"id\"").or(text.rfind("\"id\""))?;
    let (_, rest) = text[at..].split_once(':')?;
    let id: Value = serde_json::Deserializer::from_str(rest)
        .into_iter()
        .next()?
        .ok()?;
    (id.is_u64() && text.contains("\"jsonrpc\"")).then_some(id)
}

/// Returns whether it changed anything.
fn repair_result(message: &mut Value) -> bool {
    let mut changed = false;
    if let Some(Value::Array(blocks)) = message.pointer_mut("/result/content") {
        for block in blocks {
            if ContentBlock::deserialize(&*block).is_err() {
                let text = block["text"].as_str().unwrap_or(super::remote::UNKNOWN);
                (*block, changed) = (json!({"type": "text", "text": text}), true);
            }
        }
    } else if let Some(Value::Array(tools)) = message.pointer_mut("/result/tools") {
        tools.retain_mut(|tool| {
            if Tool::deserialize(&*tool).is_ok() {
                return true;
            }
            // The fields that a tool cannot do without. One with no schema takes no arguments.
            let schema = tool.get("inputSchema").filter(|it| !it.is_null());
            *tool = json!({
                "name": tool["name"],
                "description": tool["description"].as_str(),
                "inputSchema": schema.unwrap_or(&json!({"type": "object"})),
            });
            changed = true;
            let is_usable = Tool::deserialize(&*tool).is_ok();
            if !is_usable {
                tracing::warn!(tool = %tool["name"], "an MCP tool is left out: its name or schema is malformed");
            }
            is_usable
        });
    }
    changed
}

/// The messages of `reader`, one to a line, each repaired.
pub(super) fn lines(reader: impl AsyncRead + Send + Unpin) -> impl AsyncRead + Send + Unpin {
    StreamReader::new(FramedRead::new(reader, Lines::default()))
}

#[derive(Default)]
struct Lines {
    scanned: usize,
    /// The line is over the limit, and is passed on as it comes for rmcp to refuse.
    is_too_long: bool,
}

impl Decoder for Lines {
    type Item = Bytes;
    type Error = std::io::Error;

    fn decode(&mut self, unread: &mut BytesMut) -> std::io::Result<Option<Bytes>> {
        let from = std::mem::take(&mut self.scanned);
        let end = unread[from..].iter().position(|byte| *byte == b'\n');
        let length = end.map_or(unread.len(), |end| from + end + 1);
        let is_too_long = self.is_too_long || length > MAX_MESSAGE_BYTES;
        self.is_too_long = is_too_long && end.is_none();
        Ok(if is_too_long && length > 0 {
            Some(unread.split_to(length).freeze())
        } else if end.is_some() {
            Some((message(unread.split_to(length).trim_ascii()) + "\n").into())
        } else {
            self.scanned = length;
            None
        })
    }

    /// What follows the last line break is no message.
    fn decode_eof(&mut self, unread: &mut BytesMut) -> std::io::Result<Option<Bytes>> {
        self.decode(unread)
    }
}
