//! An approval is for what was shown.

use std::time::Duration;

use agent_core::Event;

use super::{Driven, Driver, Setup};
use crate::machines::{Invoice, InvoiceEvent};

#[tokio::test]
async fn a_seen_outlives_a_restart_and_fits_no_changed_machine_or_other_run() {
    let machine = Invoice::default().start();
    let foreign = machine.seen();
    let mut run = Driven::start(machine, Setup::new(())).await;
    let first = run.view().await.machine.seen();
    let refusal = run
        .deliver(None, InvoiceEvent::SignOff { seen: foreign })
        .await;
    assert!(refusal.unwrap_err().contains("out of date"));

    run.send(InvoiceEvent::Amend { to: 999_999 }).await;
    let seen = run.view().await.machine.seen();
    run.restart(Duration::ZERO).await;
    let refusal = run
        .deliver(None, InvoiceEvent::SignOff { seen: first })
        .await;
    assert!(refusal.unwrap_err().contains("out of date"));
    let bare = InvoiceEvent::from_json(r#"{"type": "SignOff"}"#).unwrap();
    assert!(run.deliver(None, bare).await.is_err());
    run.send(InvoiceEvent::SignOff { seen }).await;
    run.finished().await;
}
