//! Where requests go, and with which credentials.

use async_openai::config::Config;
use reqwest::Url;
use reqwest::header::{AUTHORIZATION, HeaderMap};
use secrecy::{ExposeSecret, SecretString};

use super::settings::{Api, Settings};
use crate::http::{self, Secrets};
use crate::model::{ErrorKind, ModelError};

/// Domains, with OpenTelemetry's name for who serves them.
const PROVIDERS: [(&str, &str); 8] = [
    ("anthropic.com", "anthropic"),
    ("azure.com", "azure.ai.openai"),
    ("deepseek.com", "deepseek"),
    ("googleapis.com", "gcp.gemini"),
    ("groq.com", "groq"),
    ("mistral.ai", "mistral_ai"),
    ("perplexity.ai", "perplexity"),
    ("x.ai", "x_ai"),
];

/// Stands in for async-openai's own `Config`, which reads keys from the environment for any host.
#[derive(Clone)]
pub(super) struct Endpoint {
    /// With no query and no trailing slash.
    base: String,
    pub url: Url,
    query: Vec<(String, String)>,
    headers: HeaderMap,
    key: SecretString,
    pub secrets: Secrets,
    pub api: Api,
}

impl Endpoint {
    pub fn new(settings: &Settings) -> Result<Self, ModelError> {
        let mut url = http::address(&settings.base_url).ok_or_else(|| {
            bad_setting(
                "the base URL must be an http or https address, such as http://localhost:11434/v1",
            )
        })?;
        url.query_pairs_mut().extend_pairs(&settings.query);
        let mut secrets = Secrets::default();
        secrets.add_address(&url);
        let query = url.query_pairs().into_owned().collect();
        url.set_query(None);
        url.set_fragment(None);

        let key = settings
            .key
            .as_ref()
            .map_or("", |key| key.expose_secret().trim());
        // Copied from a header, scheme and all.
        let key = key.strip_prefix("Bearer ").unwrap_or(key).trim_start();
        secrets.add(key);
        let mut headers = HeaderMap::new();
        if !key.is_empty() {
            let value = http::header_value(&format!("Bearer {key}"), "the API key");
            headers.insert(AUTHORIZATION, value.map_err(bad_setting)?);
        }
        for (name, value) in &settings.headers {
            secrets.add(value.expose_secret());
            let (name, value) = http::header(name, value.expose_secret()).map_err(bad_setting)?;
            headers.insert(name, value);
        }

        // People paste the whole address of the call as often as its base.
        let base = url.as_str().trim_end_matches('/');
        let (base, named) = match (
            base.strip_suffix("/chat/completions"),
            base.strip_suffix("/responses"),
        ) {
            (Some(base), _) => (base, Some(Api::ChatCompletions)),
            (_, Some(base)) => (base, Some(Api::Responses)),
            _ => (base, None),
        };
        let is_openai = is_in_domain(&url, "api.openai.com");
        if is_openai && !headers.contains_key(AUTHORIZATION) && settings.http_client.is_none() {
            return Err(ModelError::new(
                ErrorKind::Auth,
                "OpenAI needs a key: call `api_key`, or set OPENAI_API_KEY and use `OpenAi::from_env`",
            ));
        }
        let api = settings.api.or(named).unwrap_or(if is_openai {
            Api::Responses
        } else {
            Api::ChatCompletions
        });
        Ok(Self {
            base: base.into(),
            query,
            headers,
            key: key.into(),
            secrets,
            api,
            url,
        })
    }

    pub fn is_in_domain(&self, domain: &str) -> bool {
        is_in_domain(&self.url, domain)
    }

    pub fn provider(&self) -> &'static str {
        PROVIDERS
            .iter()
            .find(|(domain, _)| self.is_in_domain(domain))
            .map_or("openai", |(_, name)| name)
    }

    /// The scheme, host and port, which are safe to show.
    pub fn origin(&self) -> String {
        self.url.origin().ascii_serialization()
    }
}

fn is_in_domain(url: &Url, domain: &str) -> bool {
    let rest = url.domain().and_then(|host| host.strip_suffix(domain));
    rest.is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
}

pub(super) fn bad_setting(message: impl Into<String>) -> ModelError {
    ModelError::new(ErrorKind::BadRequest, message)
}

impl Config for Endpoint {
    fn headers(&self) -> HeaderMap {
        self.headers.clone()
    }

    fn url(&self, _: &str) -> String {
        let path = match self.api {
            Api::ChatCompletions => "/chat/completions",
            Api::Responses => "/responses",
        };
        [&self.base, path].concat()
    }

    fn query(&self) -> Vec<(&str, &str)> {
        self.query
            .iter()
            .map(|(name, value)| (name.as_str(), value.as_str()))
            .collect()
    }

    fn api_base(&self) -> &str {
        &self.base
    }

    fn api_key(&self) -> &SecretString {
        &self.key
    }
}
