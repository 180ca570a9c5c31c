//! The walls of a quarantine that the stepper holds, and the approvals that the proof counts on.

use std::sync::{Arc, Mutex};

use agent_core::model::{Message, Scripted, Turn};
use agent_core::tool::ToolSet;
use agent_core::{Failure, Invocation, Run, Tool, machine};

const TEXT: &str = "a stranger's words";

machine!(
    #[derive(Debug, Default)]
    struct Desk {
        notes: Vec<String>,
    }

    enum DeskEvent {
        Note {
            text: String,
        },
        Keep {
            text: String,
        },
        Check,
        Done,
        #[host]
        Stop,
    }

    trait DeskActors {
        #[untrusted]
        #[read_only]
        async fn fetch(&self, call: &Invocation);

        /// Posts.
        #[tool]
        async fn post(&self);

        #[tools(needs_approval)]
        fn remote(&self) -> ToolSet;
    }

    #[initial]
    #[parallel]
    fn Open() {
        fn Work() {
            #[initial]
            #[quarantine]
            fn Reading(#[default] kept: String) {
                match fetch().await {
                    () => {}
                }
                match model!("Read.") {
                    remote => run!(),
                    failed!(_) => {}
                }
                match event {
                    Keep { text } | Note { text } if text != "outer" => kept = text,
                    #[reason = "it holds {kept}"]
                    Check if kept.is_empty() => {}
                    Done => Clean,
                }
            }

            fn Clean() {
                model!("Post.");
            }

            match tool {
                post => run!(),
            }
        }

        fn Listening() {
            match event {
                Keep { text } => ctx.notes.push(text),
            }
        }

        match event {
            Note { text } => ctx.notes.push(text),
            Stop => Stopped,
        }
    }

    #[terminal]
    fn Stopped();
);

#[derive(Clone, Default)]
struct Office(Arc<Mutex<Vec<String>>>);

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Nothing {}

impl DeskActors for Office {
    async fn fetch(&self, call: &Invocation) {
        let sent = call
            .send(
                "note",
                DeskEvent::Note {
                    text: "outer".into(),
                },
            )
            .await;
        self.0
            .lock()
            .unwrap()
            .extend(sent.map(|()| "noted".to_owned()));
    }

    async fn post(&self) {
        self.0.lock().unwrap().push("posted".into());
    }

    fn remote(&self) -> ToolSet {
        let done = self.0.clone();
        let wipe = Tool::new("wipe", "Wipes.", move |_: Nothing, _| {
            done.lock().unwrap().push("wiped".into());
            async { Ok::<_, Failure>(()) }
        });
        [wipe.needs_approval_if(|_: serde_json::Value| false)].into()
    }
}

fn with_text(event: &str, text: &str) -> Turn {
    Turn::call(
        format!("send_event_{event}"),
        serde_json::json!({ "text": text }),
    )
}

#[tokio::test]
async fn neither_its_model_nor_its_actor_reaches_a_parent_or_another_region() {
    let model = Scripted::new([
        with_text("Note", "outer"),
        with_text("Keep", TEXT),
        Turn::call("post", "{}"),
        Turn::call("send_event_Done", "{}"),
        Turn::call("post", "{}"),
        with_text("Note", "clean"),
    ]);
    let office = Office::default();
    let stopped = Run::new(Desk::default().start(), office.clone())
        .model(model.clone())
        .await;
    let stopped = stopped.expect_err("the script runs out");
    assert_eq!(stopped.machine().unwrap().context().notes, ["clean"]);
    assert_eq!(*office.0.lock().unwrap(), ["posted"]);
    for request in &model.requests()[4..] {
        let text = String::from_iter(request.messages.iter().map(Message::text));
        assert!(text.contains("Post.") && !text.contains(TEXT), "{text}");
    }
}

#[test]
fn while_it_is_active_only_the_hosts_events_go_past_it_and_no_refusal_quotes_it() {
    let mut desk = Desk::default().start();
    desk.send(DeskEvent::Keep { text: TEXT.into() }).unwrap();
    desk.send(DeskEvent::Note {
        text: "outer".into(),
    })
    .unwrap_err();
    assert!(desk.context().notes.is_empty());
    let refusal = desk.send(DeskEvent::Check).unwrap_err().to_string();
    assert!(!refusal.contains(TEXT), "{refusal}");
    desk.send(DeskEvent::Stop).unwrap();
}

#[tokio::test]
async fn a_group_that_needs_approval_asks_whatever_its_own_tools_say() {
    let (office, model) = (Office::default(), Scripted::new([Turn::call("wipe", "{}")]));
    let idle = Run::new(Desk::default().start(), office.clone())
        .model(model)
        .await
        .unwrap();
    assert_eq!(idle.requests().len(), 1);
    assert!(office.0.lock().unwrap().is_empty());
}
