//! Agents inside agents, and side by side.

use std::time::Duration;

use agent_core::invocation::{Answer, Progress};
use agent_core::model::{Message, Scripted, Turn};
use agent_core::run::Update;
use agent_core::run::store::MemoryStore;
use agent_core::{Conversation, Failure, Invocation, Run, ToolLoop, machine};
use serde_json::json;

use crate::puppet::{Puppet, updates};
use crate::shop::{self, Backend, Shop, ShopState};

machine!(
    struct Lead {
        chat: Conversation,
    }

    trait LeadActors {
        /// Has a colleague find something out.
        #[tool(read_only)]
        async fn research(&self, question: String, call: &Invocation) -> Result<String, Failure>;

        /// Has the shop's agent do something.
        #[tool]
        async fn delegate(&self, call: &Invocation) -> Result<String, Failure>;
    }

    #[initial]
    #[allow(dead_end)]
    fn Leading() {
        match model!(ctx.chat, "Lead.") {
            research | delegate => run!(),
        }
    }
);

#[derive(Clone)]
struct Team {
    model: Scripted,
    shop: Backend,
}

impl LeadActors for Team {
    async fn research(&self, question: String, call: &Invocation) -> Result<String, Failure> {
        Ok(ToolLoop::new()
            .run(&self.model, question, call)
            .await?
            .completed()?
            .text)
    }

    async fn delegate(&self, call: &Invocation) -> Result<String, Failure> {
        let chat = Conversation::from_iter([Message::user("cancel a")]);
        let run = Run::new(
            Shop {
                chat,
                ..Shop::default()
            }
            .start(),
            self.shop.clone(),
        );
        match run.model(self.model.clone()).within(call).await?.state() {
            ShopState::Transferred { summary } => Ok(summary.clone()),
            _ => unreachable!(),
        }
    }
}

fn lead(team: &Team, turns: impl IntoIterator<Item = Turn>) -> Run<Lead> {
    let chat = Conversation::from_iter([Message::user("Go.")]);
    Run::new(Lead { chat }.start(), team.clone()).model(Scripted::new(turns))
}

#[tokio::test]
async fn observers_tell_a_sub_agents_text_from_its_parents_and_get_arguments_as_they_come() {
    let team = Team {
        model: Scripted::new([Turn::text("inner words")]),
        shop: Backend::default(),
    };
    let question = r#"{"question": "Why is it so?"}"#;
    let run = lead(
        &team,
        [Turn::call("research", question), Turn::text("outer words")],
    );
    let mut observer = run.handle().observe();
    let outcome = run.await.unwrap();
    let id = &outcome.context().chat.messages().nth(1).unwrap().calls()[0].id;
    let updates = updates(&mut observer);
    assert_eq!(
        String::from_iter(updates.iter().filter_map(Update::text)),
        "outer words"
    );
    let (mut inner, mut arguments) = (String::new(), Vec::new());
    for update in &updates {
        let Update::Progress(report) = update else {
            continue;
        };
        match (&report.progress, &report.parent_call) {
            (Progress::Text { text, .. }, Some(call)) if call == id => inner += text,
            (Progress::Arguments { text, .. }, None) => arguments.push(&**text),
            (Progress::ToolCall { .. } | Progress::ToolResult { .. }, call) => {
                assert_eq!(*call, None)
            }
            _ => {}
        }
    }
    assert_eq!(
        (&*inner, &*arguments.concat(), arguments.len() > 1),
        ("inner words", question, true)
    );
}

#[tokio::test]
async fn a_child_machines_agent_asks_through_its_parent_and_goes_on_after_a_restart() {
    let model = Scripted::new([
        Turn::call("find_user", json!({"email": "ada@example.com"})),
        shop::bare("send_voucher").and_call("cancel", json!({"order": "a"})),
        Turn::call("send_event_Transfer", json!({"summary": "cancelled"})),
    ]);
    let (team, store) = (
        Team {
            model,
            shop: Backend::default(),
        },
        MemoryStore::new(),
    );
    let waiting = lead(&team, [shop::bare("delegate")])
        .durable(store.clone(), "lead")
        .await
        .unwrap();
    let request = waiting.requests().remove(0);
    assert_eq!(request.label, "Cancel a for ada");
    drop(waiting);

    let mut run = lead(&team, [Turn::text("Done.")]).durable(store, "lead");
    run.answer(&request.key, Answer::Approve).await.unwrap();
    let outcome = run.await.unwrap();
    assert_eq!(
        outcome.context().chat.messages().nth(2).unwrap().text(),
        "cancelled"
    );
    assert_eq!(team.shop.calls(), ["voucher", "cancel a for ada"]);
}

machine!(
    #[derive(Default)]
    struct Panel {
        ticks: u32,
        words: Vec<String>,
    }

    #[initial]
    #[parallel]
    fn Sitting() {
        fn Left() {
            #[initial]
            fn Praising() {
                match model!("Praise it.") {
                    said!(text) => {
                        ctx.words.push(text);
                        Praised
                    }
                }
            }

            #[terminal]
            fn Praised();
        }

        fn Right() {
            #[initial]
            fn Ticking() {
                match event {
                    after!(Duration::from_secs(1)) if ctx.ticks < 3 => {
                        ctx.ticks += 1;
                        Ticking
                    }
                    after!(Duration::from_secs(1)) => Blaming,
                }
            }

            fn Blaming() {
                match model!("Blame it.") {
                    said!(text) => {
                        ctx.words.push(text);
                        Blamed
                    }
                }
            }

            #[terminal]
            fn Blamed();
        }

        match event {
            done!() => Risen,
        }
    }

    #[terminal]
    fn Risen();
);

#[tokio::test(start_paused = true)]
async fn timers_and_another_regions_model_leave_a_turn_alone() {
    let model = Puppet::default();
    let run = tokio::spawn(
        Run::new(Panel::default().start(), ())
            .model(model.clone())
            .until_finished(),
    );
    let praise = model.asked().await;
    tokio::time::sleep(Duration::from_secs(10)).await;
    assert_eq!(model.reply(Turn::text("bad")).await, "Blame it.");
    praise.reply(Turn::text("good")).await;
    assert_eq!(run.await.unwrap().unwrap().context().words, ["bad", "good"]);
}
