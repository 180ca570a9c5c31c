use agent_core::invocation::{Answer, Needs};
use agent_core::model::{Scripted, Turn};
use agent_core::run::Error;
use agent_core::{Invocation, Tool, ToolLoop};
use serde_json::{Value, json};

use crate::errand::*;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Payment {
    cents: u32,
}

fn pay(log: Log) -> Tool {
    let pay = move |payment: Payment, _| {
        log.push(payment.cents);
        async { Ok("paid") }
    };
    Tool::new("pay", "Pays.", pay).needs_approval()
}

#[tokio::test(start_paused = true)]
async fn a_tool_in_an_actor_waits_for_the_answer_on_the_handle() {
    let log = Log::default();
    let model = Scripted::new([
        Turn::call("pay", json!({"cents": 900})),
        Turn::text("Paid."),
    ]);
    let run = errand(
        &(log.clone(), model),
        async |(log, model): (Log, Scripted), call: Invocation| {
            Ok(ToolLoop::new()
                .tools(pay(log))
                .run(&model, "Pay.", &call)
                .await?
                .text)
        },
    );
    let handle = run.handle();
    tokio::spawn(run.until_finished());
    handle.idle().await.unwrap();
    let [request] = &handle.requests()[..] else {
        panic!("{:?}", handle.requests())
    };
    assert_eq!(
        (request.name.as_str(), &request.arguments),
        ("pay", &json!({"cents": 900}))
    );
    assert!(log.lines().is_empty());

    handle
        .answer(&request.key, Answer::Edit(json!({"cents": 500})))
        .await
        .unwrap();
    let twice = handle.answer(&request.key, Answer::Approve).await;
    assert!(matches!(twice, Err(Error::UnknownRequest(_))));
    handle.idle().await.unwrap();
    assert_eq!(
        (log.lines(), handle.requests()),
        (vec!["500".to_owned()], vec![])
    );
    assert_eq!(handle.read(ToString::to_string).await.unwrap(), "Review");
}

#[tokio::test(start_paused = true)]
async fn requests_side_by_side_are_answered_in_any_order() {
    let run = errand(&(), async |(), call: Invocation| {
        let (one, other) = tokio::try_join!(ask(&call, "one"), ask(&call, "other"))?;
        Ok(format!("{one}, {other}"))
    });
    let mut idle = run.await.unwrap();
    for (left, answer) in [(2, Answer::Deny("no".into())), (1, Answer::Approve)] {
        assert_eq!(idle.requests().len(), left);
        let key = idle.requests().pop().unwrap().key;
        let mut run = idle.resume();
        run.answer(&key, answer).await.unwrap();
        idle = run.await.unwrap();
    }
    assert_eq!(idle.context().notes, ["one approved, other denied"]);
}

#[tokio::test(start_paused = true)]
async fn a_request_goes_when_its_state_is_left_or_its_actor_gives_up() {
    let run = errand(&(), async |(), call: Invocation| {
        let _ = tokio::time::timeout(REVIEW_WITHIN, ask(&call, "first")).await;
        ask(&call, "second").await
    });
    let handle = run.handle();
    tokio::spawn(run.until_finished());
    let names = || {
        handle
            .requests()
            .into_iter()
            .map(|request| request.name)
            .collect::<Vec<_>>()
    };
    settle().await;
    assert_eq!(names(), ["first"]);
    tokio::time::sleep(REVIEW_WITHIN).await;
    assert_eq!(names(), ["second"]);
    handle.send(ErrandEvent::Cancel).await.unwrap();
    assert!(names().is_empty());
}

#[tokio::test(start_paused = true)]
async fn an_answer_of_the_wrong_kind_leaves_the_request_waiting() {
    let run = errand(&(), async |(), call: Invocation| {
        Ok(format!(
            "{:?}",
            call.ask(Needs::Result, "colour", "Which?", Value::Null)
                .await?
        ))
    });
    let idle = run.await.unwrap();
    let key = idle.requests().remove(0).key;
    let mut run = idle.resume();
    assert!(matches!(
        run.answer(&key, Answer::Approve).await,
        Err(Error::WrongAnswer(_))
    ));
    assert_eq!(run.await.unwrap().requests().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn an_approval_is_for_one_call_even_if_its_actor_starts_again_with_no_records() {
    for second in [100, 999_999] {
        let (paid, tries) = (Log::default(), Log::default());
        let run = errand(
            &(paid.clone(), tries),
            move |(paid, tries): (Log, Log), call| async move {
                tries.push("");
                let is_first = tries.lines().len() == 1;
                let payment = json!({"cents": if is_first { 100 } else { second }});
                let model = Scripted::new([Turn::call("pay", payment), Turn::text("Paid.")]);
                let paying = ToolLoop::new().tools(pay(paid));
                let text = paying.run(&model, "Pay.", &call).await?.text;
                assert!(!is_first, "a bug after the loop");
                Ok(text)
            },
        );
        let idle = run.await.unwrap();
        let key = idle.requests().remove(0).key;
        let mut run = idle.resume();
        run.answer(&key, Answer::Approve).await.unwrap();
        let idle = run.await.unwrap_err().resume().await.unwrap();
        assert_eq!(idle.requests()[0].arguments["cents"], second);
        let mut run = idle.resume();
        let again = run.answer(&key, Answer::Approve).await;
        assert!(matches!(again, Err(Error::UnknownRequest(_))));
        run.await.unwrap();
        assert_eq!(paid.lines(), ["100"]);
    }
}
