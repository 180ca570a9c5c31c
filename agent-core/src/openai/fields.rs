//! Fields of a reply, which are borrowed as raw JSON and looked at only if they are there.
//!
//! That is both quick and forgiving of the types that servers choose.

use std::borrow::Cow;

use serde_json::Value;
use serde_json::value::RawValue;

use super::failure::{Failure, protocol};
use crate::model::Usage;

pub(super) type Field<'a> = Option<&'a RawValue>;

/// A field's text if it is a string, borrowed unless it holds escapes.
pub(super) fn string(field: Field<'_>) -> Result<Option<Cow<'_, str>>, serde_json::Error> {
    let Some(json) = field
        .map(RawValue::get)
        .filter(|json| json.starts_with('"'))
    else {
        return Ok(None);
    };
    if json.contains('\\') {
        serde_json::from_str(json).map(Some)
    } else {
        Ok(Some(json[1..json.len() - 1].into()))
    }
}

/// Arguments should be a string that holds JSON, but some servers send the JSON itself.
pub(super) fn text_or_json(field: Field<'_>) -> Result<Cow<'_, str>, serde_json::Error> {
    Ok(string(field)?.unwrap_or(field.map_or("", RawValue::get).into()))
}

/// A field that is kept, and so must be shallow enough to read back from a journal.
pub(super) fn kept(field: &RawValue) -> Result<Value, Failure> {
    crate::schema::arguments(field.get()).map_err(|error| protocol(error.to_string()))
}

/// Token counts under the names of either API. Counts that make no sense are not worth a turn.
pub(super) fn usage(field: &RawValue) -> Option<Usage> {
    #[derive(serde::Deserialize)]
    struct Counts {
        prompt_tokens: Option<f64>,
        input_tokens: Option<f64>,
        completion_tokens: Option<f64>,
        output_tokens: Option<f64>,
        total_tokens: Option<f64>,
        prompt_cache_hit_tokens: Option<f64>,
        prompt_tokens_details: Option<Details>,
        input_tokens_details: Option<Details>,
        completion_tokens_details: Option<Details>,
        output_tokens_details: Option<Details>,
    }

    #[derive(Default, serde::Deserialize)]
    struct Details {
        cached_tokens: Option<f64>,
        reasoning_tokens: Option<f64>,
    }

    let counts: Counts = serde_json::from_str(field.get()).ok()?;
    let count = |number: Option<f64>| number.unwrap_or_default() as u64;
    let input = count(counts.prompt_tokens.or(counts.input_tokens));
    let output = count(counts.completion_tokens.or(counts.output_tokens));
    let cached = counts
        .prompt_tokens_details
        .or(counts.input_tokens_details)
        .unwrap_or_default()
        .cached_tokens;
    let reasoning = count(
        counts
            .completion_tokens_details
            .or(counts.output_tokens_details)
            .unwrap_or_default()
            .reasoning_tokens,
    );
    // Gemini and xAI bill reasoning as output, yet count it only in the total.
    let output = if input > 0 {
        output.max(count(counts.total_tokens).saturating_sub(input))
    } else {
        output
    };
    let usage = Usage {
        input,
        output,
        cached_input: count(cached.or(counts.prompt_cache_hit_tokens)),
        reasoning,
    };
    (usage.total() > 0).then_some(usage)
}
