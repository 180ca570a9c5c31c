use agent_core::invocation::{Answer, Budget};
use agent_core::model::{Scripted, Turn};
use agent_core::run::Error;
use agent_core::{Invocation, Run, machine};

use crate::errand::*;

#[tokio::test(start_paused = true)]
async fn a_parent_gets_its_childs_output_after_the_childs_timers() {
    let run = errand(&(), async |(), call: Invocation| {
        Ok(quick().within(&call).await?.to_string())
    });
    assert_eq!(run.await.unwrap().context().notes, ["Expired"]);
}

#[tokio::test(start_paused = true)]
async fn leaving_the_state_stops_the_child() {
    let log = Log::default();
    let run = errand(&log, async |log: Log, call: Invocation| {
        Ok(errand(&log, Log::hang).within(&call).await?.to_string())
    });
    let handle = run.handle();
    tokio::spawn(run.until_finished());
    settle().await;
    handle.send(ErrandEvent::Cancel).await.unwrap();
    assert_eq!(log.lines(), ["started", "dropped, cancelled: true"]);
}

#[tokio::test(start_paused = true)]
async fn a_child_spends_its_parents_budget() {
    let replies =
        ["Redo", "Redo", "Approve"].map(|it| Turn::call(format!("send_event_{it}"), "{}"));
    let model = Scripted::new(replies);
    let run = errand(&model, async |model: Scripted, call: Invocation| {
        Ok(quick()
            .decide(model, review)
            .within(&call)
            .await?
            .to_string())
    });
    let stopped = run.budget(Budget::new().max_calls(2)).await.unwrap_err();
    assert!(matches!(stopped.error(), Error::Budget(_)) && model.requests().len() == 2);
    let idle = stopped.resume().budget(Budget::new()).await.unwrap();
    assert_eq!((idle.context().retries, idle.spent().calls), (0, 3));
    assert_eq!(idle.context().notes, ["Approved"]);
}

#[tokio::test(start_paused = true)]
async fn a_childs_own_budget_is_an_error_value_for_its_parent() {
    let model = Scripted::from_fn(|_| Ok(Turn::call("send_event_Redo", "{}")));
    let run = errand(&model, async |model: Scripted, call: Invocation| {
        let child = quick()
            .decide(model, review)
            .budget(Budget::new().max_calls(2));
        Ok(child.within(&call).await?.to_string())
    });
    let failed = run.await.unwrap();
    assert_eq!(
        (failed.to_string().as_str(), failed.spent().calls),
        ("Failed", 6)
    );
}

#[tokio::test(start_paused = true)]
async fn a_childs_requests_are_answered_on_its_parent() {
    let run = errand(&(), async |(), call: Invocation| {
        let child = errand(&(), async |(), call: Invocation| {
            let (one, other) = tokio::try_join!(ask(&call, "one"), ask(&call, "other"))?;
            call.send("tell", note(&one)).await?;
            Ok(other)
        });
        Ok(child.within(&call).await?.context().notes.join(", "))
    });
    let mut idle = run.await.unwrap();
    for left in [2, 1] {
        assert_eq!(idle.requests().len(), left);
        let key = idle.requests().remove(0).key;
        let mut run = idle.resume();
        run.answer(&key, Answer::Approve).await.unwrap();
        idle = run.await.unwrap();
    }
    assert_eq!(idle.context().notes, ["one approved, other approved"]);
}

machine!(
    struct Door {}

    enum DoorEvent {
        Knock,
    }

    #[initial]
    fn Shut() {
        match event {
            Knock => Ajar,
        }
    }

    #[terminal]
    fn Ajar();
);

#[tokio::test(start_paused = true)]
async fn a_child_that_nothing_can_move_is_an_error_and_not_a_hang() {
    let stuck = Run::new(Door {}.start(), ())
        .within(&Invocation::new())
        .await;
    assert!(matches!(stuck, Err(Error::Stuck { states }) if states == "Shut"));
}
