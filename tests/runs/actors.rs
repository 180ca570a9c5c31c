use agent_core::run::{Error, SendError};
use agent_core::{Failure, Invocation};

use crate::errand::*;

#[tokio::test(start_paused = true)]
async fn awaiting_returns_when_idle_and_the_run_can_be_resumed() {
    let idle = quick().await.unwrap();
    assert_eq!(idle.to_string(), "Review");
    assert!(!idle.is_finished() && idle.deadline().is_some());

    let mut run = idle.resume();
    run.send(ErrandEvent::Redo).await.unwrap();
    let mut run = run.await.unwrap().resume();
    run.send(ErrandEvent::Approve).await.unwrap();
    let finished = run.await.unwrap();
    assert!(finished.is_finished() && finished.deadline().is_none());
    assert_eq!(finished.into_machine().context().notes, ["done", "done"]);
}

#[tokio::test(start_paused = true)]
async fn leaving_a_state_stops_its_actor_before_the_sender_is_answered() {
    let log = Log::default();
    let run = errand(&log, Log::hang);
    let handle = run.handle();
    tokio::spawn(run.until_finished());
    settle().await;
    handle.send(note("an arm that stays")).await.unwrap();
    assert_eq!(log.lines(), ["started"]);
    handle.send(ErrandEvent::Cancel).await.unwrap();
    assert_eq!(log.lines(), ["started", "dropped, cancelled: true"]);
}

#[tokio::test(start_paused = true)]
async fn dropping_a_run_stops_its_actors() {
    let log = Log::default();
    let run = errand(&log, Log::hang);
    let handle = run.handle();
    assert!(tokio::time::timeout(REVIEW_WITHIN, run).await.is_err());
    assert_eq!(log.lines(), ["started", "dropped, cancelled: true"]);
    let sent = handle.send(ErrandEvent::Cancel).await;
    assert!(matches!(sent, Err(SendError::Failed(Error::NotRunning))));
}

#[tokio::test(start_paused = true)]
async fn a_panic_in_an_actor_is_an_error_that_holds_the_machine() {
    let run = errand(&Log::default(), async |log: Log, call: Invocation| {
        log.push(call.key());
        assert!(log.lines().len() > 1, "first try");
        Ok(format!("same key: {}", log.lines()[0] == call.key()))
    });
    let stopped = run.await.unwrap_err();
    assert_eq!(stopped.to_string(), "the actor `work` panicked: first try");
    assert_eq!(stopped.machine().unwrap().to_string(), "Working");
    let resumed = stopped.resume().await.unwrap();
    assert_eq!(resumed.context().notes, ["same key: true"]);
}

#[tokio::test(start_paused = true)]
async fn a_step_that_panics_leaves_an_error_with_no_machine() {
    let run = quick();
    let sent = run.handle().send(ErrandEvent::Explode);
    let stopped = run.await.unwrap_err();
    assert!(matches!(stopped.error(), Error::Poisoned(_)) && stopped.machine().is_none());
    assert!(sent.await.unwrap_err().to_string().contains("boom"));
    assert!(matches!(
        stopped.resume().await.unwrap_err().error(),
        Error::Poisoned(_)
    ));
}

#[tokio::test(start_paused = true)]
async fn each_retry_has_a_new_key() {
    let log = Log::default();
    let run = errand(&log, async |log: Log, call: Invocation| {
        log.push(call.key().split_once('/').unwrap().1);
        Err(Failure::new("busy", "try later"))
    });
    assert_eq!(run.await.unwrap().to_string(), "Failed");
    assert_eq!(log.lines(), ["Working/1", "Working/2", "Working/3"]);
}

#[tokio::test(start_paused = true)]
async fn an_actor_can_send_events_but_not_the_hosts() {
    let run = errand(&(), async |(), call: Invocation| {
        call.send("first", note("halfway")).await?;
        let forged = call.send("second", ErrandEvent::Cancel).await.unwrap_err();
        let refused = call.send("third", ErrandEvent::Approve).await.unwrap_err();
        Ok(format!("{}; {}", forged.message, refused.code))
    });
    let notes = &run.await.unwrap().context().notes.clone();
    assert_eq!(
        notes,
        &["halfway", "only the host may send Cancel; refused"]
    );
}

#[tokio::test(start_paused = true)]
async fn a_fan_out_reports_each_result_as_it_arrives() {
    let run = errand(&(), async |(), call: Invocation| {
        let wait = async |seconds: u64, _| {
            tokio::time::sleep(std::time::Duration::from_secs(seconds)).await;
            Ok(seconds)
        };
        let each = call.fan_out([5, 1, 2], 2, wait);
        let results = each.report(|index, _| note(&index.to_string())).await;
        Ok(format!(
            "{:?}",
            results.into_iter().flatten().collect::<Vec<_>>()
        ))
    });
    assert_eq!(
        run.await.unwrap().context().notes,
        ["1", "2", "0", "[5, 1, 2]"]
    );
}
