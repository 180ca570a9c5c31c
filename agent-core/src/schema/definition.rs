//! A tool as a model sees it.

use std::fmt;
use std::sync::{Arc, OnceLock};

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

use super::coerce::{self, Corrections};
use super::strict::Subset;
use super::{ParseError, clean, parse, portable};
#[cfg(feature = "_transport")]
use crate::forms::{Form, Forms};

const MAX_NAME_LENGTH: usize = 64;

/// Why a definition cannot be offered to a model.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum SchemaError {
    /// Servers refuse the name.
    #[error("{name:?} cannot name a tool: use 1 to 64 ASCII letters, digits, `_` or `-`")]
    Name {
        /// The name that was given.
        name: String,
    },
    /// The schema does not describe a JSON object.
    #[error("the parameters of `{tool}` must be a JSON Schema with \"type\": \"object\"")]
    NotAnObject {
        /// The tool's name.
        tool: String,
    },
    /// The schema breaks the rules of JSON Schema.
    #[error("the parameters of `{tool}` are not a valid JSON Schema: {reason}")]
    Invalid {
        /// The tool's name.
        tool: String,
        /// What is wrong.
        reason: String,
    },
    /// Strict mode cannot express a part of the schema.
    #[error(
        "strict mode cannot express {what} at `{path}` in `{tool}`: change that type, or turn strict mode off"
    )]
    NotStrict {
        /// The tool's name.
        tool: String,
        /// The field at fault, or `.` for the whole.
        path: String,
        /// What was found there.
        what: String,
    },
}

/// A name, a description and a JSON Schema: a tool, or the shape of a typed reply.
///
/// Cheap to clone. It serialises as an OpenAI function tool.
#[derive(Clone)]
pub struct ToolDefinition(Arc<Inner>);

struct Inner {
    function: Function,
    /// The type is not an object, so it travels in the field `value` of one.
    wrapped: bool,
    /// What arguments must fit, where servers are sent something looser or stricter.
    original: Option<Value>,
    strict_form: OnceLock<Result<ToolDefinition, SchemaError>>,
    chat_json: OnceLock<Box<RawValue>>,
    #[cfg(feature = "_transport")]
    forms: Forms<Box<RawValue>>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Function {
    name: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    description: String,
    parameters: Value,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    strict: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
enum Tool<F> {
    Function { function: F },
}

#[derive(Deserialize, JsonSchema)]
struct Wrapped<T> {
    value: T,
}

impl ToolDefinition {
    /// Defines a tool whose arguments are a `T`.
    ///
    /// Servers want an object, so any other `T` (a list, a number, an enum) is asked for as
    /// `{"value": ...}`. [`parse`](Self::parse) takes it out again.
    pub fn new<T: JsonSchema>(name: impl Into<String>, description: impl Into<String>) -> Self {
        let schema = clean::schema_of::<T>();
        let (parameters, wrapped) = match schema["type"].as_str() {
            Some("object") => (schema, false),
            Some("null") => (json!({"type": "object", "properties": {}}), false),
            _ => (clean::schema_of::<Wrapped<T>>(), true),
        };
        let mut function = Function {
            name: name.into(),
            description: description.into(),
            parameters,
            strict: false,
        };
        // The type's own doc comment would otherwise be sent twice.
        if let Some(root) = function.parameters.as_object_mut()
            && root
                .get("description")
                .is_some_and(|text| *text == function.description)
        {
            root.shift_remove("description");
        }
        Self::assemble(function, wrapped)
    }

    /// Defines a tool from a JSON Schema that is known only at run time.
    pub fn from_schema(
        name: impl Into<String>,
        description: impl Into<String>,
        schema: Value,
    ) -> Result<Self, SchemaError> {
        let name = name.into();
        if !schema.is_object() || schema.get("type").is_some_and(|kind| kind != "object") {
            return Err(SchemaError::NotAnObject { tool: name });
        }
        let parameters = clean::foreign(schema);
        let tool = Self::assemble(
            Function {
                name,
                description: description.into(),
                parameters,
                strict: false,
            },
            false,
        );
        tool.check_name()?;
        Ok(tool)
    }

    fn assemble(mut function: Function, wrapped: bool) -> Self {
        let portable = portable::convert(&function.parameters);
        let original = (portable != function.parameters)
            .then(|| std::mem::replace(&mut function.parameters, portable));
        Self::holding(function, wrapped, original)
    }

    fn holding(function: Function, wrapped: bool, original: Option<Value>) -> Self {
        Self(Arc::new(Inner {
            function,
            wrapped,
            original,
            strict_form: OnceLock::new(),
            chat_json: OnceLock::new(),
            #[cfg(feature = "_transport")]
            forms: Forms::default(),
        }))
    }

    /// The name that a model calls.
    pub fn name(&self) -> &str {
        &self.0.function.name
    }

    /// What the model is told about the tool.
    pub fn description(&self) -> &str {
        &self.0.function.description
    }

    /// The JSON Schema of the arguments, always of an object, in a form that servers take.
    ///
    /// Alternatives at its root, as a flattened enum has, are merged into one list of fields and stated in words.
    pub fn parameters(&self) -> &Value {
        &self.0.function.parameters
    }

    fn original(&self) -> &Value {
        self.0.original.as_ref().unwrap_or(self.parameters())
    }

    /// Whether the server is asked to hold the model to the schema.
    pub fn is_strict(&self) -> bool {
        self.0.function.strict
    }

    /// The same tool in OpenAI's strict mode, where every field must be given and null leaves one out. Built once.
    pub fn strict(&self) -> Result<Self, SchemaError> {
        if self.is_strict() {
            return Ok(self.clone());
        }
        let build = || {
            let function = Function {
                name: self.name().into(),
                description: self.description().into(),
                parameters: Subset::OPENAI.convert(self.name(), self.parameters())?,
                strict: true,
            };
            let original = Some(self.original().clone());
            Ok(Self::holding(function, self.0.wrapped, original))
        };
        self.0.strict_form.get_or_init(build).clone()
    }

    /// The schema in the subset to which Anthropic can hold a model, if it fits in that.
    #[cfg(feature = "anthropic")]
    pub(crate) fn anthropic_strict(&self) -> Option<Value> {
        let schema = portable::convert(self.original());
        Subset::ANTHROPIC.convert(self.name(), &schema).ok()
    }

    /// Corrects what the schema rules out and can mean only one thing, such as `"3"` for a number. Says if it did.
    pub(crate) fn coerce(&self, arguments: &mut Value) -> bool {
        coerce::apply(self.original(), arguments, Corrections::All)
    }

    /// Reads arguments as the `T` that this definition was made from.
    pub fn parse<T: DeserializeOwned>(&self, arguments: &Value) -> Result<T, ParseError> {
        // serde would read a list as a struct's fields in order, which no schema that we send allows.
        if !arguments.is_object() {
            return Err(ParseError::Mismatch {
                path: String::new(),
                message: "it must be a JSON object".into(),
            });
        }
        let read = |arguments: &Value| match self.0.wrapped {
            true => parse::<Wrapped<T>>(arguments).map(|wrapped| wrapped.value),
            false => parse(arguments),
        };
        read(arguments).or_else(|error| {
            let mut arguments = arguments.clone();
            match coerce::apply(self.original(), &mut arguments, Corrections::Nulls) {
                true => read(&arguments),
                false => Err(error),
            }
        })
    }

    /// As [`parse`](Self::parse), but a value that was asked for inside an object is as good without it.
    #[cfg(feature = "run")]
    pub(crate) fn parse_reply<T: DeserializeOwned>(&self, reply: &Value) -> Result<T, ParseError> {
        let is_as_asked = reply
            .as_object()
            .is_some_and(|fields| fields.is_empty() || fields.contains_key("value"));
        match self.0.wrapped && !is_as_asked {
            true => parse(reply),
            false => self.parse(reply),
        }
    }

    /// Fails if servers would refuse the name.
    pub(crate) fn check_name(&self) -> Result<(), SchemaError> {
        let name = self.name();
        if is_legal_name(name) {
            return Ok(());
        }
        Err(SchemaError::Name { name: name.into() })
    }

    /// The tool as Chat Completions takes it, serialised once.
    pub fn json(&self) -> &RawValue {
        self.0
            .chat_json
            .get_or_init(|| to_raw_value(self).expect("strings and JSON values serialise"))
    }

    /// The tool as another API takes it, serialised once.
    #[cfg(feature = "_transport")]
    pub(crate) fn written(&self, form: Form, write: impl Fn() -> Value) -> &RawValue {
        let write = || to_raw_value(&write()).expect("a JSON value serialises");
        self.0.forms.get(form, write)
    }
}

fn is_legal_in_name(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || matches!(letter, '_' | '-')
}

fn is_legal_name(name: &str) -> bool {
    (1..=MAX_NAME_LENGTH).contains(&name.len())
        && name.bytes().map(char::from).all(is_legal_in_name)
}

/// The nearest thing to `name` that servers accept.
#[cfg(feature = "_http")]
pub(crate) fn legal_name(name: &str) -> std::borrow::Cow<'_, str> {
    match name {
        "" => "unnamed".into(),
        _ if is_legal_name(name) => name.into(),
        _ => name
            .chars()
            .map(|letter| {
                if is_legal_in_name(letter) {
                    letter
                } else {
                    '_'
                }
            })
            .take(MAX_NAME_LENGTH)
            .collect(),
    }
}

impl fmt::Debug for ToolDefinition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.function.fmt(f)
    }
}

impl PartialEq for ToolDefinition {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || self.0.function == other.0.function
    }
}

impl Eq for ToolDefinition {}

impl Serialize for ToolDefinition {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Tool::Function {
            function: &self.0.function,
        }
        .serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for ToolDefinition {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Tool::Function { function } = Tool::deserialize(deserializer)?;
        Ok(Self::assemble(function, false))
    }
}
