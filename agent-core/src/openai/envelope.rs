//! The chunks of a chat stream differ in little but their delta. The text around it is most of their
//! bytes, so it is parsed once and then only compared.

use serde::Deserialize;
use serde_json::value::RawValue;

#[derive(Deserialize)]
struct Chunk<'a> {
    #[serde(borrow)]
    choices: [Choice<'a>; 1],
}

#[derive(Deserialize)]
struct Choice<'a> {
    #[serde(borrow)]
    delta: &'a RawValue,
}

/// The text before and after the delta of an earlier chunk.
#[derive(Default)]
pub(super) struct Envelope {
    around: Option<(String, String)>,
    is_padded: bool,
    /// How many chunks have been offered to `learn` since one last fitted.
    misses: usize,
}

impl Envelope {
    /// Takes the envelope of a chunk in which only the delta was news.
    pub fn learn(&mut self, chunk: &str) {
        self.misses += 1;
        // Some servers change it every time, and should not have each chunk parsed twice.
        if !self.misses.is_power_of_two() {
            return;
        }
        let Ok(Chunk { choices: [only] }) = serde_json::from_str(chunk) else {
            return;
        };
        let delta = only.delta.get();
        let (before, rest) = chunk.split_at(delta.as_ptr().addr() - chunk.as_ptr().addr());
        let after = &rest[delta.len()..];
        let unpadded = strip_padding(after);
        self.is_padded = unpadded.is_some();
        self.around = Some((before.into(), unpadded.unwrap_or(after).into()));
    }

    /// What stands in place of the delta, if the rest of `chunk` is the envelope. It may not be JSON.
    pub fn open<'a>(&mut self, chunk: &'a str) -> Option<&'a str> {
        let (before, after) = self.around.as_ref()?;
        let rest = chunk.strip_prefix(before)?;
        let rest = if self.is_padded {
            strip_padding(rest)?
        } else {
            rest
        };
        let delta = rest.strip_suffix(after)?;
        self.misses = 0;
        Some(delta)
    }
}

/// OpenAI ends each chunk with a field of random letters, which this cuts off with the closing brace.
fn strip_padding(end: &str) -> Option<&str> {
    end.strip_suffix("\"}")?
        .trim_end_matches(|it: char| it.is_ascii_alphanumeric())
        .strip_suffix(",\"obfuscation\":\"")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn envelope_of(chunk: &str) -> Envelope {
        let mut envelope = Envelope::default();
        envelope.learn(chunk);
        envelope
    }

    #[test]
    fn only_a_chunk_that_repeats_all_but_the_delta_is_opened() {
        let mut envelope =
            envelope_of(r#"{"id":"a","choices":[{"delta": {"n":1} }],"error":null}"#);
        let repeat = r#"{"id":"a","choices":[{"delta": {"n":22} }],"error":null}"#;
        assert_eq!(envelope.open(repeat), Some(r#"{"n":22}"#));
        for changed in [
            r#"{"id":"b","choices":[{"delta": {} }],"error":null}"#,
            r#"{"id":"a","choices":[{"delta": {} }],"error":"no"}"#,
            r#"{"id":"a","choices":[{"delta": {} }],"error":null"#,
        ] {
            assert_eq!(envelope.open(changed), None);
        }
    }

    #[test]
    fn random_padding_is_no_change_and_hides_none() {
        let mut envelope = envelope_of(r#"{"choices":[{"delta":{}}],"obfuscation":"aB3"}"#);
        let repeat = r#"{"choices":[{"delta":{"n":1}}],"obfuscation":""}"#;
        assert_eq!(envelope.open(repeat), Some(r#"{"n":1}"#));
        for changed in [
            r#"{"choices":[{"delta":{}}],"obfuscation":"a","error":"b"}"#,
            r#"{"choices":[{"delta":{}}]"#,
        ] {
            assert_eq!(envelope.open(changed), None);
        }
    }

    #[test]
    fn a_new_envelope_replaces_the_old_one() {
        let mut envelope = envelope_of(r#"{"created":1,"choices":[{"delta":{}}]}"#);
        let later = r#"{"created":2,"choices":[{"delta":{}}]}"#;
        envelope.learn(later);
        assert_eq!(envelope.open(later), Some("{}"));
    }
}
