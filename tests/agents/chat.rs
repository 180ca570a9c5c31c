//! A chat: when the model speaks, what it is offered, and what it is sent.

use agent_core::invocation::Progress;
use agent_core::model::{ErrorKind, Message, ModelError, Role, Scripted, ToolChoice, Turn};
use agent_core::run::{Error, Source, Update};
use agent_core::{Machine, Run};
use serde_json::json;

use crate::puppet::{outline, progress, said, updates};
use crate::shop::*;

#[tokio::test(start_paused = true)]
async fn the_model_speaks_once_for_each_thing_that_it_has_not_answered() {
    let till = Till::new(Backend::default());
    assert!(till.model.poll().await.is_none());
    till.send(say("hello")).await;
    let asked = till.model.asked().await;
    assert_eq!(
        outline(&asked.messages),
        ["system: find out who the customer is.", "user: hello"]
    );
    assert_eq!(asked.tool_choice, ToolChoice::Auto);
    asked.reply(Turn::text("Who are you?")).await;
    till.send(ShopEvent::Tick).await;
    assert!(till.model.poll().await.is_none());
    assert_eq!(
        said(&till.context().await.chat),
        ["user: hello", "assistant: who are you?"]
    );
}

#[tokio::test]
async fn messages_that_are_sent_before_the_run_is_awaited_get_one_turn() {
    let model = Scripted::new([Turn::text("Hello.")]);
    let mut run = Run::new(Shop::default().start(), Backend::default()).model(model.clone());
    run.send(say("one")).await.unwrap();
    run.send(say("two")).await.unwrap();
    let outcome = run.await.unwrap();
    assert_eq!(
        said(&outcome.context().chat),
        ["user: one", "user: two", "assistant: hello."]
    );
    assert_eq!(model.requests().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn each_request_starts_with_the_last_one_and_has_the_same_full_list_of_tools() {
    let till = Till::new(Backend::default());
    till.send(say("I am ada")).await;
    let first = till.model.asked().await;
    assert_eq!(first.tools, ["find_user", "send_event_Transfer"]);
    let (mut before, all_tools) = (first.messages.clone(), first.all_tools.clone());
    first
        .reply(Turn::call("find_user", json!({"email": "ada@example.com"})))
        .await;
    for (turn, instructions) in [(on("get_order", "a"), 2), (Turn::text("Done."), 2)] {
        let asked = till.model.asked().await;
        assert_eq!(
            asked.tools,
            [
                "get_order",
                "cancel",
                "send_voucher",
                "subscribe",
                "send_event_Transfer"
            ]
        );
        assert_eq!(
            (&asked.all_tools, &asked.messages[..before.len()]),
            (&all_tools, &before[..])
        );
        let given = Vec::from_iter(asked.messages.iter().filter(|it| it.role() == Role::System));
        assert_eq!(
            (given.len(), given[1]),
            (
                instructions,
                &Message::instructions("You serve ada. Be brief.")
            )
        );
        before = asked.messages.clone();
        asked.reply(turn).await;
    }
    till.send(ShopEvent::Rename {
        name: "Ada L.".into(),
    })
    .await;
    till.send(say("again")).await;
    let asked = till.model.asked().await;
    assert_eq!(asked.messages[..before.len()], before);
    assert_eq!(
        asked.messages.last().unwrap().text(),
        "You serve Ada L.. Be brief."
    );
}

#[tokio::test(start_paused = true)]
async fn a_call_that_the_state_does_not_allow_is_explained_and_never_made() {
    let till = Till::new(Backend::default());
    till.send(say("cancel a")).await;
    till.model.reply(on("cancel", "a")).await;
    let heard = till
        .model
        .reply(Turn::call("find_user", json!({"email": "ada@example.com"})))
        .await;
    assert!(
        heard.contains("`cancel` is not available in Anonymous: identify the customer first"),
        "{heard}"
    );
    till.model.reply(on("get_order", "z")).await;
    let heard = till.model.reply(on("cancel", "z")).await;
    assert!(
        heard.contains("`get_order` is refused in Serving: z is not this customer's"),
        "{heard}"
    );
    let heard = till
        .model
        .reply(Turn::call("get_order", json!({"order": ["a"]})))
        .await;
    assert!(
        heard.contains("it needs `user.orders.contains(&order)`"),
        "{heard}"
    );
    let heard = till.model.reply(Turn::call("find_user", "not json")).await;
    assert!(heard.contains("invalid_arguments"), "{heard}");
    let heard = till.model.reply(bare("send_event_Tick")).await;
    assert!(
        heard.contains("only another state offers it; the tools are: get_order,"),
        "{heard}"
    );
    let heard = till.model.reply(Turn::text("Sorry.")).await;
    assert!(
        heard.contains("there is no tool named `send_event_Tick`"),
        "{heard}"
    );
    assert_eq!(
        (
            till.backend.calls(),
            till.labels(),
            till.context().await.ticks
        ),
        (vec![], vec![], 0)
    );
}

#[tokio::test(start_paused = true)]
async fn an_event_is_taken_only_when_it_is_called_alone() {
    let till = Till::new(Backend::default()).identified().await;
    let mut observer = till.run.observe();
    let transfer = json!({"summary": "wants a manager"});
    till.model
        .reply(on("get_order", "a").and_call("send_event_Transfer", &transfer))
        .await;
    let heard = till
        .model
        .reply(Turn::call("send_event_Transfer", &transfer))
        .await;
    assert!(heard.contains("then call it alone"), "{heard}");
    let last = updates(&mut observer)
        .into_iter()
        .rev()
        .find_map(|update| match update {
            Update::Transition(step) => Some((step.source, step.event, step.to_string())),
            _ => None,
        });
    assert_eq!(
        last,
        Some((
            Source::Model,
            Some("Transfer"),
            "Open --Transfer--> Transferred".into()
        ))
    );
}

#[tokio::test(start_paused = true)]
async fn a_rejected_reply_is_void_and_is_not_among_the_messages() {
    let till = Till::new(Backend::default());
    let mut observer = till.run.observe();
    till.send(say("hello")).await;
    let text = r#"<tool_call>{"name": "find_user"}</tool_call>"#;
    let asked = till.model.asked().await;
    asked.stream(text).await;
    asked.reply(Turn::text(text)).await;
    let heard = till.model.reply(Turn::text("Who are you?")).await;
    assert!(heard.contains("a tool call written as text"), "{heard}");
    let shown = progress(&mut observer)
        .into_iter()
        .filter_map(|it| match it {
            Progress::Text { attempt, text } => Some(format!("{attempt} {}", &text[..3])),
            Progress::Void => Some("void".into()),
            _ => None,
        });
    assert_eq!(Vec::from_iter(shown), ["1 <to", "void", "2 Who"]);
    assert_eq!(
        said(&till.context().await.chat),
        ["user: hello", "assistant: who are you?"]
    );
}

async fn stop_of(model: Scripted) -> (String, usize) {
    let mut run = Run::new(Shop::default().start(), Backend::default()).model(model.clone());
    run.send(say("hello")).await.unwrap();
    match run.await.unwrap_err().error() {
        Error::Model { state, error } if state == "Anonymous" => {
            (error.code.clone(), model.requests().len())
        }
        other => panic!("{other}"),
    }
}

#[tokio::test]
async fn a_model_that_cannot_go_on_stops_the_run_where_no_arm_takes_that() {
    let email = |number: usize| {
        Ok(Turn::call(
            "find_user",
            json!({ "email": number.to_string() }),
        ))
    };
    assert_eq!(
        stop_of(Scripted::from_fn(|_| Ok(Turn::text(" ")))).await,
        ("rejected".into(), 3)
    );
    assert_eq!(
        stop_of(Scripted::from_fn(move |_| email(0))).await,
        ("stuck".into(), 3)
    );
    assert_eq!(
        stop_of(Scripted::from_fn(move |it| email(it.messages.len()))).await,
        ("max_rounds".into(), 33)
    );
    let down = ModelError::new(ErrorKind::Server, "down");
    assert_eq!(
        stop_of(Scripted::from_results([Err(down)])).await,
        ("server".into(), 1)
    );
}

#[tokio::test]
async fn resuming_after_an_outage_asks_again_and_repeats_no_call() {
    let model = Scripted::from_results([
        Ok(Turn::call("find_user", json!({"email": "ada@example.com"}))),
        Ok(bare("send_voucher")),
        Err(ModelError::new(ErrorKind::Server, "down")),
        Ok(Turn::text("Sent.")),
    ]);
    let backend = Backend::default();
    let mut run = Run::new(Shop::default().start(), backend.clone()).model(model);
    run.send(say("a voucher, please")).await.unwrap();
    let outcome = run.await.unwrap_err().resume().await.unwrap();
    assert_eq!(
        outcome.context().chat.last().map(Message::text),
        Some("Sent.")
    );
    assert_eq!(backend.calls(), ["voucher"]);
}

#[tokio::test]
async fn a_model_that_is_not_bound_is_an_error_before_the_first_step() {
    let mut run = Run::new(Shop::default().start(), Backend::default());
    let error = run.send(ShopEvent::Tick).await.unwrap_err().to_string();
    assert_eq!(
        error,
        "Anonymous needs a model, and the run has none for it; call `.model(..)` on the run"
    );
    assert!(matches!(
        run.await.unwrap_err().error(),
        Error::Unbound { .. }
    ));
}

#[tokio::test]
async fn a_machine_that_is_saved_by_hand_in_a_round_goes_on_from_there() {
    let find = Turn::call("find_user", json!({"email": "ada@example.com"}));
    let backend = Backend::default();
    let model = Scripted::new([
        find,
        bare("send_voucher").and_call("cancel", json!({"order": "a"})),
    ]);
    let mut run = Run::new(Shop::default().start(), backend.clone()).model(model);
    run.send(say("cancel a")).await.unwrap();
    let json = serde_json::to_string(&*run.await.unwrap()).unwrap();

    let machine: Machine<Shop> = serde_json::from_str(&json).unwrap();
    let waiting = Run::new(machine, backend.clone())
        .model(Scripted::new([Turn::text("Done.")]))
        .await
        .unwrap();
    let (request, mut run) = (waiting.requests().remove(0), waiting.resume());
    run.answer(&request.key, agent_core::invocation::Answer::Approve)
        .await
        .unwrap();
    assert_eq!(run.await.unwrap().context().cancelled, ["a"]);
    assert_eq!(backend.calls(), ["voucher", "cancel a for ada"]);
}
