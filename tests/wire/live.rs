//! Against a real server: `OPENAI_BASE_URL=... OPENAI_MODEL=... cargo test --test wire -- --ignored`.

use agent_core::OpenAi;
use agent_core::model::{Message, Model, Request, ToolChoice};
use agent_core::openai::Api;

use crate::{answered, ask, question, tools};

async fn talks_and_calls(api: Api) {
    let model = OpenAi::from_env().unwrap().api(api);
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
        println!("{api:?}, stream {stream}:\n  {greeting:?}\n  {call:?}\n  {answer:?}");
    }
}

#[tokio::test]
#[ignore = "needs a model server in OPENAI_BASE_URL"]
async fn chat_completions_work_on_a_real_server() {
    talks_and_calls(Api::ChatCompletions).await;
}

#[tokio::test]
#[ignore = "needs a model server in OPENAI_BASE_URL"]
async fn the_responses_api_works_on_a_real_server() {
    talks_and_calls(Api::Responses).await;
}
