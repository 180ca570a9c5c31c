use std::time::Duration;

use agent_core::Invocation;
use agent_core::run::{Error, MAILBOX_CAPACITY, SendError};

use crate::errand::*;

async fn slow((): (), _: Invocation) -> Result<String, agent_core::Failure> {
    tokio::time::sleep(Duration::from_secs(5)).await;
    Ok("slow".into())
}

#[tokio::test(start_paused = true)]
async fn a_refused_event_is_handed_back_and_a_patient_one_waits() {
    let run = errand(&(), slow);
    let handle = run.handle();
    let running = tokio::spawn(run.until_finished());
    let refused = handle.send(ErrandEvent::Approve).await;
    assert!(matches!(
        refused,
        Err(SendError::Refused {
            event: ErrandEvent::Approve,
            ..
        })
    ));
    let first = handle.send_when_accepted(ErrandEvent::Redo);
    let second = handle.send_when_accepted(ErrandEvent::Approve);
    let too_late = handle.send_when_accepted(ErrandEvent::Redo);
    assert!(first.await.is_ok() && second.await.is_ok());
    assert!(
        too_late
            .await
            .unwrap_err()
            .to_string()
            .contains("has finished")
    );
    assert_eq!(
        running.await.unwrap().unwrap().context().notes,
        ["slow", "slow"]
    );
}

#[tokio::test(start_paused = true)]
async fn a_patient_event_is_withdrawn_with_its_future() {
    let run = errand(&(), slow);
    let waiting = run.handle().send_when_accepted(ErrandEvent::Approve);
    let withdraw = tokio::time::timeout(Duration::from_secs(1), waiting);
    let (outcome, _) = tokio::join!(run, withdraw);
    assert_eq!(outcome.unwrap().to_string(), "Review");
}

#[tokio::test(start_paused = true)]
async fn a_key_counts_once_and_a_refusal_does_not_use_it_up() {
    let run = errand(&(), slow);
    let handle = run.handle();
    tokio::spawn(run.until_finished());
    assert!(handle.send_once("hook", ErrandEvent::Redo).await.is_err());
    handle.idle().await.unwrap();
    assert!(handle.send_once("hook", ErrandEvent::Redo).await.unwrap());
    handle.idle().await.unwrap();
    assert!(!handle.send_once("hook\n", ErrandEvent::Redo).await.unwrap());
    let blank = handle.send_once(" ", ErrandEvent::Redo).await;
    assert!(matches!(
        blank,
        Err(SendError::Failed(Error::InvalidKey(0)))
    ));
    let long = handle.send_once(&"k".repeat(513), note("")).await;
    assert!(matches!(
        long,
        Err(SendError::Failed(Error::InvalidKey(513)))
    ));
    assert_eq!(
        handle
            .read(|machine| machine.context().notes.len())
            .await
            .unwrap(),
        2
    );
}

#[tokio::test(start_paused = true)]
async fn waiting_for_a_state_ends_when_it_is_reached_or_never_can_be() {
    let run = errand(&(), slow);
    let handle = run.handle();
    tokio::spawn(run.until_finished());
    let never = handle.wait_for(|machine| machine.to_string() == "Approved");
    handle
        .wait_for(|machine| machine.to_string() == "Review")
        .await
        .unwrap();
    assert!(matches!(never.await, Err(Error::Finished { .. })));
    handle
        .wait_for(|machine| machine.to_string() == "Expired")
        .await
        .unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_handle_of_a_run_that_has_returned_fails_at_once_and_works_after_a_resume() {
    let run = quick();
    let handle = run.handle();
    let idle = run.await.unwrap();
    let sent = handle.send(ErrandEvent::Approve).await;
    assert!(matches!(sent, Err(SendError::Failed(Error::NotRunning))));
    assert_eq!(handle.read(ToString::to_string).await.unwrap(), "Review");
    tokio::spawn(idle.resume().until_finished());
    handle.send(ErrandEvent::Approve).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_run_that_nothing_can_move_returns() {
    let run = errand(&(), async |(), call: Invocation| ask(&call, "pay").await);
    let handle = run.handle();
    let running = tokio::spawn(run.until_finished());
    settle().await;
    assert!(!running.is_finished());
    drop(handle);
    assert_eq!(running.await.unwrap().unwrap().requests().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_closure_that_panics_fails_its_caller_and_not_the_run() {
    let run = quick();
    let read = run.handle().read(|_| panic!("oops"));
    assert_eq!(run.await.unwrap().to_string(), "Review");
    assert!(matches!(read.await, Err::<(), _>(Error::Panicked { .. })));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn events_from_many_threads_are_all_taken_in_each_senders_order() {
    let run = errand(&Log::default(), Log::hang);
    let handle = run.handle();
    let running = tokio::spawn(run.until_finished());
    let sender = |name: usize| {
        let handle = handle.clone();
        tokio::spawn(async move {
            for number in 0..200 {
                handle
                    .send(note(&format!("{name} {number:03}")))
                    .await
                    .unwrap();
            }
        })
    };
    futures::future::try_join_all((0..8).map(sender))
        .await
        .unwrap();
    handle.send(ErrandEvent::Cancel).await.unwrap();
    let mut notes = running.await.unwrap().unwrap().context().notes.clone();
    notes.sort_by_key(|note| note.as_bytes()[0]);
    assert!(notes.len() == 1600 && notes.is_sorted());
}

#[tokio::test(start_paused = true)]
async fn senders_wait_for_room_in_the_mailbox_and_a_read_does_not_wait_for_them() {
    let run = errand(&Log::default(), Log::hang);
    let (handle, count) = (run.handle(), 5 * MAILBOX_CAPACITY);
    let sends: Vec<_> = (0..count)
        .map(|nth| handle.send(note(&format!("{nth:04}"))))
        .collect();
    let early = handle.read(|machine| machine.context().notes.len());
    tokio::spawn(run.until_finished());
    let (sent, early) = tokio::join!(futures::future::try_join_all(sends), early);
    assert_eq!(
        (sent.unwrap().len(), early.unwrap()),
        (count, MAILBOX_CAPACITY)
    );
    let notes = handle
        .read(|machine| machine.context().notes.clone())
        .await
        .unwrap();
    assert!(notes.len() == count && notes.is_sorted());
}

#[tokio::test(start_paused = true)]
async fn senders_that_wait_for_room_are_told_when_the_run_is_dropped() {
    let run = quick();
    let handle = run.handle();
    let sends: Vec<_> = (0..3 * MAILBOX_CAPACITY)
        .map(|_| handle.send(note("")))
        .collect();
    drop(run);
    for sent in futures::future::join_all(sends).await {
        assert!(matches!(sent, Err(SendError::Failed(Error::NotRunning))));
    }
}

#[tokio::test(start_paused = true)]
async fn events_that_nobody_waits_for_do_not_pile_up_past_the_limit() {
    let run = errand(&Log::default(), Log::hang);
    let handle = run.handle();
    (0..5 * MAILBOX_CAPACITY).for_each(|_| drop(handle.send(note(""))));
    tokio::spawn(run.until_finished());
    handle.send(note("awaited")).await.unwrap();
    let taken = handle.read(|machine| machine.context().notes.len()).await;
    assert_eq!(taken.unwrap(), MAILBOX_CAPACITY + 1);
}
