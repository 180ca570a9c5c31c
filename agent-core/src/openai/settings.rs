//! The model's public face: how it is set up.

use std::sync::{Arc, OnceLock};

use reqwest::header::AUTHORIZATION;

use super::body::RESERVED_FIELDS;
use super::protocol::{OPENAI_DOMAIN, OpenAiProtocol};
use crate::model::{ErrorKind, Model, ModelError, SharedModel};
use crate::transport::Client;
use crate::transport::endpoint::Endpoint;
use crate::transport::settings::{Settings, model_on_a_server, or_offline, variable};

const DEFAULT_MODEL: &str = "gpt-5.4-mini";
const DEFAULT_BASE_URL: &str = "https://api.openai.com/v1";

/// Which of OpenAI's two APIs to speak.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Api {
    /// `POST /chat/completions`, the default for most hosts.
    ChatCompletions,
    /// `POST /responses`, the default for OpenAI's own host and Azure's `/openai/v1`.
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
    options: Options,
    /// Built at first use, so that the setters need not return errors.
    client: Arc<OnceLock<Result<Client, ModelError>>>,
}

/// The settings that other APIs do not have.
#[derive(Clone, Copy, Default)]
pub(super) struct Options {
    pub api: Option<Api>,
    pub allowed_tools: Option<bool>,
}

impl OpenAi {
    /// The model of this name on OpenAI's own host. Reads no key or address from the environment.
    pub fn new(model: impl Into<String>) -> Self {
        Self {
            settings: Settings::new("OpenAi", &model.into(), DEFAULT_BASE_URL).into(),
            options: Options::default(),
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
    /// variable does not go unnoticed.
    pub fn from_env_or(offline: impl Model + 'static) -> Result<SharedModel, ModelError> {
        let real = Self::from_variables(variable)?;
        Ok(or_offline(real, offline, "OPENAI"))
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
        model.endpoint()?;
        Ok(Some(model))
    }

    /// The API to speak, whatever the host's default is and whatever the server says.
    #[must_use]
    pub fn api(mut self, api: Api) -> Self {
        self.options.api = Some(api);
        self.changed()
    }

    /// Whether the server supports `allowed_tools`, and so can be sent a request's
    /// [`all_tools`](crate::model::Request::all_tools). By default only OpenAI and Azure are assumed to.
    #[must_use]
    pub fn allowed_tools(mut self, is_supported: bool) -> Self {
        self.options.allowed_tools = Some(is_supported);
        self.changed()
    }

    fn endpoint(&self) -> Result<Endpoint, ModelError> {
        let endpoint = Endpoint::new(&self.settings, AUTHORIZATION)?;
        endpoint.require_key(OPENAI_DOMAIN, &self.settings)?;
        Ok(endpoint)
    }

    fn connect(&self) -> Result<Client, ModelError> {
        self.settings.check(&RESERVED_FIELDS)?;
        let endpoint = self.endpoint()?;
        let protocol = OpenAiProtocol::new(self.settings.clone(), self.options, &endpoint);
        Client::new(protocol, endpoint, self.settings.clone())
    }
}

model_on_a_server!(OpenAi, provider = "openai");

#[cfg(test)]
mod tests {
    use super::super::protocol::NO_ALLOWED_TOOLS;
    use super::*;
    use crate::model::Request;
    use crate::transport::Protocol;
    use crate::transport::dialect::{Dialect, Refusal};

    const AZURE_V1: &str = "https://mine.openai.azure.com/openai/v1/";

    fn protocol(model: OpenAi) -> OpenAiProtocol {
        let endpoint = model.endpoint().unwrap();
        OpenAiProtocol::new(model.settings, model.options, &endpoint)
    }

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
    fn only_openai_and_azures_v1_default_to_the_responses_api_and_allowed_tools() {
        let hosted = from(&[("OPENAI_API_KEY", "key")]).unwrap();
        assert_eq!(hosted.name(), DEFAULT_MODEL);
        let at = |url: &str| hosted.clone().base_url(url);
        for (model, api, restricts) in [
            (hosted.clone(), Api::Responses, true),
            (
                hosted.clone().api(Api::ChatCompletions),
                Api::ChatCompletions,
                true,
            ),
            (at(AZURE_V1), Api::Responses, true),
            (
                at("https://mine.openai.azure.com/openai/deployments/a"),
                Api::ChatCompletions,
                true,
            ),
            (
                at("https://api.groq.com/openai/v1"),
                Api::ChatCompletions,
                false,
            ),
            (
                at("https://api.openai.com.example/v1"),
                Api::ChatCompletions,
                false,
            ),
        ] {
            let protocol = protocol(model);
            assert_eq!(protocol.api(Dialect::default()), api);
            assert_eq!(protocol.known_flags() & NO_ALLOWED_TOOLS == 0, restricts);
        }
    }

    #[test]
    fn a_model_that_azure_has_only_on_chat_completions_is_asked_there() {
        let protocol = protocol(OpenAi::new("llama").base_url(AZURE_V1));
        let error = ModelError::new(
            ErrorKind::BadRequest,
            "The requested operation is unsupported.",
        );
        let refusal = Refusal::of(&error).unwrap();
        let next = protocol.adapt(Dialect::default(), &refusal, &Request::new(&[]));
        assert_eq!(protocol.api(next.unwrap()), Api::ChatCompletions);
    }
}
