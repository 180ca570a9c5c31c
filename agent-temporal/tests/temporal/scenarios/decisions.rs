//! A model's choices.

use std::sync::Arc;

use agent_core::Prompt;
use agent_core::invocation::Overspent;
use agent_core::model::{ErrorKind, Model, ModelError, Request, Scripted, Turn};
use agent_core::run::Stop;
use tokio::sync::Semaphore;

use super::{Driven, Driver, Setup};
use crate::machines::{Log, Review, ReviewEvent, ReviewState, choose, judged_by};
use crate::server::eventually;

/// Approves whatever it reads, once it is let through.
struct Slow {
    read: Log,
    gate: Arc<Semaphore>,
}

impl Model for Slow {
    async fn turn(&self, request: Request<'_>) -> Result<Turn, ModelError> {
        self.read.add(request.messages[0].text());
        let _passed = self.gate.acquire().await;
        Ok(choose("Approve"))
    }
}

fn newer() -> ReviewEvent {
    let draft = "newer".to_owned();
    ReviewEvent::Replace { draft }
}

#[tokio::test]
async fn a_decision_is_dropped_counted_and_asked_again_when_the_machine_moves() {
    let (read, gate) = (Log::default(), Arc::new(Semaphore::new(0)));
    let setup = judged_by(Slow {
        read: read.clone(),
        gate: gate.clone(),
    });
    let run = Driven::start(Review::default().start(), setup).await;
    eventually(|| !read.lines().is_empty()).await;
    run.send(newer()).await;
    gate.add_permits(1);
    let ended = run.finished().await;
    assert!(matches!(ended.machine.state(), ReviewState::Approved));
    assert_eq!(read.lines(), ["draft: ", "draft: newer"]);
    assert_eq!(ended.spent.calls, 2);
}

#[tokio::test]
async fn a_model_cannot_send_a_host_event_and_a_failed_decision_is_asked_again_after_an_event() {
    let script = ["Publish", "Publish", "Publish", "Approve"].map(choose);
    let run = Driven::start(Review::default().start(), judged_by(Scripted::new(script))).await;
    let stop = run.idle().await.unwrap_err();
    assert!(matches!(stop, Stop::Decision(_)), "{stop}");
    run.send(newer()).await;
    let ended = run.finished().await;
    assert!(matches!(ended.machine.state(), ReviewState::Approved));
    assert_eq!(ended.spent.calls, 4);
}

#[tokio::test]
async fn an_outage_stops_the_decision_with_the_servers_error() {
    let down = Err(ModelError::new(ErrorKind::Server, "it is down"));
    let model = Scripted::from_results([down, Ok(choose("Approve"))]);
    let run = Driven::start(Review::default().start(), judged_by(model)).await;
    let stop = run.idle().await.unwrap_err();
    assert!(
        matches!(&stop, Stop::Decision(it) if it.code == "server"),
        "{stop}"
    );
    run.send(newer()).await;
    assert_eq!(run.finished().await.spent.calls, 2);
}

#[tokio::test]
async fn a_model_that_goes_round_stops_at_the_call_limit_until_the_host_acts() {
    let setup = judged_by(Scripted::from_fn(|_| Ok(choose("Revise")))).call_limit(20);
    let run = Driven::start(Review::default().start(), setup).await;
    for revisions in [20, 40] {
        let limit = Overspent::CallLimit { limit: 20 };
        assert_eq!(run.idle().await.unwrap_err(), Stop::Budget(limit));
        assert_eq!(run.view().await.machine.context().revisions, revisions);
        run.send(newer()).await;
    }
}

#[tokio::test]
async fn a_model_that_declines_is_not_asked_again_until_the_machine_moves() {
    let model = Scripted::from_fn(|_| Ok(Turn::text("Not yet.")));
    let setup =
        Setup::<Review>::new(()).decide(model, |_| Some(Prompt::new("Well?").may_decline()));
    let run = Driven::start(Review::default().start(), setup).await;
    let declined = run.idle().await.unwrap();
    assert_eq!(
        (declined.reply.as_deref(), declined.spent.calls),
        (Some("Not yet."), 1)
    );
    run.send(ReviewEvent::Revise).await;
    assert_eq!(run.idle().await.unwrap().spent.calls, 2);
}
