//! Cuts an event stream into events.
//!
//! Parsers that follow the standard drop the `error:` lines and the bare JSON in which some servers report
//! failure, and wait for ever on those that leave out blank lines. So the stream is read by lines.

use super::failure::{Failure, protocol};

const MAX_EVENT_BYTES: usize = 16 << 20;

/// The part of a body that has arrived and has not been read.
#[derive(Default)]
pub(super) struct Lines {
    bytes: Vec<u8>,
    /// Where the next line starts.
    start: usize,
    /// There is no line break from `start` up to here.
    searched: usize,
}

impl Lines {
    pub fn push(&mut self, chunk: &[u8]) {
        self.bytes.drain(..self.start);
        self.searched -= std::mem::take(&mut self.start);
        self.bytes.extend_from_slice(chunk);
    }

    /// The next whole line.
    pub fn next(&mut self) -> Result<Option<&str>, Failure> {
        let found = memchr::memchr(b'\n', &self.bytes[self.searched..]);
        self.searched = found.map_or(self.bytes.len(), |at| self.searched + at);
        let line = &self.bytes[self.start..self.searched];
        check_size(line.len())?;
        if found.is_none() {
            return Ok(None);
        }
        self.searched += 1;
        self.start = self.searched;
        text(line).map(Some)
    }

    /// What came after the last line break, unless it was cut inside a character.
    pub fn rest(&self) -> &str {
        text(&self.bytes[self.start..]).unwrap_or_default()
    }
}

fn text(line: &[u8]) -> Result<&str, Failure> {
    str::from_utf8(line.strip_suffix(b"\r").unwrap_or(line)).map_err(|_| not_text())
}

/// Mending the bytes could change a tool's arguments.
pub(super) fn not_text() -> Failure {
    protocol("it is not UTF-8 text".into())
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
