//! Replies that must fit a type.

use agent_core::model::{ErrorKind, ModelError, Scripted, Turn};
use agent_core::tool_loop::Cause;
use agent_core::{Invocation, ToolLoop, generate};

use crate::fixtures::*;

#[derive(Debug, PartialEq, serde::Deserialize, schemars::JsonSchema)]
struct Review {
    stars: u8,
}

#[tokio::test]
async fn a_reply_that_does_not_fit_is_asked_for_again_with_the_error() {
    let model = script([
        Turn::text(r#"{"stars": 300}"#),
        Turn::text("```json\r\n{\"stars\": 4.0}\r\n```\n"),
    ]);
    assert_eq!(
        generate::typed(&model, "Rate it.", &Invocation::new()).await,
        Ok(Review { stars: 4 })
    );
    let second = &model.requests()[1];
    assert!(
        second
            .messages
            .last()
            .unwrap()
            .text()
            .contains("at `stars`")
    );
    assert!(
        second.messages[0].text().contains("stars")
            && second.output.is_some()
            && second.tools.is_empty()
    );
}

#[tokio::test]
async fn the_error_lists_every_attempt() {
    let mut refused = ModelError::new(ErrorKind::BadRequest, "bad JSON");
    refused.code = Some("json_validate_failed".into());
    let model = Scripted::from_results([
        Ok(Turn::text(" ")),
        Err(refused),
        Ok(Turn::call("what", "{}")),
    ]);
    let error = generate::typed::<Option<Review>>(&model, "Rate it.", &Invocation::new())
        .await
        .unwrap_err();
    let codes: Vec<_> = error
        .transcript
        .attempts
        .iter()
        .map(|attempt| &attempt.problem.code)
        .collect();
    assert_eq!(error.cause, Cause::Rejected);
    assert_eq!(codes, ["invalid_output", "malformed", "unknown_tool"]);
    assert!(error.to_string().contains("attempt 2: malformed: bad JSON"));
    assert_valid(&error.transcript.messages);
}

#[tokio::test]
async fn a_list_is_taken_with_or_without_its_wrapper() {
    for reply in [r#"{"value": [1, 2]}"#, "[1, 2]"] {
        assert_eq!(
            generate::typed(&script([Turn::text(reply)]), "List.", &Invocation::new()).await,
            Ok(vec![1, 2])
        );
    }
}

#[tokio::test]
async fn a_loop_with_tools_ends_in_a_type() {
    let answer = r#"{"stars": 5}"#;
    let model = script([
        say("a").and_call("final_answer", r#"{"stars": 1}"#),
        Turn::text("Five."),
        Turn::call("final_answer", answer),
    ]);
    let tool_loop = ToolLoop::new().tools(echo(Log::default())).strict();
    let (review, transcript) = tool_loop
        .run_typed::<Review>(&model, "Rate it.", &Invocation::new())
        .await
        .unwrap();
    assert_eq!(
        (review.stars, codes(&transcript), transcript.attempts.len()),
        (5, vec!["ok", "several_calls"], 1)
    );
    assert_valid(&transcript.messages);
    let first = &model.requests()[0];
    assert!(
        first.output.is_none()
            && first.tools.len() == 2
            && first.tools.iter().all(|tool| tool.is_strict())
    );
}

#[tokio::test]
async fn a_reply_is_never_read_as_another_value_than_it_says() {
    async fn read<T: serde::de::DeserializeOwned + schemars::JsonSchema + Send>(
        text: &str,
    ) -> Option<T> {
        let model = Scripted::new([Turn::text(text)]);
        generate::typed(&model, "Go.", &Invocation::new())
            .await
            .ok()
    }
    assert_eq!(
        read(r#"{"stars": 4}"#).await,
        Some(Some(Review { stars: 4 }))
    );
    assert_eq!(
        read(r#"{"value": {"stars": 4}}"#).await,
        Some(Some(Review { stars: 4 }))
    );
    assert_eq!(read("null").await, Some(None::<Review>));
    assert_eq!(read("[[]]").await, Some(vec![Vec::<u8>::new()]));
    assert_eq!(read::<Review>("[4]").await, None);
}
