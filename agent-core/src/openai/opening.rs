//! Each chunk of a chat stream opens with the same id, model and time. They are most of its bytes,
//! so they are parsed once.

use std::borrow::Cow;

use serde_json::{Map, Value};

const CHOICES: &str = "\"choices\":";

/// Fields that tell nothing new when they are repeated.
const LABELS: [&str; 7] = [
    "created",
    "id",
    "model",
    "object",
    "provider",
    "service_tier",
    "system_fingerprint",
];

/// A chunk's text up to the value of its `choices`, if only labels come before that.
pub(super) struct Opening(Option<String>);

impl Opening {
    pub fn of(chunk: &str) -> Self {
        let opening = chunk.find(CHOICES).map(|at| &chunk[..at + CHOICES.len()]);
        let is_only_labels = |opening: &&str| {
            serde_json::from_str(&[opening, "[]}"].concat()).is_ok_and(
                |mut fields: Map<_, Value>| {
                    fields.swap_remove("choices").is_some()
                        && fields.keys().all(|name| LABELS.contains(&name.as_str()))
                },
            )
        };
        Self(opening.filter(is_only_labels).map(str::to_owned))
    }

    /// The chunk without its labels, if it repeats them exactly.
    pub fn skip<'a>(&self, chunk: &'a str) -> Cow<'a, str> {
        match self
            .0
            .as_ref()
            .and_then(|opening| chunk.strip_prefix(opening))
        {
            Some(rest) => ["{", CHOICES, rest].concat().into(),
            None => chunk.into(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repeated_labels_are_skipped_and_changed_ones_are_not() {
        let opening = Opening::of(r#"{"id": "a", "created": 1, "choices": [1]}"#);
        let repeat = r#"{"id": "a", "created": 1, "choices": [2], "error": 3}"#;
        assert_eq!(opening.skip(repeat), r#"{"choices": [2], "error": 3}"#);
        let changed = r#"{"id": "a", "error": 1, "choices": [2]}"#;
        assert_eq!(opening.skip(changed), changed);
    }

    #[test]
    fn nothing_but_labels_is_ever_skipped() {
        for chunk in [
            r#"{"usage":{"total_tokens":1},"choices":[1]}"#,
            r#"{"id":{"choices":[1]},"choices":[2]}"#,
            r#"{"id\"choices":[1],"choices":[2]}"#,
            r#"{"id":"a"}"#,
        ] {
            assert_eq!(Opening::of(chunk).skip(chunk), chunk);
        }
    }
}
