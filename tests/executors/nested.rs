//! Requests from inside a tool, and several requests of one turn.

use agent_core::invocation::{Answer, Budget, Needs};
use agent_core::model::{Scripted, Turn};
use agent_core::run::store::MemoryStore;
use agent_core::tool_loop::{StopReason, Transcript};
use agent_core::{Invocation, Tool, ToolLoop};
use serde_json::json;

use crate::fixtures::*;
use crate::worker::Worker;

fn paying(cents: u32) -> Turn {
    Turn::call("pay", json!({ "cents": cents }))
}

fn delegating(name: &str, agent: ToolLoop, model: Scripted) -> Tool {
    Tool::new(
        name,
        "Asks a colleague.",
        move |(): (), call: Invocation| {
            let (agent, model) = (agent.clone(), model.clone());
            async move { Ok(agent.run(&model, "Go.", &call).await?.completed()?.text) }
        },
    )
}

/// Stores the transcript, reads it back and gives every request this answer. Also gives their labels.
fn answered(paused: Transcript, answer: Answer) -> (Transcript, Vec<String>) {
    assert_eq!(paused.stop, StopReason::Paused);
    let mut stored: Transcript = serde_json::from_str(&json!(paused).to_string()).unwrap();
    let requests = stored.requests();
    for request in &requests {
        stored.answer(&request.key, answer.clone()).unwrap();
    }
    (stored, requests.into_iter().map(|it| it.label).collect())
}

#[tokio::test]
async fn a_sub_agents_pause_pauses_every_loop_around_it_and_nothing_runs_or_counts_twice() {
    let log = Log::default();
    let clerk_model = script([paying(1), paying(200), paying(300)].map(|it| it.with_usage(10, 0)));
    let clerk = delegating(
        "clerk",
        ToolLoop::new().tools(pay(log.clone())),
        clerk_model.clone(),
    );
    let manager = delegating(
        "manager",
        ToolLoop::new().tools(clerk),
        script([Turn::call("clerk", "{}")]),
    );
    let agent = ToolLoop::new().tools([manager.cost(1.0), echo(log.clone())]);
    let model = script([Turn::call("manager", "{}").and_call("echo", r#"{"text": "after"}"#)]);

    let mut transcript = agent.run(&model, "Go.", &Invocation::new()).await.unwrap();
    for label in ["Pay 200", "Pay 300"] {
        let (stored, labels) = answered(transcript, Answer::Approve);
        assert_eq!(labels, [label]);
        transcript = agent.run(&model, stored, &Invocation::new()).await.unwrap();
    }
    assert_eq!(transcript.stop, StopReason::Completed);
    assert_eq!(log.entries(), ["pay 1", "pay 200", "pay 300", "echo after"]);
    assert_eq!(clerk_model.requests().len(), 4);
    let spend = transcript.spend;
    assert_eq!(
        (spend.calls, spend.input_tokens, spend.cost),
        (4 + 2 + 2, 30, 1.0)
    );
}

#[tokio::test]
async fn sub_agents_side_by_side_ask_together_and_a_denial_reaches_them() {
    let log = Log::default();
    let clerk = delegating(
        "clerk",
        ToolLoop::new().tools(pay(log.clone())),
        script([paying(200)]),
    );
    let agent = ToolLoop::new().tools([clerk.parallel(), pay(log.clone())]);
    let model = script([Turn::call("clerk", "{}")
        .and_call("clerk", "{}")
        .and_call("pay", r#"{"cents": 300}"#)]);
    let paused = agent.run(&model, "Go.", &Invocation::new()).await.unwrap();
    let (stored, labels) = answered(paused, Answer::Deny("no".into()));
    assert_eq!(labels, ["Pay 200", "Pay 200", "Pay 300"]);
    let done = agent.run(&model, stored, &Invocation::new()).await.unwrap();
    assert_eq!((done.stop, log.entries().len()), (StopReason::Completed, 0));
}

#[tokio::test]
async fn a_tool_that_asks_keeps_its_own_approval_its_steps_and_its_key() {
    let log = Log::default();
    let steps = log.clone();
    let ship = Tool::new("ship", "Ships.", move |(): (), call: Invocation| {
        let log = steps.clone();
        async move {
            let pack = async |step: Invocation| {
                log.push(step.key());
                Ok(())
            };
            call.step("pack", &(), pack).await?;
            Ok(call
                .ask(Needs::Approval, "post", "Post it", json!({}))
                .await?
                == Answer::Approve)
        }
    });
    let (agent, model) = (
        ToolLoop::new().tools(ship.needs_approval()),
        script([Turn::call("ship", "{}")]),
    );
    let mut transcript = agent
        .run(&model, "Go.", &Invocation::keyed("chat"))
        .await
        .unwrap();
    for label in ["ship", "Post it"] {
        let (stored, labels) = answered(transcript, Answer::Approve);
        assert_eq!(labels, [label]);
        transcript = agent
            .run(&model, stored, &Invocation::keyed("chat"))
            .await
            .unwrap();
    }
    assert_eq!(transcript.calls[0].outcome, Ok(true.into()));
    assert_eq!(log.entries(), ["chat/loop/1.0/pack"]);
}

#[tokio::test]
async fn a_sub_agents_own_budget_holds_over_its_pause() {
    let inner = ToolLoop::new()
        .tools(pay(Log::default()))
        .budget(Budget::new().max_calls(1));
    let agent = ToolLoop::new().tools(delegating("clerk", inner, script([paying(200)])));
    let model = script([Turn::call("clerk", "{}")]);
    let paused = agent.run(&model, "Go.", &Invocation::new()).await.unwrap();
    let done = agent
        .run(
            &model,
            answered(paused, Answer::Approve).0,
            &Invocation::new(),
        )
        .await;
    assert_eq!(
        done.unwrap().calls[0].outcome.as_ref().unwrap_err().code,
        "budget"
    );
}

#[tokio::test]
async fn a_run_shows_all_the_requests_of_a_turn_and_runs_the_calls_in_order_however_they_are_answered()
 {
    for order in [[0, 1, 2], [2, 1, 0], [1, 0, 2]] {
        let (log, store) = (Log::default(), MemoryStore::default());
        let turn = [2, 300, 400].iter().fold(paying(200), |turn, it| {
            turn.and_call("pay", json!({ "cents": it }))
        });
        let worker = Worker::of(ToolLoop::new().tools(pay(log.clone())), script([turn]));
        let requests = worker.load(&store).await.unwrap().requests();
        assert!(
            requests
                .iter()
                .map(|it| &it.label)
                .eq(["Pay 200", "Pay 300", "Pay 400"])
        );

        for (count, at) in (1..).zip(order) {
            let mut run = worker.load(&store);
            run.answer(&requests[at].key, Answer::Approve)
                .await
                .unwrap();
            assert_eq!(run.await.unwrap().requests().len(), 3 - count);
            assert_eq!(log.entries().is_empty(), !order[..count].contains(&0));
        }
        assert_eq!(log.entries(), ["pay 200", "pay 2", "pay 300", "pay 400"]);
    }
}
