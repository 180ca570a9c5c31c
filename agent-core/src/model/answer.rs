//! Replies that call nothing and are still no answer. Everything here is a pure function.

use serde_json::Value;

use super::Message;
use super::repair::find_tool;
use crate::Failure;
use crate::schema::ToolDefinition;

/// How the chat templates of open models begin a call. A server that fails to parse one leaves it in the text.
const CALL_MARKERS: [&str; 16] = [
    "<tool_call>",
    "<tool_calls>",
    "<tool_use>",
    "<function=",
    "<function_call",
    "<invoke name=",
    "<minimax:tool_call>",
    "<seed:tool_call>",
    "<|tool_call",
    "<|python_tag|>",
    "<|channel|>commentary to=",
    "<｜tool▁call",
    "<｜DSML｜",
    "<TOOLCALL>",
    "[TOOL_CALLS]",
    "[TOOL_REQUEST]",
];

/// How many bytes after a marker may hold the tool's name.
const NAME_WITHIN: usize = 100;

/// Why `reply` is no answer, in words for the model. `None` if it calls a tool or says something.
pub(crate) fn no_answer(reply: &Message, tools: &[ToolDefinition]) -> Option<Failure> {
    let text = reply.text().trim();
    if !reply.calls().is_empty() {
        None
    } else if text.is_empty() {
        let advice = "it was empty; reasoning is not shown to anyone, so write your answer out";
        Some(Failure::new("empty", advice))
    } else if !tools.is_empty() && (has_call_markup(text, tools) || is_call_json(text, tools)) {
        let advice = "it has a tool call written as text, so nothing was run; \
            make a real tool call, or answer in words";
        Some(Failure::new("call_as_text", advice))
    } else {
        None
    }
}

/// The message that asks again after a reply with no call was rejected.
pub(crate) fn ask_again(problem: &Failure) -> Message {
    let why = &problem.message;
    Message::user(format!("Your reply could not be used: {why}. Try again."))
}

/// A marker outside Markdown code that starts a line, or that a tool's name follows. Others are only mentioned.
fn has_call_markup(text: &str, tools: &[ToolDefinition]) -> bool {
    let is_call = |prose: &str, at: usize| {
        let (before, rest) = prose.split_at(at);
        let Some(marker) = CALL_MARKERS.iter().find(|it| rest.starts_with(**it)) else {
            return false;
        };
        let after = &rest[marker.len()..];
        let near = &after[..after.floor_char_boundary(NAME_WITHIN)];
        let starts_a_line = before.trim_end_matches([' ', '\t']).ends_with('\n')
            || std::ptr::eq(rest.as_ptr(), text.as_ptr());
        let is_a_sentence = near.strip_prefix(' ').is_some_and(|words| {
            words.starts_with(char::is_alphabetic)
                && !tools.iter().any(|tool| words.starts_with(tool.name()))
        });
        !is_a_sentence && (starts_a_line || tools.iter().any(|tool| near.contains(tool.name())))
    };
    text.split('`').step_by(2).any(|prose| {
        let mut starts = prose.match_indices(['<', '[']);
        starts.any(|(at, _)| is_call(prose, at))
    })
}

/// The whole reply is the JSON of a call of one of `tools`.
fn is_call_json(text: &str, tools: &[ToolDefinition]) -> bool {
    let json = unfenced(text).trim();
    if !json.starts_with(['{', '[']) {
        return false;
    }
    let value: Value = serde_json::from_str(json).unwrap_or_default();
    let calls = value.get("tool_calls").unwrap_or(&value);
    let call = calls.get(0).unwrap_or(calls);
    let function = call.get("function").unwrap_or(call);
    // With a description it is a tool's definition, which a user may have asked for.
    let has = |field: &str| function.get(field).is_some();
    let name = function["name"].as_str().unwrap_or_default();
    (has("arguments") || has("parameters"))
        && !has("description")
        && find_tool(name, tools).is_some()
}

/// The inside of a reply that is one Markdown code block, as models write JSON unless the server stops them.
pub(crate) fn unfenced(text: &str) -> &str {
    let block = text
        .trim()
        .strip_prefix("```")
        .and_then(|text| text.strip_suffix("```"));
    block.map_or(text, |block| {
        block
            .strip_prefix("json")
            .or(block.strip_prefix("JSON"))
            .unwrap_or(block)
    })
}
