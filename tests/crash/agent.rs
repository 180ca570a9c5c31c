//! The same for a declared agent, with approvals, steering and compaction.

use std::collections::HashSet;
use std::path::Path;
use std::time::Duration;

use agent_core::invocation::Answer;
use agent_core::model::{Message, Role, Scripted, Turn};
use agent_core::run::History;
use agent_core::{Conversation, Run, machine};
use serde_json::json;

use crate::victim::{RUN, Watched, World};
use crate::{Kill, inspect, live, log};

const TEST: &str = "agent::no_call_that_acts_runs_twice_wherever_the_agent_is_killed";

machine!(
    #[derive(Default)]
    struct Desk {
        chat: Conversation,
    }

    #[host]
    enum DeskEvent {
        Say { text: String },
        Close,
    }

    trait DeskActors {
        /// Reads the order.
        #[tool(read_only)]
        async fn look(&self) -> String;

        /// Gives credit.
        #[tool]
        async fn credit(&self, message: String) -> String;

        /// Pays back.
        #[tool(needs_approval)]
        async fn refund(&self, message: String) -> String;
    }

    #[initial]
    fn Helping() {
        match model!(ctx.chat, "Help.", compact_at = 600, compact_using = Cheap) {
            look | credit | refund => run!(),
        }
        match event {
            Say { text } => ctx.chat.push(Message::user(text)),
            Close => Closed,
        }
    }

    #[terminal]
    fn Closed();
);

impl DeskActors for World {
    async fn look(&self) -> String {
        self.call("look", "-") + &" A long order.".repeat(80)
    }

    async fn credit(&self, message: String) -> String {
        self.call(&format!("credit-{message}"), "-")
    }

    async fn refund(&self, message: String) -> String {
        self.call(&format!("refund-{message}"), "-")
    }
}

/// Answers each of the customer's messages with one round of calls, and then in words.
fn clerk() -> Scripted {
    Scripted::from_fn(|request| {
        let last = request
            .messages
            .iter()
            .rfind(|it| it.role() != Role::System);
        let message = json!({"message": last.unwrap().text()});
        Ok(match last.is_some_and(|it| it.text().starts_with("note")) {
            true => {
                (Turn::call("look", "{}").and_call("credit", &message)).and_call("refund", &message)
            }
            false => Turn::text("Done."),
        })
    })
}

async fn victim(folder: &Path) {
    let (world, store) = (World::new(folder), Watched::open(folder).await);
    let summariser = world.clone();
    let summariser = Scripted::from_fn(move |_| Ok(Turn::text(summariser.call("summary", "-"))));
    let run = Run::new(Desk::default().start(), world.clone()).model(clerk());
    let run = run
        .model_for(DeskModel::Cheap, summariser)
        .durable(store, RUN);
    let handle = run.handle();
    let host = async {
        if handle.read(|it| it.is_finished()).await.unwrap() {
            return;
        }
        // The second message comes while a request waits.
        for (text, approves) in [("note1", false), ("note2", true), ("note3", true)] {
            let say = DeskEvent::Say { text: text.into() };
            handle.send_once(text, say).await.unwrap();
            world.log(format!("acknowledged {text}"));
            handle.idle().await.unwrap();
            while let Some(request) = handle.requests().pop().filter(|_| approves) {
                world.log(format!(
                    "approving <refund-{}>",
                    request.arguments["message"].as_str().unwrap()
                ));
                handle.answer(&request.key, Answer::Approve).await.unwrap();
                handle.idle().await.unwrap();
            }
        }
        handle.send(DeskEvent::Close).await.unwrap();
    };
    let both = async { tokio::join!(run.until_finished(), host) };
    let ended = tokio::time::timeout(Duration::from_secs(60), both).await;
    assert!(ended.unwrap().0.unwrap().is_finished());
}

/// Checks a run that has ended, and gives how many of its calls have an unknown outcome.
async fn check(folder: &Path) -> usize {
    let (store, _copy) = inspect(folder).await;
    let history = History::<Desk>::read(&store, RUN).await.unwrap();
    let machine = history.verify().unwrap();
    let messages = Vec::from_iter(machine.context().chat.messages());
    let texts = |role| {
        Vec::from_iter(
            messages
                .iter()
                .filter(|it| it.role() == role)
                .map(|it| it.text()),
        )
    };
    assert_eq!(texts(Role::User), ["note1", "note2", "note3"]);
    let results = texts(Role::Tool);
    let calls = messages.iter().flat_map(|it| it.calls());
    assert_eq!(calls.count(), results.len());

    let (lines, mut acted) = (log(folder), HashSet::new());
    for (at, line) in lines.iter().enumerate() {
        let label = line.split(' ').nth(1).unwrap();
        if line.starts_with("call <credit") || line.starts_with("call <refund") {
            assert!(acted.insert(label), "{label} ran twice");
        }
        let is_approved = lines[..at].contains(&format!("approving {label}"));
        assert!(
            is_approved || !line.starts_with("call <refund"),
            "{label} ran unapproved"
        );
    }
    let unknown = results
        .iter()
        .filter(|it| it.contains("unknown_outcome"))
        .count();
    let untold = acted.iter().filter(|it| !results.contains(it)).count();
    assert!(untold <= unknown, "the model was not told of a call");
    assert!(
        lines.iter().any(|it| it.contains("<summary>")),
        "nothing was compacted"
    );
    unknown
}

#[tokio::test]
async fn no_call_that_acts_runs_twice_wherever_the_agent_is_killed() {
    if let Some(folder) = std::env::var_os("VICTIM_FOLDER") {
        return victim(Path::new(&folder)).await;
    }
    let undisturbed = tempfile::tempdir().unwrap();
    let points = live(TEST, undisturbed.path(), Kill::Never).unwrap();
    assert_eq!(check(undisturbed.path()).await, 0);

    let (mut random, mut kills, mut unknown) = (fastrand::Rng::with_seed(9), 0, 0);
    for first in 1..=points {
        let (folder, mut kill) = (tempfile::tempdir().unwrap(), Kill::At(first));
        while live(TEST, folder.path(), kill).is_none() {
            (kills, kill) = (kills + 1, Kill::Past(random.usize(1..=points)));
        }
        unknown += check(folder.path()).await;
    }
    println!("{kills} kills in {points} runs; {unknown} calls had an unknown outcome");
    assert!(unknown > 0, "no kill landed in a call");
}
