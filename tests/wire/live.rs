//! Against a real server: `OPENAI_BASE_URL=... OPENAI_MODEL=... cargo test --test wire -- --ignored`.
//! The Messages API is tried where `ANTHROPIC_BASE_URL` and `ANTHROPIC_MODEL` say.

use agent_core::model::{Message, Model, Request, ToolChoice};
use agent_core::openai::Api;
use agent_core::{Anthropic, Invocation, OpenAi, Tool, ToolLoop};
use futures::StreamExt;

use crate::{answered, ask, question, tools};

async fn talks_and_calls(model: impl Model) {
    for stream in [false, true] {
        let greeting = model
            .turn(Request {
                stream,
                ..Request::new(&[Message::user("Say hello.")])
            })
            .await
            .unwrap();
        assert!(
            !greeting.message.text().is_empty() && greeting.usage.unwrap().output > 0,
            "{greeting:?}"
        );

        let (messages, tools) = ([question()], tools());
        let request = Request {
            tools: &tools[..1],
            tool_choice: ToolChoice::Required,
            stream,
            ..Request::new(&messages)
        };
        let call = model.turn(request).await.unwrap();
        assert_eq!(
            call.message.calls().first().map(|call| &*call.name),
            Some("get_invoice"),
            "{call:?}"
        );

        let heard = ask(&model, &answered(&call), stream).await;
        let answer = heard.turn.unwrap();
        assert_eq!(heard.text, answer.message.text());
        println!("stream {stream}:\n  {greeting:?}\n  {call:?}\n  {answer:?}");
    }
}

#[tokio::test]
#[ignore = "needs a model server in OPENAI_BASE_URL"]
async fn chat_completions_work_on_a_real_server() {
    talks_and_calls(OpenAi::from_env().unwrap().api(Api::ChatCompletions)).await;
}

#[tokio::test]
#[ignore = "needs a model server in OPENAI_BASE_URL"]
async fn the_responses_api_works_on_a_real_server() {
    talks_and_calls(OpenAi::from_env().unwrap().api(Api::Responses)).await;
}

#[tokio::test]
#[ignore = "needs a model server in ANTHROPIC_BASE_URL"]
async fn the_messages_api_runs_a_tool_loop_on_a_real_server() {
    let model = Anthropic::from_env().unwrap().max_output_tokens(200);
    talks_and_calls(&model).await;
    let look_up = async |invoice: serde_json::Value, _| Ok(format!("{invoice} is paid"));
    let tool = tools()[0].parameters().clone();
    let tool = Tool::from_schema("get_invoice", "Looks up an invoice.", tool, look_up).unwrap();
    let agent = ToolLoop::new().tools(tool).max_rounds(3);
    let run = async |call| agent.run(&model, question(), &call).await;

    let mut stream = Invocation::new().stream(run);
    assert!(stream.by_ref().count().await > 3);
    for transcript in [stream.finish().await, run(Invocation::new()).await] {
        let done = transcript.unwrap().completed().unwrap();
        assert!(
            done.calls[0].outcome.is_ok() && !done.text.is_empty(),
            "{done:?}"
        );
        println!("{:?} {:?}: {}", done.calls, done.usage, done.text);
    }
}
