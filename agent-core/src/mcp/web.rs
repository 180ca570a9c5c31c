//! The HTTP side of a client.
//!
//! rmcp logs the errors that its HTTP client gives it, and those hold the address and what the server quoted back.
//! So it is never told the address, and gets errors with the keys already taken out.

use std::collections::HashMap;
use std::sync::Arc;

use reqwest::StatusCode;
use reqwest::header::{HeaderName, HeaderValue};
use reqwest::redirect::{Attempt, Policy};
use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::common::client_side_sse::BoxedSseResponse;
use rmcp::transport::streamable_http_client::{
    StreamableHttpClient, StreamableHttpClientTransportConfig, StreamableHttpError,
    StreamableHttpPostResponse,
};

use super::link::redact;
use crate::http::{self, Secrets};

const MAX_REDIRECTS: usize = 10;

type Headers = HashMap<HeaderName, HeaderValue>;
type Error = StreamableHttpError<reqwest::Error>;

#[derive(Clone)]
pub(super) struct Web {
    client: reqwest::Client,
    address: Arc<str>,
    secrets: Arc<Secrets>,
}

/// Adds the keys among `url` and `headers` to `secrets`. An error says what is wrong with them.
pub(super) fn transport(
    url: &str,
    headers: &[(String, String)],
    secrets: &mut Secrets,
) -> Result<StreamableHttpClientTransport<Web>, String> {
    let url = http::address(url)
        .ok_or("its URL must be an http or https address, such as http://localhost:3001/mcp")?;
    secrets.add_address(&url);
    headers.iter().for_each(|(_, value)| secrets.add(value));
    let headers = headers
        .iter()
        .map(|(name, value)| http::header(name, value))
        .collect::<Result<_, _>>()?;
    // rmcp leaves some bodies unread, and using their connections again would stall.
    let client = http::client_for(&url)
        .pool_max_idle_per_host(0)
        .redirect(Policy::custom(within_origin));
    let web = Web {
        client: client
            .build()
            .map_err(|error| format!("no HTTP client: {error}"))?,
        address: url.as_str().into(),
        secrets: Arc::new(secrets.clone()),
    };
    let config = StreamableHttpClientTransportConfig::with_uri(url.origin().ascii_serialization());
    Ok(StreamableHttpClientTransport::with_client(
        web,
        config.custom_headers(headers),
    ))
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

impl Web {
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
        let posted =
            self.client
                .post_message(self.address.clone(), message, session, token, headers);
        let mut response = posted.await.map_err(|error| self.redacted(error))?;
        if let StreamableHttpPostResponse::Json(ServerJsonRpcMessage::Error(refusal), _) =
            &mut response
        {
            redact(&mut refusal.error, &self.secrets);
        }
        Ok(response)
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
        opened.await.map_err(|error| self.redacted(error))
    }
}
