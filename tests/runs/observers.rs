use agent_core::model::{Scripted, Turn};
use agent_core::run::Update;
use agent_core::{Failure, Invocation, generate};
use futures::StreamExt;

use crate::errand::*;
use crate::server::{Reply, Server};

#[tokio::test(start_paused = true)]
async fn observers_see_transient_states_and_each_text_with_its_visit() {
    let model = Scripted::new([Turn::text("bad"), Turn::text("good")]);
    let run = errand(&model, async |model: Scripted, call: Invocation| {
        let text = generate::text(&model, "Write.", &call).await?;
        if text == "bad" {
            Err(Failure::new("bad", text))
        } else {
            Ok(text)
        }
    });
    let updates = run.handle().observe();
    let (_outcome, updates) = tokio::join!(run.until_finished(), updates.collect::<Vec<_>>());
    let line = |update: &Update| match update {
        Update::Transition(step) => Some(step.entered().collect::<Vec<_>>().join(" ")),
        Update::Progress(report) => Some(format!("{} in {}", update.text()?, report.visit?)),
        other => Some(format!("{other:?}")),
    };
    let lines: Vec<_> = updates.iter().filter_map(line).collect();
    let expected = [
        "Open Working",
        "bad in 1",
        "Retrying Working",
        "good in 2",
        "Review",
        "Idle",
        "Expired",
    ];
    assert_eq!(lines, expected);
}

#[tokio::test(start_paused = true)]
async fn a_slow_observer_stalls_nothing_and_is_told_what_it_missed() {
    let mut run = quick();
    let slow = run.handle().observe();
    drop(run.handle().observe());
    for _ in 0..10_000 {
        run.send(note("")).await.unwrap();
    }
    drop(run);
    let updates: Vec<_> = slow.collect().await;
    let [Update::Missed(missed), Update::Transition(next), ..] = &updates[..] else {
        panic!("{:?}", updates.first());
    };
    assert_eq!(next.step, *missed);
    assert_eq!(*missed as usize + updates.len() - 1, 10_001);
}

#[tokio::test]
async fn a_burst_of_text_loses_nothing() {
    let text = "word ".repeat(10_000) + "end";
    let server = Server::replying([Reply::text(&text)]).await;
    let run = errand(&server.model(), async |model, call: Invocation| {
        Ok(generate::text(&model, "Write.", &call).await?)
    });
    let updates = run.handle().observe();
    drop(run.await.unwrap());
    let updates: Vec<_> = updates.collect().await;
    assert!(matches!(updates[0], Update::Transition(_)));
    assert_eq!(
        updates.iter().filter_map(Update::text).collect::<String>(),
        text
    );
}

#[tokio::test(start_paused = true)]
async fn an_error_is_the_last_update() {
    let run = quick().decide(Scripted::new([]), review);
    let updates = run.handle().observe();
    let (_stopped, updates) = tokio::join!(run, updates.collect::<Vec<_>>());
    assert!(matches!(updates.last(), Some(Update::Stopped(_))));
}
