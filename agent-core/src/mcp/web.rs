//! The HTTP side of a client.
//!
//! rmcp logs the errors that its HTTP client gives it, and those hold the address and what the server quoted back.
//! So it is never told the address, and gets errors with the keys already taken out.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use futures::{StreamExt, TryStreamExt};
use reqwest::StatusCode;
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderName, HeaderValue};
use reqwest::redirect::{Attempt, Policy};
use rmcp::model::{ClientJsonRpcMessage, ClientRequest, ServerJsonRpcMessage};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::common::client_side_sse::BoxedSseResponse;
use rmcp::transport::streamable_http_client::{
    StreamableHttpClient, StreamableHttpClientTransportConfig, StreamableHttpError,
    StreamableHttpPostResponse,
};

use super::link::redact;
use super::repair::{self, MAX_MESSAGE_BYTES};
use crate::http::{self, Secrets};

const MAX_REDIRECTS: usize = 10;
const SESSION_HEADER: &str = "mcp-session-id";

type Headers = HashMap<HeaderName, HeaderValue>;
type Error = StreamableHttpError<reqwest::Error>;

#[derive(Clone)]
pub(super) struct Web {
    client: reqwest::Client,
    address: Arc<str>,
    secrets: Arc<Secrets>,
    origin: String,
    headers: Headers,
    /// The server has answered with plain JSON, and not with a stream.
    answers_in_json: Arc<AtomicBool>,
}

impl Web {
    /// Adds the keys among `url` and `headers` to `secrets`. An error says what is wrong with them.
    pub fn new(
        url: &str,
        headers: &[(String, String)],
        secrets: &mut Secrets,
    ) -> Result<Self, String> {
        let url = http::address(url)
            .ok_or("its URL must be an http or https address, such as http://localhost:3001/mcp")?;
        secrets.add_address(&url);
        headers.iter().for_each(|(_, value)| secrets.add(value));
        let headers = headers
            .iter()
            .map(|(name, value)| http::header(name, value))
            .collect::<Result<_, _>>()?;
        // rmcp leaves some bodies unread, and using their connections again would stall.
        let client = http::client_for(&url)?
            .pool_max_idle_per_host(0)
            .redirect(Policy::custom(within_origin));
        Ok(Self {
            client: client
                .build()
                .map_err(|error| format!("no HTTP client: {error}"))?,
            address: url.as_str().into(),
            secrets: Arc::new(secrets.clone()),
            origin: url.origin().ascii_serialization(),
            headers,
            answers_in_json: Arc::default(),
        })
    }

    /// A new connection.
    pub fn transport(&self) -> StreamableHttpClientTransport<Self> {
        let config = StreamableHttpClientTransportConfig::with_uri(self.origin.clone())
            .custom_headers(self.headers.clone());
        StreamableHttpClientTransport::with_client(self.clone(), config)
    }
}

/// Many servers send `/mcp` on to `/mcp/`. Any other redirect would lose the message, or take the keys to another host.
fn within_origin(attempt: Attempt<'_>) -> reqwest::redirect::Action {
    let keeps_the_message = matches!(
        attempt.status(),
        StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT
    );
    let earlier = attempt.previous();
    if keeps_the_message
        && earlier.len() <= MAX_REDIRECTS
        && earlier
            .iter()
            .all(|url| url.origin() == attempt.url().origin())
    {
        attempt.follow()
    } else {
        attempt.stop()
    }
}

/// Repairs each event of a stream.
fn repaired(events: BoxedSseResponse) -> BoxedSseResponse {
    let repair = |mut event: sse_stream::Sse| {
        event.data = event.data.map(|data| repair::message(data.as_bytes()));
        event
    };
    events.map_ok(repair).boxed()
}

impl Web {
    /// Posts a request about tools. rmcp's own client would parse a JSON body before it could be repaired.
    async fn post_and_repair(
        &self,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        headers: Headers,
    ) -> Result<StreamableHttpPostResponse, Error> {
        let mut request = (self.client.post(&*self.address).json(&message))
            .header(ACCEPT, "text/event-stream, application/json")
            .headers(headers.into_iter().collect());
        if let Some(session) = &session {
            request = request.header(SESSION_HEADER, &**session);
        }
        let response = request.send().await?;
        let header = |name: &str| Some(response.headers().get(name)?.to_str().ok()?.to_owned());
        let (status, next_session) = (response.status(), header(SESSION_HEADER));
        let content_type = header(CONTENT_TYPE.as_str()).unwrap_or_default();
        match status {
            StatusCode::NOT_FOUND if session.is_some() => return Err(Error::SessionExpired),
            StatusCode::ACCEPTED => return Ok(StreamableHttpPostResponse::Accepted),
            _ => {}
        }
        let mut received = 0;
        let body = response.bytes_stream().map(move |chunk| {
            let chunk = chunk.map_err(|error| std::io::Error::other(error.without_url()))?;
            received += chunk.len();
            match received > MAX_MESSAGE_BYTES {
                true => Err(std::io::Error::other(
                    "the reply is over the limit of 16 MiB",
                )),
                false => Ok(chunk),
            }
        });
        if status.is_success() && content_type.to_lowercase().starts_with("text/event-stream") {
            let events = sse_stream::SseStream::from_bytes_stream(body).boxed();
            return Ok(StreamableHttpPostResponse::Sse(events, next_session));
        }
        let text = repair::message(&body.map_ok(Vec::from).try_concat().await?);
        // An error that names no request would leave the call waiting.
        match serde_json::from_str(&text) {
            Ok(ServerJsonRpcMessage::Error(refusal)) if refusal.id.is_none() => {}
            Ok(reply) => return Ok(StreamableHttpPostResponse::Json(reply, next_session)),
            Err(_) => {}
        }
        let mut text = format!("HTTP {status}: {text}");
        self.secrets.redact(&mut text);
        text.truncate(text.floor_char_boundary(2_000));
        Err(Error::UnexpectedServerResponse(text.into()))
    }

    fn redacted(&self, error: Error) -> Error {
        match error {
            Error::Client(error) => Error::Client(error.without_url()),
            Error::UnexpectedServerResponse(mut words) => {
                self.secrets.redact(words.to_mut());
                Error::UnexpectedServerResponse(words)
            }
            Error::AuthRequired(mut refusal) => {
                self.secrets.redact(&mut refusal.www_authenticate_header);
                Error::AuthRequired(refusal)
            }
            Error::InsufficientScope(mut refusal) => {
                self.secrets.redact(&mut refusal.www_authenticate_header);
                Error::InsufficientScope(refusal)
            }
            other => other,
        }
    }
}

impl StreamableHttpClient for Web {
    type Error = reqwest::Error;

    async fn post_message(
        &self,
        _: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        token: Option<String>,
        headers: Headers,
    ) -> Result<StreamableHttpPostResponse, Error> {
        let is_about_tools = matches!(&message, ClientJsonRpcMessage::Request(envelope) if matches!(
            envelope.request,
            ClientRequest::CallToolRequest(_) | ClientRequest::ListToolsRequest(_)
        ));
        let posted = if is_about_tools && self.answers_in_json.load(Ordering::Relaxed) {
            self.post_and_repair(message, session, headers).await
        } else {
            let address = self.address.clone();
            let posting = self
                .client
                .post_message(address, message, session, token, headers);
            posting.await
        };
        Ok(match posted.map_err(|error| self.redacted(error))? {
            StreamableHttpPostResponse::Json(mut reply, session) => {
                match &mut reply {
                    ServerJsonRpcMessage::Error(refusal) => {
                        redact(&mut refusal.error, &self.secrets)
                    }
                    _ => self.answers_in_json.store(true, Ordering::Relaxed),
                }
                StreamableHttpPostResponse::Json(reply, session)
            }
            StreamableHttpPostResponse::Sse(events, session) => {
                StreamableHttpPostResponse::Sse(repaired(events), session)
            }
            other => other,
        })
    }

    async fn delete_session(
        &self,
        _: Arc<str>,
        session: Arc<str>,
        token: Option<String>,
        headers: Headers,
    ) -> Result<(), Error> {
        let deleted = self
            .client
            .delete_session(self.address.clone(), session, token, headers);
        deleted.await.map_err(|error| self.redacted(error))
    }

    async fn get_stream(
        &self,
        _: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        token: Option<String>,
        headers: Headers,
    ) -> Result<BoxedSseResponse, Error> {
        let opened =
            self.client
                .get_stream(self.address.clone(), session, last_event, token, headers);
        opened
            .await
            .map(repaired)
            .map_err(|error| self.redacted(error))
    }
}
