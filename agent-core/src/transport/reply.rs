//! Reads a response into a turn, whether it is JSON or an event stream.

use bytes::Bytes;
use serde::de::IgnoredAny;

use super::draft::{Draft, Progress, Reader, Unreadable};
use super::failure::{self, Failure, Place, protocol};
use super::framing::{self, Line, Lines};
use super::source::Source;
use crate::model::{ErrorKind, Request, Turn};

pub(super) async fn read(
    mut source: Source<'_>,
    reader: Box<dyn Reader>,
    draft: &mut Draft,
    request: &Request<'_>,
) -> Result<Turn, Failure> {
    let mut assembly = Assembly {
        reader,
        draft,
        request,
        event: Event::default(),
    };
    let outcome = if source.response.status().is_success() {
        assembly.read(&mut source).await
    } else {
        Err(source.refusal().await)
    };
    let Assembly { reader, draft, .. } = assembly;
    if outcome.is_ok() && draft.spoiled.is_none() {
        draft.give(request, true).await;
    }
    outcome
        .and_then(|()| draft.finish(reader, request))
        .map_err(|mut failure| {
            failure.add_response(source.response.status(), source.response.headers());
            failure.error.usage = draft.usage.map(Box::new);
            failure
        })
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

impl Event {
    fn is_open(&self) -> bool {
        self.is_error || !self.data.is_empty()
    }
}

struct Assembly<'a> {
    reader: Box<dyn Reader>,
    draft: &'a mut Draft,
    request: &'a Request<'a>,
    event: Event,
}

impl Assembly<'_> {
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
        Err(Failure::transient(
            ErrorKind::Truncated,
            "the body was empty",
        ))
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
            self.reader.take(&body, Place::Body, self.draft)
        } else {
            Ok(())
        };
        match taken {
            Ok(()) if self.draft.progress == Progress::Nothing => {
                return Err(failure::read(&body, Place::Body));
            }
            Ok(()) => {}
            Err(Unreadable::Json(error)) if error.is_eof() => {
                return Err(Failure::transient(
                    ErrorKind::Truncated,
                    "the body ended in the middle of its JSON",
                ));
            }
            Err(unreadable) => return Err(unreadable.into_failure()),
        }
        Ok(())
    }

    async fn read_events(&mut self, start: Bytes, source: &mut Source<'_>) -> Result<(), Failure> {
        let mut lines = Lines::default();
        lines.push(&start);
        let broken = loop {
            while let Some(line) = lines.next()? {
                // Every second line is the blank one after an event that has been taken.
                if line.is_empty() && !self.event.is_open() {
                    continue;
                }
                self.lines(line)?;
                self.draft.give(self.request, false).await;
                if self.draft.progress == Progress::Closed {
                    source.drain().await;
                    return Ok(());
                }
            }
            if self.draft.progress == Progress::Finished {
                source.hurry();
            }
            match source.next_burst(|chunk| lines.push(chunk)).await {
                Ok(true) => {}
                Ok(false) => break None,
                Err(failure) => break Some(failure),
            }
        };
        // The last event may lack its line breaks. If it does not parse, it was cut.
        match self.lines(lines.rest()).and_then(|()| self.line("")) {
            Err(failure) if failure.error.kind != ErrorKind::Protocol => return Err(failure),
            _ => self.draft.give(self.request, false).await,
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
            None => Err(Failure::transient(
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
            Line::Data(data) if self.event.is_open() => self.add_data(data)?,
            Line::Data(data) if data.starts_with('{') => {
                match self.reader.take(data, Place::Stream, self.draft) {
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
                .take(&data, Place::Stream, self.draft)
                .map_err(Unreadable::into_failure),
        }
    }
}
