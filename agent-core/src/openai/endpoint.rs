//! Where requests go, and with which credentials.

use std::net::IpAddr;

use async_openai::config::Config;
use reqwest::Url;
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};
use secrecy::{ExposeSecret, SecretString};

use super::settings::{Api, Settings};
use crate::model::{ErrorKind, ModelError};
use crate::secret::Secrets;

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
    url: Url,
    query: Vec<(String, String)>,
    headers: HeaderMap,
    key: SecretString,
    pub secrets: Secrets,
    pub api: Api,
}

impl Endpoint {
    pub fn new(settings: &Settings) -> Result<Self, ModelError> {
        let mut url = Url::parse(&settings.base_url)
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"))
            .ok_or_else(|| bad_setting("the base URL must be an http or https address, such as http://localhost:11434/v1"))?;
        let query: Vec<_> = url
            .query_pairs()
            .into_owned()
            .chain(settings.query.iter().cloned())
            .collect();
        url.set_query(None);
        url.set_fragment(None);

        let key = settings
            .key
            .as_ref()
            .map_or("", |key| key.expose_secret().trim());
        let mut headers = HeaderMap::new();
        let mut secrets = Secrets::default();
        secrets.add(key);
        secrets.add(url.password().unwrap_or_default());
        if !key.is_empty() {
            headers.insert(
                AUTHORIZATION,
                header_value(&format!("Bearer {key}"), "the API key")?,
            );
        }
        for (name, value) in &settings.headers {
            let name = HeaderName::try_from(name.trim()).map_err(|_| {
                bad_setting("a header's name may hold only letters, digits and dashes")
            })?;
            let value = value.expose_secret().trim();
            headers.insert(&name, header_value(value, &format!("the header `{name}`"))?);
            secrets.add(value);
        }
        for (_, value) in query.iter().filter(|(name, _)| name != "api-version") {
            secrets.add(value);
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

    /// Whether the server is on this machine, without TLS.
    pub fn is_plain_loopback(&self) -> bool {
        let host = self
            .url
            .host_str()
            .unwrap_or_default()
            .trim_matches(['[', ']']);
        self.url.scheme() == "http"
            && (host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback()))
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

fn header_value(text: &str, what: &str) -> Result<HeaderValue, ModelError> {
    let mut value = HeaderValue::from_str(text).ok().filter(|_| text.is_ascii()).ok_or_else(|| {
        bad_setting(format!("{what} holds a line break or another character that HTTP cannot carry; copy it again"))
    })?;
    value.set_sensitive(true);
    Ok(value)
}

pub(super) fn bad_setting(message: impl Into<String>) -> ModelError {
    ModelError::new(ErrorKind::BadRequest, message)
}

impl Config for Endpoint {
    fn headers(&self) -> HeaderMap {
        self.headers.clone()
    }

    fn url(&self, path: &str) -> String {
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
