//! What `tracing` is told.

use std::io::Read;

use agent_core::model::{Model, Scripted};
use agent_core::{Invocation, ToolLoop};
use tracing::Level;
use tracing_subscriber::fmt::format::FmtSpan;

use crate::fixtures::*;
use crate::server::{Reply, Server};

async fn traced(call: Invocation) -> String {
    let model = script([say("secret-argument")
        .and_call("secret-tool", "{}")
        .with_usage(11, 4)]);
    traced_with(model, call).await
}

async fn traced_with(model: impl Model, call: Invocation) -> String {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    let format = tracing_subscriber::fmt()
        .with_max_level(Level::TRACE)
        .with_span_events(FmtSpan::CLOSE);
    // With one subscriber alone, tracing lets another test's thread mark these spans as never wanted.
    let _second = tracing::Dispatch::new(tracing_subscriber::registry());
    let _subscriber = tracing::subscriber::set_default(
        format
            .with_ansi(false)
            .with_writer(file.reopen().unwrap())
            .finish(),
    );
    ToolLoop::new()
        .tools(echo(Log::default()))
        .run(&model, "secret-prompt", &call)
        .await
        .unwrap();
    let mut log = String::new();
    file.read_to_string(&mut log).unwrap();
    log
}

#[tokio::test]
async fn spans_have_the_genai_names_and_hold_content_only_when_asked() {
    let plain = traced(Invocation::new()).await;
    for field in [
        r#"gen_ai.operation.name="chat""#,
        r#"gen_ai.request.model="scripted""#,
        "gen_ai.usage.input_tokens=11",
        r#"gen_ai.tool.name="echo""#,
        r#"error.type="unknown_tool""#,
    ] {
        assert!(plain.contains(field), "no {field} in {plain}");
    }
    assert!(!plain.contains("secret-prompt") && !plain.contains("secret-argument"));

    let full = traced(Invocation::new().with_traced_content()).await;
    assert!(
        full.contains("secret-prompt")
            && full.contains(r#"gen_ai.tool.call.result="secret-argument""#)
    );
}

#[tokio::test]
async fn a_span_names_the_model_that_answered_with_its_server_response_and_cache() {
    let usage = serde_json::json!({"input_tokens": 1, "cache_read_input_tokens": 20, "cache_creation_input_tokens": 300, "output_tokens": 9, "output_tokens_details": {"thinking_tokens": 4}});
    let reply = serde_json::json!({"id": "msg_1", "model": "mock-2", "content": [{"type": "text", "text": "Hi."}], "stop_reason": "end_turn", "usage": usage});
    let server = Server::replying([Reply::new(200, reply)]).await;
    let log = traced_with(Scripted::new([]).or(server.anthropic()), Invocation::new()).await;
    for field in [
        r#"gen_ai.request.model="mock""#,
        r#"gen_ai.provider.name="anthropic""#,
        r#"gen_ai.response.model="mock-2""#,
        r#"gen_ai.response.id="msg_1""#,
        r#"gen_ai.response.finish_reasons=["end_turn"]"#,
        r#"server.address="127.0.0.1" server.port="#,
        "gen_ai.usage.input_tokens=321",
        "gen_ai.usage.cache_read.input_tokens=20",
        "gen_ai.usage.cache_creation.input_tokens=300",
        "gen_ai.usage.reasoning.output_tokens=4",
    ] {
        assert!(log.contains(field), "no {field} in {log}");
    }
}
