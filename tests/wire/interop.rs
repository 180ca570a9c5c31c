//! async-openai's configuration and types.

use agent_core::OpenAi;
use agent_core::model::{Image, Message, ToolCall};
use agent_core::openai::chat_messages;
use agent_core::schema::ToolDefinition;
use async_openai::config::{AzureConfig, OpenAIConfig};
use async_openai::types::chat::{
    ChatCompletionRequestMessage, ChatCompletionResponseMessage, ChatCompletionTools,
};
use async_openai::types::responses;
use serde_json::json;

use crate::server::{Reply, Server};
use crate::{ask, question, tools};

fn config(server: &Server, key: &str) -> OpenAIConfig {
    OpenAIConfig::new()
        .with_api_base(server.url())
        .with_api_key(key)
        .with_org_id("org-1")
}

#[tokio::test]
async fn a_config_gives_the_address_the_query_and_the_headers() {
    let server = Server::replying([Reply::text("Paid.")]).await;
    let azure = AzureConfig::new()
        .with_api_base(server.url().trim_end_matches("v1"))
        .with_deployment_id("mine")
        .with_api_version("2024-10-21")
        .with_api_key("azure-key");
    for model in [
        OpenAi::from_config(azure, "mine"),
        OpenAi::from_config(config(&server, "key"), "mock"),
    ] {
        assert_eq!(ask(&model, &[question()], true).await.text, "Paid.");
    }
    let sent = server.requests();
    assert_eq!(
        sent[0].target,
        "/openai/deployments/mine/chat/completions?api-version=2024-10-21"
    );
    assert_eq!(sent[0].header("api-key"), Some("azure-key"));
    let headers = ["authorization", "openai-organization"].map(|name| sent[1].header(name));
    assert_eq!(headers, [Some("Bearer key"), Some("org-1")]);
}

#[tokio::test]
async fn a_configs_key_stays_out_of_errors_and_away_from_other_servers() {
    let server = Server::replying([Reply::error(401, "sk-hidden-key is wrong")]).await;
    let model = OpenAi::from_config(config(&server, "sk-hidden-key"), "mock");
    let error = ask(&model, &[question()], true).await.turn.unwrap_err();
    assert_eq!(error.message, "[redacted] is wrong");

    let other = Server::replying([Reply::text("Paid.")]).await;
    ask(&model.base_url(other.url()), &[question()], true).await;
    assert_eq!(other.requests()[0].header("authorization"), None);

    let pasted = OpenAi::from_config(config(&server, "sk-hidden-key\n"), "mock");
    let error = ask(&pasted, &[question()], true).await.turn.unwrap_err();
    assert!(error.message.contains("line break"), "{error}");
}

#[test]
fn tools_convert_there_and_back() {
    for tool in tools().into_iter().chain([tools()[0].strict().unwrap()]) {
        let theirs = ChatCompletionTools::from(tool.clone());
        assert_eq!(json!(theirs), json!(tool));
        assert_eq!(ToolDefinition::try_from(theirs).unwrap(), tool);
        assert_eq!(
            ToolDefinition::try_from(responses::Tool::from(tool.clone())).unwrap(),
            tool
        );
    }
}

#[test]
fn messages_convert_there_and_back() {
    let (call, image) = (
        ToolCall::new("list_invoices", "{}"),
        Image::from_bytes("image/png", b"png"),
    );
    let messages = [
        Message::system("Be brief."),
        question().with_image(image.clone()),
        Message::assistant("").with_calls([call.clone()]),
        Message::tool(&call.id, "none"),
        Message::assistant("No."),
    ];
    let theirs = chat_messages(&messages).unwrap();
    for (theirs, ours) in theirs.into_iter().zip(messages.clone()) {
        assert_eq!(
            ChatCompletionRequestMessage::try_from(ours.clone()).unwrap(),
            theirs
        );
        assert_eq!(Message::try_from(theirs).unwrap(), ours);
    }
    let reply = json!({"role": "assistant", "tool_calls": [{"type": "function", "id": call.id, "function": {"name": call.name, "arguments": "{}"}}]});
    let reply: ChatCompletionResponseMessage = serde_json::from_value(reply).unwrap();
    assert_eq!(Message::try_from(reply).unwrap(), messages[2]);
}

#[test]
fn what_has_no_counterpart_is_an_error_and_is_not_dropped() {
    let audio = json!({"role": "user", "content": [{"type": "input_audio", "input_audio": {"data": "", "format": "wav"}}]});
    let audio: ChatCompletionRequestMessage = serde_json::from_value(audio).unwrap();
    assert!(
        Message::try_from(audio)
            .unwrap_err()
            .to_string()
            .contains("input_audio")
    );
    let chart = [Message::tool("a", "").with_image(Image::from_bytes("image/png", b"png"))];
    assert!(ChatCompletionRequestMessage::try_from(chart[0].clone()).is_err());
    assert_eq!(chat_messages(&chart).unwrap().len(), 2);
}
