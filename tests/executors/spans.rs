//! What `tracing` is told.

use std::io::Read;

use agent_core::{Invocation, ToolLoop};
use tracing::Level;
use tracing_subscriber::fmt::format::FmtSpan;

use crate::fixtures::*;

async fn traced(call: Invocation) -> String {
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
    let model = script([say("secret-argument")
        .and_call("secret-tool", "{}")
        .with_usage(11, 4)]);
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
