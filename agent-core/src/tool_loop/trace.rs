//! Spans for model turns and tool calls, with OpenTelemetry's GenAI attribute names.

use serde_json::{Value, json};
use tracing::field::{Empty, display};
use tracing::{Span, info_span};

use crate::Failure;
use crate::invocation::Invocation;
use crate::model::{Message, Model, Role, ToolCall, Usage};

pub(super) fn turn(model: &impl Model, messages: &[Message], call: &Invocation) -> Span {
    let span = info_span!(
        "chat",
        otel.name = format_args!("chat {}", model.name()),
        otel.kind = "client",
        otel.status_code = Empty,
        gen_ai.operation.name = "chat",
        gen_ai.provider.name = model.provider(),
        gen_ai.request.model = model.name(),
        gen_ai.usage.input_tokens = Empty,
        gen_ai.usage.output_tokens = Empty,
        gen_ai.input.messages = Empty,
        gen_ai.output.messages = Empty,
        "error.type" = Empty,
    );
    content(&span, call, "gen_ai.input.messages", || {
        messages.iter().map(message).collect()
    });
    span
}

pub(super) fn turn_ended(
    span: &Span,
    reply: Result<&Message, &Failure>,
    usage: Option<Usage>,
    call: &Invocation,
) {
    if let Some(usage) = usage {
        // Exporters turn an unsigned number into text.
        span.record("gen_ai.usage.input_tokens", i64::try_from(usage.input).ok());
        span.record(
            "gen_ai.usage.output_tokens",
            i64::try_from(usage.output).ok(),
        );
    }
    match reply {
        Ok(reply) => content(span, call, "gen_ai.output.messages", || {
            let mut output = message(reply);
            output["finish_reason"] = if reply.calls().is_empty() {
                "stop"
            } else {
                "tool_call"
            }
            .into();
            json!([output])
        }),
        Err(failure) => failed(span, failure),
    }
}

pub(super) fn tool(tool_call: &ToolCall, arguments: &Value, call: &Invocation) -> Span {
    let span = info_span!(
        "execute_tool",
        otel.name = format_args!("execute_tool {}", tool_call.name),
        otel.status_code = Empty,
        gen_ai.operation.name = "execute_tool",
        gen_ai.tool.name = tool_call.name,
        "gen_ai.tool.type" = "function",
        gen_ai.tool.call.id = tool_call.id,
        gen_ai.tool.call.arguments = Empty,
        gen_ai.tool.call.result = Empty,
        "error.type" = Empty,
    );
    content(&span, call, "gen_ai.tool.call.arguments", || {
        arguments.clone()
    });
    span
}

pub(super) fn tool_ended(span: &Span, outcome: &Result<Value, Failure>, call: &Invocation) {
    match outcome {
        Ok(result) => content(span, call, "gen_ai.tool.call.result", || result.clone()),
        Err(failure) => failed(span, failure),
    }
}

/// Only the code: a failure's message may quote the conversation.
fn failed(span: &Span, failure: &Failure) {
    span.record("error.type", &failure.code)
        .record("otel.status_code", "error");
}

fn content(span: &Span, call: &Invocation, field: &str, value: impl FnOnce() -> Value) {
    if call.traces_content() && !span.is_disabled() {
        span.record(field, display(value()));
    }
}

fn message(message: &Message) -> Value {
    let text = match message.role() {
        Role::Tool => Some(
            json!({"type": "tool_call_response", "id": message.call_id(), "response": message.text()}),
        ),
        _ if message.text().is_empty() => None,
        _ => Some(json!({"type": "text", "content": message.text()})),
    };
    let call = |call: &ToolCall| json!({"type": "tool_call", "id": call.id, "name": call.name, "arguments": call.arguments});
    let parts: Value = text
        .into_iter()
        .chain(message.calls().iter().map(call))
        .collect();
    json!({"role": message.role(), "parts": parts})
}
