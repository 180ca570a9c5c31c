//! Calls, tokens and cost.

use agent_core::invocation::{Budget, Overspent};
use agent_core::model::{Model, ModelError, Prices, Request, Scripted, Turn};
use agent_core::run::Error;
use agent_core::tool_loop::{Cause, StopReason};
use agent_core::{Invocation, Tool, ToolLoop, generate};

use crate::actor::Actor;
use crate::fixtures::*;

/// Never stops calling. Each turn takes 100 tokens and costs 1.
fn spendthrift() -> Scripted {
    Scripted::from_fn(|request| Ok(say(&request.messages.len().to_string()).with_usage(75, 25)))
        .with_prices(Prices::per_million(10_000.0, 10_000.0))
}

#[tokio::test]
async fn each_limit_stops_the_loop_before_the_next_request() {
    for (budget, turns, reason) in [
        (Budget::new().max_calls(2), 2, Overspent::Calls { limit: 2 }),
        (
            Budget::new().max_tokens(250),
            3,
            Overspent::Tokens {
                limit: 250,
                spent: 300,
            },
        ),
        (
            Budget::new().max_cost(4.0),
            4,
            Overspent::Cost {
                limit: 4.0,
                spent: 4.0,
            },
        ),
        (Budget::new().max_calls(0), 0, Overspent::Calls { limit: 0 }),
    ] {
        let model = spendthrift();
        let transcript = run(
            &ToolLoop::new().tools(echo(Log::default())).budget(budget),
            &model,
        )
        .await;
        assert_eq!(
            (transcript.stop, model.requests().len()),
            (StopReason::Budget(reason), turns)
        );
    }
}

#[tokio::test]
async fn tools_count_towards_the_cost_and_a_priced_one_does_not_run_past_it() {
    let log = Log::default();
    let tool_loop = ToolLoop::new()
        .tools(echo(log.clone()).cost(2.0))
        .budget(Budget::new().max_cost(4.0));
    let transcript = run(&tool_loop, &spendthrift()).await;
    assert_eq!(
        (transcript.turns, log.entries().len(), transcript.spend.cost),
        (2, 1, 4.0)
    );
}

#[tokio::test]
async fn a_limit_that_cannot_be_kept_is_an_error() {
    struct Unmetered;
    impl Model for Unmetered {
        async fn turn(&self, _: Request<'_>) -> Result<Turn, ModelError> {
            Ok(say("a"))
        }
    }
    let free = script([]).with_prices(Prices::per_million(f64::NAN, 1.0));
    for (model, budget, words) in [
        (
            script([]).shared(),
            Budget::new().max_cost(1.0),
            "no valid price",
        ),
        (free.shared(), Budget::new().max_cost(1.0), "no valid price"),
        (
            Unmetered.shared(),
            Budget::new().max_tokens(9),
            "reported no usage",
        ),
    ] {
        let error = ToolLoop::new()
            .budget(budget)
            .run(&model, "Go.", &Invocation::new())
            .await
            .unwrap_err();
        assert!(
            matches!(&error.cause, Cause::Setup(problem) if problem.contains(words)),
            "{error}"
        );
    }
}

#[tokio::test]
async fn one_budget_spans_loops_and_the_models_inside_their_tools() {
    let inner = script([Turn::text("inner").with_usage(1, 1)]);
    let ask = Tool::new("ask", "", move |(), call| {
        let inner = inner.clone();
        async move { Ok(generate::text(&inner, "Hi", &call).await?) }
    });
    let (tool_loop, model) = (
        ToolLoop::new().tools(ask),
        script([Turn::call("ask", "{}")]),
    );
    let call = Invocation::new().with_budget(Budget::new().max_calls(4));
    let first = tool_loop.run(&model, "Go.", &call).await.unwrap();
    assert_eq!(
        (first.turns, first.spend.calls, first.spend.tokens()),
        (2, 3, 2)
    );
    let second = tool_loop.run(&model, "Go.", &call).await.unwrap();
    assert_eq!(
        (codes(&second), second.stop.to_string(), call.spent().calls),
        (vec!["budget"], "budget".into(), 4)
    );
}

#[tokio::test]
async fn a_runs_limit_goes_past_the_actor_which_carries_on_once_it_is_raised() {
    let (mut actor, model) = (
        Actor::start(|run| run.call_limit(2)).await,
        script([say("a"), say("b")]),
    );
    let (tool_loop, call) = (
        ToolLoop::new().tools(echo(Log::default())),
        actor.call.clone(),
    );
    let mut work = Box::pin(tool_loop.run(&model, "Go.", &call));
    let stopped = actor.drive(&mut work).await;
    assert!(matches!(
        stopped,
        Err(Error::Budget(Overspent::CallLimit { limit: 2 }))
    ));

    actor.resume(|stopped| stopped.resume().call_limit(3)).await;
    let transcript = work.await.unwrap();
    assert_eq!(
        (
            transcript.spend.calls,
            model.requests().len(),
            call.spent().calls
        ),
        (3, 3, 3)
    );
}
