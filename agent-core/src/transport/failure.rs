//! Sorts the many shapes of a server's error into a [`ModelError`].

use std::time::{Duration, SystemTime};

use reqwest::StatusCode;
use reqwest::header::HeaderMap;
use serde_json::Value;

use crate::model::{ErrorKind, ModelError};

const QUOTA_CODES: [&str; 6] = [
    "insufficient_quota",
    "insufficient_balance",
    "insufficient_credit",
    "credit_balance",
    "billing_",
    "exceeded_current_quota",
];
/// Not "quota": Gemini and Azure use that word for limits that pass within a minute.
const QUOTA_WORDS: [&str; 6] = [
    "specified api usage limits",
    "insufficient balance",
    "insufficient credits",
    "credit balance is too low",
    "out of credits",
    "all available credits",
];
const FILTER_CODES: [&str; 7] = [
    "bio_policy",
    "policy_violation",
    "content_filter",
    "content_policy",
    "responsibleaipolicy",
    "data_inspection_failed",
    "moderation",
];
const LENGTH_CODES: [&str; 3] = ["context_length", "context_size", "context_window"];
const LENGTH_WORDS: [&str; 16] = [
    "max_model_len",
    "range of input length",
    "too many tokens",
    "context length",
    "context size",
    "context window",
    "context limit",
    "maximum context",
    "prompt is too long",
    "prompt too long",
    "input is too long",
    "maximum prompt length",
    "maximum model length",
    "input token count",
    "reduce the length of the messages",
    "exceeded model token limit",
];
/// How Ollama and llama.cpp say, under a status that means an outage, that the model's call did not parse.
const BAD_CALL_WORDS: [&str; 6] = [
    "error parsing tool call",
    "failed to parse tool call",
    "tool call parsing failed",
    "failed to parse input at pos",
    "does not match the expected peg",
    "xml syntax error",
];
const KEY_WORDS: [&str; 4] = ["api key", "api_key", "api-key", "apikey"];

/// The fields in which a report gives its name or its number.
const LABELS: [&str; 7] = [
    "code",
    "type",
    "status",
    "error_type",
    "status_code",
    "statusCode",
    "http_status_code",
];

/// The statuses that errors with no number of their own stand for, by a part of their type or code.
const STATUS_BY_CODE: [(&str, u16); 19] = [
    ("rate_limit", 429),
    ("too_many_requests", 429),
    ("resource_exhausted", 429),
    ("api_key", 401),
    ("authentication", 401),
    ("permission", 403),
    ("overloaded", 503),
    ("unavailable", 503),
    ("server", 500),
    ("internal", 500),
    ("invalid", 400),
    ("badrequest", 400),
    ("validation", 400),
    ("image", 400),
    ("unsupported", 400),
    ("data_residency", 400),
    ("request_too_large", 413),
    ("not_found", 404),
    ("api_error", 500),
];

/// A failed attempt.
pub(crate) struct Failure {
    pub error: ModelError,
    /// Another attempt might succeed.
    pub transient: bool,
}

impl Failure {
    pub fn transient(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self {
            transient: true,
            ..Self::permanent(kind, message)
        }
    }

    pub fn permanent(kind: ErrorKind, message: impl Into<String>) -> Self {
        ModelError::new(kind, message).into()
    }

    /// Adds what the response's head says.
    pub fn add_response(&mut self, status: StatusCode, headers: &HeaderMap) {
        self.error.status.get_or_insert(status.as_u16());
        self.transient &= headers.get("x-should-retry").is_none_or(|it| it != "false");
        let asked = retry_after(headers).or(self.error.retry_after);
        self.error.retry_after = asked.filter(|_| self.transient);
    }
}

impl From<ModelError> for Failure {
    fn from(error: ModelError) -> Self {
        Self {
            error,
            transient: false,
        }
    }
}

pub(crate) fn protocol(message: String) -> Failure {
    Failure::permanent(ErrorKind::Protocol, message)
}

/// Where a server's JSON was found.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Place {
    /// Under a status that is not success.
    Status(StatusCode),
    /// The whole body, under HTTP 200.
    Body,
    /// One event of a stream.
    Stream,
}

/// Whether an `error` field reports one. Some servers always send it, empty.
pub(crate) fn is_reported(field: Option<&serde_json::value::RawValue>) -> bool {
    field.is_some_and(|field| !matches!(field.get(), "\"\"" | "{}" | "[]" | "false" | "0"))
}

/// Whether `json` gives the number of an HTTP failure as its own.
pub(crate) fn names_a_status(json: &str) -> bool {
    serde_json::from_str(json).is_ok_and(|report| own_status(&report).is_some())
}

fn own_status(report: &Value) -> Option<u16> {
    let number = |label: &Value| label.as_u64().or_else(|| label.as_str()?.parse().ok());
    let mut numbers = LABELS
        .iter()
        .filter_map(|name| u16::try_from(number(&report[name])?).ok());
    numbers.find(|number| (400..600).contains(number))
}

pub(crate) fn read(body: &str, place: Place) -> Failure {
    let body = body.trim();
    // A server that was asked for a stream may refuse with one.
    let json = body
        .lines()
        .find_map(|line| line.strip_prefix("data:").or(line.strip_prefix("error:")))
        .unwrap_or(body);
    let parsed: Value = serde_json::from_str(json).unwrap_or_default();
    let outer = parsed.get(0).unwrap_or(&parsed);
    let report = outer
        .get("error")
        .filter(|inner| inner.is_object())
        .unwrap_or(outer);

    let labels = LABELS.map(|name| &report[name]);
    let codes = labels
        .iter()
        .filter_map(|label| label.as_str())
        .collect::<Vec<_>>()
        .join(" ")
        .to_lowercase();
    let stated = match place {
        Place::Status(status) => Some(status.as_u16()),
        _ => own_status(report).or_else(|| own_status(outer)),
    };
    let status = stated.or_else(|| {
        STATUS_BY_CODE
            .iter()
            .find(|(code, _)| codes.contains(code))
            .map(|(_, status)| *status)
    });

    let message = match (words(report), place) {
        (Some(words), _) => words,
        (None, Place::Status(status)) if status.is_redirection() => {
            "it redirects; use the final address as the base URL".into()
        }
        (None, Place::Status(status)) if body.is_empty() => status.to_string(),
        (None, Place::Body) => format!("it holds no turn: {body}"),
        (None, _) if body.is_empty() => "it gave no reason".into(),
        (None, _) => body.into(),
    };
    let lowercase = message.to_lowercase();
    let mut error = ModelError::new(classify(status, &codes, &lowercase, place), message);
    error.status = stated;
    error.retry_after = retry_delay(body);
    error.code = labels
        .iter()
        .find_map(|label| label.as_str())
        .map(str::to_owned);
    if !error.is_bad_reply() && BAD_CALL_WORDS.iter().any(|it| lowercase.contains(it)) {
        error.code = Some("malformed_function_call".into());
    }
    if error.is_bad_reply() {
        error.kind = ErrorKind::BadRequest;
    }
    let transient = matches!(
        error.kind,
        ErrorKind::RateLimit | ErrorKind::Server | ErrorKind::Timeout
    );
    Failure {
        transient,
        ..error.into()
    }
}

fn words(report: &Value) -> Option<String> {
    let found = ["message", "error", "detail", "msg", "status_msg"]
        .iter()
        .map(|name| &report[name])
        .find(|field| !field.is_null() && *field != "")?;
    let mut words = found
        .as_str()
        .map_or_else(|| found.to_string(), str::to_owned);
    // OpenRouter's own message is only "Provider returned error", and OpenAI's may not name the field.
    for more in [&report["metadata"]["raw"], &report["param"]] {
        if let Some(more) = more.as_str().filter(|more| !words.contains(more)) {
            words = format!("{words} ('{more}')");
        }
    }
    Some(words)
}

fn classify(status: Option<u16>, codes: &str, words: &str, place: Place) -> ErrorKind {
    let any = |text: &str, parts: &[&str]| parts.iter().any(|part| text.contains(part));
    match status {
        _ if any(codes, &QUOTA_CODES) || any(words, &QUOTA_WORDS) => ErrorKind::Quota,
        Some(402) => ErrorKind::Quota,
        _ if any(codes, &FILTER_CODES) => ErrorKind::ContentFilter,
        Some(403) if any(words, &["flagged", "moderation"]) => ErrorKind::ContentFilter,
        Some(401 | 403 | 407) => ErrorKind::Auth,
        _ if any(codes, &LENGTH_CODES) => ErrorKind::ContextLength,
        Some(429) => ErrorKind::RateLimit,
        _ if any(words, &LENGTH_WORDS) => ErrorKind::ContextLength,
        Some(413) => ErrorKind::ContextLength,
        Some(408) => ErrorKind::Timeout,
        Some(409 | 500..) => ErrorKind::Server,
        Some(400) | None if any(words, &KEY_WORDS) => ErrorKind::Auth,
        Some(400..) => ErrorKind::BadRequest,
        None if any(words, &["rate limit", "too many requests"]) => ErrorKind::RateLimit,
        None if place == Place::Stream || words.contains("overloaded") => ErrorKind::Server,
        _ => ErrorKind::Protocol,
    }
}

/// What a reason for stopping says against the turn. Servers have many words for a normal end, so those are not listed.
pub(crate) fn of_finish_reason(reason: &str) -> Option<Failure> {
    if matches!(
        reason,
        "stop" | "tool_calls" | "end_turn" | "tool_use" | "completed"
    ) {
        return None;
    }
    let lowercase = reason.to_lowercase();
    let has = |parts: &[&str]| parts.iter().any(|part| lowercase.contains(part));
    let message = format!("the model stopped with the reason `{reason}`");
    if has(&["length", "max_", "token_limit", "context"]) {
        Some(Failure::permanent(
            ErrorKind::Truncated,
            format!("{message}; raise the token limit or shorten the conversation"),
        ))
    } else if has(&["pause_turn"]) {
        Some(Failure::permanent(ErrorKind::Truncated, message))
    } else if has(&["malformed", "schema_enforcement"]) {
        let mut failure = Failure::permanent(ErrorKind::Server, message);
        failure.error.code = Some("malformed_function_call".into());
        Some(failure)
    } else if has(&[
        "filter",
        "safety",
        "recitation",
        "sensitive",
        "block",
        "prohibited",
        "spii",
        "refus",
        "guardrail",
        "toxic",
    ]) {
        Some(Failure::permanent(ErrorKind::ContentFilter, message))
    } else if has(&[
        "error",
        "fail",
        "insufficient",
        "abort",
        "cancel",
        "interrupt",
        "time",
        "overload",
        "resource",
        "repetition",
        "unexpected",
        "incomplete",
    ]) {
        Some(Failure::transient(ErrorKind::Server, message))
    } else {
        None
    }
}

/// Gemini's wait, such as `"retryDelay": "1.5s"`. Gateways pass its report on inside a string of their own.
fn retry_delay(body: &str) -> Option<Duration> {
    let (_, rest) = body.split_once("retryDelay")?;
    let (seconds, _) = rest
        .trim_start_matches(['"', '\'', '\\', ':', ' '])
        .split_once('s')?;
    Duration::try_from_secs_f64(seconds.parse().ok()?).ok()
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let header = |name| headers.get(name)?.to_str().ok().map(str::trim);
    let number = |name, seconds_in_unit: f64| {
        let count = header(name)?
            .parse::<f64>()
            .ok()
            .filter(|count| *count >= 0.0)?;
        Some(Duration::try_from_secs_f64(count * seconds_in_unit).unwrap_or(Duration::MAX))
    };
    let date = || {
        httpdate::parse_http_date(header("retry-after")?)
            .ok()?
            .duration_since(SystemTime::now())
            .ok()
    };
    number("retry-after-ms", 1e-3)
        .or_else(|| number("retry-after", 1.0))
        .or_else(date)
}
