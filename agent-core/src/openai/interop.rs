//! async-openai's configuration and types, for programs that also make calls of their own with it.

use std::sync::Arc;

use async_openai::config::Config;
use async_openai::types::chat::{
    ChatCompletionMessageToolCall, ChatCompletionMessageToolCalls, ChatCompletionRequestMessage,
    ChatCompletionResponseMessage, ChatCompletionTool, ChatCompletionTools, FunctionCall,
    FunctionObject,
};
use async_openai::types::responses::{self, FunctionTool, FunctionToolCall};
use reqwest::header::{AUTHORIZATION, HeaderValue};
use secrecy::ExposeSecret;
use serde_json::{Map, Value, json};

use super::{Api, OpenAi, history};
use crate::Failure;
use crate::model::{Image, Message, ToolCall};
use crate::schema::{SchemaError, ToolDefinition};
use crate::transport::dialect::Dialect;
use crate::transport::history::arrange;

/// Why a value has no counterpart on the other side.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ConversionError {
    /// It holds something that only one side has, such as audio.
    #[error("{0} cannot be converted")]
    Unsupported(String),
    /// It is a tool that cannot be offered.
    #[error(transparent)]
    Schema(#[from] SchemaError),
}

impl From<ConversionError> for Failure {
    fn from(error: ConversionError) -> Self {
        Self::new("conversion", error)
    }
}

fn unsupported(what: impl Into<String>) -> ConversionError {
    ConversionError::Unsupported(what.into())
}

impl OpenAi {
    /// The model of this name on the server that `config` describes. Needs the feature `async-openai`.
    ///
    /// Its headers are read again for each request, so a token can be renewed. They do not follow the model to another
    /// [`base_url`](Self::base_url).
    ///
    /// ```
    /// use async_openai::config::AzureConfig;
    ///
    /// let azure = AzureConfig::new()
    ///     .with_api_base("https://my-resource.openai.azure.com")
    ///     .with_deployment_id("my-deployment")
    ///     .with_api_version("2024-10-21")
    ///     .with_api_key("...");
    /// let model = agent_core::OpenAi::from_config(azure, "my-deployment");
    /// ```
    pub fn from_config(config: impl Config + 'static, model: impl Into<String>) -> Self {
        // async-openai appends to its base as it was typed.
        let (base, url) = (config.api_base(), config.url(""));
        let url = match url.strip_prefix(base) {
            Some(path) => [base.trim().trim_end_matches('/'), path].concat(),
            None => url,
        };
        let query = config.query().into_iter();
        let model = query.fold(Self::new(model).base_url(url), |model, (name, value)| {
            model.query(name, value)
        });
        let credentials = move || {
            // Its own `headers` would panic.
            if HeaderValue::from_str(config.api_key().expose_secret()).is_err() {
                return Err("the API key in the `Config` holds a line break; trim it".into());
            }
            let mut headers = config.headers();
            if headers.get(AUTHORIZATION).is_some_and(|it| it == "Bearer ") {
                headers.remove(AUTHORIZATION);
            }
            Ok(headers)
        };
        model.set(|settings| settings.credentials = Some(Arc::new(credentials)))
    }
}

fn description(tool: &ToolDefinition) -> Option<String> {
    Some(tool.description().to_owned()).filter(|text| !text.is_empty())
}

impl From<ToolDefinition> for ChatCompletionTools {
    fn from(tool: ToolDefinition) -> Self {
        let function = FunctionObject {
            name: tool.name().into(),
            description: description(&tool),
            parameters: Some(tool.parameters().clone()),
            strict: tool.is_strict().then_some(true),
        };
        Self::Function(ChatCompletionTool { function })
    }
}

impl From<ToolDefinition> for responses::Tool {
    fn from(tool: ToolDefinition) -> Self {
        Self::Function(FunctionTool {
            name: tool.name().into(),
            description: description(&tool),
            parameters: Some(tool.parameters().clone()),
            strict: Some(tool.is_strict()),
            ..FunctionTool::default()
        })
    }
}

fn define(function: FunctionObject) -> Result<ToolDefinition, ConversionError> {
    let tool = ToolDefinition::from_schema(
        function.name,
        function.description.unwrap_or_default(),
        function.parameters.unwrap_or_else(|| json!({})),
    )?;
    Ok(match function.strict {
        Some(true) => tool.strict()?,
        _ => tool,
    })
}

impl TryFrom<ChatCompletionTools> for ToolDefinition {
    type Error = ConversionError;

    fn try_from(tool: ChatCompletionTools) -> Result<Self, ConversionError> {
        match tool {
            ChatCompletionTools::Function(tool) => define(tool.function),
            ChatCompletionTools::Custom(_) => Err(unsupported("a tool that is not a function")),
        }
    }
}

impl TryFrom<responses::Tool> for ToolDefinition {
    type Error = ConversionError;

    fn try_from(tool: responses::Tool) -> Result<Self, ConversionError> {
        let responses::Tool::Function(tool) = tool else {
            return Err(unsupported("a tool that is not a function"));
        };
        define(FunctionObject {
            name: tool.name,
            description: tool.description,
            parameters: tool.parameters,
            strict: tool.strict,
        })
    }
}

impl From<ToolCall> for ChatCompletionMessageToolCalls {
    fn from(call: ToolCall) -> Self {
        Self::Function(ChatCompletionMessageToolCall {
            id: call.id,
            function: FunctionCall {
                name: call.name,
                arguments: call.arguments,
            },
        })
    }
}

impl TryFrom<ChatCompletionMessageToolCalls> for ToolCall {
    type Error = ConversionError;

    fn try_from(call: ChatCompletionMessageToolCalls) -> Result<Self, ConversionError> {
        let ChatCompletionMessageToolCalls::Function(call) = call else {
            return Err(unsupported("a call of a tool that is not a function"));
        };
        Ok(Self {
            id: call.id,
            name: call.function.name,
            arguments: call.function.arguments,
            echo: Map::new(),
        })
    }
}

impl From<FunctionToolCall> for ToolCall {
    fn from(call: FunctionToolCall) -> Self {
        Self {
            id: call.call_id,
            name: call.name,
            arguments: call.arguments,
            echo: Map::new(),
        }
    }
}

/// A conversation as async-openai's messages, just as [`OpenAi`] would send it. Needs the feature `async-openai`.
///
/// Those types have no place for reasoning, so it is left out.
pub fn chat_messages(
    messages: &[Message],
) -> Result<Vec<ChatCompletionRequestMessage>, ConversionError> {
    let plain = Dialect {
        reasoning_from: messages.len(),
        ..Dialect::default()
    };
    let messages = arrange(messages, plain);
    let written = history::write(&messages, None, Api::ChatCompletions, plain);
    let read = written
        .iter()
        .map(|it| serde_json::from_slice(it.as_bytes()));
    read.collect::<Result<_, _>>()
        .map_err(|_| unsupported("an image in a system or an assistant message"))
}

/// Fails also for a message that Chat Completions takes as two or as none. [`chat_messages`] converts those.
impl TryFrom<Message> for ChatCompletionRequestMessage {
    type Error = ConversionError;

    fn try_from(message: Message) -> Result<Self, ConversionError> {
        let [only] = chat_messages(&[message])?.try_into().map_err(|_| {
            unsupported("without `chat_messages`, an empty reply or a tool's message with images")
        })?;
        Ok(only)
    }
}

impl TryFrom<ChatCompletionRequestMessage> for Message {
    type Error = ConversionError;

    fn try_from(message: ChatCompletionRequestMessage) -> Result<Self, ConversionError> {
        read(&json!(message))
    }
}

impl TryFrom<ChatCompletionResponseMessage> for Message {
    type Error = ConversionError;

    fn try_from(message: ChatCompletionResponseMessage) -> Result<Self, ConversionError> {
        read(&json!(message))
    }
}

/// In JSON, the many types for each role's content are alike.
fn read(json: &Value) -> Result<Message, ConversionError> {
    let mut legacy = ["audio", "function_call"].into_iter();
    if let Some(field) = legacy.find(|field| !json[field].is_null()) {
        return Err(unsupported(format!("a message with `{field}`")));
    }
    let whole = [&json["content"], &json["refusal"]];
    let mut texts: Vec<_> = whole.into_iter().filter_map(Value::as_str).collect();
    let mut images = Vec::new();
    for part in json["content"].as_array().into_iter().flatten() {
        let text = part["text"].as_str().or(part["refusal"].as_str());
        match (text, part["image_url"]["url"].as_str()) {
            (Some(text), _) => texts.push(text),
            (_, Some(url)) => images.push(Image::from_url(url)),
            _ => return Err(unsupported(format!("content of the type {}", part["type"]))),
        }
    }
    let text = texts.join("\n");
    let message = match json["role"].as_str().unwrap_or_default() {
        "system" | "developer" => Message::system(text),
        "user" => Message::user(text),
        "assistant" => Message::assistant(text),
        "tool" => Message::tool(json["tool_call_id"].as_str().unwrap_or_default(), text),
        role => return Err(unsupported(format!("a message in the role `{role}`"))),
    };
    let calls: Option<Vec<ChatCompletionMessageToolCalls>> =
        serde::Deserialize::deserialize(&json["tool_calls"])
            .map_err(|error| unsupported(format!("a tool call ({error})")))?;
    let calls = calls.into_iter().flatten().map(ToolCall::try_from);
    let message = message.with_calls(calls.collect::<Result<Vec<_>, _>>()?);
    Ok(images.into_iter().fold(message, Message::with_image))
}
