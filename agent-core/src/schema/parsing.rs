//! Reads untrusted arguments into types.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Number, Value};

/// Half of serde_json's own limit, so that arguments still read back from inside a stored record.
const MAX_DEPTH: usize = 64;

/// Why arguments did not fit. The text is written for a model to read, too.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[non_exhaustive]
pub enum ParseError {
    /// The text is not JSON.
    #[error("not valid JSON: {0}")]
    Syntax(String),
    /// The JSON is nested more than 64 levels deep.
    #[error("the JSON is nested more than {MAX_DEPTH} levels deep")]
    TooDeep,
    /// The JSON does not fit the type.
    #[error("{}{message}", if path.is_empty() { String::new() } else { format!("at `{path}`: ") })]
    Mismatch {
        /// The field at fault, such as `items[2].cents`. Empty for the whole value.
        path: String,
        /// What was expected there.
        message: String,
    },
}

/// Reads the text of a call's arguments. Blank text and `null` mean `{}`.
pub fn arguments(text: &str) -> Result<Value, ParseError> {
    if matches!(text.trim(), "" | "null") {
        return Ok(Value::Object(Map::new()));
    }
    match serde_json::from_str(text) {
        Ok(value) if is_deeper_than(&value, MAX_DEPTH) => Err(ParseError::TooDeep),
        Ok(value) => Ok(value),
        Err(error) if error.to_string().starts_with("recursion limit") => Err(ParseError::TooDeep),
        Err(error) => Err(ParseError::Syntax(error.to_string())),
    }
}

/// Reads `value` as a `T`, taking what `T`'s schema accepts: `5.0` is an integer, and `{}` is `()`.
pub fn parse<T: DeserializeOwned>(value: &Value) -> Result<T, ParseError> {
    if let Ok(parsed) = T::deserialize(value) {
        return Ok(parsed);
    }
    if value.is_object()
        && size_of::<T>() == 0
        && let Ok(unit) = T::deserialize(Value::Null)
    {
        return Ok(unit);
    }
    let mut value = value.clone();
    normalise_numbers(&mut value);
    serde_path_to_error::deserialize(&value).map_err(|error| ParseError::Mismatch {
        path: if error.path().iter().len() == 0 {
            String::new()
        } else {
            error.path().to_string()
        },
        message: error.inner().to_string(),
    })
}

pub(crate) fn is_deeper_than(value: &Value, depth: usize) -> bool {
    match value {
        Value::Array(items) => {
            depth == 0 || items.iter().any(|item| is_deeper_than(item, depth - 1))
        }
        Value::Object(fields) => {
            depth == 0
                || fields
                    .values()
                    .any(|field| is_deeper_than(field, depth - 1))
        }
        _ => false,
    }
}

/// Makes whole numbers integers. It also respells the others, since under serde_json's `arbitrary_precision` a
/// flattened or tagged type cannot read one such as `1.50`.
fn normalise_numbers(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(normalise_numbers),
        Value::Object(fields) => fields.values_mut().for_each(normalise_numbers),
        Value::Number(number) if number.is_f64() => {
            let float = number.as_f64().unwrap_or(f64::NAN);
            let fits = (i64::MIN as f64..u64::MAX as f64).contains(&float);
            let plain = match fits && float.fract() == 0.0 {
                true => Number::from_i128(float as i128),
                false => Number::from_f64(float),
            };
            if let Some(plain) = plain {
                *number = plain;
            }
        }
        _ => {}
    }
}
