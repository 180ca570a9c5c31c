//! Turns, calls, results and the history.

use std::time::Duration;

use agent_core::model::{ErrorKind, Image, Message, ModelError, Role, Scripted, Turn};
use agent_core::schema::ToolDefinition;
use agent_core::tool::ToolSet;
use agent_core::tool_loop::{Cause, StopReason};
use agent_core::{Failure, Invocation, Tool, ToolLoop, generate};
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::fixtures::*;

fn tool_names(model: &Scripted) -> Vec<Vec<String>> {
    let names =
        |tools: &[ToolDefinition]| tools.iter().map(|tool| tool.name().to_owned()).collect();
    model
        .requests()
        .iter()
        .map(|request| names(&request.tools))
        .collect()
}

#[tokio::test]
async fn results_are_folded_back_and_everything_is_returned() {
    let model = Scripted::new([
        Turn::text("Looking.")
            .and_call("echo", r#"{"text": "hi"}"#)
            .with_usage(10, 2),
        Turn::text("It said hi.").with_usage(20, 3),
    ]);
    let transcript = run(
        &ToolLoop::new()
            .system("Be brief.")
            .tools(echo(Log::default())),
        &model,
    )
    .await;

    assert_eq!(
        (&*transcript.text, &*transcript.all_text),
        ("It said hi.", "Looking.\nIt said hi.")
    );
    assert_eq!(
        (
            transcript.turns,
            transcript.usage.input,
            transcript.usage.output
        ),
        (2, 30, 5)
    );
    assert_eq!(transcript.stop, StopReason::Completed);
    assert_eq!(
        (&*transcript.calls[0].label, &transcript.calls[0].outcome),
        ("echo", &Ok(json!("hi")))
    );
    let sent = &model.requests()[1].messages;
    assert_eq!(
        sent.iter().map(Message::role).collect::<Vec<_>>(),
        [Role::System, Role::User, Role::Assistant, Role::Tool]
    );
    assert_eq!(
        sent[1..],
        transcript.messages[..3],
        "the system message is not part of the history"
    );
}

#[tokio::test]
async fn every_kind_of_failure_is_a_value_that_the_model_reads() {
    let log = Log::default();
    let tools = [
        echo(log.clone()),
        Tool::new("missing", "", async |(), _| {
            Err::<(), _>(Failure::new("not_found", "gone").with_status(404))
        }),
        Tool::new("broken", "", async |(), _| -> Result<(), Failure> {
            panic!("oh no")
        }),
        Tool::new("nan", "", async |(), _| Ok(f64::NAN)),
    ];
    let deep = format!("{}{}", "[".repeat(100_000), "]".repeat(100_000));
    let turn = Turn::call("missing", "")
        .and_call("broken", "{}")
        .and_call("nan", "{}")
        .and_call("nope", "{}")
        .and_call("echo", r#"{"text": 5}"#)
        .and_call("echo", r#"{"text": "#)
        .and_call("echo", r#"["positional"]"#)
        .and_call("echo", deep);
    let transcript = run(&ToolLoop::new().tools(tools), &script([turn])).await;

    assert_eq!(
        codes(&transcript)[..4],
        ["not_found", "panic", "invalid_result", "unknown_tool"]
    );
    assert_eq!(codes(&transcript)[4..], ["invalid_arguments"; 4]);
    let answers = answers(&transcript.messages);
    assert_eq!(
        answers[0],
        r#"{"error":{"code":"not_found","message":"gone","status":404}}"#
    );
    assert!(
        answers[1].contains("oh no")
            && answers[3].contains("echo, missing")
            && answers[4].contains("`text`")
    );
    assert_eq!(
        (transcript.stop, log.entries().len()),
        (StopReason::Completed, 0)
    );
}

#[tokio::test]
async fn a_tool_known_only_at_run_time_runs_only_on_arguments_that_fit_its_schema() {
    let schema = json!({"type": "object", "properties": {"n": {"type": "integer", "maximum": 9}}, "required": ["n"]});
    let work = async |arguments: Value, _| Ok(arguments["n"].clone());
    let tool = Tool::from_schema("first", "Takes n.", schema, work).unwrap();
    let misfits = [r#"{"n": 10}"#, r#"{"n": "70"}"#, "{}", "[7]"].map(|it| Turn::call("first", it));
    let turns = misfits
        .clone()
        .into_iter()
        .chain([Turn::call("first", r#"{"n": 7}"#)]);
    let transcript = run(&ToolLoop::new().tools(tool.clone()), &script(turns)).await;
    assert_eq!(codes(&transcript)[..4], ["invalid_arguments"; 4]);
    let answers = answers(&transcript.messages);
    assert!(
        answers[0].contains("/n") && answers[4] == "7",
        "{answers:?}"
    );

    let asking = ToolLoop::new().tools(tool.needs_approval());
    assert_eq!(
        run(&asking, &script(misfits)).await.stop,
        StopReason::Completed
    );
    for field in [json!({"type": "numeral"}), json!({"$ref": "other.json"})] {
        let made = Tool::from_schema("bad", "", json!({"properties": {"n": field}}), work);
        assert!(
            made.unwrap_err()
                .to_string()
                .contains("not a valid JSON Schema")
        );
    }
}

#[tokio::test(start_paused = true)]
async fn calls_run_in_order_unless_their_tools_say_otherwise() {
    let turn = Turn::call("wait", r#"{"seconds": 3}"#)
        .and_call("wait", r#"{"seconds": 1}"#)
        .and_call("echo", r#"{"text": "x"}"#)
        .and_call("wait", r#"{"seconds": 2}"#);
    for (parallel, seconds, order) in [
        (
            false,
            6,
            [
                "begin 3", "end 3", "begin 1", "end 1", "echo x", "begin 2", "end 2",
            ],
        ),
        (
            true,
            5,
            [
                "begin 3", "begin 1", "end 1", "end 3", "echo x", "begin 2", "end 2",
            ],
        ),
    ] {
        let (log, began) = (Log::default(), Instant::now());
        let wait = if parallel {
            wait(log.clone()).parallel()
        } else {
            wait(log.clone())
        };
        let transcript = run(
            &ToolLoop::new().tools([wait, echo(log.clone())]),
            &script([turn.clone()]),
        )
        .await;
        assert_eq!(log.entries(), order);
        assert_eq!(began.elapsed(), Duration::from_secs(seconds));
        assert_eq!(answers(&transcript.messages), ["3", "1", "x", "2"]);
    }
}

#[tokio::test]
async fn an_oversized_result_is_cut_between_characters_and_the_model_is_told() {
    let text = "é".repeat(50);
    let transcript = run(
        &ToolLoop::new()
            .tools(echo(Log::default()))
            .max_result_bytes(11),
        &script([say(&text)]),
    )
    .await;
    assert_eq!(
        answers(&transcript.messages)[0],
        "ééé\n[Cut: 90 of 100 bytes are left out here. Ask for less to see them.]\néé"
    );
    assert_eq!(transcript.calls[0].outcome, Ok(json!(text)));
}

#[tokio::test]
async fn a_tool_renders_its_results_and_a_panicking_hook_ends_nothing() {
    let tool = echo(Log::default())
        .render(|text: String| format!("<{}>", &text[..2]))
        .label(|arguments: Value| arguments["text"].as_str().unwrap()[..2].to_owned());
    let transcript = run(
        &ToolLoop::new().tools(tool),
        &script([say("abc"), say("a")]),
    )
    .await;
    assert_eq!(answers(&transcript.messages), ["<ab>", "a"]);
    assert_eq!(
        [&transcript.calls[0].label, &transcript.calls[1].label],
        ["ab", "echo"]
    );
}

#[tokio::test]
async fn a_history_that_the_host_trims_anywhere_stays_valid() {
    for keep in 1..6 {
        let turns = (0..4).map(|n| say(&n.to_string()).and_call("echo", r#"{"text": "again"}"#));
        let model = Scripted::new(turns.chain([Turn::text("done")]));
        let tool_loop = ToolLoop::new()
            .system("Stay.")
            .tools(echo(Log::default()))
            .before_turn(move |turn| {
                turn.messages
                    .drain(..turn.messages.len().saturating_sub(keep));
            });
        assert_eq!(run(&tool_loop, &model).await.calls.len(), 8);
        for request in model.requests() {
            assert_valid(&request.messages);
            assert!(request.messages.len() <= keep + 1 && request.messages[0].text() == "Stay.");
        }
    }
}

#[tokio::test]
async fn earlier_messages_with_an_unanswered_call_are_mended() {
    let model = Scripted::new([Turn::text("ok")]);
    let earlier = [
        Message::tool("stray", "?"),
        Message::user("Go."),
        say("x").message,
        Message::user("Well?"),
    ];
    generate::text(&model, earlier, &Invocation::new())
        .await
        .unwrap();
    assert_valid(&model.requests()[0].messages);
    assert_eq!(model.requests()[0].messages.len(), 4);
}

#[tokio::test]
async fn a_tool_that_the_host_takes_away_does_not_run() {
    let (log, model) = (Log::default(), script([say("a"), say("b")]));
    let tool_loop = ToolLoop::new()
        .tools(echo(log.clone()))
        .before_turn(|turn| turn.tools.retain(|_| turn.number != 2));
    assert_eq!(
        codes(&run(&tool_loop, &model).await),
        ["ok", "unknown_tool"]
    );
    assert_eq!(tool_names(&model), [vec!["echo"], vec![], vec!["echo"]]);
    assert_eq!(log.entries(), ["echo a"]);
}

#[tokio::test]
async fn a_changed_tool_set_holds_from_the_next_turn() {
    let set = ToolSet::default();
    let changed = set.clone();
    set.replace([Tool::new("unlock", "", move |(), _| {
        changed.replace([echo(Log::default())]);
        async { Ok(()) }
    })]);
    let model = script([Turn::call("unlock", "{}"), say("in")]);
    assert_eq!(
        codes(&run(&ToolLoop::new().tools(set), &model).await),
        ["ok", "ok"]
    );
    assert_eq!(tool_names(&model), [["unlock"], ["echo"], ["echo"]]);
}

#[tokio::test]
async fn tools_that_no_server_would_take_fail_before_any_request() {
    let map = Tool::new(
        "tally",
        "",
        async |_: std::collections::HashMap<String, u8>, _| Ok(()),
    );
    for (tool_loop, words) in [
        (
            ToolLoop::new().tools([echo(Log::default()), echo(Log::default())]),
            "two tools are named `echo`",
        ),
        (
            ToolLoop::new().tools(Tool::new("a b", "", async |(), _| Ok(()))),
            "a b",
        ),
        (
            ToolLoop::new().tools(map).strict(),
            "strict mode cannot express a map",
        ),
    ] {
        let model = script([]);
        let error = tool_loop
            .run(&model, "Go.", &Invocation::new())
            .await
            .unwrap_err();
        assert!(
            matches!(&error.cause, Cause::Setup(problem) if problem.contains(words)),
            "{error}"
        );
        assert!(model.requests().is_empty());
    }
}

#[tokio::test]
async fn a_model_error_keeps_the_work_so_far_and_the_loop_can_go_on_from_it() {
    let mut outage = ModelError::new(ErrorKind::RateLimit, "slow down");
    outage.status = Some(429);
    let (log, model) = (
        Log::default(),
        Scripted::from_results([Ok(say("a")), Err(outage), Ok(Turn::text("done"))]),
    );
    let tool_loop = ToolLoop::new().tools(echo(log.clone()));

    let error = tool_loop
        .run(&model, "Go.", &Invocation::new())
        .await
        .unwrap_err();
    assert_eq!(
        (codes(&error.transcript), &error.transcript.stop),
        (vec!["ok"], &StopReason::Failed)
    );
    let failure = Failure::from(error.clone());
    assert_eq!((&*failure.code, failure.status), ("rate_limit", Some(429)));

    let transcript = tool_loop
        .run(&model, *error.transcript, &Invocation::new())
        .await
        .unwrap();
    assert_eq!(
        (&*transcript.text, transcript.turns, log.entries().len()),
        ("done", 2, 1)
    );
}

#[tokio::test]
async fn each_call_has_its_own_key_whatever_id_the_model_gave_it() {
    let key = Tool::new("key", "", async |(), call| Ok(call.key().to_owned()));
    let model = script([Turn::call("key", "{}").and_call("key", "{}")]);
    let (tool_loop, call) = (ToolLoop::new().tools(key), Invocation::keyed("k"));
    let first = tool_loop.run(&model, "Go.", &call).await.unwrap();
    let second = tool_loop.run(&model, "Go.", &call).await.unwrap();
    assert_eq!(answers(&first.messages), ["k/loop/1.0", "k/loop/1.1"]);
    assert_eq!(answers(&second.messages), ["k/loop#2/1.0", "k/loop#2/1.1"]);
}

#[tokio::test]
async fn images_reach_the_model() {
    let (model, image) = (script([]), Image::from_bytes("image/png", b"png"));
    generate::text(
        &model,
        Message::user("What is it?").with_image(image.clone()),
        &Invocation::new(),
    )
    .await
    .unwrap();
    assert_eq!(model.requests()[0].messages[0].images(), [image]);
}

#[tokio::test]
async fn a_loop_can_be_spawned() {
    let task = tokio::spawn(async {
        run(
            &ToolLoop::new().tools(echo(Log::default())),
            &script([say("a")]),
        )
        .await
    });
    assert_eq!(task.await.unwrap().text, "done");
}
