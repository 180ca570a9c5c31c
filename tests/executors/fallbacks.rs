//! A fallback that leads back to its own state cannot circle for ever.

use std::time::Duration;

use agent_core::invocation::{Answer, Budget, DecidedBy, Overspent};
use agent_core::model::{Scripted, Turn};
use agent_core::run::Error;
use agent_core::run::store::MemoryStore;
use agent_core::tool_loop::{StopReason, Transcript};
use agent_core::{Invocation, Prompt, Run, ToolLoop, decide, machine};

use crate::fixtures::*;

machine!(
    #[derive(Default)]
    struct Triage {
        shrugs: u32,
    }

    enum TriageEvent {
        Shrug,
        Close,
    }

    #[initial]
    fn Open() {
        // Ends a run that no limit has stopped, so that the test fails and does not hang.
        if ctx.shrugs == 50 {
            Closed
        }
        match event {
            Shrug => ctx.shrugs += 1,
            Close => Closed,
        }
    }

    #[terminal]
    fn Closed();
);

/// Each way for a loop to stop before its first request, with a transcript that has made one.
async fn spent_loops() -> Vec<(ToolLoop, Transcript)> {
    let plain = ToolLoop::new();
    let answered = run(&plain, &script([Turn::text("Hm.").with_usage(9, 1)])).await;
    let paying = ToolLoop::new().tools(pay(Log::default()));
    let mut paused = run(&paying, &script([Turn::call("pay", r#"{"cents": 500}"#)])).await;
    let key = paused.requests()[0].key.clone();
    paused.answer(&key, Answer::Approve).unwrap();
    let limited = |budget| plain.clone().budget(budget);
    let late = plain.clone().deadline(Duration::ZERO);
    vec![
        (limited(Budget::new().max_calls(1)), answered.clone()),
        (limited(Budget::new().max_tokens(10)), answered.clone()),
        (limited(Budget::new().max_calls(1)), paused.clone()),
        (late.clone(), answered),
        (late, paused),
    ]
}

fn shrugging((settings, transcript): (ToolLoop, Transcript)) -> Prompt<TriageEvent> {
    Prompt::with_loop(settings, transcript).fallback(TriageEvent::Shrug)
}

#[tokio::test]
async fn a_fallback_with_no_request_counts_against_the_call_limit() {
    for (case, spent) in spent_loops().await.into_iter().enumerate() {
        for durable in [false, true] {
            let (model, spent) = (Scripted::new([]), spent.clone());
            let mut run = Run::new(Triage::default().start(), ())
                .decide(model.clone(), move |_| Some(shrugging(spent.clone())))
                .call_limit(7);
            if durable {
                run = run.durable(MemoryStore::new(), "triage");
            }
            let stopped = run.await.unwrap_err();
            assert!(
                matches!(
                    stopped.error(),
                    Error::Budget(Overspent::CallLimit { limit: 7 })
                ),
                "case {case}: {stopped}"
            );
            let shrugs = stopped.machine().unwrap().context().shrugs;
            assert_eq!((shrugs, model.requests().len()), (7, 0), "case {case}");
        }
    }
}

#[tokio::test]
async fn a_fallback_counts_as_one_call_whether_or_not_a_request_was_made() {
    let (spent, transcript) = spent_loops().await.remove(0);
    let budget = StopReason::Budget(Overspent::Calls { limit: 1 });
    for (settings, stop) in [(spent, budget), (ToolLoop::new(), StopReason::Failed)] {
        let (machine, call) = (Triage::default().start(), Invocation::new());
        let prompt = shrugging((settings, transcript.clone()));
        let decision = decide(&Scripted::new([]), &machine, prompt, &call).await;
        let decision = decision.unwrap();
        assert_eq!(
            (decision.by, decision.transcript.stop, call.spent().calls),
            (DecidedBy::Fallback, stop, 1)
        );
    }
}
