//! What a service keeps of the runs that have left memory.

use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use agent_core::model::{Message, Model, ModelError, Request, Turn};
use agent_core::run::store::{Commit, Part, Store};
use agent_core::run::{Error, History, Service};
use agent_core::{Conversation, Run};

use crate::spy::Spy;

/// Answers with the number of messages that it was sent.
struct Counter;

impl Model for Counter {
    async fn turn(&self, request: Request<'_>) -> Result<Turn, ModelError> {
        Ok(Turn::text(request.messages.len().to_string()))
    }
}

macro_rules! release {
    ($module:ident, $version:literal) => {
        mod $module {
            use super::*;

            agent_core::machine!(
                #[machine(version = $version)]
                #[derive(Default)]
                pub struct Chat {
                    pub chat: Conversation,
                    pub migrations: u32,
                    #[serde(skip)]
                    pub since_loaded: u32,
                }

                pub enum ChatEvent {
                    #[host]
                    Say { text: String },
                }

                #[initial]
                #[allow(dead_end)]
                fn Open() {
                    model!(ctx.chat, "Count.");
                    match event {
                        Say { text } => {
                            ctx.since_loaded += 1;
                            ctx.chat.push(Message::user(text));
                        }
                    }
                }
            );

            pub fn service(store: &Spy) -> Service<Chat> {
                let make = |_: &str, machine| Run::new(machine, ()).model(Counter);
                Service::new(store.clone(), make).migrate(|run| {
                    let migrations = &mut run.snapshot.context["migrations"];
                    *migrations = (migrations.as_u64().unwrap() + 1).into();
                    Ok(())
                })
            }

            /// Sends each word in a long message of its own, and lets the run leave memory after each.
            pub async fn say(service: &Service<Chat>, id: &str, words: &str) {
                for word in words.split(' ') {
                    let run = service.start(id, Chat::default().start()).await.unwrap();
                    let text = format!("{word:MESSAGE_BYTES$}");
                    run.send(ChatEvent::Say { text }).await.unwrap();
                    run.idle().await.unwrap();
                    drop(run);
                    left_memory(service).await;
                }
            }
        }
    };
}

release!(old, 1);
release!(new, 2);
use old::{Chat, say, service};

const MESSAGE_BYTES: usize = 10_000;

async fn left_memory(service: &impl std::fmt::Debug) {
    tokio::time::sleep(Duration::from_millis(1)).await;
    assert!(format!("{service:?}").contains("(0 runs"));
}

/// The chat as `service` loads it, and how many messages' worth it read for that.
async fn load(service: &Service<Chat>, store: &Spy, id: &str) -> (String, usize) {
    store.bytes_read.store(0, SeqCst);
    let chat = service.get(id).await.unwrap();
    let said = chat.read(|it| it.context().chat.clone()).await.unwrap();
    drop(chat);
    left_memory(service).await;
    let read = store.bytes_read.load(SeqCst) / MESSAGE_BYTES;
    let words = Vec::from_iter(said.messages().map(|it| it.text().trim()));
    (words.join(" "), read)
}

#[tokio::test(start_paused = true)]
async fn a_chat_is_not_read_again_for_each_message() {
    let store = Spy::default();
    let service = service(&store);
    say(&service, "a", "a b c d").await;
    assert_eq!(store.bytes_read.load(SeqCst), 0);
    let whole = "a 2 b 4 c 6 d 8".to_owned();
    assert_eq!(load(&service, &store, "a").await, (whole.clone(), 0));
    let history = History::<Chat>::read(&store, "a").await.unwrap();
    assert_eq!(history.verify().unwrap().context().chat.len(), 8);

    let restarted = old::service(&store);
    assert_eq!(load(&restarted, &store, "a").await, (whole.clone(), 4));
    assert_eq!(load(&restarted, &store, "a").await, (whole, 0));
}

#[tokio::test(start_paused = true)]
async fn replicas_that_take_turns_read_only_what_the_other_has_added() {
    let store = Spy::default();
    let (one, other) = (service(&store), service(&store));
    for (replica, words) in [(&one, "a b"), (&other, "c"), (&one, "d"), (&other, "e")] {
        say(replica, "a", words).await;
    }
    let whole = "a 2 b 4 c 6 d 8 e 10".to_owned();
    assert_eq!(load(&one, &store, "a").await, (whole, 1));
    let history = History::<Chat>::read(&store, "a").await.unwrap();
    assert_eq!(history.verify().unwrap().context().chat.len(), 10);
}

#[tokio::test(start_paused = true)]
async fn a_run_that_another_replica_has_deleted_or_replaced_does_not_come_back() {
    let store = Spy::default();
    let (one, other) = (service(&store), service(&store));
    for id in ["gone", "replaced"] {
        say(&one, id, "secret").await;
        assert!(other.delete(id).await.unwrap());
    }
    assert!(matches!(one.get("gone").await, Err(Error::NotFound(_))));
    say(&other, "replaced", "public").await;
    assert_eq!(load(&one, &store, "replaced").await.0, "public 2");
}

#[tokio::test(start_paused = true)]
async fn a_journal_that_was_restored_from_a_backup_is_read_whole() {
    for (since, whole) in [
        (None, "a 2"),
        (Some("x"), "a 2 x 4"),
        (Some("x y"), "a 2 x 4 y 6"),
    ] {
        let store = Spy::default();
        let one = service(&store);
        say(&one, "a", "a").await;
        let backup = store.read("a", Part::Journal).await.unwrap().unwrap();
        say(&one, "a", "lost").await;

        store.delete("a").await.unwrap();
        let mut restore = Commit::new(backup.summary);
        restore.tags = Vec::from_iter((0..backup.entries.len()).map(|at| (at, 0)));
        (restore.tags).retain(|&(at, _)| backup.entries[at].starts_with(r#"{"messages""#));
        restore.entries = backup.entries;
        store.commit(restore).await.unwrap();
        if let Some(words) = since {
            say(&service(&store), "a", words).await;
        }
        assert_eq!(load(&one, &store, "a").await.0, whole);
    }
}

#[tokio::test(start_paused = true)]
async fn a_migration_happens_once_and_the_old_version_then_refuses_the_run() {
    let store = Spy::default();
    let (old, new) = (old::service(&store), new::service(&store));
    let migrations = async || {
        let run = new.get("a").await.unwrap();
        let migrations = run.read(|it| it.context().migrations).await.unwrap();
        drop(run);
        left_memory(&new).await;
        migrations
    };
    old::say(&old, "a", "a").await;
    assert_eq!((migrations().await, migrations().await), (1, 1));
    old::say(&old, "a", "b").await;
    new::say(&new, "a", "c d").await;
    assert_eq!(migrations().await, 1);
    assert!(matches!(old.get("a").await, Err(Error::Version { .. })));
    let history = History::<new::Chat>::read(&store, "a").await.unwrap();
    assert_eq!(history.verify().unwrap().context().chat.len(), 8);
}

#[tokio::test(start_paused = true)]
async fn what_is_not_stored_does_not_outlast_leaving_memory() {
    let store = Spy::default();
    let service = service(&store);
    say(&service, "a", "a b").await;
    let run = service.get("a").await.unwrap();
    let seen = run.read(|it| (it.context().since_loaded, it.context().chat.clone()));
    let (since_loaded, mut copy) = seen.await.unwrap();
    assert_eq!(since_loaded, 0);
    drop(run);
    left_memory(&service).await;

    copy.push(Message::user("only in the copy"));
    store.bytes_written.store(0, SeqCst);
    say(&service, "a", "c").await;
    assert_eq!(store.bytes_written.load(SeqCst) / MESSAGE_BYTES, 1);
    assert_eq!(load(&service, &store, "a").await.0, "a 2 b 4 c 6");
}

#[tokio::test(start_paused = true)]
async fn the_run_that_was_used_longest_ago_makes_room() {
    let store = Spy::default();
    let service = service(&store).cache_bytes(6 * MESSAGE_BYTES);
    for id in ["a", "b"] {
        say(&service, id, "hello").await;
    }
    assert_eq!(load(&service, &store, "a").await.1, 0);
    say(&service, "c", "hello").await;
    // It alone is over the limit, and displaces nothing.
    say(&old::service(&store), "long", "a b c d").await;
    for (id, read) in [("long", 4), ("long", 4), ("a", 0), ("c", 0), ("b", 1)] {
        assert_eq!(load(&service, &store, id).await.1, read, "{id}");
    }

    let service = old::service(&store).cache_bytes(0);
    for _ in 0..2 {
        assert_eq!(load(&service, &store, "a").await.1, 1);
    }
}
