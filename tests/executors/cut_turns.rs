//! A turn that does not end is still paid for, and its text is kept.

use std::time::Duration;

use agent_core::invocation::{Budget, Overspent, Spend};
use agent_core::model::{
    Delta, ErrorKind, Image, Message, Model, ModelError, Prices, Request, Turn, Usage,
};
use agent_core::run::Error;
use agent_core::run::store::MemoryStore;
use agent_core::tool_loop::{StopReason, Transcript};
use agent_core::{Failure, Invocation, Run, ToolLoop, generate, machine};

use crate::fixtures::*;

const SECOND: Duration = Duration::from_secs(1);
/// 16 bytes, which with a message's own four tokens makes eight.
const PROMPT: &str = "Tell me a story.";
/// 16 bytes, and with the reasoning six tokens.
const OPENING: &str = "Once upon a time";

/// Begins a story, and then fails or else hangs. A token read costs 1, and a token written 10.
struct Storyteller {
    speaks: bool,
    error: Option<ModelError>,
}

const HANGS: Storyteller = Storyteller {
    speaks: true,
    error: None,
};

impl Model for Storyteller {
    async fn turn(&self, request: Request<'_>) -> Result<Turn, ModelError> {
        if self.speaks {
            request.emit(Delta::Reasoning("A fable.")).await;
            request.emit(Delta::Text(OPENING)).await;
        }
        match &self.error {
            Some(error) => Err(error.clone()),
            None => std::future::pending().await,
        }
    }

    fn prices(&self) -> Option<Prices> {
        Some(Prices::per_million(1e6, 1e7))
    }
}

fn failing(speaks: bool, kind: ErrorKind, status: Option<u16>) -> Storyteller {
    let mut error = ModelError::new(kind, "it broke");
    error.status = status;
    Storyteller {
        speaks,
        error: Some(error),
    }
}

fn watched() -> Invocation {
    Invocation::new().with_observer(|_| {})
}

fn one_call(input_tokens: u64, output_tokens: u64) -> Spend {
    Spend {
        calls: 1,
        input_tokens,
        output_tokens,
        cost: (input_tokens + 10 * output_tokens) as f64,
        ..Spend::default()
    }
}

async fn tell(
    tool_loop: ToolLoop,
    model: &impl Model,
    start: impl Into<Transcript>,
    call: &Invocation,
) -> Transcript {
    let ended = tool_loop.run(model, start, call).await;
    ended.unwrap_or_else(|error| *error.transcript)
}

async fn timed_out() -> Transcript {
    tell(ToolLoop::new().deadline(SECOND), &HANGS, PROMPT, &watched()).await
}

#[tokio::test(start_paused = true)]
async fn a_turn_that_is_cancelled_late_or_broken_is_estimated_and_its_text_kept() {
    let call = watched();
    let cancel = async {
        tokio::time::sleep(SECOND).await;
        call.cancel();
    };
    let (cancelled, ()) = tokio::join!(tell(ToolLoop::new(), &HANGS, PROMPT, &call), cancel);
    assert_eq!(call.spent(), one_call(8, 6));
    let broken = failing(true, ErrorKind::Connection, None);
    let broken = tell(ToolLoop::new(), &broken, PROMPT, &watched()).await;
    for (transcript, stop) in [
        (cancelled, StopReason::Cancelled),
        (timed_out().await, StopReason::Deadline),
        (broken, StopReason::Failed),
    ] {
        assert_eq!((transcript.stop, transcript.spend), (stop, one_call(8, 6)));
        assert_eq!(
            transcript.messages,
            [Message::user(PROMPT), Message::assistant(OPENING)]
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_turn_whose_future_is_dropped_is_estimated() {
    for (call, written) in [(watched(), 6), (Invocation::new(), 0)] {
        let turn = generate::text(&HANGS, PROMPT, &call);
        assert!(tokio::time::timeout(SECOND, turn).await.is_err());
        assert_eq!(call.spent(), one_call(8, written));
    }
}

#[tokio::test]
async fn a_failure_with_no_text_is_free_only_if_the_model_never_began() {
    for (kind, status, read) in [
        (ErrorKind::RateLimit, Some(429), 0),
        (ErrorKind::Server, Some(503), 0),
        (ErrorKind::Connection, None, 0),
        (ErrorKind::Server, Some(200), 8),
        (ErrorKind::Truncated, Some(200), 8),
        (ErrorKind::Timeout, None, 8),
    ] {
        let model = failing(false, kind, status);
        let transcript = tell(ToolLoop::new(), &model, PROMPT, &watched()).await;
        assert_eq!(transcript.spend, one_call(read, 0), "{kind:?} {status:?}");
        assert_eq!(transcript.messages, [Message::user(PROMPT)]);
    }
}

#[tokio::test]
async fn the_servers_own_count_is_used_where_it_gave_one() {
    let mut model = failing(true, ErrorKind::Truncated, Some(200));
    model.error.as_mut().unwrap().usage = Some(Box::new(Usage {
        input: 3,
        output: 2,
        ..Usage::default()
    }));
    let transcript = tell(ToolLoop::new(), &model, PROMPT, &watched()).await;
    assert_eq!(transcript.spend, one_call(3, 2));
}

#[tokio::test(start_paused = true)]
async fn the_estimate_takes_in_instructions_tools_and_images_but_not_an_images_bytes() {
    let tool = echo(Log::default());
    let definition = tool.definition().json().get().len().div_ceil(4) as u64;
    let tool_loop = ToolLoop::new().system("Rhyme it").tools(tool);
    let photo = Image::from_bytes("image/png", &[0; 100_000]);
    let start = Message::user(PROMPT).with_image(photo);
    let transcript = tell(tool_loop.deadline(SECOND), &HANGS, start, &watched()).await;
    assert_eq!(transcript.spend, one_call(6 + definition + 8 + 1000, 6));
}

#[tokio::test(start_paused = true)]
async fn a_cost_limit_allows_turns_after_a_cut_until_the_estimates_reach_it() {
    let call = watched().with_budget(Budget::new().max_cost(200.0));
    let mut stops = Vec::new();
    for _ in 0..4 {
        let tool_loop = ToolLoop::new().deadline(SECOND);
        stops.push(
            tell(tool_loop, &HANGS, PROMPT, &call)
                .await
                .stop
                .to_string(),
        );
    }
    assert_eq!(stops, ["deadline", "deadline", "deadline", "budget"]);
}

#[tokio::test(start_paused = true)]
async fn going_on_sends_the_cut_text_before_a_new_message_and_otherwise_asks_again() {
    let stored = serde_json::to_string(&timed_out().await).unwrap();
    let (prompt, next) = (Message::user(PROMPT), Message::user("Shorter."));
    for (more, sent) in [
        (None, vec![prompt.clone()]),
        (
            Some(next.clone()),
            vec![prompt, Message::assistant(OPENING), next],
        ),
    ] {
        let mut transcript: Transcript = serde_json::from_str(&stored).unwrap();
        transcript.messages.extend(more);
        let model = script([]);
        tell(ToolLoop::new(), &model, transcript, &Invocation::new()).await;
        assert_eq!(model.requests()[0].messages, sent);
    }
}

machine!(
    struct Bedtime {}

    trait BedtimeActors {
        async fn story(&self, call: &Invocation) -> Result<String, Failure> {
            Ok(generate::text(&HANGS, PROMPT, &call.with_observer(|_| {})).await?)
        }
    }

    #[initial]
    fn Telling(#[default] tries: u32) {
        match story().await {
            _ => Asleep,
        }
        match event {
            after!(SECOND) if tries < 9 => Telling { tries: tries + 1 },
            after!(SECOND) => Asleep,
        }
    }

    #[terminal]
    fn Asleep();
);

#[tokio::test(start_paused = true)]
async fn turns_that_a_run_leaves_behind_count_against_its_budget_over_a_reload() {
    let store = MemoryStore::new();
    for _ in 0..2 {
        let run = Run::new(Bedtime {}.start(), ()).durable(store.clone(), "bedtime");
        let run = run.budget(Budget::new().max_cost(200.0));
        let stopped = run.until_finished().await.unwrap_err();
        assert!(
            matches!(stopped.error(), Error::Budget(Overspent::Cost { .. })),
            "{stopped}"
        );
        assert_eq!((stopped.spent().calls, stopped.spent().cost), (3, 204.0));
    }
}
