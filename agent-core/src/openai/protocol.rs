//! Which of OpenAI's two APIs a server gets, and how a request bends to it.

use std::sync::Arc;

use reqwest::Url;

use super::body::Body;
use super::settings::{Api, Options};
use super::{chat, history, responses};
use crate::model::{ErrorKind, Request};
use crate::transport::Protocol;
use crate::transport::dialect::{Dialect, Flag, Refusal, Remedy};
use crate::transport::draft::Reader;
use crate::transport::endpoint::{AZURE, Endpoint};
use crate::transport::history::has_echo;
use crate::transport::settings::Settings;

pub(super) const OPENAI_DOMAIN: &str = "api.openai.com";

/// Call ids are nine letters or digits, and only the assistant speaks after a tool.
pub(super) const RIGID_HISTORY: Flag = 1 << 8;
/// Reasoning is not sent back.
pub(super) const NO_ECHO: Flag = 1 << 9;
/// Calls that another provider's model made get the placeholder for a signature that Gemini documents.
pub(super) const SIGNED_CALLS: Flag = 1 << 10;
/// Every assistant message has `reasoning_content`, if only an empty one.
pub(super) const ALWAYS_REASONING: Flag = 1 << 11;
pub(super) const NO_STREAM_OPTIONS: Flag = 1 << 12;
/// The token limit is not called `max_tokens`.
pub(super) const MAX_COMPLETION_TOKENS: Flag = 1 << 13;
pub(super) const NO_ENCRYPTED_REASONING: Flag = 1 << 14;
pub(super) const NO_ALLOWED_TOOLS: Flag = 1 << 15;
/// The API is not the one that the address suggested.
const OTHER_API: Flag = 1 << 16;

pub(super) struct OpenAiProtocol {
    settings: Arc<Settings>,
    known_flags: Flag,
    api: Api,
    /// The user chose the API, so no refusal changes it.
    is_pinned: bool,
    is_azure: bool,
    chat_url: Url,
    responses_url: Url,
    /// The name in the Responses API, which for Azure is the deployment's.
    responses_model: String,
}

impl OpenAiProtocol {
    pub fn new(settings: Arc<Settings>, options: Options, endpoint: &Endpoint) -> Self {
        // People paste the whole address of the call as often as its base.
        let path = endpoint.path();
        let (base, named) = match (
            path.strip_suffix("/chat/completions"),
            path.strip_suffix("/responses"),
        ) {
            (Some(base), _) => (base, Some(Api::ChatCompletions)),
            (_, Some(base)) => (base, Some(Api::Responses)),
            _ => (path, None),
        };
        let is_openai = endpoint.is_in_domain(OPENAI_DOMAIN);
        let is_azure = endpoint.provider() == Some(AZURE);
        let usual = match is_openai || (is_azure && base.ends_with("/openai/v1")) {
            true => Api::Responses,
            false => Api::ChatCompletions,
        };
        let (responses_url, responses_model) = match base.split_once("/openai/deployments/") {
            // Azure serves the Responses API for the whole resource, and with no version.
            Some((root, deployment)) => {
                let mut url = endpoint.at(&format!("{root}/openai/v1/responses"));
                let query = endpoint.url.query_pairs();
                let kept: Vec<_> = query.filter(|(name, _)| name != "api-version").collect();
                url.set_query(None);
                if !kept.is_empty() {
                    url.query_pairs_mut().extend_pairs(kept);
                }
                (url, deployment.into())
            }
            None => (
                endpoint.at(&format!("{base}/responses")),
                settings.model.clone(),
            ),
        };
        // Other servers may ignore `tool_choice`, and so offer the model tools that it may not call.
        let restricts = options.allowed_tools.unwrap_or(is_openai || is_azure);
        let known = [
            (RIGID_HISTORY, endpoint.is_in_domain("mistral.ai")),
            (MAX_COMPLETION_TOKENS, is_openai),
            (NO_ALLOWED_TOOLS, !restricts),
        ];
        Self {
            known_flags: known.iter().filter(|it| it.1).map(|it| it.0).sum(),
            api: options.api.or(named).unwrap_or(usual),
            is_pinned: options.api.is_some(),
            is_azure,
            chat_url: endpoint.at(&format!("{base}/chat/completions")),
            responses_url,
            responses_model,
            settings,
        }
    }

    pub fn api(&self, dialect: Dialect) -> Api {
        match (self.api, dialect.has(OTHER_API)) {
            (api, false) => api,
            (Api::ChatCompletions, true) => Api::Responses,
            (Api::Responses, true) => Api::ChatCompletions,
        }
    }
}

impl Protocol for OpenAiProtocol {
    fn known_flags(&self) -> Flag {
        self.known_flags
    }

    fn write(&self, request: &Request<'_>, dialect: Dialect) -> (&Url, Vec<u8>) {
        let api = self.api(dialect);
        let (url, model) = match api {
            Api::ChatCompletions => (&self.chat_url, &self.settings.model),
            Api::Responses => (&self.responses_url, &self.responses_model),
        };
        (
            url,
            Body::write(model, request, api, dialect, &self.settings),
        )
    }

    fn reader(&self, dialect: Dialect) -> Box<dyn Reader> {
        match self.api(dialect) {
            Api::ChatCompletions => Box::new(chat::Reader::default()),
            Api::Responses => Box::new(responses::Reader::default()),
        }
    }

    fn adapt(
        &self,
        dialect: Dialect,
        refusal: &Refusal<'_>,
        request: &Request<'_>,
    ) -> Option<Dialect> {
        if refusal.error.kind == ErrorKind::ContextLength {
            return None;
        }
        let chat = self.api(dialect) == Api::ChatCompletions;
        let is_demand = refusal.names(&["missing", "must be passed", "is required"]);
        let first: [Remedy<'_>; 8] = [
            (
                OTHER_API,
                !self.is_pinned && chat,
                &["/responses", "responses api", "responses endpoint"],
            ),
            // Azure also serves other makers' models, many of them on Chat Completions alone.
            (
                OTHER_API,
                !self.is_pinned && !chat && self.is_azure,
                &[
                    "operationnotsupported",
                    "operation is unsupported",
                    "model not supported",
                    "model is not supported",
                    "api_not_supported",
                ],
            ),
            (
                NO_ALLOWED_TOOLS,
                !request.all_tools.is_empty(),
                &["allowed_tools", "tool_choice", "tool choice"],
            ),
            (
                NO_STREAM_OPTIONS,
                chat && request.stream,
                &["stream_options", "include_usage"],
            ),
            (
                MAX_COMPLETION_TOKENS,
                chat && self.settings.max_output_tokens.is_some(),
                &["max_completion_tokens"],
            ),
            (
                NO_ENCRYPTED_REASONING,
                !chat,
                &[
                    "encrypted content is not supported",
                    "'include'",
                    "\"include\"",
                    "`include`",
                    ": include",
                ],
            ),
            (
                SIGNED_CALLS,
                chat && is_demand,
                &["thought_signature", "thought signature"],
            ),
            (ALWAYS_REASONING, chat && is_demand, &["reasoning_content"]),
        ];
        let last: [Remedy<'_>; 2] = [
            (
                RIGID_HISTORY,
                chat && !history::suits_rigid_servers(request.messages),
                &["call id", "call_id", "].id", "role"],
            ),
            (
                NO_ECHO,
                chat && !is_demand && request.messages.iter().any(has_echo),
                &[
                    "reasoning_content",
                    "reasoning_details",
                    "extra_content",
                    "'reasoning'",
                    "\"reasoning\"",
                    ".reasoning",
                ],
            ),
        ];
        (dialect.remedied(refusal, &first))
            .or_else(|| dialect.adapt(refusal, request))
            .or_else(|| dialect.remedied(refusal, &last))
    }
}
