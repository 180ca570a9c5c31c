//! Messages that come during a turn, and leaving a state in the middle of one.

use std::time::Duration;

use agent_core::invocation::Progress;
use agent_core::model::{Message, Turn};
use agent_core::run::History;
use agent_core::run::store::MemoryStore;
use agent_core::{Conversation, Run, machine};
use serde_json::json;

use crate::puppet::{Puppet, outline, progress, said, settle};
use crate::shop::*;

#[tokio::test(start_paused = true)]
async fn a_turn_that_had_not_seen_a_message_only_reads() {
    let till = Till::new(Backend::default()).identified().await;
    let asked = till.model.asked().await;
    till.send(say("wait")).await;
    assert!(!asked.is_dropped());
    asked
        .reply(
            bare("send_voucher")
                .and_call("get_order", json!({"order": "a"}))
                .and_call("cancel", json!({"order": "a"})),
        )
        .await;
    assert_eq!(
        (till.backend.calls(), till.labels()),
        (vec!["get a".into()], vec![])
    );
    assert_eq!(
        till.said().await[1..],
        [
            "tool: interrupted",
            "tool: order a",
            "tool: interrupted",
            "user: wait"
        ]
    );
    assert_eq!(till.model.asked().await.last(), "wait");
}

#[tokio::test(start_paused = true)]
async fn a_turn_that_had_not_seen_a_message_sends_no_event() {
    let till = Till::new(Backend::default()).identified().await;
    let asked = till.model.asked().await;
    till.send(say("wait")).await;
    asked
        .reply(Turn::call("send_event_Transfer", json!({"summary": ""})))
        .await;
    assert_eq!(till.said().await[1..], ["tool: interrupted", "user: wait"]);
    assert_eq!(till.model.asked().await.last(), "wait");
}

#[tokio::test(start_paused = true)]
async fn a_message_during_a_call_lets_that_finish_and_holds_back_the_next() {
    let till = Till::new(Backend::taking(5)).identified().await;
    till.model
        .reply(bare("send_voucher").and_call("subscribe", "{}"))
        .await;
    till.send(say("thanks")).await;
    tokio::time::sleep(Duration::from_secs(60)).await;
    assert_eq!(till.backend.calls(), ["voucher"]);
    assert_eq!(
        till.said().await[1..],
        ["tool: sent", "tool: interrupted", "user: thanks"]
    );
}

#[tokio::test(start_paused = true)]
async fn leaving_the_state_keeps_the_text_so_far_ahead_of_later_messages() {
    let store = MemoryStore::new();
    let till = Till::durable(Backend::default(), &store).identified().await;
    till.model.reply(Turn::text("Hello.")).await;
    let mut observer = till.run.observe();
    till.send(say("a story")).await;
    let asked = till.model.asked().await;
    asked.stream("Once upon a time, in a land far away").await;
    till.send(say("shorter")).await;
    till.send(ShopEvent::Pause).await;
    assert!(asked.is_dropped() && !progress(&mut observer).contains(&Progress::Void));

    let till = till.restart(&store).await;
    let kept = [
        "user: a story",
        "assistant: once upon a time, in a land far away",
        "user: shorter",
    ];
    assert_eq!(till.said().await[1..], kept);
    let history = History::<Shop>::read(&store, "chat").await.unwrap();
    let mut replay = history.replay().unwrap();
    while replay.advance().unwrap().is_some() {}
    assert_eq!(replay.machine().context().chat, till.context().await.chat);
    till.send(say("go on")).await;
    assert!(
        outline(&till.model.asked().await.messages)
            .iter()
            .any(|it| it.contains("was interrupted there"))
    );
}

#[tokio::test(start_paused = true)]
async fn leaving_the_state_answers_each_open_call_with_what_is_known_of_it() {
    let till = Till::new(Backend::taking(5)).identified().await;
    let turn = on("get_order", "slow").and_call("get_order", json!({"order": "a"}));
    till.model
        .reply(
            turn.and_call("cancel", json!({"order": "a"}))
                .and_call("subscribe", "{}"),
        )
        .await;
    tokio::time::sleep(Duration::from_secs(6)).await;
    till.send(ShopEvent::Pause).await;
    assert!(till.labels().is_empty());
    let chat = till.context().await.chat;
    let answers = Vec::from_iter(chat.messages().skip(4).map(Message::text));
    let known = [
        "may have taken effect",
        "order a",
        "before it was approved",
        "interrupted first",
    ];
    assert_eq!(answers.len(), known.len());
    assert!(
        answers
            .iter()
            .zip(known)
            .all(|(answer, known)| answer.contains(known)),
        "{answers:?}"
    );
}

#[tokio::test(start_paused = true)]
async fn replacing_the_conversation_ends_a_turn_and_withdraws_a_request() {
    let till = Till::new(Backend::default()).identified().await;
    till.model.reply(on("cancel", "a")).await;
    till.send(ShopEvent::Forget).await;
    assert!(till.labels().is_empty() && till.model.poll().await.is_none());

    let mut observer = till.run.observe();
    till.send(say("a story")).await;
    let asked = till.model.asked().await;
    assert_eq!(
        outline(&asked.messages),
        ["system: you serve ada. be brief.", "user: a story"]
    );
    asked.stream("Once").await;
    till.send(ShopEvent::Forget).await;
    assert!(asked.is_dropped() && till.context().await.chat.is_empty());
    assert_eq!(progress(&mut observer).last(), Some(&Progress::Void));
}

machine!(
    struct Notes;

    #[host]
    enum NotesEvent {
        Add { text: String },
        Away,
        Back,
    }

    trait NotesActors {
        /// Publishes the notes.
        #[tool(needs_approval)]
        async fn publish(&self) {
            unreachable!("nobody approves it")
        }
    }

    #[initial]
    fn Desk() {
        #[initial]
        fn Writing(#[default] notes: Conversation) {
            match model!(notes, "Keep notes.") {
                publish => run!(),
                said!(_) => {}
            }
            match event {
                Add { text } => notes.push(Message::user(text)),
            }
        }

        #[history]
        fn Last();

        match event {
            Away => Out,
        }
    }

    fn Out() {
        match event {
            Back => Last,
        }
    }
);

#[tokio::test(start_paused = true)]
async fn history_restores_messages_and_neither_calls_nor_requests() {
    let model = Puppet::default();
    let run = Run::new(Notes.start(), ())
        .model(model.clone())
        .durable(MemoryStore::new(), "notes");
    let handle = run.handle();
    tokio::spawn(run.until_finished());
    handle
        .send(NotesEvent::Add {
            text: "publish it".into(),
        })
        .await
        .unwrap();
    model.reply(bare("publish")).await;
    assert_eq!(handle.requests().len(), 1);
    handle.send(NotesEvent::Away).await.unwrap();
    handle.send(NotesEvent::Back).await.unwrap();
    model.reply(Turn::text("It was not published.")).await;
    settle().await;
    assert!(handle.requests().is_empty());
    let notes = handle.read(|it| match it.state() {
        NotesState::Desk {
            state: NotesDeskState::Writing { notes },
        } => said(notes),
        NotesState::Out => Vec::new(),
    });
    assert_eq!(
        notes.await.unwrap()[1..],
        [
            "assistant: <publish>",
            "tool: interrupted",
            "assistant: it was not published."
        ]
    );
}
