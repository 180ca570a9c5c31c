//! A run that release 0.1.0 continued as new, and that a worker of this release is the first to see.

#[path = "../first_release/desk.rs"]
mod desk;

use agent_core::invocation::Answer;
use agent_temporal::temporalio_client::WorkflowHistory;
use agent_temporal::{Stop, Workflow};
use desk::{Desk, DeskEvent, Ran};
use temporalio_common::protos::temporal::api::history::v1::history_event::Attributes;

use crate::server::Queue;

#[tokio::test]
async fn an_old_ledger_keeps_its_requests_sub_steps_keys_stops_and_spending() {
    let history = WorkflowHistory::from_json(include_bytes!("../first_release/continued.json"));
    let first = history.unwrap().into_events().await.unwrap().remove(0);
    let Some(Attributes::WorkflowExecutionStartedEventAttributes(start)) = first.attributes else {
        panic!("it has no start");
    };
    let input = serde_json::from_slice(&start.input.unwrap().payloads[0].data).unwrap();
    let (queue, ran) = (Queue::new().await, Ran::default());
    let run = queue.start_json::<Desk>("continued", input).await;
    let test = async {
        let text = "again".to_owned();
        assert!(!run.send_once("a", DeskEvent::Note { text }).await.unwrap());
        let status = run.status().await.unwrap();
        assert!(matches!(status.stopped, Some(Stop::Decision(_))) && status.is_idle);
        assert_eq!((status.requests.len(), status.spent.calls), (2, 2));

        // Only the turn that met the outage is taken again.
        run.resume().await.unwrap();
        let mut status = run.idle().await.unwrap();
        assert_eq!((&*status.context().mood, status.spent.calls), ("", 3));
        while let Some(request) = status.requests.first() {
            run.answer(&request.key, Answer::Approve).await.unwrap();
            status = run.idle().await.unwrap();
        }
        status
    };
    let ended = queue
        .serve_replaying(desk::workflow(true, ran.clone()), test)
        .await;
    assert_eq!(ended.context().notes, ["asking", "a", "ask"]);
    assert_eq!(*ran.lock().unwrap(), ["continued/Busy/2/pay"]);
}
