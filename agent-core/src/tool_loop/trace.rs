//! Spans for model turns and tool calls, with OpenTelemetry's GenAI attribute names.

use serde_json::{Value, json};
use tracing::field::{Empty, display};
use tracing::{Span, info_span};

use crate::Failure;
use crate::invocation::Invocation;
use crate::model::{Message, Model, Origin, Role, ToolCall, Usage};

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
        gen_ai.usage.cache_read.input_tokens = Empty,
        gen_ai.usage.cache_creation.input_tokens = Empty,
        gen_ai.usage.reasoning.output_tokens = Empty,
        gen_ai.response.model = Empty,
        gen_ai.response.id = Empty,
        gen_ai.response.finish_reasons = Empty,
        server.address = Empty,
        server.port = Empty,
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
    origin: Option<&Origin>,
    call: &Invocation,
) {
    if span.is_disabled() {
        return;
    }
    if let Some(usage) = usage {
        for (field, tokens) in [
            ("gen_ai.usage.input_tokens", usage.input),
            ("gen_ai.usage.output_tokens", usage.output),
            ("gen_ai.usage.cache_read.input_tokens", usage.cached_input),
            (
                "gen_ai.usage.cache_creation.input_tokens",
                usage.cache_write,
            ),
            ("gen_ai.usage.reasoning.output_tokens", usage.reasoning),
        ] {
            // Exporters turn an unsigned number into text.
            span.record(field, i64::try_from(tokens).ok());
        }
    }
    if let Some(origin) = origin {
        record_origin(span, origin);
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

fn record_origin(span: &Span, origin: &Origin) {
    if let Some(model) = &origin.model {
        span.record("otel.name", format_args!("chat {model}"))
            .record("gen_ai.request.model", model)
            .record("gen_ai.provider.name", &origin.provider);
    }
    if let Some((host, port)) = &origin.server {
        span.record("server.address", host)
            .record("server.port", i64::from(*port));
    }
    // The convention's value is a list, which a span's field can hold only as JSON.
    let reasons = origin.finish_reason.as_ref().map(|it| display(json!([it])));
    span.record("gen_ai.response.model", &origin.response_model)
        .record("gen_ai.response.id", &origin.response_id)
        .record("gen_ai.response.finish_reasons", reasons);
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
