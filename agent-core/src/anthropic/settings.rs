//! The model's public face: how it is set up.

use std::sync::{Arc, OnceLock};

use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};

use super::protocol::{MessagesProtocol, RESERVED_FIELDS};
use crate::http;
use crate::model::{ErrorKind, Model, ModelError, SharedModel};
use crate::transport::Client;
use crate::transport::endpoint::{Endpoint, bad_setting};
use crate::transport::settings::{Settings, model_on_a_server, or_offline, variable};

const DEFAULT_MODEL: &str = "claude-sonnet-5-5";
const DEFAULT_BASE_URL: &str = "https://api.anthropic.com";
const API_VERSION: &str = "2023-06-01";

/// How a model thinks before it answers. Which of these it takes depends on the model.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Thinking {
    /// The model decides when and how much, guided by [`Anthropic::reasoning_effort`].
    Adaptive,
    /// It thinks for at most this many tokens, and at least 1,024 must be allowed.
    Budget(u32),
    /// It does not think.
    Off,
}

/// A model on Anthropic's Messages API. Clones share their connections.
///
/// Where a server refuses a part of a request that can be left out or put another way, the turn is asked again at
/// once, and the model remembers.
///
/// ```no_run
/// use agent_core::Anthropic;
/// use agent_core::model::{Message, Model, Request};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), agent_core::model::ModelError> {
/// let model = Anthropic::from_env()?;
/// let turn = model.turn(Request::new(&[Message::user("Name a prime.")])).await?;
/// println!("{}", turn.message.text());
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct Anthropic {
    settings: Arc<Settings>,
    options: Options,
    /// Built at first use, so that the setters need not return errors.
    client: Arc<OnceLock<Result<Client, ModelError>>>,
}

/// The settings that other APIs do not have.
#[derive(Clone, Copy)]
pub(super) struct Options {
    pub thinking: Option<Thinking>,
    pub prompt_caching: bool,
}

impl Anthropic {
    /// The model of this name on Anthropic's own host. Reads no key or address from the environment.
    pub fn new(model: impl Into<String>) -> Self {
        Self {
            settings: Settings::new("Anthropic", &model.into(), DEFAULT_BASE_URL).into(),
            options: Options {
                thinking: None,
                prompt_caching: true,
            },
            client: Arc::default(),
        }
    }

    /// The model that `ANTHROPIC_BASE_URL`, `ANTHROPIC_API_KEY` and `ANTHROPIC_MODEL` name.
    ///
    /// The defaults are Anthropic's own host and `claude-sonnet-5-5`. `ANTHROPIC_AUTH_TOKEN`, which gateways use, is
    /// sent as a bearer token. A local server needs no key.
    pub fn from_env() -> Result<Self, ModelError> {
        Self::from_variables(variable)?.ok_or_else(|| {
            ModelError::new(
                ErrorKind::Auth,
                "set ANTHROPIC_API_KEY, or ANTHROPIC_BASE_URL for a server of your own",
            )
        })
    }

    /// As [`from_env`](Self::from_env), but `offline` if neither a base URL nor a key is set, which it says on
    /// standard error.
    pub fn from_env_or(offline: impl Model + 'static) -> Result<SharedModel, ModelError> {
        let real = Self::from_variables(variable)?;
        Ok(or_offline(real, offline, "ANTHROPIC"))
    }

    fn from_variables(read: impl Fn(&str) -> Option<String>) -> Result<Option<Self>, ModelError> {
        let [base_url, key, token, model] = ["BASE_URL", "API_KEY", "AUTH_TOKEN", "MODEL"]
            .map(|name| read(&format!("ANTHROPIC_{name}")).filter(|it| !it.trim().is_empty()));
        if base_url.is_none() && key.is_none() && token.is_none() {
            return Ok(None);
        }
        let bearer = token.map(|token| {
            let token = token.trim().trim_start_matches("Bearer ");
            http::header_value(&format!("Bearer {token}"), "ANTHROPIC_AUTH_TOKEN")
        });
        let bearer = bearer.transpose().map_err(bad_setting)?;
        let model = Self::new(model.as_deref().unwrap_or(DEFAULT_MODEL))
            .base_url(base_url.as_deref().unwrap_or(DEFAULT_BASE_URL))
            .set(|settings| {
                settings.key = key.map(Into::into);
                settings.key_is_from_env = true;
                if let Some(bearer) = bearer {
                    let headers = HeaderMap::from_iter([(AUTHORIZATION, bearer)]);
                    settings.credentials = Some(Arc::new(move || Ok(headers.clone())));
                }
            });
        model.endpoint()?;
        Ok(Some(model))
    }

    /// How the model thinks. By default nothing is sent, and the model does as it usually does.
    #[must_use]
    pub fn thinking(mut self, thinking: Thinking) -> Self {
        self.options.thinking = Some(thinking);
        self.changed()
    }

    /// Whether to set cache breakpoints, so that each turn reads the history from the server's cache. On by default.
    ///
    /// Writing to the cache costs more than plain input, so turn it off for long prompts that are each sent once.
    #[must_use]
    pub fn prompt_caching(mut self, is_on: bool) -> Self {
        self.options.prompt_caching = is_on;
        self.changed()
    }

    fn endpoint(&self) -> Result<Endpoint, ModelError> {
        let mut endpoint = Endpoint::new(&self.settings, HeaderName::from_static("x-api-key"))?;
        endpoint.require_key("api.anthropic.com", &self.settings)?;
        let version = endpoint.headers.entry("anthropic-version");
        version.or_insert(HeaderValue::from_static(API_VERSION));
        Ok(endpoint)
    }

    fn connect(&self) -> Result<Client, ModelError> {
        self.settings.check(&RESERVED_FIELDS)?;
        let endpoint = self.endpoint()?;
        let protocol = MessagesProtocol::new(self.settings.clone(), self.options, &endpoint);
        Client::new(protocol, endpoint, self.settings.clone())
    }
}

model_on_a_server!(Anthropic, provider = "anthropic");

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_from_the_environment_stay_with_their_address() {
        let read = |name: &str| Some("secret\n".into()).filter(|_| name.contains(['K', 'Y']));
        let model = Anthropic::from_variables(read).unwrap().unwrap();
        let token = model.settings.credentials.as_ref().unwrap()().unwrap();
        assert_eq!(token[AUTHORIZATION], "Bearer secret");
        assert_eq!(model.endpoint().unwrap().headers["x-api-key"], "secret");

        let moved = model.base_url("http://127.0.0.1:1").settings;
        assert!(moved.key.is_none() && moved.credentials.is_none());
    }

    #[test]
    fn anthropics_own_host_needs_a_key() {
        assert!(
            Anthropic::from_variables(|_| Some(" ".into()))
                .unwrap()
                .is_none()
        );
        let error = Anthropic::new("claude").endpoint().err().unwrap();
        assert!(error.kind == ErrorKind::Auth && error.message.contains("ANTHROPIC_API_KEY"));
    }
}
