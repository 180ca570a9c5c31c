//! Replays histories that a worker of release 0.1.0 wrote on a dev server. `statuses.json` has what
//! that worker then answered to the `status` query.
//!
//! These are unit tests of the library, since a replayer must be given the workflow's type.

use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use agent_core::machine::{Snapshot, SnapshotError};
use agent_core::run::engine::{Ack, Ledger, TaskId};
use serde_json::Value;
use temporalio_client::WorkflowHistory;
use temporalio_common::protos::temporal::api::history::v1::history_event::Attributes;
use temporalio_sdk::workflow_replayer::{WorkflowReplayer, WorkflowReplayerOptions};

use crate::Workflow;
use crate::definition::Open;
use crate::erased::{AnyEngine, Effect, Input};
use crate::observer::Observer;
use crate::protocol::{Answered, Delivery, Ending, View};
use crate::shell::Shell;
use crate::workflow::MachineWorkflow;

#[path = "desk.rs"]
mod desk;

/// Keeps the status of the engine inside it, as of its last input.
struct Spy<T>(T, Arc<Mutex<Value>>);

impl Open for Spy<Workflow<desk::Desk>> {
    fn open(
        &self,
        machine: Snapshot,
        ledger: Ledger,
        is_old: bool,
    ) -> Result<Box<dyn AnyEngine>, SnapshotError> {
        Ok(Box::new(Spy(
            self.0.open(machine, ledger, is_old)?,
            self.1.clone(),
        )))
    }

    fn observer(&self) -> Option<Observer> {
        self.0.observer()
    }
}

impl AnyEngine for Spy<Box<dyn AnyEngine>> {
    fn name(&self) -> &'static str {
        self.0.name()
    }

    fn ledger(&self) -> &Ledger {
        self.0.ledger()
    }

    fn view(&self) -> Result<View, SnapshotError> {
        self.0.view()
    }

    fn accepted_events(&self) -> Vec<&'static str> {
        self.0.accepted_events()
    }

    fn seen(&self) -> agent_core::Seen {
        self.0.seen()
    }

    fn deadline(&self) -> Option<SystemTime> {
        self.0.deadline()
    }

    fn is_finished(&self) -> bool {
        self.0.is_finished()
    }

    fn hand_over(&self, task: TaskId, ledger: &mut Ledger) {
        self.0.hand_over(task, ledger);
    }

    fn check_event(&self, delivery: &Delivery, now: SystemTime) -> Result<(), String> {
        self.0.check_event(delivery, now)
    }

    fn check_answer(&self, answered: &Answered) -> Result<(), String> {
        self.0.check_answer(answered)
    }

    fn take(&mut self, input: Input, at: SystemTime, now: SystemTime) -> Vec<Effect> {
        let effects = self.0.take(input, at, now);
        *self.1.lock().unwrap() = serde_json::to_value(self.view().unwrap()).unwrap();
        effects
    }
}

fn history(name: &str) -> WorkflowHistory {
    let path = format!(
        "{}/tests/first_release/{name}.json",
        env!("CARGO_MANIFEST_DIR")
    );
    WorkflowHistory::from_json(&std::fs::read(path).unwrap()).unwrap()
}

fn status(name: &str) -> Value {
    serde_json::from_str::<Value>(include_str!("statuses.json")).unwrap()[name].take()
}

async fn replays_to_its_status(name: &str) {
    let last = Arc::new(Mutex::new(Value::Null));
    let spy: Arc<dyn Open> = Arc::new(Spy(desk::workflow(true, Default::default()), last.clone()));
    let machines = Arc::new([("Desk", spy)].into());
    let workflow = move || MachineWorkflow::new(Arc::clone(&machines), Duration::from_secs(30));
    let options = WorkflowReplayerOptions::new().register_workflow_with_factory(workflow);
    let replayer = WorkflowReplayer::new(options.unwrap().build()).unwrap();
    replayer.replay_workflow(history(name)).await.unwrap();
    assert_eq!(*last.lock().unwrap(), status(name));
}

#[tokio::test]
async fn decisions_that_declined_failed_and_met_an_outage_keep_their_names() {
    replays_to_its_status("decisions").await;
}

#[tokio::test]
async fn a_stopped_actor_waits_for_resume_and_requests_keep_their_keys() {
    replays_to_its_status("jobs").await;
}

#[tokio::test]
async fn a_history_that_began_with_an_old_ledger_replays() {
    replays_to_its_status("continued").await;
}

#[tokio::test]
async fn each_period_that_was_missed_during_downtime_still_fires() {
    assert!(status("finished")["machine"]["context"]["ticks"].as_u64() >= Some(3));
    replays_to_its_status("finished").await;
}

#[tokio::test]
async fn a_closed_run_gives_its_result_with_its_event_keys() {
    let last = history("finished").into_events().await.unwrap().pop();
    let Some(Attributes::WorkflowExecutionCompletedEventAttributes(end)) = last.unwrap().attributes
    else {
        panic!("it did not complete");
    };
    let ending: Ending = serde_json::from_slice(&end.result.unwrap().payloads[0].data).unwrap();
    assert!(ending.event_keys.contains("close") && !ending.event_keys.contains("open"));
    assert_eq!(
        serde_json::to_value(ending.view).unwrap(),
        status("finished")
    );
}

#[test]
fn a_key_counts_again_after_a_thousand_others_as_it_did() {
    let (period, now) = (Duration::from_secs(1), SystemTime::UNIX_EPOCH);
    let machine = desk::Desk {
        period,
        ..Default::default()
    }
    .start()
    .snapshot()
    .unwrap();
    let engine = desk::workflow(true, Default::default()).open(machine, Ledger::default(), true);
    let mut shell = Shell::new(engine.unwrap(), None, now);
    let mut send = |key: u32| {
        let delivery = serde_json::json!({ "event": { "type": "Settle" }, "key": key.to_string() });
        shell.take(
            Input::Send(serde_json::from_value(delivery).unwrap()),
            now,
            now,
        )
    };
    (0..=1_000).for_each(|key| assert_eq!(send(key), Some(Ok(Ack::Done))));
    assert_eq!(
        [send(1), send(0)],
        [Ack::Repeated, Ack::Done].map(|it| Some(Ok(it)))
    );
}
