//! Budgets, and what counts against them.

use std::sync::Arc;

use agent_core::invocation::{Budget, Overspent};
use agent_core::model::{Scripted, Turn};
use agent_core::run::Stop;
use agent_core::{Invocation, Run, ToolLoop, generate};
use tokio::sync::Notify;

use super::{Driven, Driver};
use crate::machines::{Body, Errand, ErrandEvent, Log, Pair, doing, pair, payer};
use crate::server::eventually;

/// Calls a model for ever.
async fn chatter(call: Invocation, log: Log) -> String {
    let model = Scripted::from_fn(move |_| {
        log.add("turn");
        Ok(Turn::text("More."))
    });
    loop {
        generate::text(&model, "Go on.", &call).await.unwrap();
    }
}

#[tokio::test]
async fn two_regions_make_exactly_the_calls_of_their_budget() {
    let (setup, log) = pair(|_, call, log| chatter(call, log));
    let setup = setup.budget(Budget::new().max_calls(7));
    let run = Driven::start(Pair::default().start(), setup).await;
    assert_eq!(
        run.idle().await.unwrap_err(),
        Stop::Budget(Overspent::Calls { limit: 7 })
    );
    // One region is stopped while the other may still be making the last call.
    assert_eq!(run.until(|it| it.actors_wait).await.spent.calls, 7);
    assert_eq!(log.lines().len(), 7);
}

#[tokio::test]
async fn a_spent_budget_stops_an_actor_past_its_retry_arm() {
    let (setup, log) = doing(async |call, log| {
        let (model, pay) = payer(3, &log);
        Ok(ToolLoop::new()
            .tools(pay)
            .run(&model, "Pay.", &call)
            .await?
            .text)
    });
    let setup = setup.budget(Budget::new().max_tokens(30));
    let run = Driven::start(Errand::default().start(), setup).await;
    let overspent = Overspent::Tokens {
        limit: 30,
        spent: 30,
    };
    assert_eq!(run.idle().await.unwrap_err(), Stop::Budget(overspent));
    assert_eq!(log.lines(), ["turn", "pay 0", "turn", "pay 1"]);
    assert_eq!(run.view().await.machine.context().retries, 0);
}

#[tokio::test]
async fn a_child_machine_spends_its_parents_budget() {
    let (setup, log) = doing(async |call, log| {
        let inner = move |call| futures::FutureExt::map(chatter(call, log.clone()), Ok);
        let child = Run::new(Errand::default().start(), Body(inner));
        Ok(child.within(&call).await?.to_string())
    });
    let setup = setup.budget(Budget::new().max_calls(3));
    let run = Driven::start(Errand::default().start(), setup).await;
    assert_eq!(
        run.idle().await.unwrap_err(),
        Stop::Budget(Overspent::Calls { limit: 3 })
    );
    assert_eq!(log.lines().len(), 3);
}

/// An actor is charged, and its state is left. With `returns` it may end before it hears of that.
async fn spend_and_be_dropped(returns: bool) {
    let gate = Arc::new(Notify::new());
    let waits = gate.clone();
    let (setup, log) = doing(move |call, log| {
        let gate = waits.clone();
        async move {
            call.charge(0.25);
            log.add("charged");
            gate.notified().await;
            Ok(String::new())
        }
    });
    let run = Driven::start(Errand::default().start(), setup).await;
    eventually(|| !log.lines().is_empty()).await;
    run.send(ErrandEvent::Abort).await;
    if returns {
        gate.notify_one();
    }
    assert_eq!(run.until(|it| it.spent.cost > 0.0).await.spent.cost, 0.25);
}

#[tokio::test]
async fn what_dropped_work_has_spent_counts() {
    spend_and_be_dropped(false).await;
}

#[tokio::test]
async fn what_was_spent_on_a_stale_result_counts() {
    spend_and_be_dropped(true).await;
}

#[tokio::test]
async fn a_cost_limit_that_is_not_a_number_allows_nothing() {
    let (setup, log) = doing(async |call, log| Ok(chatter(call, log).await));
    let setup = setup.budget(Budget::new().max_cost(f64::NAN));
    let run = Driven::start(Errand::default().start(), setup).await;
    assert!(matches!(run.idle().await, Err(Stop::Budget(_))));
    assert!(log.lines().is_empty());
}
