//! What a durable chat writes and reads.

use std::sync::atomic::Ordering::SeqCst;

use agent_core::model::{Message, Role, Scripted, Turn};
use agent_core::run::store::{MemoryStore, Part, Store};
use agent_core::run::{History, HostEvents, Service};
use agent_core::sqlite::SqliteStore;
use agent_core::{Conversation, Run, machine};
use serde_json::json;

use crate::puppet::said;
use crate::shop::*;
use crate::spy::Spy;

/// Reads an order for each message, and then answers in words.
fn clerk() -> impl agent_core::model::Model {
    struct Clerk;

    impl agent_core::model::Model for Clerk {
        async fn turn(
            &self,
            request: agent_core::model::Request<'_>,
        ) -> Result<Turn, agent_core::model::ModelError> {
            let last = request
                .messages
                .iter()
                .rfind(|it| it.role() != Role::System)
                .unwrap();
            Ok(match last.role() {
                _ if request.tools[0].name() == "find_user" => {
                    Turn::call("find_user", json!({"email": "ada@example.com"}))
                }
                Role::User => on("get_order", "a"),
                _ => Turn::text(format!(
                    "This is the reply to the line {:05} of the chat.",
                    request.messages.len()
                )),
            })
        }
    }

    Clerk
}

/// The bytes that a chat writes for each turn, when it is loaded for each message.
async fn bytes_for_a_turn(turns: usize) -> usize {
    let store = Spy::default();
    for turn in 0..turns {
        let service = Service::new(store.clone(), |_, machine| {
            Run::new(machine, Backend::default()).model(clerk())
        });
        let chat = service
            .start("chat", Shop::default().start())
            .await
            .unwrap();
        chat.send(say(&format!(
            "This is the customer's message number {turn:05}."
        )))
        .await
        .unwrap();
        chat.idle().await.unwrap();
    }
    let history = History::<Shop>::read(&store, "chat").await.unwrap();
    assert_eq!(history.verify().unwrap().context().chat.len(), 4 * turns);
    store.bytes_written.load(SeqCst) / turns
}

#[tokio::test]
async fn bytes_written_for_a_turn_do_not_grow_with_the_conversation() {
    let long = std::env::var("CHAT_TURNS").map_or(300, |turns| turns.parse().unwrap());
    let (short, long) = (
        bytes_for_a_turn(long / 10).await,
        bytes_for_a_turn(long).await,
    );
    println!("bytes for a turn: {short}, and in a chat ten times as long {long}");
    assert!(long * 10 <= short * 12);
}

#[tokio::test]
async fn each_message_is_stored_once_and_a_history_still_has_whole_inputs() {
    let store = MemoryStore::new();
    let mut run = Run::new(Shop::default().start(), Backend::default())
        .model(clerk())
        .durable(store.clone(), "chat");
    for turn in 0..20 {
        run.send(say(&format!(
            "This is the customer's message number {turn:05}."
        )))
        .await
        .unwrap();
        run = run.await.unwrap().resume();
    }
    let chat = run.await.unwrap().context().chat.clone();
    let mut stored = store
        .read("chat", Part::Journal)
        .await
        .unwrap()
        .unwrap()
        .entries;
    stored.push(
        store
            .read("chat", Part::Latest)
            .await
            .unwrap()
            .unwrap()
            .checkpoint
            .unwrap(),
    );
    let stored = stored.concat();
    let texts = chat
        .messages()
        .map(Message::text)
        .filter(|it| it.starts_with("This is"));
    for text in texts.chain(["You serve ada. Be brief."]) {
        assert_eq!(stored.matches(text).count(), 1, "{text}");
    }
    let history = History::<Shop>::read(&store, "chat").await.unwrap();
    let first = history.steps().next().unwrap();
    assert_eq!(
        first.input["event"]["text"],
        chat.messages().next().unwrap().text()
    );
    assert_eq!(history.machine_at(1).unwrap().context().chat.len(), 1);

    history
        .fork(9, &store, "fork", HostEvents::Inherit)
        .await
        .unwrap();
    let fork = Run::new(Shop::default().start(), Backend::default())
        .model(clerk())
        .durable(store.clone(), "fork");
    assert_eq!(said(&fork.await.unwrap().context().chat), said(&chat)[..12]);
    History::<Shop>::read(&store, "fork")
        .await
        .unwrap()
        .verify()
        .unwrap();
}

machine!(
    #[derive(Default)]
    struct Sorter {
        sorted: u32,
    }

    enum SorterEvent {
        #[host]
        Mail { text: String },
        #[host]
        Break,
    }

    #[initial]
    fn Waiting() {
        match event {
            Mail { text } => Sorting { text },
        }
    }

    fn Sorting(text: String) {
        match model!("Sort this: {text}") {
            said!(_) => {
                ctx.sorted += 1;
                Waiting
            }
        }
        match event {
            Break => panic!("broken"),
        }
    }
);

#[tokio::test]
async fn a_load_reads_no_conversation_that_has_ended() {
    let folder = tempfile::tempdir().unwrap();
    let store = SqliteStore::open(folder.path().join("runs.db"))
        .await
        .unwrap();
    let model = Scripted::from_fn(|_| Ok(Turn::text("A reply of some length. ".repeat(40))));
    let mut run = Run::new(Sorter::default().start(), ())
        .model(model)
        .durable(store.clone(), "mail");
    for _ in 0..100 {
        run.send(SorterEvent::Mail {
            text: "hello".into(),
        })
        .await
        .unwrap();
        run = run.await.unwrap().resume();
    }
    let stored = store.read("mail", Part::Latest).await.unwrap().unwrap();
    assert!(stored.tagged.len() + stored.entries.len() < 30);
}

mod before {
    use super::*;

    machine!(
        #[derive(Default)]
        pub struct Chat {
            pub messages: Vec<Message>,
        }

        #[host]
        pub enum ChatEvent {
            Say { text: String },
        }

        #[initial]
        #[allow(dead_end)]
        fn Talking() {
            match event {
                Say { text } => ctx.messages.push(Message::user(text)),
            }
        }
    );
}

machine!(
    #[derive(Default)]
    struct Chat {
        messages: Conversation,
    }

    #[host]
    enum ChatEvent {
        Say { text: String },
        Break { text: String },
    }

    #[initial]
    #[allow(dead_end)]
    fn Talking() {
        model!(ctx.messages, "Talk.");
        match event {
            Say { text } => ctx.messages.push(Message::user(text)),
            Break { text } => {
                ctx.messages.push(Message::user(text));
                panic!("broken");
            }
        }
    }
);

#[tokio::test]
async fn a_stored_list_of_messages_becomes_a_conversation_and_survives_a_step_that_panics() {
    let store = MemoryStore::new();
    let mut old = Run::new(before::Chat::default().start(), ()).durable(store.clone(), "chat");
    old.send(before::ChatEvent::Say { text: "one".into() })
        .await
        .unwrap();
    drop(old);
    let open = || {
        let model = Scripted::from_fn(|_| Ok(Turn::text("Yes.")));
        Run::new(Chat::default().start(), ())
            .model(model)
            .durable(store.clone(), "chat")
    };
    let mut run = open().await.unwrap().resume();
    run.send(ChatEvent::Break {
        text: "lost".into(),
    })
    .await
    .unwrap_err();
    run.send(ChatEvent::Say { text: "two".into() })
        .await
        .unwrap();
    drop(run.await.unwrap());
    let all = [
        "user: one",
        "assistant: yes.",
        "user: two",
        "assistant: yes.",
    ];
    assert_eq!(said(&open().await.unwrap().context().messages), all);
    let stored = store
        .read("chat", Part::Journal)
        .await
        .unwrap()
        .unwrap()
        .entries
        .concat();
    assert_eq!(stored.matches(r#""text":"Yes.""#).count(), 2);
}
