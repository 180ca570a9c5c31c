//! The machines of the `writer` and `refund` examples, unchanged.

#[path = "../../../../examples/refund/machine.rs"]
mod refund;
#[path = "../../../../examples/writer/machine.rs"]
mod writer;

use agent_core::model::{Scripted, Turn};
use agent_core::{Failure, Invocation, Machine, Prompt};
use refund::{Refund, RefundActors, RefundEvent, RefundState};
use writer::{Writer, WriterActors, WriterEvent, WriterState};

use super::{Driven, Driver, Setup};
use crate::machines::Log;

/// Fails its first `failures` calls.
#[derive(Clone)]
struct Flaky {
    failures: usize,
    log: Log,
}

impl Flaky {
    fn call(&self, text: String) -> Result<String, Failure> {
        self.log.add(&text);
        match self.log.lines().len() > self.failures {
            true => Ok(text),
            false => Err(Failure::new("down", "try later")),
        }
    }
}

impl WriterActors for Flaky {
    async fn write_draft(
        &self,
        topic: String,
        revision: u32,
        _: &Invocation,
    ) -> Result<String, Failure> {
        self.call(format!("{topic} {revision}"))
    }
}

impl RefundActors for Flaky {
    async fn pay(&self, key: String, cents: u32) -> Result<String, Failure> {
        self.call(format!("{key} {cents}"))
    }
}

/// Its judge always wants another draft. Gives the calls of its actor too.
async fn write(failures: usize) -> (Machine<Writer>, Vec<String>) {
    let (topic, log) = ("Lamps".to_owned(), Log::default());
    let prompt = |writer: &Machine<Writer>| -> Option<Prompt<WriterEvent>> {
        let prompt = Prompt::new(&writer.context().draft).take_only_choice();
        matches!(writer.state(), WriterState::Judging).then_some(prompt)
    };
    let model = Scripted::new(vec![Turn::call("send_event_REVISE", "{}"); 2]);
    let setup = Setup::new(Flaky {
        failures,
        log: log.clone(),
    })
    .decide(model, prompt);
    let run = Driven::start(
        Writer {
            topic,
            ..Writer::default()
        }
        .start(),
        setup,
    )
    .await;
    (run.finished().await.machine, log.lines())
}

#[tokio::test]
async fn writer_is_approved_after_a_retry_and_its_last_revision() {
    let (ended, calls) = write(1).await;
    assert!(matches!(ended.state(), WriterState::Approved));
    let Writer {
        draft,
        drafts,
        retries,
        ..
    } = ended.context();
    assert_eq!((draft.as_str(), *drafts, *retries), ("Lamps 2", 3, 1));
    assert_eq!(calls, ["Lamps 0", "Lamps 0", "Lamps 1", "Lamps 2"]);
}

#[tokio::test]
async fn writer_fails_after_three_failed_drafts() {
    let (ended, calls) = write(3).await;
    assert!(matches!(ended.state(), WriterState::Failed { error } if error.code == "down"));
    assert_eq!(calls, ["Lamps 0"; 3]);
}

/// Its model first proposes too much, and its first payment fails. Gives the payments too.
async fn settle(verdict: RefundEvent) -> (Machine<Refund>, Vec<String>) {
    let (order, log) = ("order-7".to_owned(), Log::default());
    let prompt = |refund: &Machine<Refund>| {
        matches!(refund.state(), RefundState::Deciding).then(|| Prompt::new("It arrived cracked."))
    };
    let propose = |cents| {
        Turn::call("send_event_Propose", serde_json::json!({ "cents": cents })).with_usage(9, 3)
    };
    let model = Scripted::new([50_000, 4_000].map(propose));
    let setup = Setup::new(Flaky {
        failures: 1,
        log: log.clone(),
    })
    .decide(model, prompt);
    let run = Driven::start(
        Refund {
            order,
            ..Refund::default()
        }
        .start(),
        setup,
    )
    .await;
    assert!(run.idle().await.is_ok());
    run.send(verdict).await;
    let ended = run.finished().await;
    assert_eq!((ended.spent.calls, ended.spent.tokens()), (2, 24));
    (ended.machine, log.lines())
}

#[tokio::test]
async fn refund_is_paid_after_a_sign_off_and_a_backoff() {
    let (ended, payments) = settle(RefundEvent::SignOff).await;
    assert!(matches!(
        ended.state(),
        RefundState::Paid { cents: 4_000, .. }
    ));
    assert_eq!(payments, ["refund-order-7 4000"; 2]);
}

#[tokio::test]
async fn refund_is_declined_on_a_veto() {
    let (ended, payments) = settle(RefundEvent::Veto {
        reason: "used".into(),
    })
    .await;
    assert!(matches!(ended.state(), RefundState::Declined { reason } if reason == "used"));
    assert!(payments.is_empty());
}
