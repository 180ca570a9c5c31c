//! Token counts under the names of either API, and of the servers that copy them.

use serde_json::value::RawValue;

use crate::model::Usage;

/// Counts that make no sense are not worth a turn.
pub(super) fn read(field: &RawValue) -> Option<Usage> {
    #[derive(serde::Deserialize)]
    struct Counts {
        prompt_tokens: Option<f64>,
        input_tokens: Option<f64>,
        completion_tokens: Option<f64>,
        output_tokens: Option<f64>,
        total_tokens: Option<f64>,
        prompt_cache_hit_tokens: Option<f64>,
        num_cached_tokens: Option<f64>,
        cache_read_input_tokens: Option<f64>,
        cache_creation_input_tokens: Option<f64>,
        prompt_tokens_details: Option<Details>,
        input_tokens_details: Option<Details>,
        completion_tokens_details: Option<Details>,
        output_tokens_details: Option<Details>,
    }

    #[derive(Default, serde::Deserialize)]
    struct Details {
        cached_tokens: Option<f64>,
        cache_write_tokens: Option<f64>,
        cache_creation_input_tokens: Option<f64>,
        reasoning_tokens: Option<f64>,
    }

    let counts: Counts = serde_json::from_str(field.get()).ok()?;
    let count = |number: Option<f64>| number.unwrap_or_default() as u64;
    let input = count(counts.prompt_tokens.or(counts.input_tokens));
    let output = count(counts.completion_tokens.or(counts.output_tokens));
    let details = counts
        .prompt_tokens_details
        .or(counts.input_tokens_details)
        .unwrap_or_default();
    // Gateways send several names, and zero under those that they do not use.
    let largest = |numbers: &[Option<f64>]| numbers.iter().copied().map(count).fold(0, u64::max);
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
        cached_input: largest(&[
            details.cached_tokens,
            counts.prompt_cache_hit_tokens,
            counts.num_cached_tokens,
            counts.cache_read_input_tokens,
        ]),
        cache_write: largest(&[
            details.cache_write_tokens,
            details.cache_creation_input_tokens,
            counts.cache_creation_input_tokens,
        ]),
        reasoning,
    };
    (usage.total() > 0).then_some(usage)
}
