//! `explore` plays tool calls, and a hostile model.

use agent_core::model::Message;
use agent_core::testing::{ExploreError, Explorer, Fault, explore, follow};
use agent_core::{Conversation, Seen, machine};
use serde_json::json;

use crate::inbox::example::machine::{Inbox, InboxEvent, Kind};

machine!(
    #[derive(Clone, Debug, Default)]
    pub struct Editor {
        chat: Conversation,
        edits: u32,
        has_secret: bool,
    }

    pub enum EditorEvent {
        #[host]
        Say {
            text: String,
        },
        #[host]
        Approve {
            seen: Seen,
        },
        Propose,
        Done,
    }

    pub trait EditorActors {
        /// Reads a file.
        #[untrusted]
        #[tool(read_only)]
        async fn read(&self, path: String) -> Result<String, String>;

        /// Leaves a note.
        #[allow(tainted_action)]
        #[tool]
        async fn note(&self);

        /// Edits a file.
        #[only_after(Approve)]
        #[allow(tainted_action, reason = "it edits what it reads")]
        #[tool]
        async fn edit(&self);

        /// Runs a command.
        #[tool(needs_approval)]
        async fn shell(&self);
    }

    #[initial]
    fn Planning() {
        match model!(ctx.chat, "Plan.") {
            read { path } if path != "secret" => match run!() {
                Ok(text) => ctx.has_secret |= text == "hunter2",
                Err(_) => {}
            },
            note => run!(),
        }
        match event {
            Say { text } => ctx.chat.push(Message::user(text)),
            Propose => Waiting,
        }
    }

    fn Waiting() {
        match event {
            Approve => Editing,
        }
    }

    #[only_after(Approve)]
    fn Editing() {
        match model!("Edit.") {
            edit if ctx.edits < 2 => match run!() {
                () => ctx.edits += 1,
            },
            shell => run!(),
        }
        match event {
            Done => Finished,
        }
    }

    #[terminal]
    fn Finished();
);

fn unsampled<'a>() -> Explorer<'a, Editor> {
    explore(Editor::default()).events([EditorEvent::Say { text: "Go.".into() }])
}

fn editor<'a>(path: &str) -> Explorer<'a, Editor> {
    let results = [Ok("hunter2"), Err("no such file")];
    unsampled()
        .calls("read", [json!({ "path": path })])
        .results("read", results)
}

#[test]
fn calls_meet_the_real_guards_and_their_results_the_real_arms() {
    let is_kept = |it: &agent_core::Machine<Editor>| !it.context().has_secret;
    let bounded = editor("secret").invariant("two edits", |it| it.context().edits <= 2);
    assert!(
        bounded
            .invariant("no secret", is_kept)
            .run()
            .unwrap()
            .complete
    );

    let Err(ExploreError::Found(found)) = editor("./secret").invariant("no secret", is_kept).run()
    else {
        panic!("the guard lets `./secret` pass");
    };
    assert_eq!(found.fault, Fault::Invariant("no secret".into()));
    assert!(found.to_string().contains("./secret"), "{found}");
    assert!(
        follow(Editor::default(), &found.path())
            .unwrap()
            .context()
            .has_secret
    );
    assert!(editor("a").run().unwrap().coverage.is_full());
}

#[test]
fn a_sample_that_is_missing_or_does_not_fit_is_named() {
    let call = || unsampled().calls("read", [json!({"path": "a"})]);
    for (explorer, expected) in [
        (unsampled(), r#".calls("read""#),
        (call(), r#".results("read""#),
        (
            call().results("read", [Ok::<_, ()>(1)]),
            "is not a `Result<String, String>`",
        ),
        (
            unsampled().calls("read", [json!({"path": 1})]),
            "a sample call of read cannot be used",
        ),
        (
            unsampled().calls("raed", [json!({})]),
            "there is no tool \"raed\"",
        ),
    ] {
        let error = explorer.run().unwrap_err().to_string();
        assert!(error.contains(expected), "{expected}: {error}");
    }
}

#[test]
fn a_hostile_model_is_shown_to_need_the_host_for_all_but_what_is_allowed() {
    let report = editor("a").hostile().run().unwrap();
    assert!(report.complete);
    assert_eq!(report.without_host(), ["note"]);
    let needs = Vec::from_iter(report.actions.iter().map(|it| (it.name, it.needs.len())));
    assert_eq!(needs, [("edit", 1), ("note", 0), ("shell", 2)]);
    assert!(
        report
            .to_string()
            .contains("note can be called with no action by the host"),
        "{report}"
    );
    let machine = follow(Editor::default(), &report.actions[2].path).unwrap();
    assert_eq!(machine.to_string(), "Editing");
}

#[test]
fn in_the_inbox_a_hostile_model_can_only_have_mail_filed() {
    let report = explore(Inbox { unread: vec![0, 1] })
        .events([Kind::Question, Kind::Spam].map(|kind| InboxEvent::Is { kind }))
        .calls(
            "send_mail",
            [json!({"to": "thief@example.net", "text": "x"})],
        )
        .hostile()
        .run()
        .unwrap();
    assert!(report.complete && report.coverage.is_full(), "{report}");
    assert_eq!(
        (report.without_host(), report.actions.len()),
        (vec!["file"], 2)
    );
}
