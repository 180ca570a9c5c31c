//! Steering, approvals, regions, history, reports, compaction and crashes, in random order.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use agent_core::invocation::Answer;
use agent_core::model::{ErrorKind, Message, ModelError, Role, Scripted, Turn};
use agent_core::run::History;
use agent_core::run::store::MemoryStore;
use agent_core::{Conversation, Run, machine};
use serde_json::json;

use crate::puppet::{Puppet, settle};

machine!(
    #[derive(Clone, Default)]
    struct Bank {
        chat: Conversation,
        account: u32,
        /// The payments whose arms have run.
        settled: Vec<u32>,
    }

    enum BankEvent {
        #[host]
        Say {
            text: String,
        },
        #[host]
        Switch,
        #[host]
        News,
        #[host]
        Hold,
        Swap,
    }

    trait BankActors {
        /// Reads.
        #[tool(read_only, parallel)]
        async fn look(&self, id: u32);

        /// Acts.
        #[tool(parallel)]
        async fn note(&self, id: u32);

        /// Acts, if approved.
        #[tool(needs_approval)]
        async fn pay(&self, #[state] account: u32, id: u32);
    }

    #[initial]
    #[parallel]
    fn Open() {
        fn Desk() {
            #[initial]
            fn Front() {
                model!(ctx.chat, "Front.", compact_at = 400, compact_using = Cheap);
                match event {
                    Swap => Back,
                }
            }

            fn Back() {
                match model!(
                    ctx.chat,
                    "Back, {ctx.account}.",
                    compact_at = 400,
                    compact_using = Cheap
                ) {
                    pay { id } if id % 7 != 0 => match run!() {
                        () => ctx.settled.push(id),
                        unknown!() => ctx.settled.push(id),
                    },
                    failed!(_) => {}
                }
                match event {
                    Swap => Front,
                }
            }

            match tool {
                look | note => run!(),
            }
        }

        fn Clock() {
            #[initial]
            fn Ticking() {
                match event {
                    after!(Duration::from_secs(2)) => Ticking,
                }
            }
        }

        #[history(deep)]
        fn WhereItWas() {}

        match event {
            Say { text } => ctx.chat.push(Message::user(text)),
            News => ctx.chat.report("news", &1),
            Switch => ctx.account += 1,
            Hold => Held,
        }
    }

    fn Held() {
        match event {
            Hold => WhereItWas,
        }
    }
);

/// A call that acted: its id, and for a payment its account.
type Act = (u32, Option<u32>);

#[derive(Clone, Default)]
struct Acts(Arc<Mutex<Vec<Act>>>);

impl BankActors for Acts {
    async fn look(&self, id: u32) {
        tokio::time::sleep(Duration::from_secs((id % 3).into())).await;
    }

    async fn note(&self, id: u32) {
        self.0.lock().unwrap().push((id, None));
        self.look(id).await;
    }

    async fn pay(&self, account: u32, id: u32) {
        self.0.lock().unwrap().push((id, Some(account)));
        self.look(id).await;
    }
}

/// Each call with its answer, which must follow it in order.
fn answered<'a>(messages: impl IntoIterator<Item = &'a Message>) -> Vec<(String, &'a str)> {
    let (mut messages, mut pairs) = (messages.into_iter(), Vec::new());
    while let Some(message) = messages.next() {
        assert_ne!(message.role(), Role::Tool);
        for call in message.calls() {
            let answer = messages.next().unwrap();
            assert_eq!(answer.call_id(), Some(&*call.id));
            assert!(!answer.text().contains("no_result"));
            pairs.push((format!("{}{}", call.name, call.arguments), answer.text()));
        }
    }
    pairs
}

async fn play(seed: u64, met: &mut HashSet<&'static str>) {
    let (mut random, store, acts) = (
        fastrand::Rng::with_seed(seed),
        MemoryStore::new(),
        Acts::default(),
    );
    let (model, cheap) = (
        Puppet::default(),
        Scripted::from_fn(|_| Ok(Turn::text("Earlier."))),
    );
    let start = || {
        let run = Run::new(Bank::default().start(), acts.clone()).model(model.clone());
        let mut run = run
            .model_for(BankModel::Cheap, cheap.clone())
            .durable(store.clone(), "bank");
        let handle = run.handle();
        let task = tokio::spawn(async {
            while let Err(stopped) = run.until_finished().await {
                assert!(
                    matches!(stopped.error(), agent_core::run::Error::Model { .. }),
                    "{stopped}"
                );
                run = stopped.resume();
            }
        });
        (handle, task)
    };
    let ((mut bank, mut task), mut turn) = (start(), None);
    let (mut said, mut approved, mut unseen, mut ids) =
        (Vec::new(), Vec::new(), Vec::new(), 1_u32..);
    for _ in 0..120 {
        while let Some(asked) = model.poll().await {
            answered(&asked.messages);
            turn = Some((asked, said.len()));
        }
        let mut id = || ids.next().unwrap();
        match (random.u8(..24), turn.take_if(|(it, _)| !it.is_dropped())) {
            (0..=9, Some((asked, seen))) => match random.u8(..10) {
                0 => asked.reply(Turn::text("So.")).await,
                1 | 2 => asked.reply(Turn::call("send_event_Swap", "{}")).await,
                3 => {
                    asked
                        .fail(ModelError::new(
                            random
                                .choice([ErrorKind::Server, ErrorKind::ContextLength])
                                .unwrap(),
                            "no",
                        ))
                        .await
                }
                _ => {
                    let mut reply = Turn::text("");
                    for id in (0..random.u8(1..5)).map(|_| id()) {
                        let tool = random.choice(["look", "note", "pay", "pay"]).unwrap();
                        reply = reply.and_call(tool, json!({ "id": id }));
                        unseen.extend((seen < said.len()).then_some(id));
                    }
                    asked.reply(reply).await;
                }
            },
            (choice, waiting) => {
                turn = waiting;
                match (choice, random.choice(bank.requests())) {
                    (0..=9, Some(request)) => {
                        let number = |name| request.arguments[name].as_u64().unwrap() as u32;
                        let answer = match choice {
                            0 => Answer::Deny("no".into()),
                            _ => Answer::Approve,
                        };
                        approved
                            .extend((choice > 0).then(|| (number("id"), Some(number("account")))));
                        bank.answer(&request.key, answer).await.unwrap();
                    }
                    (10..=12, _) => {
                        let text = format!("message {}", id());
                        let sent = bank.send(BankEvent::Say { text: text.clone() }).await;
                        said.extend(sent.ok().map(|()| text));
                    }
                    (13, _) => _ = bank.send(BankEvent::Switch).await,
                    (14, _) => _ = bank.send(BankEvent::News).await,
                    (15, _) => {
                        bank.send(BankEvent::Hold).await.unwrap();
                        settle().await;
                        bank.send(BankEvent::Hold).await.unwrap();
                    }
                    (16..=18, _) => {
                        assert!(!task.is_finished(), "seed {seed}");
                        task.abort();
                        settle().await;
                        (bank, task) = start();
                    }
                    (19, _) if let Some((asked, _)) = &turn => {
                        let _observer = bank.observe();
                        asked.stream("Well").await;
                    }
                    _ => tokio::time::sleep(Duration::from_secs(1)).await,
                }
            }
        }
    }
    bank.send(BankEvent::Hold).await.unwrap();
    task.abort();

    let history = History::<Bank>::read(&store, "bank").await.unwrap();
    let mut replay = history.replay().unwrap();
    while replay.advance().unwrap().is_some() {}
    let Bank { chat, settled, .. } = history.verify().unwrap().into_parts().0;
    assert_eq!(replay.machine().context().chat, chat, "seed {seed}");
    let users = chat.messages().filter(|it| it.role() == Role::User);
    assert_eq!(
        Vec::from_iter(users.map(Message::text)),
        said,
        "seed {seed}"
    );
    let acts = acts.0.lock().unwrap().clone();
    assert!(
        acts.is_sorted_by(|one, next| one.0 < next.0),
        "seed {seed}: {acts:?}"
    );
    for act in &acts {
        assert!(
            act.1.is_none() || (approved.contains(act) && act.0 % 7 != 0),
            "seed {seed}: {act:?}"
        );
        assert!(!unseen.contains(&act.0), "seed {seed}: {act:?}");
    }
    for (call, answer) in answered(chat.messages()) {
        let Some((tool @ ("note" | "pay"), id)) = call.split_once(r#"{"id":"#) else {
            continue;
        };
        let id: u32 = id.trim_end_matches('}').parse().unwrap();
        let kinds = [
            "null",
            "unknown_outcome",
            "may have taken effect",
            "a new message",
            "denied",
            "refused",
        ];
        let kind = kinds.into_iter().find(|it| answer.contains(it));
        let has_run = acts.iter().any(|act| act.0 == id);
        assert_eq!(
            has_run,
            kinds[..3].contains(&kind.unwrap_or("")),
            "seed {seed}: {call} {answer}"
        );
        let has_an_arm = tool == "pay" && kinds[..2].contains(&kind.unwrap_or(""));
        assert_eq!(
            settled.iter().filter(|it| **it == id).count(),
            usize::from(has_an_arm),
            "seed {seed}: {call}"
        );
        met.extend(kind);
    }
    met.extend((!cheap.requests().is_empty()).then_some("summary"));
}

#[tokio::test(start_paused = true)]
async fn no_call_acts_twice_unapproved_or_unaware_and_the_conversation_says_what_happened() {
    let seeds = std::env::var("AGENT_SEEDS").map_or(40, |it| it.parse().unwrap());
    let mut met = HashSet::new();
    for seed in 0..seeds {
        play(seed, &mut met).await;
    }
    assert_eq!(met.len(), 7, "the seeds must reach every ending: {met:?}");
}
