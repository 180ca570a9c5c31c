//! The machines of the `writer` and `refund` examples, unchanged, on tokio and on Temporal.

#[path = "../../../examples/refund/machine.rs"]
mod refund;
#[path = "../../../examples/writer/machine.rs"]
mod writer;

use agent_core::machine::{Bind, Persist};
use agent_core::model::{Scripted, Turn};
use agent_core::run::Runnable;
use agent_core::{Failure, Invocation, Machine, Prompt, Run};
use agent_temporal::{Status, Workflow};
use refund::{Refund, RefundActors, RefundEvent, RefundState};
use writer::{Writer, WriterActors, WriterEvent, WriterState};

use crate::errand::Log;
use crate::server::Queue;

/// Runs a machine on both engines, sending `event` once it is idle, and checks that they end
/// alike: in state, context, spending, and the calls that the actors logged.
async fn on_both<M, A>(
    start: impl Fn() -> Machine<M>,
    actors: impl Fn(Log) -> A,
    script: &[Turn],
    prompt: fn(&Machine<M>) -> Option<Prompt<M::Event>>,
    event: impl Fn() -> Option<M::Event>,
) -> Status<M>
where
    M: Runnable + Persist + Bind<A, Invocation>,
    A: Send + Sync + 'static,
{
    let model = || Scripted::new(script.to_vec());
    let (local_log, remote_log) = (Log::default(), Log::default());
    let local = Run::new(start(), actors(local_log.clone())).decide(model(), prompt);
    let mut local = local.await.unwrap().resume();
    if let Some(event) = event() {
        local.send(event).await.unwrap();
    }
    let local = local.until_finished().await.unwrap();

    let queue = Queue::new().await;
    let run = queue.temporal.start(&queue.name, start()).await.unwrap();
    let test = async {
        run.idle().await.unwrap();
        if let Some(event) = event() {
            run.send(event).await.unwrap();
        }
        run.until_finished().await.unwrap()
    };
    let workflow = Workflow::new(actors(remote_log.clone())).decide(model(), prompt);
    let remote = queue.serve_replaying(workflow, test).await;

    assert_eq!(remote.snapshot(), local.snapshot());
    assert_eq!(remote.spent, local.spent());
    assert_eq!(remote_log.lines(), local_log.lines());
    remote
}

/// Fails its first `failures` calls.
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

/// Its judge always wants another draft.
async fn write(failures: usize) -> Status<Writer> {
    let start = || {
        let topic = "Lamps".to_owned();
        Writer {
            topic,
            ..Writer::default()
        }
        .start()
    };
    let prompt = |writer: &Machine<Writer>| -> Option<Prompt<WriterEvent>> {
        let prompt = Prompt::new(&writer.context().draft).take_only_choice();
        matches!(writer.state(), WriterState::Judging).then_some(prompt)
    };
    let script = vec![Turn::call("send_event_REVISE", "{}"); 2];
    on_both(
        start,
        |log| Flaky { failures, log },
        &script,
        prompt,
        || None,
    )
    .await
}

#[tokio::test]
async fn writer_is_approved_after_a_retry_and_its_last_revision() {
    let ended = write(1).await;
    assert!(matches!(ended.state(), WriterState::Approved));
    let Writer {
        draft,
        drafts,
        retries,
        ..
    } = ended.context();
    assert_eq!((draft.as_str(), *drafts, *retries), ("Lamps 2", 3, 1));
}

#[tokio::test]
async fn writer_fails_after_three_failed_drafts() {
    let ended = write(3).await;
    assert!(matches!(ended.state(), WriterState::Failed { error } if error.code == "down"));
}

/// Its model first proposes too much, and its first payment fails.
async fn settle(verdict: fn() -> RefundEvent) -> Status<Refund> {
    let start = || {
        let order = "order-7".to_owned();
        Refund {
            order,
            ..Refund::default()
        }
        .start()
    };
    let prompt = |refund: &Machine<Refund>| {
        matches!(refund.state(), RefundState::Deciding).then(|| Prompt::new("It arrived cracked."))
    };
    let propose = |cents| {
        Turn::call("send_event_Propose", serde_json::json!({ "cents": cents })).with_usage(9, 3)
    };
    let script = [50_000, 4_000].map(propose);
    on_both(
        start,
        |log| Flaky { failures: 1, log },
        &script,
        prompt,
        || Some(verdict()),
    )
    .await
}

#[tokio::test]
async fn refund_is_paid_after_a_sign_off_and_a_backoff() {
    let ended = settle(|| RefundEvent::SignOff).await;
    assert!(matches!(
        ended.state(),
        RefundState::Paid { cents: 4_000, .. }
    ));
}

#[tokio::test]
async fn refund_is_declined_on_a_veto() {
    let ended = settle(|| RefundEvent::Veto {
        reason: "used".into(),
    })
    .await;
    assert!(matches!(ended.state(), RefundState::Declined { reason } if reason == "used"));
}
