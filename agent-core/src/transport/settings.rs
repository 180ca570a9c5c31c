//! The settings that every API has, and the methods that set them.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use reqwest::header::HeaderMap;
use secrecy::SecretString;
use serde_json::{Map, Value};

use super::endpoint::bad_setting;
use crate::model::{Model, ModelError, Prices, SharedModel};

/// Gives the headers for one request, or says why it cannot.
pub(crate) type Credentials = dyn Fn() -> Result<HeaderMap, String> + Send + Sync;

#[derive(Clone)]
pub(crate) struct Settings {
    /// The public type, for messages that name one of its methods.
    pub owner: &'static str,
    pub model: String,
    pub base_url: String,
    pub key: Option<SecretString>,
    pub key_is_from_env: bool,
    /// Like a key from the environment, they stay with their address.
    pub credentials: Option<Arc<Credentials>>,
    pub headers: Vec<(String, SecretString)>,
    pub query: Vec<(String, String)>,
    pub temperature: Option<f64>,
    pub top_p: Option<f64>,
    pub max_output_tokens: Option<u32>,
    pub reasoning_effort: Option<String>,
    pub extra_body: Map<String, Value>,
    pub http_client: Option<reqwest::Client>,
    pub retries: u32,
    pub connect_timeout: Duration,
    pub idle_timeout: Duration,
    pub timeout: Duration,
    pub prices: Option<Prices>,
}

impl Settings {
    pub fn new(owner: &'static str, model: &str, base_url: &str) -> Self {
        Self {
            owner,
            model: model.trim().into(),
            base_url: base_url.into(),
            key: None,
            key_is_from_env: false,
            credentials: None,
            headers: Vec::new(),
            query: Vec::new(),
            temperature: None,
            top_p: None,
            max_output_tokens: None,
            reasoning_effort: None,
            extra_body: Map::new(),
            http_client: None,
            retries: 2,
            connect_timeout: Duration::from_secs(5),
            idle_timeout: Duration::from_secs(300),
            timeout: Duration::from_secs(600),
            prices: None,
        }
    }

    pub fn move_to(&mut self, url: &str) {
        let url = url.trim().trim_end_matches('/');
        if url != self.base_url {
            self.key.take_if(|_| self.key_is_from_env);
            self.credentials = None;
        }
        self.base_url = url.into();
    }

    /// `reserved` are the fields that a reply cannot be read without, or that the request itself supplies.
    pub fn check(&self, reserved: &[&str]) -> Result<(), ModelError> {
        if let Some(name) = reserved
            .iter()
            .find(|name| self.extra_body.contains_key(**name))
        {
            return Err(bad_setting(format!(
                "`{name}` cannot be set with `extra_body`, since each turn depends on it"
            )));
        }
        let numbers = [self.temperature, self.top_p];
        if numbers.iter().flatten().any(|number| !number.is_finite()) {
            return Err(bad_setting(
                "`temperature` and `top_p` must be finite numbers",
            ));
        }
        Ok(())
    }

    /// The small fields of a body: those of `ours` that have a value, then the sampling and the user's own.
    pub fn options<'a>(
        &self,
        ours: impl IntoIterator<Item = (&'a str, Option<Value>)>,
    ) -> Map<String, Value> {
        let sampling = [
            ("temperature", self.temperature.map(Value::from)),
            ("top_p", self.top_p.map(Value::from)),
        ];
        let mut options: Map<_, _> = (ours.into_iter().chain(sampling))
            .filter_map(|(name, value)| value.map(|value| (name.to_owned(), value)))
            .collect();
        for (name, extra) in &self.extra_body {
            match (options.get_mut(name), extra) {
                (Some(_), Value::Null) => drop(options.shift_remove(name)),
                (Some(Value::Object(ours)), Value::Object(theirs)) => ours.extend(theirs.clone()),
                (None, Value::Null) => {}
                _ => drop(options.insert(name.clone(), extra.clone())),
            }
        }
        options
    }
}

impl fmt::Debug for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Any other part of an address may hold a key.
        let server =
            reqwest::Url::parse(&self.base_url).map(|url| url.origin().ascii_serialization());
        f.debug_struct(self.owner)
            .field("model", &self.model)
            .field("server", &server.as_deref().unwrap_or("invalid"))
            .finish_non_exhaustive()
    }
}

/// A value that is not Unicode is kept, mangled, so that it fails loudly and is not taken as unset.
pub(crate) fn variable(name: &str) -> Option<String> {
    std::env::var_os(name).map(|value| value.to_string_lossy().into_owned())
}

/// `real`, or else `offline` with a notice that names the variables which start with `prefix`.
pub(crate) fn or_offline(
    real: Option<impl Model + 'static>,
    offline: impl Model + 'static,
    prefix: &str,
) -> SharedModel {
    static NOTICE: std::sync::Once = std::sync::Once::new();
    if let Some(model) = real {
        return model.shared();
    }
    NOTICE.call_once(|| {
        let name = offline.name();
        eprintln!(
            "Using the {name} model: set {prefix}_API_KEY or {prefix}_BASE_URL for a real one."
        );
    });
    offline.shared()
}

/// The setters of [`Settings`], with `Model` and `Debug`, for a type that has the fields `settings` and `client` and
/// the method `connect`.
macro_rules! model_on_a_server {
    ($model:ident, provider = $provider:literal) => {
        impl $model {
            /// Another model on the same server.
            #[must_use]
            pub fn model(self, name: impl Into<String>) -> Self {
                self.set(|settings| settings.model = name.into().trim().into())
            }

            /// The server's address, such as `http://localhost:11434/v1`.
            ///
            /// A key from the environment does not follow the model to another address.
            #[must_use]
            pub fn base_url(self, url: impl Into<String>) -> Self {
                self.set(|settings| settings.move_to(&url.into()))
            }

            /// The API key.
            #[must_use]
            pub fn api_key(self, key: impl Into<String>) -> Self {
                self.set(|settings| {
                    settings.key = Some(key.into().into());
                    settings.key_is_from_env = false;
                })
            }

            /// A header for every request. Its value is kept as secret as the key.
            #[must_use]
            pub fn header(self, name: impl Into<String>, value: impl Into<String>) -> Self {
                self.set(|settings| settings.headers.push((name.into(), value.into().into())))
            }

            /// A query parameter for every request, such as Azure's `api-version`.
            #[must_use]
            pub fn query(self, name: impl Into<String>, value: impl Into<String>) -> Self {
                self.set(|settings| settings.query.push((name.into(), value.into())))
            }

            /// The sampling temperature.
            #[must_use]
            pub fn temperature(self, temperature: f64) -> Self {
                self.set(|settings| settings.temperature = Some(temperature))
            }

            /// The share of probability that tokens are sampled from.
            #[must_use]
            pub fn top_p(self, share: f64) -> Self {
                self.set(|settings| settings.top_p = Some(share))
            }

            /// The most tokens in a reply, sent under the name that the server takes.
            #[must_use]
            pub fn max_output_tokens(self, tokens: u32) -> Self {
                self.set(|settings| settings.max_output_tokens = Some(tokens))
            }

            /// How hard a reasoning model thinks: `low`, `medium`, `high` and so on.
            #[must_use]
            pub fn reasoning_effort(self, effort: impl Into<String>) -> Self {
                let effort = effort.into().trim().to_lowercase();
                self.set(|settings| settings.reasoning_effort = Some(effort))
            }

            /// Another field for the body of every request.
            ///
            /// Where we send the field too, an object is merged with ours, null removes it, and any other value replaces it.
            #[must_use]
            pub fn extra_body(
                self,
                name: impl Into<String>,
                value: impl Into<serde_json::Value>,
            ) -> Self {
                self.set(|settings| drop(settings.extra_body.insert(name.into(), value.into())))
            }

            /// Your own HTTP client. Its proxies, redirects and connect timeout then apply in place of ours.
            #[must_use]
            pub fn http_client(self, client: reqwest::Client) -> Self {
                self.set(|settings| settings.http_client = Some(client))
            }

            /// The most retries after a transient error. Two by default.
            #[must_use]
            pub fn retries(self, retries: u32) -> Self {
                self.set(|settings| settings.retries = retries)
            }

            /// The longest wait for a connection. 5 seconds by default.
            #[must_use]
            pub fn connect_timeout(self, limit: std::time::Duration) -> Self {
                self.set(|settings| settings.connect_timeout = limit)
            }

            /// The longest silence before a stream starts, or inside any reply. 300 seconds by default.
            #[must_use]
            pub fn idle_timeout(self, limit: std::time::Duration) -> Self {
                self.set(|settings| settings.idle_timeout = limit)
            }

            /// The longest turn, retries included. 600 seconds by default.
            #[must_use]
            pub fn timeout(self, limit: std::time::Duration) -> Self {
                self.set(|settings| settings.timeout = limit)
            }

            /// What the model's tokens cost. A cost limit needs it.
            #[must_use]
            pub fn with_prices(self, prices: $crate::model::Prices) -> Self {
                self.set(|settings| settings.prices = Some(prices))
            }

            pub(super) fn set(mut self, change: impl FnOnce(&mut Settings)) -> Self {
                change(Arc::make_mut(&mut self.settings));
                self.changed()
            }

            fn changed(mut self) -> Self {
                self.client = Arc::default();
                self
            }

            fn client(&self) -> Result<&Client, &ModelError> {
                self.client.get_or_init(|| self.connect()).as_ref()
            }
        }

        impl Model for $model {
            async fn turn(
                &self,
                request: $crate::model::Request<'_>,
            ) -> Result<$crate::model::Turn, ModelError> {
                // Boxed, or every future that may take a turn would be kilobytes large while it waits.
                Box::pin(self.client().map_err(Clone::clone)?.turn(request)).await
            }

            fn name(&self) -> &str {
                &self.settings.model
            }

            fn provider(&self) -> &str {
                let known = self.client().ok().and_then(Client::provider);
                known.unwrap_or($provider)
            }

            fn prices(&self) -> Option<$crate::model::Prices> {
                self.settings.prices
            }
        }

        impl std::fmt::Debug for $model {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                self.settings.fmt(f)
            }
        }
    };
}

pub(crate) use model_on_a_server;
