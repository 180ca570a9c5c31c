//! `decision-tools-format-1.db` holds runs that the first release left in a decision with the tools
//! `refund`, `pay` (which needs approval) and `ship`.

use agent_core::invocation::Answer;
use agent_core::model::{Message, Scripted, Turn};
use agent_core::run::{Error, History, Service};
use agent_core::sqlite::SqliteStore;
use agent_core::{Failure, Invocation, Run, Tool, ToolLoop, machine};
use tempfile::TempDir;

use crate::puppet::outline;

const REFUNDED: [&str; 2] = ["assistant: <refund>", "tool: refunded"];
const THREE: &str = "assistant: <refund><pay><ship>";

/// Each run, and what it had done after the customer spoke.
#[rustfmt::skip]
const CASES: [(&str, &[&str]); 5] = [
    ("thinking", &[REFUNDED[0], REFUNDED[1], REFUNDED[0], REFUNDED[1]]),
    ("asking", &[THREE, REFUNDED[1], "tool: interrupted", "tool: interrupted"]),
    ("approved", &[THREE, REFUNDED[1], "tool: unknown_outcome", "tool: interrupted"]),
    ("in_flight", &[REFUNDED[0], REFUNDED[1], "assistant: <ship>", "tool: unknown_outcome"]),
    ("large", &REFUNDED),
];

async fn open() -> (TempDir, SqliteStore) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("runs.db");
    std::fs::write(&path, include_bytes!("decision-tools-format-1.db")).unwrap();
    (folder, SqliteStore::open(path).await.unwrap())
}

/// What the model was last sent after the customer's message, less a reply that was rejected.
fn heard(model: &Scripted) -> Vec<String> {
    let mut lines = outline(&model.requests().pop().unwrap().messages);
    lines.retain(|it| {
        !it.starts_with("system") && !it.contains("nonsense") && it != "tool: unknown_tool"
    });
    lines.split_off(1)
}

fn closing() -> Scripted {
    Scripted::new([Turn::call("send_event_Close", "{}")])
}

mod deciding {
    use agent_core::model::Message;
    use agent_core::{Prompt, Run, ToolLoop, machine};

    machine!(
        #[derive(Default)]
        pub struct Desk {
            messages: Vec<Message>,
        }

        pub enum DeskEvent {
            #[host]
            Check,
            Close,
        }

        pub trait DeskActors {
            async fn check(&self) {}
        }

        #[initial]
        fn Helping() {
            match event {
                Check => Checking,
                Close => Closed,
            }
        }

        fn Checking() {
            match check().await {
                () => Helping,
            }
        }

        #[terminal]
        fn Closed();
    );

    pub fn run(model: &super::Scripted, settings: ToolLoop) -> Run<Desk> {
        Run::new(Desk::default().start(), ()).decide(model.clone(), move |desk| {
            Some(Prompt::with_loop(
                settings.clone(),
                desk.context().messages.clone(),
            ))
        })
    }
}

mod declared {
    use agent_core::model::Message;
    use agent_core::{Conversation, Run, machine};

    machine!(
        #[derive(Default)]
        pub struct Desk {
            pub messages: Conversation,
        }

        pub enum DeskEvent {
            #[host]
            Say {
                text: String,
            },
            #[host]
            Check,
            Close,
        }

        pub trait DeskActors {
            async fn check(&self) {}

            /// Any call is a repeat.
            #[tool]
            async fn refund(&self) {
                unreachable!()
            }
        }

        #[initial]
        fn Helping() {
            match model!(ctx.messages, "Help.") {
                refund => run!(),
            }
            match event {
                Say { text } => ctx.messages.push(Message::user(text)),
                Check => Checking,
                Close => Closed,
            }
        }

        fn Checking() {
            match check().await {
                () => Helping,
            }
        }

        #[terminal]
        fn Closed();
    );

    pub fn run(model: &super::Scripted) -> Run<Desk> {
        Run::new(Desk::default().start(), ()).model(model.clone())
    }
}

#[tokio::test]
async fn a_decision_reads_its_old_calls_even_after_a_deploy_that_still_had_tools_and_an_outage() {
    let (_folder, store) = open().await;
    for (id, done) in CASES {
        let tool = Tool::new("refund", "", async |(), _| Ok(()));
        for settings in [ToolLoop::new().tools(tool), ToolLoop::new()] {
            let run = deciding::run(&Scripted::new([]), settings);
            let stopped = run.durable(store.clone(), id).await.unwrap_err();
            assert!(matches!(stopped.error(), Error::Decision(_)), "{stopped}");
        }
        let model = closing();
        let run = deciding::run(&model, ToolLoop::new().max_rounds(0));
        assert!(run.durable(store.clone(), id).await.unwrap().is_finished());
        assert_eq!(heard(&model), done, "{id}");
        let history = History::<deciding::Desk>::read(&store, id).await.unwrap();
        history.verify().unwrap();
    }
}

#[tokio::test]
async fn a_model_that_takes_a_decisions_place_has_its_calls_once() {
    let (_folder, store) = open().await;
    for (id, done) in CASES {
        let outage = declared::run(&Scripted::new([])).durable(store.clone(), id);
        outage.await.unwrap_err();
        let model = closing();
        let ended = declared::run(&model).durable(store.clone(), id).await;
        assert!(ended.unwrap().is_finished());
        assert_eq!(heard(&model), done, "{id}");
        let history = History::<declared::Desk>::read(&store, id).await.unwrap();
        history.verify().unwrap();
    }
}

#[tokio::test]
async fn a_message_that_wakes_the_run_lands_after_the_old_calls_and_the_old_request_is_void() {
    let ((_folder, store), model) = (open().await, Scripted::new([Turn::text("Welcome.")]));
    let talker = model.clone();
    let service = Service::new(store, move |_, desk| {
        Run::new(desk, ()).model(talker.clone())
    });
    let chat = service.get("answered").await.unwrap();
    chat.idle().await.unwrap();
    assert!(model.requests().is_empty(), "the decision had answered");
    let text = "Thanks".into();
    chat.send(declared::DeskEvent::Say { text }).await.unwrap();
    chat.idle().await.unwrap();
    let earlier = [REFUNDED[0], REFUNDED[1], "assistant: done.", "user: thanks"];
    assert_eq!(heard(&model), earlier);

    let chat = service.get("asking").await.unwrap();
    let key = "asking@18f7034d23328a11/decision/0/decide/1.1.ask/pay";
    let late = chat.answer(key, Answer::Approve).await;
    assert!(matches!(late, Err(Error::UnknownRequest(_))), "{late:?}");
    let last = chat.read(|it: &agent_core::Machine<declared::Desk>| {
        it.context()
            .messages
            .messages()
            .nth(3)
            .map(Message::text)
            .map(str::to_owned)
    });
    assert!(last.await.unwrap().unwrap().contains("was not run"));
}

machine!(
    struct Office;

    trait OfficeActors {
        async fn delegate(&self, call: &Invocation) -> Result<(), Failure>;
    }

    #[initial]
    fn Delegating() {
        match delegate().await {
            _ => Done,
        }
    }

    #[terminal]
    fn Done();
);

impl OfficeActors for (Scripted, bool) {
    async fn delegate(&self, call: &Invocation) -> Result<(), Failure> {
        match self {
            (model, true) => drop(declared::run(model).within(call).await?),
            (model, false) => drop(deciding::run(model, ToolLoop::new()).within(call).await?),
        }
        Ok(())
    }
}

#[tokio::test]
async fn a_child_machine_has_its_old_calls_too() {
    for is_declared in [false, true] {
        let ((_folder, store), model) = (open().await, closing());
        let run = Run::new(Office.start(), (model.clone(), is_declared));
        assert!(run.durable(store, "child").await.unwrap().is_finished());
        let done = ["assistant: <refund><pay>", REFUNDED[1], "tool: interrupted"];
        assert_eq!(heard(&model), done);
    }
}
