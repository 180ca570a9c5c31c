//! Requests from inside a tool, and several requests of one turn.

use agent_core::invocation::{Answer, Budget, Needs};
use agent_core::model::{Scripted, Turn};
use agent_core::run::store::MemoryStore;
use agent_core::tool_loop::{StopReason, Transcript};
use agent_core::{Failure, Invocation, Run, Tool, ToolLoop, generate, machine};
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

/// Runs a loop whose one call is of a tool that does `work`.
async fn in_a_tool<F>(
    call: &Invocation,
    work: impl Fn(Invocation) -> F + Send + Sync + 'static,
) -> Transcript
where
    F: Future<Output = Result<String, Failure>> + Send + 'static,
{
    let agent = ToolLoop::new().tools(Tool::new("work", "", move |(), call| work(call)));
    let model = script([Turn::call("work", "{}")]);
    agent.run(&model, "Go.", call).await.unwrap()
}

machine!(
    #[machine(serde = false)]
    struct Stopwatch {
        began: std::time::Instant,
    }

    trait StopwatchActors {
        async fn chat(&self, call: &Invocation) -> Result<String, Failure> {
            Ok(generate::text(&script([]), "Hi.", call).await?)
        }
    }

    #[initial]
    fn Timing() {
        match chat().await {
            result => Stopped {
                result,
                took: ctx.began.elapsed(),
            },
        }
    }

    #[terminal]
    fn Stopped(result: Result<String, Failure>, took: std::time::Duration);
);

#[tokio::test]
async fn outside_a_run_a_child_machine_needs_no_serde_and_spends_the_budget_around_it() {
    for (calls, expected) in [(3, Ok("done".into())), (1, Err("budget".to_owned()))] {
        let call = Invocation::new().with_budget(Budget::new().max_calls(calls));
        let transcript = in_a_tool(&call, async |call| {
            let began = std::time::Instant::now();
            let child = Run::new(Stopwatch { began }.start(), ()).within(&call);
            match child.await?.into_parts().1 {
                StopwatchState::Stopped { result, .. } => result,
                StopwatchState::Timing => unreachable!(),
            }
        });
        let outcome = transcript.await.calls.remove(0).outcome;
        assert_eq!(outcome.map_err(|it| it.code), expected);
        assert_eq!(call.spent().calls, calls);
    }
}

#[tokio::test]
async fn outside_a_run_sub_steps_need_not_be_json() {
    let call = Invocation::new();
    let transcript = in_a_tool(&call, async |call| {
        let map = std::collections::HashMap::from([((1, 2), 3)]);
        let nan = call.step("divide", &map, async |_| Ok(f64::NAN)).await?;
        let sizes = call.fan_out([map], 1, |map, _| async move { Ok(map.len()) });
        Ok(format!("{nan} {:?}", sizes.await))
    });
    assert_eq!(transcript.await.calls[0].outcome, Ok("NaN [Ok(1)]".into()));
}

#[tokio::test(start_paused = true)]
async fn a_tool_is_paused_only_if_running_it_again_would_repeat_nothing() {
    for order in ["before", "meanwhile", "inside a recorded step"] {
        let mut transcript = in_a_tool(&Invocation::new(), move |call| async move {
            let unrecordable = async |call: Invocation| {
                let slow = async |_| {
                    tokio::time::sleep(std::time::Duration::from_secs(1)).await;
                    Ok(f64::NAN)
                };
                call.step("divide", &(), slow).await.map(drop)
            };
            let inner = ToolLoop::new().tools(pay(Log::default()));
            let model = script([paying(200)]);
            let asking = inner.run(&model, "Go.", &call);
            let asked = match order {
                "before" => (unrecordable(call.clone()).await, asking.await),
                "meanwhile" => tokio::join!(unrecordable(call.clone()), asking),
                _ => (call.step("whole", &(), unrecordable).await, asking.await),
            };
            Ok(asked.1?.requests().remove(0).label)
        })
        .await;
        match order {
            "inside a recorded step" => assert_eq!(transcript.requests()[0].label, "Pay 200"),
            _ => assert_eq!(transcript.calls.remove(0).outcome, Ok("Pay 200".into())),
        }
    }
}

#[tokio::test]
async fn a_budget_around_a_tool_stops_the_loop_inside_it_and_the_tool_goes_on() {
    let call = Invocation::new().with_budget(Budget::new().max_calls(2));
    let transcript = in_a_tool(&call, async |call| {
        let inner = ToolLoop::new().tools(echo(Log::default()));
        let inner = inner.run(&script([say("a")]), "Go.", &call).await?;
        Ok(format!("{} after {} call", inner.stop, inner.calls.len()))
    });
    let transcript = transcript.await;
    assert_eq!(
        transcript.calls[0].outcome,
        Ok("budget after 1 call".into())
    );
    assert_eq!(transcript.stop.to_string(), "budget");
}
