//! A turn is priced and named by the model that took it.

use std::sync::{Arc, Mutex};

use agent_core::invocation::{Budget, Progress};
use agent_core::model::{ErrorKind, Model, ModelError, Prices, Scripted, Turn, Usage};
use agent_core::testing::{Playback, Recorder};
use agent_core::tool_loop::Cause;
use agent_core::{Invocation, ToolLoop};

use crate::fixtures::*;
use crate::server::{Reply, Server};

const MILLION: u64 = 1_000_000;

/// The cost of a loop, and the names of its turns.
async fn billed(model: &impl Model) -> (f64, Vec<String>) {
    let names = Arc::new(Mutex::new(Vec::new()));
    let heard = names.clone();
    let call = Invocation::new().with_observer(move |progress| {
        if let Progress::Turn { model, .. } = progress {
            heard.lock().unwrap().push(model.clone());
        }
    });
    let agent = ToolLoop::new()
        .tools(echo(Log::default()))
        .budget(Budget::new().max_cost(1e9));
    let done = agent.run(model, "Go.", &call).await.unwrap();
    (done.spend.cost, names.lock().unwrap().clone())
}

#[tokio::test]
async fn each_model_of_a_fallback_is_paid_at_its_own_prices_also_in_a_recording() {
    let mut cut = ModelError::new(ErrorKind::Truncated, "cut");
    cut.usage = Some(Box::new(Usage {
        input: MILLION,
        ..Usage::default()
    }));
    let primary = Scripted::from_results([Ok(say("a").with_usage(MILLION, 0)), Err(cut)]);
    let server = Server::replying([Reply::text("Done.")]).await;
    let backup = server.model().with_prices(Prices::per_million(1e7, 0.0));
    let model = Recorder::new(
        primary
            .with_prices(Prices::per_million(1.0, 0.0))
            .or(backup),
    );

    let expected = (
        1.0 + 1.0 + 100.0,
        vec!["scripted".to_owned(), "mock".to_owned()],
    );
    assert_eq!(billed(&model).await, expected);
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("recording.json");
    model.save(&file).unwrap();
    assert_eq!(billed(&Playback::open(&file).unwrap()).await, expected);
}

#[tokio::test]
async fn a_cost_limit_needs_the_prices_of_the_backup_too() {
    let primary = script([]).with_prices(Prices::per_million(1.0, 1.0));
    let agent = ToolLoop::new().budget(Budget::new().max_cost(1.0));
    let error = agent
        .run(&primary.or(script([])), "Go.", &Invocation::new())
        .await;
    assert!(matches!(error.unwrap_err().cause, Cause::Setup(_)));
}

#[tokio::test]
async fn cached_tokens_are_counted_and_priced() {
    let usage = Usage {
        input: 7 * MILLION,
        cached_input: 4 * MILLION,
        cache_write: 2 * MILLION,
        ..Usage::default()
    };
    let prices = Prices {
        cached_input: 0.5,
        ..Prices::per_million(4.0, 0.0)
    };
    let model = Scripted::new([Turn {
        usage: Some(usage),
        ..Turn::text("Done.")
    }])
    .with_prices(prices);
    let spend = ToolLoop::new()
        .run(&model, "Go.", &Invocation::new())
        .await
        .unwrap()
        .spend;
    assert_eq!(
        (spend.cached_input_tokens, spend.cache_write_tokens),
        (4 * MILLION, 2 * MILLION)
    );
    assert_eq!(spend.cost, 4.0 + 4.0 * 0.5 + 2.0 * 5.0);
}

#[tokio::test]
async fn a_recording_from_before_system_messages_were_merged_and_schemas_loosened_still_plays() {
    let old = serde_json::json!({"format": 1, "model": "old", "provider": "openai",
        "prices": {"input": 1.0, "output": 1.0, "cached_input": 1.0},
        "turns": [{
            "kept": 0,
            "messages": [{"role": "system", "text": "A."}, {"role": "system", "text": "B."}, {"role": "user", "text": "Go."}],
            "settings": {"tool_choice": "auto", "output": null, "stream": false, "tools": [{"type": "function", "function": {
                "name": "keep",
                "parameters": {"type": "object", "properties": {"value": {"type": "array", "items": true}}, "required": ["value"]},
            }}]},
            "reply": {"Ok": {"message": {"role": "assistant", "text": "Done."}}},
        }],
    });
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, old.to_string()).unwrap();
    let keep = agent_core::Tool::answered_by_host::<Vec<serde_json::Value>>("keep", "");
    let start = [
        agent_core::model::Message::system("B."),
        agent_core::model::Message::user("Go."),
    ];
    let (agent, model) = (
        ToolLoop::new().system("A.").tools(keep),
        Playback::open(&file).unwrap(),
    );
    assert_eq!(
        agent
            .run(&model, start, &Invocation::new())
            .await
            .unwrap()
            .text,
        "Done."
    );
}
