//! A response's bytes, within the limits of time and size.

use std::error::Error;
use std::time::Duration;

use bytes::Bytes;
use reqwest::Response;
use tokio::task::yield_now;
use tokio::time::Instant;

use super::failure::{self, Failure, Place, protocol};
use super::watchdog::Watchdog;
use crate::model::ErrorKind;

const MAX_REPLY_BYTES: usize = 64 << 20;
const MAX_ERROR_BYTES: usize = 64 << 10;

/// How long the rest is waited for once the outcome is known: a turn's token counts, or an error's words.
const DETAILS_GRACE: Duration = Duration::from_secs(5);

/// How long the end of the body is waited for after the last event, so that the connection can be used again.
const DRAIN_GRACE: Duration = Duration::from_millis(100);

/// A chunk that comes this soon after it is asked for had already arrived, and others may have too.
const BURST_GAP: Duration = Duration::from_micros(100);

/// The most that is gathered before it is read, so that a slow reader still holds the server back.
const MAX_BURST_BYTES: usize = 64 << 10;

pub(super) struct Source<'a> {
    pub response: Response,
    watchdog: &'a mut Watchdog,
    patience: Duration,
    received: usize,
    /// How the body ended, if that was in the middle of a burst.
    end: Option<Result<(), Failure>>,
}

impl<'a> Source<'a> {
    pub fn new(response: Response, watchdog: &'a mut Watchdog, patience: Duration) -> Self {
        Self {
            response,
            watchdog,
            patience,
            received: 0,
            end: None,
        }
    }

    pub async fn next(&mut self) -> Result<Option<Bytes>, Failure> {
        if let Some(end) = self.end.take() {
            return end.map(|()| None);
        }
        let read = self.watchdog.wait(self.patience, self.response.chunk());
        let read = read.await?;
        self.check(read)
    }

    /// Gives `take` the next chunk, and those that arrived with it. `false` is the end of the body.
    ///
    /// An HTTP/1 connection is a task that hands over one chunk for each switch between it and this
    /// one, and for as long as that goes on tokio keeps waking another thread to help. So a burst is
    /// gathered with nothing else done in between. A chunk that had to be waited for goes out at once.
    pub async fn next_burst(&mut self, mut take: impl FnMut(&[u8])) -> Result<bool, Failure> {
        let (asked, limit) = (Instant::now(), self.received + MAX_BURST_BYTES);
        let Some(first) = self.next().await? else {
            return Ok(false);
        };
        take(&first);
        let is_burst = asked.elapsed() < BURST_GAP;
        while is_burst && self.received < limit && self.end.is_none() {
            let read = tokio::select! {
                biased;
                read = self.response.chunk() => read,
                // The connection has had its turn, and had nothing.
                () = yield_now() => break,
            };
            match self.check(read) {
                Ok(Some(chunk)) if chunk.is_empty() => break,
                Ok(Some(chunk)) => take(&chunk),
                end => self.end = Some(end.map(drop)),
            }
        }
        Ok(true)
    }

    fn check(&mut self, read: reqwest::Result<Option<Bytes>>) -> Result<Option<Bytes>, Failure> {
        let chunk = read.map_err(|error| {
            let kind = if error.is_timeout() {
                ErrorKind::Timeout
            } else {
                ErrorKind::Truncated
            };
            let cause = root_cause(error);
            let message = format!("the connection broke before the reply was whole ({cause})");
            Failure::transient(kind, message)
        })?;
        self.received += chunk.as_ref().map_or(0, Bytes::len);
        if self.received > MAX_REPLY_BYTES {
            return Err(protocol(format!(
                "it is over the limit of {} MiB",
                MAX_REPLY_BYTES >> 20
            )));
        }
        Ok(chunk)
    }

    /// From here on, only details are to come.
    pub fn hurry(&mut self) {
        self.patience = self.patience.min(DETAILS_GRACE);
    }

    /// The status says enough if the body will not come.
    pub async fn refusal(&mut self) -> Failure {
        self.hurry();
        let mut body = Vec::new();
        while body.len() < MAX_ERROR_BYTES
            && let Ok(Some(chunk)) = self.next().await
        {
            body.extend_from_slice(&chunk);
        }
        failure::read(
            &String::from_utf8_lossy(&body),
            Place::Status(self.response.status()),
        )
    }

    pub async fn drain(&mut self) {
        if self.end.is_some() {
            return;
        }
        let rest = async { while let Ok(Some(_)) = self.response.chunk().await {} };
        // The turn is whole, so a server that keeps the body open costs only its connection.
        let _ = self.watchdog.wait(DRAIN_GRACE, rest).await;
    }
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
