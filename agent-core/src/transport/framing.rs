//! Cuts an event stream into events.
//!
//! Parsers that follow the standard drop the `error:` lines and the bare JSON in which some servers report
//! failure, and wait for ever on those that leave out blank lines. So the stream is read by lines.

use bytes::BytesMut;
use tokio_util::codec::{Decoder, LinesCodec, LinesCodecError};

use super::failure::{Failure, protocol};

const MAX_EVENT_BYTES: usize = 16 << 20;

/// The part of a body that has arrived and has not been read.
pub(super) struct Lines {
    codec: LinesCodec,
    unread: BytesMut,
}

impl Lines {
    pub fn new() -> Self {
        Self {
            codec: LinesCodec::new_with_max_length(MAX_EVENT_BYTES),
            unread: BytesMut::new(),
        }
    }

    pub fn push(&mut self, chunk: &[u8]) {
        self.unread.extend_from_slice(chunk);
    }

    /// The next whole line.
    pub fn next(&mut self) -> Result<Option<String>, Failure> {
        self.codec
            .decode(&mut self.unread)
            .map_err(|error| match error {
                LinesCodecError::MaxLineLengthExceeded => too_large(),
                LinesCodecError::Io(_) => not_text(),
            })
    }

    /// What came after the last line break, unless it was cut inside a character.
    pub fn rest(mut self) -> String {
        self.codec
            .decode_eof(&mut self.unread)
            .ok()
            .flatten()
            .unwrap_or_default()
    }
}

/// Mending the bytes could change a tool's arguments.
pub(super) fn not_text() -> Failure {
    protocol("it is not UTF-8 text".into())
}

fn too_large() -> Failure {
    protocol(format!(
        "one event is over the limit of {} MiB",
        MAX_EVENT_BYTES >> 20
    ))
}

pub(super) fn check_size(event_bytes: usize) -> Result<(), Failure> {
    if event_bytes > MAX_EVENT_BYTES {
        return Err(too_large());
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
