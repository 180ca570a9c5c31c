//! Takes a turn: sends the request, and decides what to do when it fails.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use reqwest::Url;
use reqwest::header::HeaderMap;

use super::dialect::{Dialect, Flag, Memory, Refusal, STARTS_THINKING};
use super::draft::{Draft, Reader};
use super::endpoint::{Endpoint, bad_setting};
use super::failure::Failure;
use super::reply;
use super::settings::Settings;
use super::source::{Source, root_cause};
use super::watchdog::Watchdog;
use crate::http::Secrets;
use crate::model::{ErrorKind, ModelError, Origin, Request, Turn};
use crate::schema::ToolDefinition;

/// A server that asks for a longer wait is reported, not waited for.
const LONGEST_WAIT: Duration = Duration::from_secs(120);
const MAX_MESSAGE_BYTES: usize = 2_000;

/// One API.
pub(crate) trait Protocol: Send + Sync {
    /// What is known of the server before it has refused anything.
    fn known_flags(&self) -> Flag;

    /// The address and the body of a request.
    fn write(&self, request: &Request<'_>, dialect: Dialect) -> (&Url, Vec<u8>);

    fn reader(&self, dialect: Dialect) -> Box<dyn Reader>;

    /// The dialect to try next, if `refusal` names something that the request held and can do without.
    fn adapt(
        &self,
        dialect: Dialect,
        refusal: &Refusal<'_>,
        request: &Request<'_>,
    ) -> Option<Dialect>;
}

pub(crate) struct Client {
    protocol: Box<dyn Protocol>,
    endpoint: Endpoint,
    http: reqwest::Client,
    settings: Arc<Settings>,
    memory: Memory,
}

impl Client {
    pub fn new(
        protocol: impl Protocol + 'static,
        endpoint: Endpoint,
        settings: Arc<Settings>,
    ) -> Result<Self, ModelError> {
        let http = match &settings.http_client {
            Some(own) => own.clone(),
            None => default_http_client(&settings, &endpoint.url)
                .map_err(|why| ModelError::new(ErrorKind::Connection, why))?,
        };
        Ok(Self {
            memory: Memory::new(protocol.known_flags()),
            protocol: Box::new(protocol),
            endpoint,
            http,
            settings,
        })
    }

    pub fn provider(&self) -> Option<&str> {
        self.endpoint.provider()
    }

    pub async fn turn(&self, request: Request<'_>) -> Result<Turn, ModelError> {
        check_tools(&request)?;
        let mut watchdog = Watchdog::new(&self.settings);
        let recalled = self.memory.recall(request.messages);
        let mut dialect = recalled;
        let mut secrets = Cow::Borrowed(&self.endpoint.secrets);
        let (mut backoff, mut refused) = (None, None);
        loop {
            let mut draft = Draft::default();
            draft.split.expects_closing_tag = dialect.has(STARTS_THINKING);
            let headers = self.headers(&mut secrets)?;
            let attempt = self.attempt(&request, dialect, headers, &mut draft, &mut watchdog);
            let Failure { error, transient } = match attempt.await {
                Ok(turn) => {
                    dialect.flags &= !STARTS_THINKING;
                    if draft.split.was_unopened {
                        dialect.flags |= STARTS_THINKING;
                    }
                    // Only now is it known that a refusal was read rightly.
                    self.memory.learn(recalled, dialect, request.messages);
                    return Ok(turn.with_origin(self.origin(draft.origin, &secrets)));
                }
                Err(failure) => failure,
            };
            let refusal = Refusal::of(&error).filter(|_| !draft.has_spoken);
            if let Some(adapted) =
                refusal.and_then(|refusal| self.protocol.adapt(dialect, &refusal, &request))
            {
                (dialect, refused) = (adapted, Some(error));
                continue;
            }
            let may_retry = transient && !draft.has_spoken;
            let wait = backoff
                .get_or_insert_with(|| self.backoff())
                .next()
                .map(|own| error.retry_after.unwrap_or(own))
                .filter(|wait| may_retry && *wait <= LONGEST_WAIT && watchdog.has_time_for(*wait));
            let Some(wait) = wait else {
                // If the remedy was another address and there is none, the refusal says more.
                let is_missing = matches!(error.status, Some(404 | 405));
                let error = refused.filter(|_| is_missing).unwrap_or(error);
                let origin = self.origin(draft.origin, &secrets);
                return Err(fit_to_show(error, &secrets).with_origin(origin));
            };
            tracing::debug!(kind = ?error.kind, status = error.status, ?wait, "trying the model request again");
            tokio::time::sleep(wait).await;
        }
    }

    fn backoff(&self) -> impl Iterator<Item = Duration> + use<> {
        ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(250))
            .with_max_delay(Duration::from_secs(8))
            .with_max_times(self.settings.retries as usize)
            .with_jitter()
            .build()
    }

    /// Credentials are asked for each time, since a token may be renewed.
    fn headers(&self, secrets: &mut Cow<'_, Secrets>) -> Result<HeaderMap, ModelError> {
        let Some(credentials) = &self.settings.credentials else {
            return Ok(self.endpoint.headers.clone());
        };
        let mut headers = credentials().map_err(bad_setting)?;
        for value in headers.values_mut() {
            value.set_sensitive(true);
            secrets.to_mut().add(value.to_str().unwrap_or_default());
        }
        headers.extend(self.endpoint.headers.clone());
        Ok(headers)
    }

    async fn attempt(
        &self,
        request: &Request<'_>,
        dialect: Dialect,
        headers: HeaderMap,
        draft: &mut Draft,
        watchdog: &mut Watchdog,
    ) -> Result<Turn, Failure> {
        let (url, body) = self.protocol.write(request, dialect);
        let sending = self.http.post(url.clone()).headers(headers).body(body);
        // A server has nothing to say about an unstreamed request until the whole reply is ready.
        let patience = if request.stream {
            self.settings.idle_timeout
        } else {
            Duration::MAX
        };
        let sent = watchdog.wait(patience, sending.send()).await?;
        let response = sent.map_err(|error| {
            let kind = if error.is_timeout() {
                ErrorKind::Timeout
            } else {
                ErrorKind::Connection
            };
            // The scheme, host and port are safe to show.
            let server = url.origin().ascii_serialization();
            Failure::transient(kind, format!("{server}: {}", root_cause(error)))
        })?;
        let source = Source::new(response, watchdog, self.settings.idle_timeout);
        reply::read(source, self.protocol.reader(dialect), draft, request).await
    }

    fn origin(&self, mut origin: Origin, secrets: &Secrets) -> Origin {
        let url = &self.endpoint.url;
        origin.server = Option::zip(url.host_str().map(Into::into), url.port_or_known_default());
        let quoted = [&mut origin.response_id, &mut origin.finish_reason];
        (quoted.into_iter().flatten()).for_each(|text| secrets.redact(text));
        // A long deployment name in the address counts as a possible key, and is no secret here.
        (origin.response_model.iter_mut())
            .filter(|name| **name != self.settings.model)
            .for_each(|name| secrets.redact(name));
        origin
    }
}

/// Takes out secrets, and control characters that would reach a terminal, and cuts a long page short.
fn fit_to_show(mut error: ModelError, secrets: &Secrets) -> ModelError {
    for text in [Some(&mut error.message), error.code.as_mut()]
        .into_iter()
        .flatten()
    {
        secrets.redact(text);
        if text.len() > MAX_MESSAGE_BYTES {
            text.truncate(text.floor_char_boundary(MAX_MESSAGE_BYTES));
            text.push('…');
        }
        *text = text.replace(char::is_control, " ");
    }
    error
}

fn default_http_client(settings: &Settings, url: &Url) -> Result<reqwest::Client, String> {
    // A redirect would take a key in a custom header along to another host.
    crate::http::client_for(url)?
        .connect_timeout(settings.connect_timeout)
        .redirect(reqwest::redirect::Policy::none())
        .build()
        .map_err(|error| format!("no HTTP client: {}", root_cause(error)))
}

/// Says more clearly, and for nothing, what the server would say.
fn check_tools(request: &Request<'_>) -> Result<(), ModelError> {
    for tools in [request.tools, request.all_tools] {
        for definition in tools.iter().chain(request.output) {
            definition
                .check_name()
                .map_err(|error| bad_setting(error.to_string()))?;
        }
        let mut names: Vec<_> = tools.iter().map(ToolDefinition::name).collect();
        names.sort_unstable();
        if let Some(pair) = names.windows(2).find(|pair| pair[0] == pair[1]) {
            let twin = pair[0];
            return Err(bad_setting(format!(
                "two tools are named `{twin}`; rename one"
            )));
        }
    }
    Ok(())
}
