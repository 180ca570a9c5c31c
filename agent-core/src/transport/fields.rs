//! Fields of a reply, which are borrowed as raw JSON and looked at only if they are there.
//!
//! That is both quick and forgiving of the types that servers choose.

use std::borrow::Cow;

use serde_json::Value;
use serde_json::value::RawValue;

use super::failure::{Failure, protocol};

pub(crate) type Field<'a> = Option<&'a RawValue>;

/// A field's text if it is a string, borrowed unless it holds escapes.
pub(crate) fn string(field: Field<'_>) -> Result<Option<Cow<'_, str>>, serde_json::Error> {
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
pub(crate) fn text_or_json(field: Field<'_>) -> Result<Cow<'_, str>, serde_json::Error> {
    Ok(string(field)?.unwrap_or(field.map_or("", RawValue::get).into()))
}

/// A field that is kept, and so must be shallow enough to read back from a journal.
pub(crate) fn kept(field: &RawValue) -> Result<Value, Failure> {
    crate::schema::arguments(field.get()).map_err(|error| protocol(error.to_string()))
}
