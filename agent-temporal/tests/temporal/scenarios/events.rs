//! The host's events and their keys.

use std::time::Duration;

use futures::future::join_all;

use super::{Driven, Driver, Setup};
use crate::machines::{HOUR, Till, TillEvent};

const COIN: TillEvent = TillEvent::Insert { coins: 1 };

async fn open() -> Driven<Till> {
    let till = Till {
        open_for: HOUR,
        ..Till::default()
    };
    Driven::start(till.start(), Setup::new(())).await
}

#[tokio::test]
async fn a_refusal_has_the_machines_reason_and_does_not_use_the_key_up() {
    let run = open().await;
    assert_eq!(
        run.deliver(Some("a"), TillEvent::Insert { coins: 11 })
            .await
            .unwrap_err(),
        "Insert is refused in Open: 11 is more than the slot takes"
    );
    assert_eq!(run.deliver(Some("a"), COIN).await, Ok(true));
    assert_eq!(run.deliver(Some("a"), COIN).await, Ok(false));
    assert_eq!(run.view().await.machine.context().coins, 1);
}

#[tokio::test]
async fn a_finished_run_knows_a_repeat_and_refuses_the_rest() {
    let run = open().await;
    assert_eq!(run.deliver(Some("a"), TillEvent::Close).await, Ok(true));
    assert_eq!(run.deliver(Some("a"), TillEvent::Close).await, Ok(false));
    assert_eq!(
        run.deliver(Some("b"), TillEvent::Close).await.unwrap_err(),
        "Close is refused: the machine has finished in Closed"
    );
}

#[tokio::test]
async fn a_key_is_1_to_512_bytes_without_its_outer_spaces() {
    let (run, longest) = (open().await, "k".repeat(512));
    assert_eq!(run.deliver(Some(&longest), COIN).await, Ok(true));
    assert_eq!(
        run.deliver(Some(&format!(" {longest}\n")), COIN).await,
        Ok(false)
    );
    for (key, length) in [(format!("{longest}k"), 513), (" ".to_owned(), 0)] {
        assert_eq!(
            run.deliver(Some(&key), COIN).await.unwrap_err(),
            format!("an event's key must be 1 to 512 bytes, and this one is {length}")
        );
    }
}

#[tokio::test]
async fn the_first_of_over_a_thousand_keys_is_still_known_after_a_restart() {
    let mut run = open().await;
    assert_eq!(run.deliver(Some("first"), COIN).await, Ok(true));
    for batch in 0..130 {
        let keys: Vec<_> = (0..8).map(|number| format!("{batch}-{number}")).collect();
        let sent = join_all(keys.iter().map(|key| run.deliver(Some(key), COIN))).await;
        assert_eq!(sent, vec![Ok(true); 8]);
    }
    run.restart(Duration::ZERO).await;
    assert_eq!(run.deliver(Some("first"), COIN).await, Ok(false));
    assert_eq!(run.view().await.machine.context().coins, 1_041);
}

#[tokio::test]
async fn an_event_whose_arm_panics_changes_nothing() {
    let run = open().await;
    run.send(TillEvent::Insert { coins: 3 }).await;
    let reason = run.deliver(None, TillEvent::Shake).await.unwrap_err();
    assert!(reason.contains("it fell over"), "{reason}");
    run.send(TillEvent::Insert { coins: 4 }).await;
    assert_eq!(run.view().await.machine.context().coins, 7);
}
