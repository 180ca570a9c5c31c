//! Cuts an event stream into events.
//!
//! Parsers that follow the standard drop the `error:` lines and the bare JSON in which some servers report
//! failure, and wait for ever on those that leave out blank lines. So the stream is read by lines.

use std::borrow::Cow;

use bytes::{Buf, Bytes};

use super::failure::{Failure, protocol};

pub(super) const MAX_EVENT_BYTES: usize = 16 << 20;

/// Finds lines, and copies only those that span two chunks.
#[derive(Default)]
pub(super) struct Lines {
    partial: Vec<u8>,
    after_carriage_return: bool,
}

impl Lines {
    /// Takes the next whole line from `chunk`, or all that is left of it for later.
    pub fn next<T>(
        &mut self,
        chunk: &mut Bytes,
        read: impl FnOnce(&str) -> Result<T, Failure>,
    ) -> Result<Option<T>, Failure> {
        if !chunk.is_empty() && std::mem::take(&mut self.after_carriage_return) && chunk[0] == b'\n'
        {
            chunk.advance(1);
        }
        let end = memchr::memchr2(b'\n', b'\r', chunk);
        check_size(self.partial.len() + end.unwrap_or(chunk.len()))?;
        let Some(end) = end else {
            self.partial.extend_from_slice(chunk);
            return Ok(None);
        };
        let outcome = if self.partial.is_empty() {
            read(&text(&chunk[..end]))
        } else {
            self.partial.extend_from_slice(&chunk[..end]);
            read(&text(&self.partial))
        };
        self.partial.clear();
        self.after_carriage_return = chunk[end] == b'\r';
        chunk.advance(end + 1);
        outcome.map(Some)
    }

    /// What came after the last line break.
    pub fn rest(&self) -> Cow<'_, str> {
        text(&self.partial)
    }
}

/// The lossy reader is several times slower on valid text.
pub(super) fn text(bytes: &[u8]) -> Cow<'_, str> {
    str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::Borrowed)
}

pub(super) fn check_size(event_bytes: usize) -> Result<(), Failure> {
    if event_bytes > MAX_EVENT_BYTES {
        return Err(protocol(format!(
            "one event is over the limit of {} MiB",
            MAX_EVENT_BYTES >> 20
        )));
    }
    Ok(())
}

/// What a line of the stream means.
pub(super) enum Line<'a> {
    Blank,
    Data(&'a str),
    /// The name of the event that it is in.
    Event(&'a str),
    Error(&'a str),
    /// A comment, or a field of no use here.
    Ignored,
    /// Not a part of an event stream.
    Foreign,
}

impl<'a> Line<'a> {
    pub fn of(line: &'a str) -> Self {
        let line = line.trim_start_matches('\u{feff}').trim_ascii();
        if let Some(data) = line.strip_prefix("data:") {
            return Self::Data(data.trim_ascii_start());
        }
        match line.split_once(':') {
            _ if line.is_empty() => Self::Blank,
            _ if line.starts_with('{') || line == "[DONE]" => Self::Data(line),
            Some(("event", name)) => Self::Event(name.trim_ascii_start()),
            Some(("error", report)) => Self::Error(report.trim_ascii_start()),
            Some(("" | "id" | "retry", _)) => Self::Ignored,
            _ => Self::Foreign,
        }
    }
}
