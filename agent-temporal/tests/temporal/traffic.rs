//! Large values, and many at once. None of it may have the server end the workflow.

use agent_core::invocation::{Answer, Halt, Needs};
use agent_core::{Invocation, machine};
use agent_temporal::{Error, Stop, Workflow};
use futures::future::{join_all, try_join_all};
use serde_json::{Value, json};

use crate::clients::open;
use crate::machines::{Errand, ErrandEvent, HOUR, Pair, Till, TillEvent, errand, output, pair};
use crate::server::{MAX_UPDATES, Queue};

const LARGE: usize = 1_500_000;

machine!(
    /// Keeps the last text, and counts them all.
    #[derive(Default)]
    pub struct Inbox {
        pub last: String,
        pub count: usize,
    }

    pub enum InboxEvent {
        Post { text: String },
        Close { text: String },
    }

    #[initial]
    fn Open() {
        match event {
            #[reason = "{text} is not polite"]
            Post { text } if !text.starts_with('!') => {
                (ctx.last, ctx.count) = (text, ctx.count + 1);
            }
            Close { text } => {
                ctx.last = text;
                Closed
            }
        }
    }

    #[terminal]
    fn Closed();
);

fn post(letter: &str, length: usize) -> InboxEvent {
    let text = letter.repeat(length);
    InboxEvent::Post { text }
}

#[tokio::test]
async fn three_large_events_at_once_are_all_taken() {
    let queue = Queue::new().await;
    let run = queue.start(Inbox::default().start()).await;
    // They wait for the worker, and so would all be in its first task.
    let sender = run.clone();
    let sent = tokio::spawn(async move {
        try_join_all(["a", "b", "c"].map(|it| sender.send(post(it, LARGE)))).await
    });
    tokio::time::sleep(std::time::Duration::from_secs(2)).await;
    let test = async {
        sent.await.unwrap().unwrap();
        run.status().await.unwrap()
    };
    assert_eq!(
        queue
            .serve(Workflow::<Inbox>::new(()), test)
            .await
            .context()
            .count,
        3
    );
}

#[tokio::test]
async fn large_events_refusals_and_a_result_beside_large_queries_end_nothing() {
    let queue = Queue::alone().await;
    let run = queue.start(Inbox::default().start()).await;
    let send = async {
        let letters = ["a", "!", "b", "!", "c", "d"];
        let sent = join_all(letters.map(|it| run.send(post(it, LARGE)))).await;
        for (letter, sent) in letters.into_iter().zip(sent) {
            assert_eq!(
                matches!(sent, Err(Error::Refused(_))),
                letter == "!",
                "{letter}"
            );
        }
        let text = "z".repeat(LARGE);
        run.send(InboxEvent::Close { text }).await.unwrap();
    };
    let read = async || while !run.status().await.unwrap().is_finished() {};
    queue
        .serve(Workflow::<Inbox>::new(()), async {
            tokio::join!(send, read(), read())
        })
        .await;
    assert_eq!(run.status().await.unwrap().context().count, 4);
}

#[tokio::test]
async fn more_senders_at_once_than_the_server_admits_are_all_served() {
    let queue = Queue::new().await;
    let run = open(&queue, HOUR).await;
    let test = async {
        try_join_all((0..100).map(|_| run.send(TillEvent::Insert { coins: 1 })))
            .await
            .unwrap();
        run.status().await.unwrap()
    };
    assert_eq!(
        queue
            .serve(Workflow::<Till>::new(()), test)
            .await
            .context()
            .coins,
        100
    );
}

#[tokio::test]
async fn large_sub_steps_and_results_of_two_regions_at_once_each_run_once() {
    let queue = Queue::alone().await;
    let (setup, log) = pair(async |_, call, log| {
        let fetch = |_, _| {
            log.add("fetch");
            std::future::ready(Ok("x".repeat(LARGE)))
        };
        call.fan_out(0..2, 2, fetch).await.remove(0).unwrap()
    });
    let run = queue.start(Pair::default().start()).await;
    let status = queue.serve(setup.workflow(), run.idle()).await.unwrap();
    assert_eq!(
        (&status.context().results[..], log.lines().len()),
        (&[LARGE; 2][..], 4)
    );
}

#[tokio::test]
async fn more_large_events_at_once_than_a_history_holds_are_all_taken() {
    let queue = Queue::alone().await;
    let run = queue.start(Inbox::default().start()).await;
    let test = async {
        try_join_all((0..36).map(|_| run.send(post("a", LARGE))))
            .await
            .unwrap();
        run.status().await.unwrap()
    };
    assert_eq!(
        queue
            .serve(Workflow::<Inbox>::new(()), test)
            .await
            .context()
            .count,
        36
    );
}

#[tokio::test]
async fn a_run_with_more_keys_than_a_payload_holds_keeps_the_newest() {
    let queue = Queue::new().await;
    let keys = Vec::from_iter((0..40_000).map(|number| number.to_string()));
    let machine = Inbox::default().start().snapshot().unwrap();
    let input =
        json!({ "machine": machine, "max_updates": MAX_UPDATES, "ledger": { "keys": keys } });
    let run = queue.start_json::<Inbox>(&queue.name, input).await;
    let test = async {
        run.send(post("a", LARGE)).await.unwrap();
        while !queue.has_continued_as_new(run.id()).await {
            try_join_all((0..8).map(|_| run.resume())).await.unwrap();
        }
        for (key, is_new) in [("39999", false), ("20000", false), ("0", true)] {
            assert_eq!(
                run.send_once(key, post("b", 1)).await.unwrap(),
                is_new,
                "{key}"
            );
        }
    };
    queue.serve(Workflow::<Inbox>::new(()), test).await;
}

#[tokio::test]
async fn sub_steps_that_no_payload_holds_are_handed_to_the_next_history() {
    let queue = Queue::new().await;
    let (workflow, log) = errand(async |call, log| {
        let mut bytes = 0;
        for _ in 0..3 {
            let fetch = async |_| {
                log.add("fetch");
                Ok("\"é".repeat(200_000))
            };
            bytes += call.step("fetch", &(), fetch).await?.len();
        }
        for _ in 0..MAX_UPDATES {
            log.step(&call, "page").await?;
        }
        Ok(bytes.to_string())
    });
    let run = queue.start(Errand::default().start()).await;
    let ended = queue.serve(workflow, run.until_finished()).await.unwrap();
    assert_eq!(
        (output(&ended), log.lines().len()),
        ("1800000", 3 + MAX_UPDATES as usize)
    );
    assert!(queue.has_continued_as_new(run.id()).await);
}

#[tokio::test]
async fn a_sub_step_past_ten_megabytes_stops_its_actor_and_the_run_goes_on() {
    let queue = Queue::new().await;
    let (workflow, log) = errand(async |call: Invocation, log| {
        loop {
            let fetch = async |_| {
                log.add("fetch");
                Ok("x".repeat(LARGE))
            };
            call.step("fetch", &(), fetch).await?;
        }
    });
    let run = queue.start(Errand::default().start()).await;
    let test = async {
        let error = run.idle().await.unwrap_err();
        assert!(
            matches!(&error, Error::Stopped(Stop::SubStep(it)) if it.to_string().contains("10 MB")),
            "{error}"
        );
        run.send(ErrandEvent::Abort).await.unwrap();
        run.idle().await.unwrap();
    };
    queue.serve(workflow, test).await;
    assert_eq!(log.lines().len(), 7);
}

#[tokio::test]
async fn a_value_too_large_for_temporal_stops_the_run_and_is_not_paid_for_again() {
    let queue = Queue::new().await;
    let (workflow, log) = errand(async |call, log| {
        log.add("ran");
        let large = "x".repeat(3_000_000);
        match log.lines().len() {
            1 => Ok(large),
            _ => call.step("fetch", &(), async |_| Ok(large)).await,
        }
    });
    let run = queue.start(Errand::default().start()).await;
    let test = async {
        let result = run.idle().await.unwrap_err();
        assert!(
            matches!(&result, Error::Stopped(Stop::Value(it)) if it.contains("1900000")),
            "{result}"
        );
        run.resume().await.unwrap();
        let step = run.idle().await.unwrap_err();
        assert!(
            matches!(step, Error::Stopped(Stop::SubStep(Halt::Recording { .. }))),
            "{step}"
        );
    };
    queue.serve(workflow, test).await;
    assert_eq!(log.lines(), ["ran", "ran"]);
}

#[tokio::test]
async fn records_larger_together_than_a_payload_are_all_recalled() {
    let queue = Queue::new().await;
    let (workflow, log) = errand(async |call, log| {
        let mut bytes = 0;
        for _ in 0..4 {
            let fetch = async |_| {
                log.add("fetch");
                Ok("x".repeat(700_000))
            };
            bytes += call.step("fetch", &(), fetch).await?.len();
        }
        call.ask(Needs::Approval, "go_on", "Go on?", Value::Null)
            .await?;
        Ok(bytes.to_string())
    });
    let run = queue.start(Errand::default().start()).await;
    let test = async {
        let requests = run.idle().await.unwrap().requests;
        run.answer(&requests[0].key, Answer::Approve).await.unwrap();
        run.until_finished().await.unwrap()
    };
    let ended = queue.serve(workflow, test).await;
    assert_eq!((output(&ended), log.lines().len()), ("2800000", 4));
}
