//! Models that have a task: private conversations, `said!`, `failed!` and named models.

use agent_core::model::{ErrorKind, Message, ModelError, Role, Scripted, ToolChoice, Turn};
use agent_core::{Conversation, Failure, Run, machine};
use serde_json::json;

use crate::puppet::{Puppet, outline, settle};

machine!(
    #[derive(Default)]
    struct Writer {
        topic: String,
        revisions: u32,
    }

    enum WriterEvent {
        /// The draft is good.
        Approve,
        /// Have it written again.
        Revise { feedback: String },
    }

    #[initial]
    fn Drafting(#[default] feedback: String) {
        match model!("Write about {ctx.topic}. {feedback}", attempts = 2) {
            #[reason = "it must have under five words"]
            said!(draft) if draft.split(' ').count() < 5 => Judging { draft },
            failed!(error) => Failed { error },
        }
    }

    fn Judging(draft: String) {
        model!("Judge this: {}", draft.to_uppercase(), using = Judge);
        match event {
            Approve => Done { draft },
            Revise { feedback } if ctx.revisions < 1 => {
                ctx.revisions += 1;
                Drafting { feedback }
            }
        }
    }

    #[terminal]
    fn Done(draft: String);

    #[terminal]
    fn Failed(error: Failure);
);

fn writer(drafts: &Scripted, judge: &Scripted) -> Run<Writer> {
    let context = Writer {
        topic: "tea".into(),
        ..Writer::default()
    };
    Run::new(context.start(), ())
        .model(drafts.clone())
        .model_for(WriterModel::Judge, judge.clone())
}

#[tokio::test]
async fn each_visit_has_a_conversation_that_starts_with_its_instructions() {
    let drafts = Scripted::new(
        ["far too many words in this", "Tea is hot.", "Tea is good."].map(Turn::text),
    );
    let revise = || Turn::call("send_event_Revise", json!({"feedback": "Warmer."}));
    let judge = Scripted::new([
        Turn::text("Fine."),
        revise(),
        revise(),
        Turn::call("send_event_Approve", "{}"),
    ]);
    let outcome = writer(&drafts, &judge).await.unwrap();
    assert!(matches!(outcome.state(), WriterState::Done { draft } if draft == "Tea is good."));

    let (drafts, judge) = (drafts.requests(), judge.requests());
    assert!(
        drafts[1].messages[2]
            .text()
            .contains("it must have under five words")
    );
    assert_eq!(
        drafts[2].messages,
        [Message::user("Write about tea. Warmer.")]
    );
    assert_eq!(
        (judge[0].tool_choice, &judge[0].messages[..]),
        (
            ToolChoice::Required,
            &[Message::user("Judge this: TEA IS HOT.")][..]
        )
    );
    assert!(judge[1].messages[2].text().contains("you must call a tool"));
    assert_eq!(
        (
            judge[1].tools.len(),
            judge[2].tools.len(),
            judge[2].all_tools.len()
        ),
        (2, 1, 2)
    );
    assert!(
        judge[3].messages[2]
            .text()
            .contains("Revise is refused in Judging: it needs `ctx.revisions < 1`")
    );
}

#[tokio::test]
async fn failed_takes_an_outage_and_attempts_that_are_used_up() {
    let down = Scripted::from_results([Err(ModelError::new(ErrorKind::RateLimit, "slow down"))]);
    let wordy = Scripted::from_fn(|_| Ok(Turn::text("far too many words in this")));
    for (model, code, requests) in [(down, "rate_limit", 1), (wordy, "rejected", 2)] {
        let outcome = writer(&model, &Scripted::new([])).await.unwrap();
        assert!(matches!(outcome.state(), WriterState::Failed { error } if error.code == code));
        assert_eq!(model.requests().len(), requests);
    }
}

#[tokio::test]
async fn a_named_model_that_is_not_bound_is_an_error_before_any_request() {
    let drafts = Scripted::new([]);
    let stopped = Run::new(Writer::default().start(), ())
        .model(drafts.clone())
        .await
        .unwrap_err();
    assert!(
        stopped
            .to_string()
            .contains("call `.model_for(WriterModel::Judge, ..)`"),
        "{stopped}"
    );
    assert!(drafts.requests().is_empty());
}

machine!(
    #[derive(Default)]
    struct Fixer {
        chat: Conversation,
        endings: u32,
        failures: u32,
    }

    #[host]
    enum FixerEvent {
        Say { text: String },
    }

    trait FixerActors {
        async fn test(&self) -> Result<(), String> {
            Err("1 test failed".into())
        }
    }

    #[initial]
    fn Editing() {
        match model!(ctx.chat, "Fix it.") {
            said!(text) if text == "ready" => {
                ctx.endings += 1;
                Testing
            }
            failed!(_) => ctx.failures += 1,
        }
        match event {
            Say { text } => ctx.chat.push(Message::user(text)),
        }
    }

    fn Testing() {
        match test().await {
            result => {
                ctx.chat.report("run tests", &result);
                Editing
            }
        }
    }
);

async fn fixer() -> (agent_core::run::RunHandle<Fixer>, Puppet) {
    let model = Puppet::default();
    let run = Run::new(Fixer::default().start(), ()).model(model.clone());
    let handle = run.handle();
    tokio::spawn(run.until_finished());
    handle
        .send(FixerEvent::Say {
            text: "fix it".into(),
        })
        .await
        .unwrap();
    (handle, model)
}

#[tokio::test(start_paused = true)]
async fn an_actors_outcome_reaches_the_model_as_the_result_of_a_call() {
    let (_handle, model) = fixer().await;
    model.reply(Turn::text("ready")).await;
    let asked = model.asked().await;
    assert_eq!(
        outline(&asked.messages[3..]),
        [
            "user: [go on.]",
            "assistant: <run_tests>",
            r#"tool: {"err":"1 test failed"}"#
        ]
    );
    assert_eq!(
        asked.messages[5].call_id(),
        Some(&*asked.messages[4].calls()[0].id)
    );
}

#[tokio::test(start_paused = true)]
async fn a_turn_that_had_not_seen_a_message_fires_no_said() {
    let (handle, model) = fixer().await;
    let asked = model.asked().await;
    handle
        .send(FixerEvent::Say {
            text: "and the docs".into(),
        })
        .await
        .unwrap();
    asked.reply(Turn::text("ready")).await;
    let asked = model.asked().await;
    assert!(
        asked.messages[3].role() == Role::User
            && asked.messages[3].text().contains("a new message came")
    );
    assert_eq!(asked.last(), "and the docs");
    asked.reply(Turn::text("Which docs?")).await;
    assert!(model.poll().await.is_none());
    assert_eq!(handle.read(|it| it.context().endings).await.unwrap(), 0);
}

#[tokio::test(start_paused = true)]
async fn after_a_failed_arm_that_stays_the_model_waits_for_the_next_message() {
    let (handle, model) = fixer().await;
    model
        .asked()
        .await
        .fail(ModelError::new(ErrorKind::Server, "down"))
        .await;
    assert!(model.poll().await.is_none());
    handle
        .send(FixerEvent::Say {
            text: "try again".into(),
        })
        .await
        .unwrap();
    settle().await;
    assert_eq!(model.asked().await.last(), "try again");
    assert_eq!(handle.read(|it| it.context().failures).await.unwrap(), 1);
}
