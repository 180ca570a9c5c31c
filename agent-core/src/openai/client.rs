//! Takes a turn: sends the request, and decides what to do when it fails.

use std::error::Error;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering};
use std::time::Duration;

use async_openai::error::OpenAIError;
use async_openai::middleware::HttpRequestFactory;
use backon::{BackoffBuilder, ExponentialBuilder};
use reqwest::Response;
use serde::de::IgnoredAny;

use super::body::{self, Body};
use super::dialect::Dialect;
use super::endpoint::{Endpoint, bad_setting};
use super::failure::Failure;
use super::reply;
use super::settings::{Api, Settings};
use super::watchdog::Watchdog;
use super::{chat, responses};
use crate::model::{ErrorKind, ModelError, Request, Turn};

/// A server that asks for a longer wait is reported, not waited for.
const LONGEST_WAIT: Duration = Duration::from_secs(120);
const MAX_MESSAGE_BYTES: usize = 2_000;

pub(super) struct Client {
    openai: async_openai::Client<Endpoint>,
    settings: Arc<Settings>,
    /// The [`Dialect`] that the server is known to need.
    dialect: AtomicU8,
}

impl Client {
    pub fn new(settings: Arc<Settings>) -> Result<Self, ModelError> {
        body::check_settings(&settings)?;
        let endpoint = Endpoint::new(&settings)?;
        let http = match &settings.http_client {
            Some(own) => own.clone(),
            None => default_http_client(&settings, &endpoint)?,
        };
        let dialect = AtomicU8::new(Dialect::of(&endpoint).0);
        let openai = async_openai::Client::build(http.clone(), endpoint).with_http_service(
            tower::service_fn(move |request: HttpRequestFactory| {
                let http = http.clone();
                async move {
                    let response = http.execute(request.build().await?).await?;
                    Err::<Response, _>(OpenAIError::Boxed(Box::new(Unread(response))))
                }
            }),
        );
        Ok(Self {
            openai,
            settings,
            dialect,
        })
    }

    pub fn provider(&self) -> &str {
        self.openai.config().provider()
    }

    pub async fn turn(&self, request: Request<'_>) -> Result<Turn, ModelError> {
        body::check_request(&request)?;
        let api = self.openai.config().api;
        let mut watchdog = Watchdog::new(&self.settings);
        let mut dialect = Dialect(self.dialect.load(Ordering::Relaxed));
        let mut backoff = None;
        loop {
            let Failure {
                error,
                passing,
                has_spoken,
            } = match self.attempt(&request, dialect, &mut watchdog).await {
                Ok(turn) => {
                    // Only now is it known that the refusal was read rightly.
                    self.dialect.fetch_or(dialect.0, Ordering::Relaxed);
                    return Ok(turn);
                }
                Err(failure) => failure,
            };
            if has_spoken {
                return Err(self.fit_to_show(error));
            }
            if let Some(adapted) = dialect.adapt(&error, &request, api, &self.settings) {
                dialect = adapted;
                continue;
            }
            let wait = backoff
                .get_or_insert_with(|| self.backoff())
                .next()
                .map(|own| error.retry_after.unwrap_or(own))
                .filter(|wait| passing && *wait <= LONGEST_WAIT && watchdog.has_time_for(*wait));
            let Some(wait) = wait else {
                return Err(self.fit_to_show(error));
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

    async fn attempt(
        &self,
        request: &Request<'_>,
        dialect: Dialect,
        watchdog: &mut Watchdog,
    ) -> Result<Turn, Failure> {
        let api = self.openai.config().api;
        let sending = self.send(Body::new(request, api, dialect, &self.settings));
        // A server has nothing to say about an unstreamed request until the whole reply is ready.
        let patience = if request.stream {
            self.settings.idle_timeout
        } else {
            Duration::MAX
        };
        let response = watchdog.wait(patience, sending).await??;
        let patience = self.settings.idle_timeout;
        match api {
            Api::ChatCompletions => {
                reply::read(
                    response,
                    chat::Reader::default(),
                    request,
                    watchdog,
                    patience,
                )
                .await
            }
            Api::Responses => {
                reply::read(
                    response,
                    responses::Reader::default(),
                    request,
                    watchdog,
                    patience,
                )
                .await
            }
        }
    }

    async fn send(&self, body: Body<'_>) -> Result<Response, Failure> {
        // Both APIs are one POST of our own types, and the endpoint picks the path. async-openai's
        // `responses` feature would add only its unused types to every user's build.
        let sent: Result<IgnoredAny, _> = self.openai.chat().create_byot(body).await;
        match sent {
            Err(OpenAIError::Boxed(boxed)) => match boxed.downcast::<Unread>() {
                Ok(unread) => Ok(unread.0),
                Err(other) => Err(bad_setting(other.to_string()).into()),
            },
            Err(OpenAIError::Reqwest(error)) => {
                let kind = if error.is_timeout() {
                    ErrorKind::Timeout
                } else {
                    ErrorKind::Connection
                };
                let message = format!("{}: {}", self.openai.config().origin(), root_cause(error));
                Err(Failure::passing(kind, message))
            }
            Err(other) => Err(bad_setting(other.to_string()).into()),
            Ok(_) => unreachable!("the HTTP service hands back every response unread"),
        }
    }

    /// Takes out secrets, and control characters that would reach a terminal, and cuts a long page short.
    fn fit_to_show(&self, mut error: ModelError) -> ModelError {
        for text in [Some(&mut error.message), error.code.as_mut()]
            .into_iter()
            .flatten()
        {
            self.openai.config().secrets.redact(text);
            if text.len() > MAX_MESSAGE_BYTES {
                text.truncate(text.floor_char_boundary(MAX_MESSAGE_BYTES));
                text.push('…');
            }
            *text = text.replace(char::is_control, " ");
        }
        error
    }
}

fn default_http_client(
    settings: &Settings,
    endpoint: &Endpoint,
) -> Result<reqwest::Client, ModelError> {
    // A redirect would take a key in a custom header along to another host.
    let builder = crate::http::client_for(&endpoint.url)
        .connect_timeout(settings.connect_timeout)
        .redirect(reqwest::redirect::Policy::none());
    builder.build().map_err(|error| {
        ModelError::new(
            ErrorKind::Connection,
            format!("no HTTP client: {}", root_cause(error)),
        )
    })
}

/// reqwest's own text is the URL, which may hold a key, and little else.
pub(super) fn root_cause(error: reqwest::Error) -> String {
    let error = error.without_url();
    let mut cause: &dyn Error = &error;
    while let Some(deeper) = cause.source() {
        cause = deeper;
    }
    cause.to_string()
}

/// Carries a response out of async-openai by its error path, the only one on which it leaves a body alone.
///
/// Its own readers have no limits, log whole bodies, and cannot tell the end of a stream from a cut.
#[derive(thiserror::Error)]
#[error("a response that has not been read")]
struct Unread(Response);

impl fmt::Debug for Unread {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Unread")
    }
}
