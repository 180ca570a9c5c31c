//! Recording a model, and replaying it.

use std::path::PathBuf;
use std::time::Duration;

use agent_core::model::{
    ErrorKind, Message, Model, ModelError, Prices, Request, Scripted, ToolChoice, Turn,
};
use agent_core::testing::{Playback, Recorder, RecordingError};
use tempfile::TempDir;

async fn ask(model: &impl Model, text: &str) -> Result<Turn, ModelError> {
    model
        .turn(Request::new(&[
            Message::system("Be brief."),
            Message::user(text),
        ]))
        .await
}

fn save(recorder: &Recorder) -> (TempDir, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("recordings/turns.json");
    recorder.save(&file).unwrap();
    (folder, file)
}

async fn replay_of(questions: &[&str]) -> Playback {
    let recorder = Recorder::new(Scripted::from_fn(|_| Ok(Turn::text("yes"))));
    for question in questions {
        ask(&recorder, question).await.unwrap();
    }
    Playback::open(&save(&recorder).1).unwrap()
}

#[tokio::test]
async fn replies_errors_and_prices_come_back_whatever_the_order() {
    let prices = Prices::per_million(1.0, 2.0);
    let script = Scripted::from_results([
        Err(ModelError::new(ErrorKind::Server, "overloaded")),
        Ok(Turn::call("look_up", r#"{"id": "</script>"}"#).with_usage(7, 3)),
        Ok(Turn::text("承認")),
    ]);
    let recorder = Recorder::new(script.with_prices(prices));
    let recorded = [
        ask(&recorder, "a").await,
        ask(&recorder, "a").await,
        ask(&recorder, "b").await,
    ];
    let replay = Playback::open(&save(&recorder).1).unwrap();
    assert_eq!(ask(&replay, "b").await, recorded[2]);
    assert!(matches!(replay.finish(), Err(RecordingError::Unused(2))));
    assert_eq!(ask(&replay, "a").await, recorded[0]);
    assert_eq!(ask(&replay, "a").await, recorded[1]);
    assert_eq!(replay.prices(), Some(prices));
    replay.finish().unwrap();
}

#[tokio::test]
async fn a_changed_request_names_the_change_and_cannot_be_swallowed() {
    let long = "word ".repeat(500);
    let replay = replay_of(&[&format!("{long}old"), "next"]).await;
    let error = ask(&replay, &format!("{long}new"))
        .await
        .unwrap_err()
        .message;
    assert!(error.contains("request.messages[1].text was …"), "{error}");
    assert!(
        error.contains("word old") && error.contains("word new") && error.len() < 400,
        "{error}"
    );
    assert_eq!(ask(&replay, "next").await.unwrap_err().message, error);
    assert_eq!(replay.finish().unwrap_err().to_string(), error);
}

#[tokio::test]
async fn changed_settings_and_extra_requests_fail() {
    let messages = [Message::system("Be brief."), Message::user("a")];
    let request = Request {
        tool_choice: ToolChoice::None,
        ..Request::new(&messages)
    };
    let error = replay_of(&["a"])
        .await
        .turn(request)
        .await
        .unwrap_err()
        .message;
    assert!(
        error.contains(r#"request.tool_choice was "auto" and is now "none""#),
        "{error}"
    );

    let replay = replay_of(&["a"]).await;
    ask(&replay, "a").await.unwrap();
    assert!(
        ask(&replay, "a")
            .await
            .unwrap_err()
            .message
            .contains("it has only 1")
    );
}

#[tokio::test]
async fn a_file_holds_each_message_of_a_conversation_once() {
    let recorder = Recorder::new(Scripted::from_fn(|_| Ok(Turn::text("go on"))));
    let messages: Vec<_> = (0..50)
        .map(|it| Message::user(format!("question {it}")))
        .collect();
    for end in 1..=messages.len() {
        recorder.turn(Request::new(&messages[..end])).await.unwrap();
    }
    let (_folder, file) = save(&recorder);
    assert_eq!(
        std::fs::read_to_string(&file)
            .unwrap()
            .matches("question")
            .count(),
        50
    );
    Playback::open(&file)
        .unwrap()
        .turn(Request::new(&messages))
        .await
        .unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_turn_that_was_cancelled_waits_to_be_cancelled_again() {
    struct Silent;
    impl Model for Silent {
        async fn turn(&self, _: Request<'_>) -> Result<Turn, ModelError> {
            std::future::pending().await
        }
    }
    let (recorder, second) = (Recorder::new(Silent), Duration::from_secs(1));
    tokio::time::timeout(second, ask(&recorder, "a"))
        .await
        .unwrap_err();
    let (_folder, file) = save(&recorder);

    let replay = Playback::open(&file).unwrap();
    tokio::time::timeout(second, ask(&replay, "a"))
        .await
        .unwrap_err();
    replay.finish().unwrap();
    let error = ask(&Playback::open(&file).unwrap(), "a").await.unwrap_err();
    assert!(error.message.contains("was cancelled in the recording"));
}

#[test]
fn a_file_that_is_no_recording_is_refused_with_the_cause() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("turns.json");
    assert!(
        Playback::open(&file)
            .unwrap_err()
            .to_string()
            .contains("turns.json")
    );
    let turns =
        |turns| format!(r#"{{"format": 1, "model": "m", "provider": "p", "turns": {turns}}}"#);
    for (text, cause) in [
        (String::new(), "EOF"),
        (r#"{"format": 2}"#.to_owned(), "its format is 2"),
        (turns("[{}]"), "turns[0]"),
        (turns(r#"[{"kept": 3, "messages": []}]"#), "not there"),
    ] {
        std::fs::write(&file, text).unwrap();
        let error = Playback::open(&file).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}
