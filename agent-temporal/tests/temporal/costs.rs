//! The calls that Temporal Cloud bills, as the server counts them.

use std::time::Duration;

use agent_temporal::Workflow;
use tokio::time::sleep;

use crate::clients::open;
use crate::machines::{Errand, HOUR, Till, TillEvent, errand};
use crate::server::{MAX_UPDATES, Queue, eventually, patiently};

/// The server publishes its counts once a second.
async fn calls_after(queue: &Queue, operation: &str, seconds: u64) -> u64 {
    sleep(Duration::from_secs(seconds)).await;
    queue.calls(operation).await
}

#[tokio::test]
async fn waiting_makes_no_query_until_the_run_moves() {
    let queue = Queue::alone().await;
    let run = open(&queue, HOUR).await;
    let test = async {
        run.send(TillEvent::Insert { coins: 1 }).await.unwrap();
        let move_later = async {
            while calls_after(&queue, "QueryWorkflow", 1).await == 0 {}
            assert_eq!(calls_after(&queue, "QueryWorkflow", 8).await, 1);
            run.send(TillEvent::Insert { coins: 1 }).await.unwrap();
        };
        let (moved, ()) = tokio::join!(run.wait_for(|till| till.context().coins == 2), move_later);
        moved.unwrap();
    };
    queue.serve(Workflow::<Till>::new(()), test).await;
    assert!(calls_after(&queue, "QueryWorkflow", 2).await <= 2);
}

#[tokio::test]
async fn a_wait_follows_the_run_into_its_next_histories() {
    let queue = Queue::new().await;
    let run = open(&queue, HOUR).await;
    let send = async {
        for _ in 0..2 * MAX_UPDATES {
            run.send(TillEvent::Insert { coins: 1 }).await.unwrap();
        }
    };
    let wait = run.wait_for(|till| till.context().coins == 2 * MAX_UPDATES);
    let (waited, ()) = queue
        .serve(Workflow::<Till>::new(()), async {
            tokio::join!(wait, send)
        })
        .await;
    assert!(!waited.unwrap().is_finished());
    assert!(queue.has_continued_as_new(run.id()).await);
}

#[tokio::test]
async fn an_actor_hears_of_its_cancellation_at_its_first_heartbeat_after_four_fifths_of_the_timeout()
 {
    let queue = Queue::alone().await;
    let (workflow, log) = errand(async |call, log| {
        log.add("began");
        tokio::spawn(async move {
            call.cancelled().await;
            log.add("cancelled");
        });
        std::future::pending().await
    });
    let run = queue.start(Errand::default().start()).await;
    let test = async {
        eventually(|| !log.lines().is_empty()).await;
        // Long enough for several, were they sent each second.
        sleep(Duration::from_secs(5)).await;
        run.cancel().await.unwrap();
        eventually(|| log.lines().len() > 1).await;
        while calls_after(&queue, "RecordActivityTaskHeartbeat", 2).await == 0 {}
    };
    patiently(queue.temporal.worker().register(workflow).run_until(test))
        .await
        .unwrap();
    assert_eq!(queue.calls("RecordActivityTaskHeartbeat").await, 1);
}
