//! Reaching a workflow: refusals, errors, pauses and the command line.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, SystemTime};

use agent_temporal::{Error, RunHandle, Workflow};
use serde_json::{Value, json};

use crate::machines::{
    Errand, ErrandEvent, HOUR, IS_MENDED, Invoice, Till, TillEvent, TillState, errand,
};
use crate::server::{Queue, eventually, patiently};

pub async fn open(queue: &Queue, open_for: Duration) -> RunHandle<Till> {
    let till = Till {
        open_for,
        ..Till::default()
    };
    queue.start(till.start()).await
}

fn refusal<T: std::fmt::Debug>(sent: Result<T, Error>) -> String {
    match sent {
        Err(Error::Refused(reason)) => reason,
        other => panic!("not a refusal: {other:?}"),
    }
}

#[tokio::test]
async fn a_refusal_has_the_machines_reason_and_writes_no_history() {
    let queue = Queue::new().await;
    let run = open(&queue, HOUR).await;
    let test = async {
        run.send(TillEvent::Insert { coins: 3 }).await.unwrap();
        let before = queue.history(run.id()).await.len();
        let reason = refusal(run.send(TillEvent::Insert { coins: 11 }).await);
        assert_eq!(
            reason,
            "Insert is refused in Open: 11 is more than the slot takes"
        );
        assert_eq!(queue.history(run.id()).await.len(), before);
        run.send(TillEvent::Close).await.unwrap();
    };
    queue.serve(Workflow::<Till>::new(()), test).await;

    // No worker is left, and a finished run needs none.
    assert_eq!(patiently(run.status()).await.unwrap().context().coins, 3);
    let late = refusal(patiently(run.send(TillEvent::Close)).await);
    assert_eq!(late, "Close is refused: the machine has finished in Closed");
    let never = patiently(run.wait_for(|till| till.context().coins > 3)).await;
    assert!(matches!(never, Err(Error::Finished(_))), "{never:?}");
}

#[tokio::test]
async fn a_timer_whose_action_panics_fails_the_workflow_and_a_reset_goes_on_after_the_fix() {
    let queue = Queue::new().await;
    let till = Till {
        is_jammed: true,
        ..Till::default()
    };
    let run = queue.start(till.start()).await;
    let error = queue
        .serve(Workflow::<Till>::new(()), run.until_finished())
        .await
        .unwrap_err();
    assert!(
        matches!(&error, Error::Ended { reason, .. } if reason.contains("jammed")),
        "{error}"
    );

    IS_MENDED.store(true, Relaxed);
    let reset = [
        "workflow",
        "reset",
        "-w",
        run.id(),
        "--type",
        "LastWorkflowTask",
        "--reason",
        "mended",
    ];
    queue.command(&reset).await.unwrap();
    let expired = run.wait_for(|till| matches!(till.state(), TillState::Expired));
    queue
        .serve(Workflow::<Till>::new(()), expired)
        .await
        .unwrap();
}

/// Sends `event` to a till whose timer fell due while no worker ran. The worker then gets the
/// timer and the update in one task, and the SDK hands it the update first.
async fn send_late(event: TillEvent) -> Result<(), Error> {
    let queue = Queue::new().await;
    let run = open(&queue, Duration::from_secs(8)).await;
    let waiting = queue
        .serve_replaying(Workflow::<Till>::new(()), run.idle())
        .await
        .unwrap();
    let left = waiting.deadline.unwrap().duration_since(SystemTime::now());
    tokio::time::sleep(left.unwrap_or_default()).await;
    let sent = tokio::spawn(async move { run.send(event).await });
    tokio::time::sleep(Duration::from_millis(500)).await;
    queue.serve(Workflow::<Till>::new(()), sent).await.unwrap()
}

#[tokio::test]
async fn a_timer_that_is_due_fires_before_a_late_event() {
    let (close, reopen) = tokio::join!(send_late(TillEvent::Close), send_late(TillEvent::Reopen));
    assert_eq!(refusal(close), "Close is refused: Expired does not take it");
    reopen.unwrap();
}

#[tokio::test]
async fn the_command_line_can_query_and_send_by_json() {
    let queue = Queue::new().await;
    let run = open(&queue, HOUR).await;
    let query = async |name: &str| -> Value {
        let answer = queue
            .command(&["workflow", "query", "-w", run.id(), "--name", name])
            .await;
        answer.unwrap()["queryResult"][0].take()
    };
    let send = async |event: Value| {
        let input = json!({ "event": event }).to_string();
        queue
            .command(&[
                "workflow",
                "update",
                "execute",
                "-w",
                run.id(),
                "--name",
                "send",
                "--input",
                &input,
            ])
            .await
    };
    let test = async {
        assert_eq!(query("state").await, json!({ "Open": {} }));
        assert_eq!(
            query("accepted_events").await,
            json!(["Insert", "Shake", "Close"])
        );
        let unknown = send(json!({ "type": "Kick" })).await.unwrap_err();
        assert!(
            unknown.contains("the events are Insert, Shake"),
            "{unknown}"
        );
        send(json!({ "type": "Insert", "coins": 2 })).await.unwrap();
        assert_eq!(query("status").await["machine"]["context"]["coins"], 2);
    };
    queue.serve(Workflow::<Till>::new(()), test).await;
}

#[tokio::test]
async fn a_wrong_id_or_machine_is_an_error_that_says_so() {
    let queue = Queue::new().await;
    let run = open(&queue, HOUR).await;
    let test = async {
        let twice = queue
            .temporal
            .start(run.id(), Till::default().start())
            .await;
        assert!(matches!(twice, Err(Error::Exists(_))), "{twice:?}");
        let padded = queue
            .temporal
            .start("till-1\n", Till::default().start())
            .await;
        assert!(matches!(padded, Err(Error::InvalidId(_))), "{padded:?}");
        let missing = queue.temporal.handle::<Till>("missing");
        assert!(matches!(
            missing.send(TillEvent::Close).await,
            Err(Error::NotFound(_))
        ));
        assert!(matches!(missing.idle().await, Err(Error::NotFound(_))));
        let other = queue.temporal.handle::<Errand>(run.id());
        assert_eq!(
            refusal(other.send(ErrandEvent::Abort).await),
            "this is a run of Till, and not of Errand"
        );
    };
    queue.serve(Workflow::<Till>::new(()), test).await;
    let twins = queue
        .temporal
        .worker()
        .register(Workflow::<Till>::new(()))
        .register(Workflow::<Till>::new(()));
    assert!(matches!(
        twins.run_until(async {}).await,
        Err(Error::Setup(_))
    ));
}

#[tokio::test]
async fn a_run_that_no_worker_knows_is_an_error_to_read_and_is_not_lost() {
    let queue = Queue::new().await;
    let run = open(&queue, HOUR).await;
    let (other, _) = errand(async |_, _| Ok(String::new()));
    let error = queue.serve(other, run.idle()).await.unwrap_err();
    assert!(
        error
            .to_string()
            .contains("a worker with this version of Till"),
        "{error}"
    );
    let test = async {
        while run.status().await.is_err() {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        run.send(TillEvent::Close).await
    };
    queue.serve(Workflow::<Till>::new(()), test).await.unwrap();
}

#[tokio::test]
async fn a_paused_run_is_reported_and_goes_on_when_it_is_unpaused() {
    let queue = Queue::new().await;
    let run = open(&queue, HOUR).await;
    let is_paused = |error: Error| matches!(error, Error::Paused(id) if id == run.id());
    let test = async {
        run.idle().await.unwrap();
        let pause = ["workflow", "pause", "-w", run.id()];
        let (waited, paused) = tokio::join!(run.until_finished(), queue.command(&pause));
        paused.unwrap();
        assert!(is_paused(waited.unwrap_err()));
        assert!(is_paused(run.status().await.unwrap_err()));
        assert!(is_paused(run.send(TillEvent::Close).await.unwrap_err()));
        queue
            .command(&["workflow", "unpause", "-w", run.id()])
            .await
            .unwrap();
        run.send(TillEvent::Close).await.unwrap();
        // The command line can still read a run that has finished.
        queue
            .command(&["workflow", "query", "-w", run.id(), "--name", "state"])
            .await
    };
    let state = queue.serve(Workflow::<Till>::new(()), test).await.unwrap();
    assert_eq!(state["queryResult"][0], json!({ "Closed": {} }));
}

#[tokio::test]
async fn a_sub_step_that_ends_during_a_pause_is_kept() {
    let queue = Queue::new().await;
    let (workflow, log) = errand(async |call, log| {
        let pay = async |_| {
            log.add("pay");
            eventually(|| log.lines().contains(&"paused".to_owned())).await;
            Ok("paid".to_owned())
        };
        call.step("pay", &(), pay).await
    });
    let run = queue.start(Errand::default().start()).await;
    let test = async {
        eventually(|| !log.lines().is_empty()).await;
        queue
            .command(&["workflow", "pause", "-w", run.id()])
            .await
            .unwrap();
        log.add("paused");
        tokio::time::sleep(Duration::from_secs(2)).await;
        queue
            .command(&["workflow", "unpause", "-w", run.id()])
            .await
            .unwrap();
        run.until_finished().await.unwrap();
    };
    queue.serve(workflow, test).await;
    assert_eq!(log.lines(), ["pay", "paused"]);
}

#[tokio::test]
async fn the_command_line_reads_the_same_seen_as_a_handle() {
    let queue = Queue::new().await;
    let run = queue.start(Invoice::default().start()).await;
    let test = async {
        let seen = run.idle().await.unwrap().seen();
        let query = ["workflow", "query", "-w", run.id(), "--name", "seen"];
        let answer = queue.command(&query).await.unwrap();
        assert_eq!(answer["queryResult"][0], seen.to_string());
    };
    queue.serve(Workflow::<Invoice>::new(()), test).await;
}
