//! The model's public face: how it is set up.

use std::fmt;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use secrecy::SecretString;
use serde_json::{Map, Value};

use super::client::Client;
use crate::model::{ErrorKind, Model, ModelError, Prices, Request, SharedModel, Turn};

const DEFAULT_MODEL: &str = "gpt-5.4-mini";
const DEFAULT_BASE_URL: &str = "https://api.openai.com/v1";

/// Which of OpenAI's two APIs to speak.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Api {
    /// `POST /chat/completions`, the default for other hosts than OpenAI's.
    ChatCompletions,
    /// `POST /responses`, the default for OpenAI's own host.
    Responses,
}

/// A model on an OpenAI-compatible server. Clones share their connections.
///
/// No server needs a setting of its own. Where one refuses a part of a request that can be left out
/// or put another way, the turn is asked again at once, and the model remembers.
///
/// ```no_run
/// use agent_core::OpenAi;
/// use agent_core::model::{Message, Model, Request};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), agent_core::model::ModelError> {
/// let model = OpenAi::from_env()?.max_output_tokens(500);
/// let turn = model.turn(Request::new(&[Message::user("Name a prime.")])).await?;
/// println!("{}", turn.message.text());
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct OpenAi {
    settings: Arc<Settings>,
    /// Built at first use, so that the setters need not return errors.
    client: Arc<OnceLock<Result<Client, ModelError>>>,
}

#[derive(Clone)]
pub(super) struct Settings {
    pub model: String,
    pub base_url: String,
    pub key: Option<SecretString>,
    key_is_from_env: bool,
    pub api: Option<Api>,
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
    prices: Option<Prices>,
}

impl OpenAi {
    /// The model of this name on OpenAI's own host. Reads no key or address from the environment.
    pub fn new(model: impl Into<String>) -> Self {
        let settings = Settings {
            model: model.into().trim().into(),
            base_url: DEFAULT_BASE_URL.into(),
            key: None,
            key_is_from_env: false,
            api: None,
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
        };
        Self {
            settings: Arc::new(settings),
            client: Arc::default(),
        }
    }

    /// The model that `OPENAI_BASE_URL`, `OPENAI_API_KEY` and `OPENAI_MODEL` name.
    ///
    /// The defaults are OpenAI's own host and `gpt-5.4-mini`. A local server needs no key.
    pub fn from_env() -> Result<Self, ModelError> {
        Self::from_variables(variable)?.ok_or_else(|| {
            ModelError::new(
                ErrorKind::Auth,
                "set OPENAI_API_KEY, or OPENAI_BASE_URL for a server of your own",
            )
        })
    }

    /// As [`from_env`](Self::from_env), but `offline` if neither a base URL nor a key is set.
    ///
    /// The first time that it gives `offline` it says so on standard error, so that a missing
    /// variable never passes a stand-in's answers off as a real model's.
    pub fn from_env_or(offline: impl Model + 'static) -> Result<SharedModel, ModelError> {
        static NOTICE: std::sync::Once = std::sync::Once::new();
        if let Some(model) = Self::from_variables(variable)? {
            return Ok(model.shared());
        }
        NOTICE.call_once(|| {
            let name = offline.name();
            eprintln!(
                "Using the {name} model: set OPENAI_API_KEY or OPENAI_BASE_URL for a real one."
            );
        });
        Ok(offline.shared())
    }

    fn from_variables(read: impl Fn(&str) -> Option<String>) -> Result<Option<Self>, ModelError> {
        let read = |name| read(name).filter(|value| !value.trim().is_empty());
        let (base_url, key) = (read("OPENAI_BASE_URL"), read("OPENAI_API_KEY"));
        if base_url.is_none() && key.is_none() {
            return Ok(None);
        }
        let model = Self::new(read("OPENAI_MODEL").as_deref().unwrap_or(DEFAULT_MODEL))
            .base_url(base_url.as_deref().unwrap_or(DEFAULT_BASE_URL))
            .set(|settings| {
                settings.key = key.map(Into::into);
                settings.key_is_from_env = true;
            });
        super::endpoint::Endpoint::new(&model.settings)?;
        Ok(Some(model))
    }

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
        let url = url.into().trim().trim_end_matches('/').to_owned();
        self.set(|settings| {
            if settings.key_is_from_env && url != settings.base_url {
                settings.key = None;
            }
            settings.base_url = url;
        })
    }

    /// The key, sent as a bearer token.
    #[must_use]
    pub fn api_key(self, key: impl Into<String>) -> Self {
        self.set(|settings| {
            settings.key = Some(key.into().into());
            settings.key_is_from_env = false;
        })
    }

    /// The API to speak, where the host's default is not the one wanted.
    #[must_use]
    pub fn api(self, api: Api) -> Self {
        self.set(|settings| settings.api = Some(api))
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

    /// How hard a reasoning model thinks: `none`, `low`, `medium`, `high` and so on.
    #[must_use]
    pub fn reasoning_effort(self, effort: impl Into<String>) -> Self {
        self.set(|settings| settings.reasoning_effort = Some(effort.into().trim().to_lowercase()))
    }

    /// Another field for the body of every request.
    ///
    /// Where we send the field too, an object is merged with ours, null removes it, and any other value replaces it.
    #[must_use]
    pub fn extra_body(self, name: impl Into<String>, value: impl Into<Value>) -> Self {
        self.set(|settings| drop(settings.extra_body.insert(name.into(), value.into())))
    }

    /// Your own HTTP client. Its proxies, redirects and connect timeout then apply in place of ours.
    #[must_use]
    pub fn http_client(self, client: reqwest::Client) -> Self {
        self.set(|settings| settings.http_client = Some(client))
    }

    /// How often a passing failure is tried again. Twice by default.
    #[must_use]
    pub fn retries(self, retries: u32) -> Self {
        self.set(|settings| settings.retries = retries)
    }

    /// The longest wait for a connection. 5 seconds by default.
    #[must_use]
    pub fn connect_timeout(self, limit: Duration) -> Self {
        self.set(|settings| settings.connect_timeout = limit)
    }

    /// The longest silence before a stream starts, or inside any reply. 300 seconds by default.
    #[must_use]
    pub fn idle_timeout(self, limit: Duration) -> Self {
        self.set(|settings| settings.idle_timeout = limit)
    }

    /// The longest turn, retries included. 600 seconds by default.
    #[must_use]
    pub fn timeout(self, limit: Duration) -> Self {
        self.set(|settings| settings.timeout = limit)
    }

    /// What the model's tokens cost. A cost limit needs it.
    #[must_use]
    pub fn with_prices(self, prices: Prices) -> Self {
        self.set(|settings| settings.prices = Some(prices))
    }

    fn set(mut self, change: impl FnOnce(&mut Settings)) -> Self {
        change(Arc::make_mut(&mut self.settings));
        Self {
            settings: self.settings,
            client: Arc::default(),
        }
    }

    fn client(&self) -> Result<&Client, &ModelError> {
        self.client
            .get_or_init(|| Client::new(self.settings.clone()))
            .as_ref()
    }
}

/// A value that is not Unicode is kept, mangled, so that it fails loudly and is not taken as unset.
fn variable(name: &str) -> Option<String> {
    std::env::var_os(name).map(|value| value.to_string_lossy().into_owned())
}

impl Model for OpenAi {
    async fn turn(&self, request: Request<'_>) -> Result<Turn, ModelError> {
        // Boxed, or every future that may take a turn would be kilobytes large while it waits.
        Box::pin(self.client().map_err(Clone::clone)?.turn(request)).await
    }

    fn name(&self) -> &str {
        &self.settings.model
    }

    fn provider(&self) -> &str {
        self.client().map_or("openai", Client::provider)
    }

    fn prices(&self) -> Option<Prices> {
        self.settings.prices
    }
}

impl fmt::Debug for OpenAi {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Any other part of an address may hold a key.
        let server = reqwest::Url::parse(&self.settings.base_url)
            .map(|url| url.origin().ascii_serialization());
        f.debug_struct("OpenAi")
            .field("model", &self.settings.model)
            .field("server", &server.as_deref().unwrap_or("invalid"))
            .finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::super::endpoint::Endpoint;
    use super::*;

    fn from(variables: &[(&str, &str)]) -> Option<OpenAi> {
        let read = |name: &str| {
            variables
                .iter()
                .find(|(key, _)| *key == name)
                .map(|(_, value)| (*value).to_owned())
        };
        OpenAi::from_variables(read).unwrap()
    }

    #[test]
    fn blank_variables_are_unset() {
        assert!(
            from(&[
                ("OPENAI_BASE_URL", " "),
                ("OPENAI_API_KEY", ""),
                ("OPENAI_MODEL", "m")
            ])
            .is_none()
        );
    }

    #[test]
    fn a_key_from_the_environment_stays_with_its_address() {
        let model = from(&[
            ("OPENAI_BASE_URL", "http://127.0.0.1:1/v1/\n"),
            ("OPENAI_API_KEY", "key"),
        ])
        .unwrap();
        assert!(
            model
                .clone()
                .base_url("http://127.0.0.1:1/v1")
                .settings
                .key
                .is_some()
        );
        assert!(
            model
                .clone()
                .base_url("http://127.0.0.1:2/v1")
                .settings
                .key
                .is_none()
        );
        assert!(
            model
                .clone()
                .base_url(DEFAULT_BASE_URL)
                .settings
                .key
                .is_none()
        );
        assert!(
            model
                .api_key("own")
                .base_url("http://127.0.0.1:2/v1")
                .settings
                .key
                .is_some()
        );
    }

    #[test]
    fn only_openais_own_host_defaults_to_the_responses_api() {
        let api = |model: OpenAi| Endpoint::new(&model.settings).unwrap().api;
        let hosted = from(&[("OPENAI_API_KEY", "key")]).unwrap();
        assert_eq!(hosted.name(), DEFAULT_MODEL);
        assert_eq!(api(hosted.clone()), Api::Responses);
        assert_eq!(
            api(hosted.clone().api(Api::ChatCompletions)),
            Api::ChatCompletions
        );
        assert_eq!(
            api(hosted.base_url("https://api.openai.com.example/v1")),
            Api::ChatCompletions
        );
    }
}
