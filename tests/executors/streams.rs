//! Progress, and who gets it when.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::{Context, Poll, Wake, Waker};

use agent_core::invocation::Progress;
use agent_core::model::{Delta, Model, ModelError, Request, Turn};
use agent_core::{Invocation, Tool, ToolLoop, generate};
use futures::StreamExt;

use crate::actor::Actor;
use crate::fixtures::*;

/// Thinks, then says so many pieces, and counts them.
#[derive(Default)]
struct Talker {
    pieces: usize,
    said: AtomicUsize,
}

impl Model for Talker {
    async fn turn(&self, request: Request<'_>) -> Result<Turn, ModelError> {
        request.emit(Delta::Reasoning("hm")).await;
        for _ in 0..self.pieces {
            self.said.fetch_add(1, Ordering::Relaxed);
            request.emit(Delta::Text("a")).await;
        }
        Ok(Turn::text("all"))
    }
}

fn brief(progress: Progress) -> String {
    match progress {
        Progress::Text { attempt, text } => format!("text {attempt} {text}"),
        Progress::Reasoning { text, .. } => format!("reasoning {text}"),
        Progress::Arguments { name, .. } => format!("arguments {name}"),
        Progress::Turn { spend, .. } => format!("turn {}", spend.tokens()),
        Progress::ToolCall { label, .. } => format!("call {label}"),
        Progress::Note { call, message } => format!("note {} {message}", call.is_some()),
        Progress::ToolResult { outcome, .. } => format!("result {}", outcome.unwrap()),
        Progress::Rejected(attempt) => format!("rejected {}", attempt.problem.code),
        other => format!("{other:?}"),
    }
}

#[tokio::test]
async fn text_calls_notes_and_results_arrive_in_order() {
    let tool = Tool::new("work", "", async |(), call| {
        call.note("half");
        Ok(1)
    });
    let (tool_loop, model) = (
        ToolLoop::new().tools(tool),
        script([Turn::text("On it").and_call("work", "").with_usage(3, 4)]),
    );
    let stream = Invocation::new().stream(async |call| tool_loop.run(&model, "Go.", &call).await);
    let expected = [
        "text 1 On ",
        "text 1 it",
        "arguments work",
        "turn 7",
        "call work",
        "note true half",
        "result 1",
        "text 1 done",
        "turn 0",
    ];
    assert_eq!(stream.map(brief).collect::<Vec<_>>().await, expected);
}

#[tokio::test]
async fn text_carries_its_attempt() {
    let model = script([Turn::text("no"), Turn::text("7")]);
    let stream =
        Invocation::new().stream(async |call| generate::typed::<u8>(&model, "Go.", &call).await);
    assert_eq!(
        stream.map(brief).collect::<Vec<_>>().await,
        [
            "text 1 no",
            "turn 0",
            "Void",
            "rejected invalid_output",
            "text 2 7",
            "turn 0"
        ]
    );
}

#[tokio::test]
async fn a_model_that_does_not_stream_is_still_heard() {
    let model = Talker::default();
    let stream = Invocation::new().stream(async |call| generate::text(&model, "Go.", &call).await);
    assert_eq!(
        stream.map(brief).collect::<Vec<_>>().await,
        ["reasoning hm", "text 1 all", "turn 0"]
    );
}

#[tokio::test]
async fn a_slow_reader_holds_the_model_back_and_misses_nothing() {
    let model = Talker {
        pieces: 10_000,
        ..Talker::default()
    };
    let mut stream =
        Invocation::new().stream(async |call| generate::text(&model, "Go.", &call).await);
    let mut read = 0;
    while let Some(progress) = stream.next().await {
        read += usize::from(matches!(progress, Progress::Text { .. }));
        assert!(model.said.load(Ordering::Relaxed) - read <= 64);
    }
    assert_eq!(
        (read, stream.finish().await.unwrap()),
        (10_000, "all".into())
    );
}

#[tokio::test]
async fn a_flood_of_notes_is_bounded() {
    let stream =
        Invocation::new().stream(async |call| (0..100_000).for_each(|_| call.note("again")));
    assert_eq!(stream.count().await, 1024);
}

#[tokio::test]
async fn a_stream_is_asked_for_only_when_someone_wants_the_text() {
    let model = script([]);
    let unobserved = Actor::durable(&agent_core::run::store::MemoryStore::new()).await;
    for call in [
        Invocation::new(),
        unobserved.call.clone(),
        Invocation::new().with_observer(|_| {}),
    ] {
        generate::text(&model, "Go.", &call).await.unwrap();
    }
    assert_eq!(
        model
            .requests()
            .iter()
            .map(|request| request.stream)
            .collect::<Vec<_>>(),
        [false, false, true]
    );
}

#[derive(Default)]
struct Wakes(AtomicUsize);

impl Wake for Wakes {
    fn wake(self: Arc<Self>) {
        self.0.fetch_add(1, Ordering::Relaxed);
    }
}

#[test]
fn a_reader_is_woken_only_while_it_waits() {
    let wakes = Arc::new(Wakes::default());
    let waker = Waker::from(wakes.clone());
    let context = &mut Context::from_waker(&waker);
    let (release, released) = tokio::sync::oneshot::channel();
    let mut stream = Invocation::new().stream(async |call| {
        call.note("before");
        released.await.unwrap();
        call.note("after");
    });

    assert!(matches!(
        stream.poll_next_unpin(context),
        Poll::Ready(Some(_))
    ));
    assert_eq!(stream.poll_next_unpin(context), Poll::Pending);
    assert_eq!(wakes.0.load(Ordering::Relaxed), 0);

    release.send(()).unwrap();
    assert!(matches!(
        stream.poll_next_unpin(context),
        Poll::Ready(Some(_))
    ));
    assert_eq!(stream.poll_next_unpin(context), Poll::Ready(None));
    assert_eq!(wakes.0.load(Ordering::Relaxed), 1);
}

#[test]
fn work_that_yields_lets_the_readers_thread_go() {
    let wakes = Arc::new(Wakes::default());
    let waker = Waker::from(wakes.clone());
    let mut polls = 0;
    let mut stream = Invocation::new().stream(|_| {
        std::future::poll_fn(|context| {
            polls += 1;
            context.waker().wake_by_ref();
            if polls < 2 {
                Poll::Pending
            } else {
                Poll::Ready(())
            }
        })
    });

    let context = &mut Context::from_waker(&waker);
    assert_eq!(stream.poll_next_unpin(context), Poll::Pending);
    assert_eq!(wakes.0.load(Ordering::Relaxed), 1);
    assert_eq!(stream.poll_next_unpin(context), Poll::Ready(None));
}
