//! Where requests go, and with which credentials.

use reqwest::Url;
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use secrecy::ExposeSecret;

use super::settings::Settings;
use crate::http::{self, Secrets};
use crate::model::{ErrorKind, ModelError};

/// Domains, with OpenTelemetry's name for who serves them.
const PROVIDERS: [(&str, &str); 10] = [
    ("anthropic.com", "anthropic"),
    ("azure.cn", AZURE),
    ("azure.com", AZURE),
    ("azure.us", AZURE),
    ("deepseek.com", "deepseek"),
    ("googleapis.com", "gcp.gemini"),
    ("groq.com", "groq"),
    ("mistral.ai", "mistral_ai"),
    ("perplexity.ai", "perplexity"),
    ("x.ai", "x_ai"),
];

pub(crate) const AZURE: &str = "azure.ai.openai";

pub(crate) struct Endpoint {
    /// The base URL, with the query of every request.
    pub url: Url,
    pub headers: HeaderMap,
    pub secrets: Secrets,
}

impl Endpoint {
    /// The key goes in the header `key_header`.
    pub fn new(settings: &Settings, key_header: HeaderName) -> Result<Self, ModelError> {
        let mut url = http::address(&settings.base_url).ok_or_else(|| {
            bad_setting(
                "the base URL must be an http or https address, such as http://localhost:11434/v1",
            )
        })?;
        if !settings.query.is_empty() {
            url.query_pairs_mut().extend_pairs(&settings.query);
        }
        url.set_fragment(None);
        let mut secrets = Secrets::default();
        secrets.add_address(&url);

        let key = settings
            .key
            .as_ref()
            .map_or("", |key| key.expose_secret().trim());
        // Copied from a header, scheme and all.
        let key = key.strip_prefix("Bearer ").unwrap_or(key).trim_start();
        secrets.add(key);
        let mut headers = HeaderMap::new();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        if !key.is_empty() {
            let scheme = if key_header == AUTHORIZATION {
                "Bearer "
            } else {
                ""
            };
            let value = http::header_value(&format!("{scheme}{key}"), "the API key");
            headers.insert(key_header, value.map_err(bad_setting)?);
        }
        for (name, value) in &settings.headers {
            secrets.add(value.expose_secret());
            let (name, value) = http::header(name, value.expose_secret()).map_err(bad_setting)?;
            headers.insert(name, value);
        }
        Ok(Self {
            url,
            headers,
            secrets,
        })
    }

    /// The base URL's path, with no trailing slash.
    pub fn path(&self) -> &str {
        self.url.path().trim_end_matches('/')
    }

    /// The address of `path` on this server.
    pub fn at(&self, path: &str) -> Url {
        let mut url = self.url.clone();
        url.set_path(path);
        url
    }

    pub fn is_in_domain(&self, domain: &str) -> bool {
        let rest = self.url.domain().and_then(|host| host.strip_suffix(domain));
        rest.is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
    }

    pub fn provider(&self) -> Option<&'static str> {
        let mut known = PROVIDERS.iter();
        Some(known.find(|(domain, _)| self.is_in_domain(domain))?.1)
    }

    /// Fails where a request to `domain`, which always wants a key, would have none.
    pub fn require_key(&self, domain: &str, settings: &Settings) -> Result<(), ModelError> {
        let has_key = [AUTHORIZATION.as_str(), "x-api-key"]
            .iter()
            .any(|name| self.headers.contains_key(*name));
        let may_get_one = settings.http_client.is_some() || settings.credentials.is_some();
        if has_key || may_get_one || !self.is_in_domain(domain) {
            return Ok(());
        }
        let (owner, prefix) = (settings.owner, settings.owner.to_uppercase());
        Err(ModelError::new(
            ErrorKind::Auth,
            format!(
                "{domain} needs a key: call `api_key`, or set {prefix}_API_KEY and use `{owner}::from_env`"
            ),
        ))
    }
}

pub(crate) fn bad_setting(message: impl Into<String>) -> ModelError {
    ModelError::new(ErrorKind::BadRequest, message)
}
