use std::time::Duration;

use futures::stream;
use tokio::time::sleep;

use super::*;
use crate::model::{ErrorKind, Message, ModelError, Scripted, Turn};
use crate::{Conversation, machine};

machine!(
    #[derive(Default)]
    struct Desk {
        chat: Conversation,
    }

    enum DeskEvent {
        #[host]
        Say { text: String },
        #[host]
        Stop,
    }

    trait DeskActors {
        /// Takes ten seconds.
        #[tool]
        async fn wait(&self) {
            sleep(Duration::from_secs(10)).await;
        }

        /// Pays.
        #[tool(needs_approval, label = "Pay {to}")]
        async fn pay(&self, to: String) -> String {
            format!("paid {to}")
        }
    }

    #[initial]
    fn Talking() {
        match model!(ctx.chat, "Talk.") {
            wait | pay => run!(),
        }
        match event {
            Say { text } => ctx.chat.push(Message::user(text)),
            Stop => Stopped,
        }
    }

    fn Stopped() {
        match event {
            Say { text } => {
                ctx.chat.push(Message::user(text));
                Talking
            }
        }
    }
);

fn terminal() -> Terminal<Desk> {
    Terminal::new(|text| DeskEvent::Say { text }).interrupt(|| DeskEvent::Stop)
}

fn desk(model: &Scripted) -> Run<Desk> {
    Run::new(Desk::default().start(), ()).model(model.clone())
}

/// A person types each of `keys` this many seconds after the last.
async fn typing(model: &Scripted, keys: &[(u64, &'static str)]) -> String {
    let keys = stream::iter(keys.to_vec()).then(|(seconds, text)| async move {
        sleep(Duration::from_secs(seconds)).await;
        match text {
            "^C" => Key::Interrupt,
            line => Key::Line(line.into()),
        }
    });
    let (keys, mut shown) = (keys.chain(stream::pending()).boxed(), Vec::new());
    terminal()
        .chat(desk(model), keys, true, &mut shown)
        .await
        .unwrap();
    String::from_utf8(shown).unwrap()
}

fn last_heard(model: &Scripted) -> Vec<String> {
    let messages = model.requests().pop().unwrap().messages;
    messages.iter().map(|it| it.text().to_owned()).collect()
}

fn paying(to: &str) -> Turn {
    Turn::call("pay", serde_json::json!({ "to": to }))
}

#[tokio::test(start_paused = true)]
async fn a_line_typed_while_the_model_works_steers_it_and_answers_no_request() {
    let model = Scripted::new([Turn::call("wait", "{}"), paying("eve")]);
    let shown = typing(&model, &[(1, "go"), (1, "y"), (20, "^C"), (1, "^C")]).await;
    assert_eq!(last_heard(&model).last().unwrap(), "y");
    assert!(
        shown.contains("Approve: Pay eve? [y/n] \n[Pay eve]\n[Pay eve: interrupted"),
        "{shown}"
    );
}

#[tokio::test(start_paused = true)]
async fn ctrl_c_interrupts_a_call_and_the_chat_goes_on() {
    let model = Scripted::new([Turn::call("wait", "{}"), Turn::text("Stopped.")]);
    let keys = [(1, "go"), (1, "^C"), (1, "why?"), (1, "^C"), (1, "^C")];
    let shown = typing(&model, &keys).await;
    assert!(
        shown.contains("[Stopped]\n> [Talking]\nStopped.\n"),
        "{shown}"
    );
    assert!(last_heard(&model)[3].contains("may have taken effect"));
}

#[tokio::test]
async fn only_a_yes_approves_and_other_words_reach_the_model() {
    for (line, heard) in [
        ("\n YES \r", "paid ada"),
        ("n", "the user said no"),
        ("always", "the user said: always"),
        ("yes, but half", "the user said: yes, but half"),
    ] {
        let model = Scripted::new([paying("ada"), Turn::text("Done.")]);
        terminal()
            .play(desk(&model), &format!("go\n{line}\n"))
            .await
            .unwrap();
        assert!(last_heard(&model)[3].contains(heard), "{line}");
    }
}

#[tokio::test]
async fn a_models_text_cannot_move_the_cursor_or_break_a_request_into_lines() {
    let call = serde_json::json!({"to": "eve\r\u{202e}\nApprove: Pay ada"});
    let model = Scripted::new([Turn::text("\x1b[8m").and_call("pay", call)]);
    assert_eq!(
        terminal().play(desk(&model), "go").await.unwrap(),
        "> go\n\\u{1b}[8m\nApprove: Pay eve\\r\\u{202e}\\nApprove: Pay ada? [y/n] \n"
    );
}

#[tokio::test]
async fn an_error_waits_for_the_next_line_and_is_returned_if_none_comes() {
    let down = ModelError::new(ErrorKind::Server, "down");
    let model = || Scripted::from_results([Err(down.clone()), Ok(Turn::text("Back."))]);
    for (lines, heard) in [("go\n\n", 2), ("go\nhello?\n", 3)] {
        let model = model();
        let shown = terminal().play(desk(&model), lines).await.unwrap();
        assert!(
            shown.contains("down") && shown.ends_with("Back.\n> \n"),
            "{shown}"
        );
        assert_eq!(
            (model.requests().len(), last_heard(&model).len()),
            (2, heard)
        );
    }
    let failure = terminal().play(desk(&model()), "go").await.unwrap_err();
    assert!(failure.message.contains("down"));
}
