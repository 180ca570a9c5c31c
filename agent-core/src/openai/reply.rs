//! Reads a response of either API into a turn, whether it is JSON or an event stream.

use std::time::Duration;

use bytes::Bytes;
use reqwest::Response;
use serde::de::IgnoredAny;

use super::client::root_cause;
use super::failure::{self, Failure, Place, protocol};
use super::framing::{self, Line, Lines};
use super::watchdog::Watchdog;
use crate::model::{Delta, ErrorKind, Message, Request, Turn, Usage};

const MAX_REPLY_BYTES: usize = 64 << 20;
const MAX_ERROR_BYTES: usize = 64 << 10;

/// How long a finished turn waits for its token counts.
const USAGE_GRACE: Duration = Duration::from_secs(5);

/// How long the end of the body is waited for after the last event, so that the connection can be used again.
const DRAIN_GRACE: Duration = Duration::from_millis(100);

/// What one API's events add up to.
pub(super) trait Reader {
    /// Takes in one JSON object: an event, or a whole reply.
    fn take(&mut self, json: &str, place: Place, draft: &mut Draft) -> Result<(), Unreadable>;

    /// The assistant message, once nothing more will come.
    fn message(self, draft: &mut Draft, history: &[Message]) -> Result<Message, Failure>;
}

pub(super) enum Unreadable {
    Json(serde_json::Error),
    Failed(Failure),
}

impl From<serde_json::Error> for Unreadable {
    fn from(error: serde_json::Error) -> Self {
        Self::Json(error)
    }
}

impl From<Failure> for Unreadable {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

/// The part of a turn that is the same in both APIs.
#[derive(Default)]
pub(super) struct Draft {
    pub text: String,
    /// Reasoning that the caller has not been given yet.
    pub reasoning: String,
    pub refusal: String,
    pub usage: Option<Usage>,
    pub progress: Progress,
    /// Why the turn is of no use. It is read to its end all the same, for the token counts.
    pub spoiled: Option<Failure>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Progress {
    /// Nothing of a turn has come.
    #[default]
    Nothing,
    Begun,
    /// The turn is whole, though its token counts may follow.
    Finished,
    /// Nothing more will come.
    Closed,
}

impl Draft {
    pub fn reach(&mut self, progress: Progress) {
        self.progress = self.progress.max(progress);
    }
}

pub(super) async fn read(
    response: Response,
    reader: impl Reader,
    request: &Request<'_>,
    watchdog: &mut Watchdog,
    patience: Duration,
) -> Result<Turn, Failure> {
    let mut source = Source {
        response,
        watchdog,
        patience,
        received: 0,
    };
    let mut assembly = Assembly {
        reader,
        draft: Draft::default(),
        request,
        text_given: 0,
        has_spoken: false,
        event: Event::default(),
    };
    let outcome = if source.response.status().is_success() {
        assembly.read(&mut source).await
    } else {
        Err(source.refusal().await)
    };
    let usage = assembly.draft.usage;
    let has_spoken = assembly.has_spoken;
    outcome
        .and_then(|()| assembly.finish())
        .map_err(|mut failure| {
            failure
                .error
                .status
                .get_or_insert(source.response.status().as_u16());
            failure.error.retry_after =
                failure::retry_after(source.response.headers()).filter(|_| failure.passing);
            failure.error.usage = usage.map(Box::new);
            failure.has_spoken = has_spoken;
            failure
        })
}

/// The body's bytes, within the limits of time and size.
struct Source<'a> {
    response: Response,
    watchdog: &'a mut Watchdog,
    patience: Duration,
    received: usize,
}

impl Source<'_> {
    async fn next(&mut self) -> Result<Option<Bytes>, Failure> {
        let chunk = self
            .watchdog
            .wait(self.patience, self.response.chunk())
            .await?
            .map_err(|error| {
                let kind = if error.is_timeout() {
                    ErrorKind::Timeout
                } else {
                    ErrorKind::Truncated
                };
                Failure::passing(
                    kind,
                    format!(
                        "the connection broke before the reply was whole ({})",
                        root_cause(error)
                    ),
                )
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

    /// The status says enough if the body will not come.
    async fn refusal(&mut self) -> Failure {
        self.patience = self.patience.min(USAGE_GRACE);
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

    async fn drain(&mut self) {
        let rest = async { while let Ok(Some(_)) = self.response.chunk().await {} };
        // The turn is whole, so a server that keeps the body open costs only its connection.
        let _ = self.watchdog.wait(DRAIN_GRACE, rest).await;
    }
}

/// The event being read.
#[derive(Default)]
struct Event {
    is_error: bool,
    /// Its data so far, where the first line was not whole JSON.
    data: String,
    /// The start of whatever was not an event, to show if nothing else comes.
    foreign: String,
}

struct Assembly<'a, R> {
    reader: R,
    draft: Draft,
    request: &'a Request<'a>,
    text_given: usize,
    /// The caller has had a piece of this reply, so it cannot be asked for again.
    has_spoken: bool,
    event: Event,
}

impl<R: Reader> Assembly<'_, R> {
    /// Goes by the first byte, since servers ignore `stream` and mislabel their bodies.
    async fn read(&mut self, source: &mut Source<'_>) -> Result<(), Failure> {
        const PADDING: &[u8] = b" \t\r\n\xef\xbb\xbf";
        while let Some(chunk) = source.next().await? {
            if let Some(start) = chunk.iter().position(|byte| !PADDING.contains(byte)) {
                return match chunk[start] {
                    b'{' | b'[' => self.read_json(chunk.slice(start..), source).await,
                    _ => self.read_events(chunk.slice(start..), source).await,
                };
            }
        }
        Err(Failure::passing(ErrorKind::Truncated, "the body was empty"))
    }

    async fn read_json(&mut self, start: Bytes, source: &mut Source<'_>) -> Result<(), Failure> {
        let mut body = Vec::from(start);
        let broken = loop {
            match source.next().await {
                Ok(Some(chunk)) => body.extend_from_slice(&chunk),
                ended => break ended.err(),
            }
            framing::check_size(body.len())?;
        };
        // Whole JSON has been paid for, however the connection ended.
        if let Some(failure) = broken
            && serde_json::from_slice::<IgnoredAny>(&body).is_err()
        {
            return Err(failure);
        }
        let body = String::from_utf8(body).map_err(|_| framing::not_text())?;
        let taken = if body.starts_with('{') {
            self.reader.take(&body, Place::Body, &mut self.draft)
        } else {
            Ok(())
        };
        match taken {
            Ok(()) if self.draft.progress == Progress::Nothing => {
                return Err(failure::read(&body, Place::Body));
            }
            Ok(()) => {}
            Err(Unreadable::Json(error)) if error.is_eof() => {
                return Err(Failure::passing(
                    ErrorKind::Truncated,
                    "the body ended in the middle of its JSON",
                ));
            }
            Err(unreadable) => return Err(unreadable.into_failure()),
        }
        if self.draft.spoiled.is_none() {
            self.give().await;
        }
        Ok(())
    }

    async fn read_events(&mut self, start: Bytes, source: &mut Source<'_>) -> Result<(), Failure> {
        let mut lines = Lines::new();
        lines.push(&start);
        let broken = loop {
            while let Some(line) = lines.next()? {
                self.lines(&line)?;
                self.give().await;
                if self.draft.progress == Progress::Closed {
                    source.drain().await;
                    return Ok(());
                }
            }
            if self.draft.progress == Progress::Finished {
                source.patience = source.patience.min(USAGE_GRACE);
            }
            match source.next().await {
                Ok(Some(chunk)) => lines.push(&chunk),
                Ok(None) => break None,
                Err(failure) => break Some(failure),
            }
        };
        // The last event may lack its line breaks. If it does not parse, it was cut.
        match self.lines(&lines.rest()).and_then(|()| self.line("")) {
            Err(failure) if failure.error.kind != ErrorKind::Protocol => return Err(failure),
            _ => self.give().await,
        }
        match broken {
            _ if self.draft.progress >= Progress::Finished => Ok(()),
            Some(failure) => Err(failure),
            None if self.draft.progress == Progress::Nothing && !self.event.foreign.is_empty() => {
                Err(protocol(format!(
                    "it is neither JSON nor an event stream, so check the base URL: {}",
                    self.event.foreign
                )))
            }
            None => Err(Failure::passing(
                ErrorKind::Truncated,
                "the stream ended before the turn did",
            )),
        }
    }

    /// The standard also lets a lone carriage return end a line.
    fn lines(&mut self, text: &str) -> Result<(), Failure> {
        // `split` alone would cost 3% of a streamed turn.
        match memchr::memchr(b'\r', text.as_bytes()) {
            None => self.line(text),
            Some(_) => text.split('\r').try_for_each(|line| self.line(line)),
        }
    }

    fn line(&mut self, line: &str) -> Result<(), Failure> {
        match Line::of(line) {
            Line::Data("[DONE]") => {
                self.end_event()?;
                self.draft.reach(Progress::Closed);
            }
            Line::Data(data) if self.event.is_error || !self.event.data.is_empty() => {
                self.add_data(data)?
            }
            Line::Data(data) if data.starts_with('{') => {
                match self.reader.take(data, Place::Stream, &mut self.draft) {
                    Err(Unreadable::Json(error)) if error.is_eof() => self.add_data(data)?,
                    taken => taken.map_err(Unreadable::into_failure)?,
                }
            }
            // Gemini wraps its errors in a list.
            Line::Data(data) if data.starts_with("[{") && data.contains("\"error\"") => {
                return Err(failure::read(data, Place::Stream));
            }
            Line::Error(report) => return Err(failure::read(report, Place::Stream)),
            Line::Event(name) => self.event.is_error = name == "error",
            Line::Blank => self.end_event()?,
            // JSON that was printed over several lines, with no `data:` before them.
            Line::Foreign if !self.event.data.is_empty() => self.add_data(line)?,
            Line::Foreign if self.event.foreign.len() < 1_000 => {
                self.event.foreign.extend([line.trim(), " "])
            }
            Line::Data(_) | Line::Ignored | Line::Foreign => {}
        }
        Ok(())
    }

    fn add_data(&mut self, data: &str) -> Result<(), Failure> {
        self.event.data.extend([data, "\n"]);
        framing::check_size(self.event.data.len())
    }

    fn end_event(&mut self) -> Result<(), Failure> {
        let data = std::mem::take(&mut self.event.data);
        match std::mem::take(&mut self.event.is_error) {
            true => Err(failure::read(&data, Place::Stream)),
            false if data.is_empty() => Ok(()),
            false => self
                .reader
                .take(&data, Place::Stream, &mut self.draft)
                .map_err(Unreadable::into_failure),
        }
    }

    /// Hands the caller what is new.
    async fn give(&mut self) {
        let Draft {
            text, reasoning, ..
        } = &mut self.draft;
        if reasoning.is_empty() && text.len() == self.text_given {
            return;
        }
        self.has_spoken |= self.request.stream || self.request.deltas.is_some();
        self.request.emit(Delta::Reasoning(reasoning)).await;
        self.request
            .emit(Delta::Text(&text[self.text_given..]))
            .await;
        reasoning.clear();
        self.text_given = text.len();
    }

    fn finish(mut self) -> Result<Turn, Failure> {
        if let Some(failure) = self.draft.spoiled {
            return Err(failure);
        }
        let message = self
            .reader
            .message(&mut self.draft, self.request.messages)?;
        if !self.draft.refusal.is_empty() && message.text().is_empty() && message.calls().is_empty()
        {
            return Err(Failure::lasting(
                ErrorKind::ContentFilter,
                self.draft.refusal,
            ));
        }
        Ok(Turn {
            message,
            usage: self.draft.usage,
        })
    }
}

impl Unreadable {
    fn into_failure(self) -> Failure {
        match self {
            Self::Json(error) => protocol(format!("its JSON does not parse ({error})")),
            Self::Failed(failure) => failure,
        }
    }
}
