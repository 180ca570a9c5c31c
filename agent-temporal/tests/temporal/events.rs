//! Host events, timers and queries.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, SystemTime};

use agent_core::machine;
use agent_temporal::{Error, RunHandle, Workflow};
use serde_json::{Value, json};

use crate::errand::{Errand, ErrandEvent, errand};
use crate::server::{Queue, patiently};

/// Stands for the deploy of a fix.
static IS_MENDED: AtomicBool = AtomicBool::new(false);

machine!(
    #[derive(Default)]
    pub struct Till {
        pub open_for: Duration,
        pub coins: u32,
        pub is_jammed: bool,
    }

    pub enum TillEvent {
        Insert {
            coins: u32,
        },
        Shake,
        #[host]
        Close,
        Reopen,
    }

    #[initial]
    fn Open() {
        match event {
            #[reason = "{coins} is more than the slot takes"]
            Insert { coins } if coins <= 10 => ctx.coins += coins,
            Shake => {
                ctx.coins = 0;
                assert!(ctx.coins > 0, "it fell over");
            }
            Close => Closed,
            after!(ctx.open_for) => {
                assert!(
                    !ctx.is_jammed || IS_MENDED.load(Relaxed),
                    "the shutter is jammed"
                );
                Expired
            }
        }
    }

    fn Expired() {
        match event {
            Reopen => Open,
        }
    }

    #[terminal]
    fn Closed();
);

pub const HOUR: Duration = Duration::from_secs(3600);

pub async fn open(queue: &Queue, open_for: Duration) -> RunHandle<Till> {
    let till = Till {
        open_for,
        ..Till::default()
    };
    queue
        .temporal
        .start(&queue.name, till.start())
        .await
        .unwrap()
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
async fn an_event_whose_action_panics_changes_nothing() {
    let queue = Queue::new().await;
    let run = open(&queue, HOUR).await;
    let test = async {
        run.send(TillEvent::Insert { coins: 3 }).await.unwrap();
        assert!(refusal(run.send(TillEvent::Shake).await).contains("it fell over"));
        run.send(TillEvent::Insert { coins: 4 }).await.unwrap();
        run.status().await.unwrap()
    };
    let status = queue.serve_replaying(Workflow::<Till>::new(()), test).await;
    assert_eq!(status.context().coins, 7);
}

#[tokio::test]
async fn a_timer_whose_action_panics_fails_the_workflow_and_a_reset_goes_on_after_the_fix() {
    let queue = Queue::new().await;
    let till = Till {
        is_jammed: true,
        ..Till::default()
    };
    let run = queue
        .temporal
        .start(&queue.name, till.start())
        .await
        .unwrap();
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

#[tokio::test]
async fn a_keyed_event_counts_once_and_a_refusal_does_not_use_the_key_up() {
    let queue = Queue::new().await;
    let run = open(&queue, HOUR).await;
    let test = async {
        refusal(run.send_once("a", TillEvent::Insert { coins: 11 }).await);
        assert!(
            run.send_once("a", TillEvent::Insert { coins: 1 })
                .await
                .unwrap()
        );
        assert!(
            !run.send_once("a", TillEvent::Insert { coins: 1 })
                .await
                .unwrap()
        );
        assert!(run.send_once("b", TillEvent::Close).await.unwrap());
        assert!(!run.send_once("b", TillEvent::Close).await.unwrap());
        run.until_finished().await.unwrap()
    };
    let ended = queue.serve(Workflow::<Till>::new(()), test).await;
    assert_eq!(ended.context().coins, 1);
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
async fn a_timer_fires_with_no_event_to_wake_the_run() {
    let queue = Queue::new().await;
    let run = open(&queue, Duration::from_millis(300)).await;
    let expired = run.wait_for(|till| matches!(till.state(), TillState::Expired));
    let status = queue
        .serve_replaying(Workflow::<Till>::new(()), expired)
        .await
        .unwrap();
    assert_eq!(status.deadline, None);
}

#[tokio::test]
async fn the_command_line_can_query_and_send_by_json() {
    let queue = Queue::new().await;
    let run = open(&queue, HOUR).await;
    let query = async |name: &str| -> Value {
        let answer = queue
            .command(&["query", "-w", run.id(), "--name", name])
            .await;
        answer.unwrap()["queryResult"][0].take()
    };
    let send = async |event: Value| {
        let input = json!({ "event": event }).to_string();
        queue
            .command(&[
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
