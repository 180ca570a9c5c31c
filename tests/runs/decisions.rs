use std::time::Duration;

use agent_core::invocation::{Budget, Overspent};
use agent_core::model::{Model, ModelError, Request, Scripted, Turn};
use agent_core::run::{DEFAULT_CALL_LIMIT, Error};
use agent_core::{Invocation, generate};

use crate::errand::*;

fn choose(event: &str) -> Turn {
    Turn::call(format!("send_event_{event}"), "{}")
}

struct Slow(Scripted);

impl Model for Slow {
    async fn turn(&self, request: Request<'_>) -> Result<Turn, ModelError> {
        let turn = self.0.turn(request).await;
        tokio::time::sleep(Duration::from_secs(5)).await;
        turn
    }

    fn name(&self) -> &str {
        "slow"
    }
}

#[tokio::test(start_paused = true)]
async fn an_input_drops_the_decision_in_flight_and_a_refusal_does_not() {
    let model = Scripted::new([choose("Redo"), choose("Approve")]);
    let run = errand(&(), async |(), _| Ok("first".into())).decide(Slow(model.clone()), review);
    let handle = run.handle();
    let running = tokio::spawn(run.into_future());
    settle().await;
    handle.send_once("key", note("newer")).await.unwrap();
    settle().await;
    assert!(!handle.send_once("key", note("repeated")).await.unwrap());
    let outcome = running.await.unwrap().unwrap();
    assert_eq!(outcome.to_string(), "Approved");
    assert_eq!(outcome.context().notes, ["first", "newer"]);
    let asked = model.requests();
    let asked: Vec<_> = asked
        .iter()
        .map(|request| request.messages[0].text())
        .collect();
    assert_eq!(asked, ["first", "first, newer"]);
}

#[tokio::test(start_paused = true)]
async fn a_model_cannot_send_a_host_event_and_a_failed_decision_can_be_asked_again() {
    let model = Scripted::new(["Cancel", "Cancel", "Cancel", "Approve"].map(choose));
    let stopped = quick().decide(model, review).await.unwrap_err();
    assert!(matches!(stopped.error(), Error::Decision(error) if error.attempts().len() == 3));
    assert_eq!(stopped.machine().unwrap().to_string(), "Review");
    assert_eq!(stopped.resume().await.unwrap().to_string(), "Approved");
}

#[tokio::test(start_paused = true)]
async fn a_declined_decision_is_not_asked_again_until_the_next_input() {
    let model = Scripted::new([Turn::text("Which lamp?"), choose("Approve")]);
    let run = quick().decide(model.clone(), |machine| {
        Some(review(machine)?.may_decline())
    });
    let idle = run.await.unwrap();
    assert_eq!(idle.transcript().unwrap().text, "Which lamp?");
    let mut run = idle.resume().await.unwrap().resume();
    assert_eq!(model.requests().len(), 1);
    run.send(note("the red one")).await.unwrap();
    assert_eq!(run.await.unwrap().to_string(), "Approved");
}

#[tokio::test(start_paused = true)]
async fn a_run_stops_at_its_call_limit_until_that_is_raised_or_the_host_acts() {
    let model = Scripted::from_fn(|_| Ok(choose("Redo")));
    let stopped = quick().decide(model.clone(), review).await.unwrap_err();
    assert!(matches!(
        stopped.error(),
        Error::Budget(Overspent::CallLimit { limit: 100 })
    ));
    assert_eq!(model.requests().len() as u64, DEFAULT_CALL_LIMIT);

    let stopped = stopped.resume().await.unwrap_err();
    let stopped = stopped.resume().call_limit(105).await.unwrap_err();
    assert_eq!(model.requests().len(), 105);

    let mut run = stopped.resume();
    run.send(note("go on")).await.unwrap();
    assert_eq!(run.await.unwrap_err().spent().calls, 210);
}

#[tokio::test(start_paused = true)]
async fn one_budget_spans_actors_and_decisions_and_stops_past_retry_arms() {
    let writer = Scripted::from_fn(|_| Ok(Turn::text("draft").with_usage(30, 10)));
    let judge = Scripted::new(["Redo", "Approve"].map(|event| choose(event).with_usage(50, 10)));
    let run = errand(&writer, async |writer: Scripted, call: Invocation| {
        Ok(generate::text(&writer, "Write.", &call).await?)
    });
    let run = run
        .decide(judge, review)
        .budget(Budget::new().max_tokens(100));
    let stopped = run.await.unwrap_err();
    assert!(matches!(
        stopped.error(),
        Error::Budget(Overspent::Tokens { spent: 100, .. })
    ));
    let machine = stopped.machine().unwrap();
    assert_eq!(
        (machine.to_string().as_str(), machine.context().retries),
        ("Working", 0)
    );

    let finished = stopped
        .resume()
        .budget(Budget::new().max_tokens(500))
        .await
        .unwrap();
    assert_eq!(
        (finished.to_string().as_str(), finished.spent().tokens()),
        ("Approved", 200)
    );
}

#[tokio::test(start_paused = true)]
async fn a_prompt_that_panics_is_an_error() {
    let run = quick().decide(Scripted::new([]), |_| panic!("no prompt"));
    assert_eq!(
        run.await.unwrap_err().to_string(),
        "the prompt panicked: no prompt"
    );
}
