//! Continuing as new.

use agent_core::invocation::{Answer, Needs};
use agent_temporal::Workflow;
use futures::future::try_join_all;
use serde_json::Value;

use crate::clients::open;
use crate::machines::{Errand, ErrandEvent, HOUR, Till, TillEvent, errand, output};
use crate::server::{MAX_UPDATES, Queue};

#[tokio::test]
async fn events_from_many_senders_each_count_once_and_timers_and_keys_carry_over() {
    let queue = Queue::new().await;
    let run = open(&queue, HOUR).await;
    let test = async {
        assert!(
            run.send_once("first", TillEvent::Insert { coins: 1 })
                .await
                .unwrap()
        );
        let deadline = run.status().await.unwrap().deadline;
        let sender = async || {
            for _ in 0..MAX_UPDATES {
                run.send(TillEvent::Insert { coins: 1 }).await?;
            }
            run.status().await
        };
        try_join_all((0..5).map(|_| sender())).await.unwrap();
        assert!(
            !run.send_once("first", TillEvent::Insert { coins: 1 })
                .await
                .unwrap()
        );
        let status = run.status().await.unwrap();
        assert_eq!(status.context().coins, 1 + 5 * MAX_UPDATES);
        assert_eq!(status.deadline, deadline);
    };
    queue.serve(Workflow::<Till>::new(()), test).await;
    assert!(queue.has_continued_as_new(run.id()).await);
}

#[tokio::test]
async fn an_actor_with_more_sub_steps_than_a_history_holds_repeats_none() {
    let queue = Queue::new().await;
    let names = || (0..2 * MAX_UPDATES).map(|number| format!("page-{number}"));
    let (workflow, log) = errand(move |call, log| async move {
        for name in names() {
            log.step(&call, &name).await?;
        }
        Ok("read".to_owned())
    });
    let run = queue.start(Errand::default().start()).await;
    let ended = queue.serve(workflow, run.until_finished()).await.unwrap();
    assert_eq!(output(&ended), "read");
    assert_eq!(log.lines(), names().collect::<Vec<_>>());
    assert!(queue.has_continued_as_new(run.id()).await);
}

#[tokio::test]
async fn a_waiting_request_and_the_sub_steps_before_it_carry_over() {
    let queue = Queue::new().await;
    let (workflow, log) = errand(async |call, log| {
        log.step(&call, "quote").await?;
        call.ask(Needs::Approval, "pay", "Pay?", Value::Null)
            .await?;
        Ok("paid".to_owned())
    });
    let run = queue.start(Errand::default().start()).await;
    let test = async {
        let requests = run.idle().await.unwrap().requests;
        while !queue.has_continued_as_new(run.id()).await {
            run.send(ErrandEvent::Note {
                text: String::new(),
            })
            .await
            .unwrap();
        }
        assert_eq!(run.idle().await.unwrap().requests, requests);
        run.answer(&requests[0].key, Answer::Approve).await.unwrap();
        run.until_finished().await.unwrap()
    };
    let ended = queue.serve(workflow, test).await;
    assert_eq!(output(&ended), "paid");
    assert_eq!(log.lines(), ["quote"]);
}
