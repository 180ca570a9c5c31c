//! The spans of a whole run, from the run down to its tools.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::sync::{Arc, Mutex};

use agent_core::Run;
use agent_core::model::Turn;
use agent_core::run::Service;
use agent_core::run::store::MemoryStore;
use tracing::field::{Field, Visit};
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Subscriber};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::registry::LookupSpan;

use crate::desk::{Desk, DeskEvent, HOSTILE, ID, approved, deciding, desk, finish, pay};

/// A span or an event.
#[derive(Clone, Debug, Default)]
struct Seen {
    /// Its ancestors' names and its own.
    path: String,
    fields: BTreeMap<&'static str, String>,
}

impl Visit for Seen {
    fn record_str(&mut self, field: &Field, value: &str) {
        self.fields.insert(field.name(), value.to_owned());
    }

    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        self.record_str(field, &format!("{value:?}"));
    }
}

#[derive(Clone, Default)]
struct Capture(Arc<Mutex<Vec<Seen>>>);

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for Capture {
    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, spans: Context<'_, S>) {
        let (span, mut seen) = (spans.span(id).unwrap(), Seen::default());
        let names: Vec<_> = span.scope().from_root().map(|it| it.name()).collect();
        seen.path = names.join("/");
        attributes.record(&mut seen);
        let mut all = self.0.lock().unwrap();
        span.extensions_mut().insert(all.len());
        all.push(seen);
    }

    fn on_record(&self, id: &Id, values: &Record<'_>, spans: Context<'_, S>) {
        let index = *spans.span(id).unwrap().extensions().get::<usize>().unwrap();
        values.record(&mut self.0.lock().unwrap()[index]);
    }

    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut seen = Seen::default();
        event.record(&mut seen);
        self.0.lock().unwrap().push(seen);
    }
}

async fn captured(work: impl Future<Output = ()>) -> Vec<Seen> {
    let capture = Capture::default();
    // With one subscriber alone, tracing lets another test's thread mark these spans as never wanted.
    let _second = tracing::Dispatch::new(tracing_subscriber::registry());
    let subscriber = tracing_subscriber::registry().with(capture.clone());
    let _default = tracing::subscriber::set_default(subscriber);
    work.await;
    capture.0.lock().unwrap().clone()
}

async fn traced(set_up: fn(Run<Desk>) -> Run<Desk>) -> Vec<Seen> {
    captured(finish(set_up(desk(
        &MemoryStore::new(),
        [pay(500), pay(40)],
    ))))
    .await
}

fn field<'a>(spans: &'a [Seen], path: &str, name: &str) -> Vec<&'a str> {
    let spans = spans.iter().filter(|span| span.path == path);
    spans
        .filter_map(|span| Some(span.fields.get(name)?.as_str()))
        .collect()
}

#[tokio::test]
async fn spans_nest_from_the_run_down_and_have_the_genai_names() {
    let spans = traced(|run| run).await;
    let expected: &[(&str, &str, &[&str])] = &[
        ("run/step", "step", &["1", "2", "3"]),
        ("run/step", "event", &["Pay", "Close"]),
        ("run/step", "states", &["Deciding", "Paid", "Closed"]),
        ("run/actor", "actor", &["research"]),
        ("run/actor/chat", "gen_ai.usage.input_tokens", &["11", "20"]),
        ("run/actor/chat", "gen_ai.usage.output_tokens", &["4", "7"]),
        (
            "run/actor/execute_tool",
            "gen_ai.operation.name",
            &["execute_tool"],
        ),
        ("run/actor/execute_tool", "gen_ai.tool.name", &["look_up"]),
        (
            "run/decision/chat",
            "gen_ai.operation.name",
            &["chat", "chat"],
        ),
        (
            "run/decision/chat",
            "gen_ai.request.model",
            &["scripted", "scripted"],
        ),
    ];
    for (path, name, values) in expected {
        assert_eq!(
            field(&spans, path, name),
            *values,
            "{name} of {path} in {spans:#?}"
        );
    }
    for (name, value) in [
        ("gen_ai.operation.name", "invoke_agent"),
        ("gen_ai.agent.name", "Desk"),
        ("gen_ai.conversation.id", ID),
    ] {
        let mut values = field(&spans, "run", name);
        values.dedup();
        assert_eq!(values, [value]);
    }
    assert!(spans.iter().all(|span| span.path.starts_with("run")));
}

/// Every prompt, reply, argument, result and payload of the run has this in it.
const CONTENT: &str = "日本語";

#[tokio::test]
async fn no_span_holds_a_prompt_an_argument_or_a_result_by_default() {
    let spans = format!("{:?}", traced(|run| run).await);
    assert!(
        spans.contains("execute_tool") && !spans.contains(CONTENT),
        "{spans}"
    );
}

#[tokio::test]
async fn a_run_that_asks_for_content_gets_it_in_actors_and_decisions() {
    let spans = traced(Run::trace_content).await;
    for (path, name) in [
        ("run/actor/chat", "gen_ai.input.messages"),
        ("run/actor/chat", "gen_ai.output.messages"),
        ("run/decision/chat", "gen_ai.input.messages"),
        ("run/decision/chat", "gen_ai.output.messages"),
        ("run/actor/execute_tool", "gen_ai.tool.call.arguments"),
        ("run/actor/execute_tool", "gen_ai.tool.call.result"),
    ] {
        let values = field(&spans, path, name);
        assert!(
            values.iter().any(|it| it.contains(CONTENT)),
            "{name} of {path}"
        );
    }
}

#[tokio::test]
async fn a_refused_event_and_a_failed_run_are_marked() {
    let spans = captured(async {
        let mut run = approved(desk(&MemoryStore::new(), [pay(500), pay(600)])).await;
        run.send(DeskEvent::Close).await.unwrap_err();
        run.await.unwrap_err();
    })
    .await;
    assert_eq!(field(&spans, "run/step", "refused"), ["true"]);
    assert_eq!(field(&spans, "run", "error.type"), ["rejected"]);
    assert_eq!(field(&spans, "run", "otel.status_code"), ["error"]);
}

#[tokio::test]
async fn a_service_logs_a_failed_decision_without_what_the_model_sent() {
    let spans = captured(async {
        let store = MemoryStore::new();
        approved(desk(&store, [])).await.await.unwrap_err();
        let unfit = || Turn::call("send_event_Pay", serde_json::json!({"cents": HOSTILE}));
        let service = Service::new(store, move |_, machine| {
            deciding(machine, [unfit(), unfit()])
        });
        let run = service.get(ID).await.unwrap();
        run.retry().await.unwrap();
        let error = run.idle().await.unwrap_err();
        assert!(error.to_string().contains(CONTENT), "{error}");
    })
    .await;
    assert_eq!(field(&spans, "", "error"), ["a decision failed: rejected"]);
    assert!(!format!("{spans:?}").contains(CONTENT));
}
