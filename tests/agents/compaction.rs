//! Conversations that outgrow a prompt.

use agent_core::invocation::Progress;
use agent_core::model::{ErrorKind, Message, ModelError, Role, Scripted, Turn};
use agent_core::run::store::MemoryStore;
use agent_core::run::{Error, History};
use agent_core::{Conversation, Run, machine};

use crate::puppet::progress;

machine!(
    #[derive(Default)]
    struct Long {
        chat: Conversation,
        limit: u64,
    }

    #[host]
    enum LongEvent {
        Say { text: String },
    }

    trait LongActors {
        /// Looks.
        #[tool(read_only)]
        async fn look(&self, at: usize) -> String {
            format!("{at} {}", "seen ".repeat(40))
        }
    }

    #[initial]
    #[allow(dead_end)]
    fn Talking() {
        match model!(
            ctx.chat,
            "Talk.",
            compact_at = ctx.limit,
            compact_using = Cheap
        ) {
            look => run!(),
        }
        match event {
            Say { text } => ctx.chat.push(Message::user(text)),
        }
    }
);

fn bytes(messages: &[Message]) -> usize {
    messages.iter().map(|it| it.text().len()).sum()
}

/// Refuses more than `most` bytes, and a history that a server would.
fn within(most: usize, reply: fn(&[Message]) -> Turn) -> Scripted {
    Scripted::from_fn(move |request| {
        let messages = request.messages;
        let is_stray =
            |pair: &[Message]| pair[1].call_id() != pair[0].calls().first().map(|it| &*it.id);
        assert!(!messages.windows(2).any(is_stray) && messages[0].role() == Role::System);
        match bytes(messages) > most {
            true => Err(ModelError::new(ErrorKind::ContextLength, "too long")),
            false => Ok(reply(messages)),
        }
    })
}

fn talker(most: usize) -> Scripted {
    within(most, |messages| match messages.last().unwrap().role() {
        Role::User => Turn::call("look", serde_json::json!({"at": messages.len()})),
        _ => Turn::text("I have looked."),
    })
}

fn summariser(most: usize) -> Scripted {
    within(most, |_| Turn::text("They talked."))
}

fn run(limit: u64, model: &Scripted, cheap: &Scripted, store: &MemoryStore) -> Run<Long> {
    let run = Run::new(
        Long {
            limit,
            ..Long::default()
        }
        .start(),
        (),
    )
    .model(model.clone());
    run.model_for(LongModel::Cheap, cheap.clone())
        .durable(store.clone(), "long")
}

fn line(number: usize) -> LongEvent {
    let text = format!("message {number} {}", "word ".repeat(40));
    LongEvent::Say { text }
}

#[tokio::test]
async fn a_long_prompt_is_summarised_and_asked_again_and_the_conversation_stays_whole() {
    for (limit, most) in [(u64::MAX, 3_000), (700, usize::MAX)] {
        let (model, cheap, store) = (talker(most), summariser(usize::MAX), MemoryStore::new());
        let mut shown = Vec::new();
        for number in 0..40 {
            let mut run = run(limit, &model, &cheap, &store);
            let mut observer = run.handle().observe();
            run.send(line(number)).await.unwrap();
            assert_eq!(run.await.unwrap().context().chat.len(), 4 * (number + 1));
            shown.extend(progress(&mut observer));
        }
        let summaries = cheap.requests();
        assert!((5..15).contains(&summaries.len()), "{}", summaries.len());
        assert_eq!(
            shown
                .iter()
                .filter(|it| matches!(it, Progress::Compacted { .. }))
                .count(),
            summaries.len()
        );
        assert!(!shown.iter().any(|it| matches!(it, Progress::Text { text, .. } | Progress::Turn { text, .. } if text.contains("They"))));
        let last = model.requests().pop().unwrap().messages;
        assert!(
            bytes(&last) <= 3_000
                && last[0].text() == "Talk."
                && last[1].text().ends_with("They talked.")
        );
        let read: String = summaries
            .iter()
            .flat_map(|it| &it.messages)
            .chain(&last)
            .map(Message::text)
            .collect();
        assert!((0..40).all(|number| read.matches(&format!("message {number} ")).count() == 1));
        History::<Long>::read(&store, "long")
            .await
            .unwrap()
            .verify()
            .unwrap();
    }
}

#[tokio::test]
async fn what_is_too_long_for_the_summariser_is_taken_in_parts_or_cut() {
    let (cheap, store) = (summariser(2_000), MemoryStore::new());
    let mut roomy = run(u64::MAX, &talker(usize::MAX), &cheap, &store);
    for number in 0..30 {
        roomy.send(line(number)).await.unwrap();
        roomy = roomy.await.unwrap().resume();
    }
    roomy
        .send(LongEvent::Say {
            text: "huge ".repeat(10_000),
        })
        .await
        .unwrap();
    drop(roomy);
    let outcome = run(u64::MAX, &talker(3_000), &cheap, &store)
        .call_limit(200)
        .await
        .unwrap();
    assert_eq!(
        outcome.context().chat.last().unwrap().text(),
        "I have looked."
    );
}

#[tokio::test]
async fn a_prompt_that_no_summary_can_shorten_fails() {
    let cheap = summariser(usize::MAX);
    let mut run = run(1, &talker(1), &cheap, &MemoryStore::new());
    run.send(line(0)).await.unwrap();
    let stopped = run.await.unwrap_err();
    assert!(
        matches!(stopped.error(), Error::Model { error, .. } if error.code == "context_length")
    );
    assert_eq!(cheap.requests().len(), 1);
}
