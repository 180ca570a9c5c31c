//! Requests to the host, and their answers.

use std::time::Duration;

use agent_core::ToolLoop;
use agent_core::invocation::{Answer, Needs};
use serde_json::{Value, json};

use super::{Driven, Driver};
use crate::machines::{Errand, ErrandEvent, doing, output, payer};

#[tokio::test]
async fn an_approval_outlasts_its_process_and_nothing_runs_twice() {
    let (setup, log) = doing(async |call, log| {
        let (model, pay) = payer(1, &log);
        let agent = ToolLoop::new().tools(pay.needs_approval());
        Ok(agent.run(&model, "Pay.", &call).await?.text)
    });
    let mut run = Driven::start(Errand::default().start(), setup).await;
    let request = run.idle().await.unwrap().requests.remove(0);
    assert_eq!(log.lines(), ["turn"]);
    assert_eq!(
        (&*request.name, request.arguments),
        ("pay", json!({ "cents": 0 }))
    );

    run.restart(Duration::ZERO).await;
    let unknown = run.answer("another", Answer::Approve).await.unwrap_err();
    assert!(unknown.contains("no request `another`"), "{unknown}");
    let edit = Answer::Edit(json!({ "cents": 7 }));
    run.answer(&request.key, edit).await.unwrap();
    run.answer(&request.key, Answer::Approve).await.unwrap_err();
    let spent = run.finished().await.spent;
    assert_eq!(log.lines(), ["turn", "pay 7", "turn"]);
    assert_eq!((spent.calls, spent.tokens()), (2, 30));
}

#[tokio::test]
async fn requests_made_side_by_side_are_all_listed_and_answered_in_any_order() {
    let (setup, _) = doing(async |call, _| {
        let ask = |name| call.ask(Needs::Result, name, name, Value::Null);
        let (first, second) = tokio::try_join!(ask("first"), ask("second"))?;
        Ok(format!("{first:?} {second:?}"))
    });
    let run = Driven::start(Errand::default().start(), setup).await;
    let requests = run.idle().await.unwrap().requests;
    let wrong = run
        .answer(&requests[0].key, Answer::Approve)
        .await
        .unwrap_err();
    assert!(wrong.contains("cannot be approved"), "{wrong}");
    for request in requests.into_iter().rev() {
        run.answer(&request.key, Answer::Deny(request.name))
            .await
            .unwrap();
    }
    assert_eq!(
        output(&run.finished().await.machine),
        r#"Deny("first") Deny("second")"#
    );
}

#[tokio::test]
async fn a_request_that_its_actor_gives_up_or_whose_state_is_left_cannot_be_answered() {
    let (setup, _) = doing(async |call, _| {
        let ask = |name| call.ask(Needs::Approval, name, name, Value::Null);
        tokio::select! {
            biased;
            answer = ask("clerk") => answer?,
            answer = ask("deputy") => answer?,
        };
        Ok(format!("{:?}", ask("manager").await?))
    });
    let run = Driven::start(Errand::default().start(), setup).await;
    let first = run.idle().await.unwrap().requests;
    run.answer(&first[0].key, Answer::Approve).await.unwrap();
    let second = run.idle().await.unwrap().requests;
    assert_eq!(
        Vec::from_iter(second.iter().map(|it| &it.name)),
        ["manager"]
    );
    run.answer(&first[1].key, Answer::Approve)
        .await
        .unwrap_err();

    run.send(ErrandEvent::Abort).await;
    assert_eq!(run.view().await.requests, []);
    run.answer(&second[0].key, Answer::Approve)
        .await
        .unwrap_err();
}
