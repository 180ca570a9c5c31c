//! Tools that are known only at run time, where a schema stands in for a type.

use std::sync::Arc;

use futures::TryFutureExt;
use futures::future::ready;
use serde::Serialize;
use serde_json::Value;

use super::Tool;
use crate::schema::{ParseError, SchemaError, ToolDefinition};
use crate::{Failure, Invocation};

impl Tool {
    /// A tool that runs `work` on arguments that fit a JSON Schema, and never on others. Needs the feature `runtime-tools`.
    ///
    /// A schema that is not valid is an error, and so is one that refers to another document: nothing is fetched.
    ///
    /// ```
    /// use agent_core::{Invocation, Tool};
    /// use serde_json::json;
    ///
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), agent_core::Failure> {
    /// let schema = json!({"type": "object", "properties": {"rows": {"type": "integer", "maximum": 100}}});
    /// let read = Tool::from_schema("read", "Reads rows.", schema, async |arguments, _| Ok(arguments["rows"].clone()))?;
    /// assert!(read.call(&json!({"rows": 5000}), &Invocation::new()).await.is_err());
    /// # Ok(()) }
    /// ```
    pub fn from_schema<T, F>(
        name: impl Into<String>,
        description: impl Into<String>,
        schema: Value,
        work: impl Fn(Value, Invocation) -> F + Send + Sync + 'static,
    ) -> Result<Self, SchemaError>
    where
        T: Serialize,
        F: Future<Output = Result<T, Failure>> + Send + 'static,
    {
        let definition = ToolDefinition::from_schema(name, description, schema.clone())?;
        // The schema as it was written, since the one that servers get has lost its `$schema`.
        let validator = jsonschema::options()
            .with_retriever(NoFetching)
            .build(&schema)
            .map_err(|error| SchemaError::Invalid {
                tool: definition.name().into(),
                reason: error.to_string(),
            })?;
        let shape = definition.clone();
        let check = Arc::new(move |arguments: &Value| {
            shape.parse::<serde::de::IgnoredAny>(arguments)?;
            validator
                .validate(arguments)
                .map_err(|error| ParseError::Mismatch {
                    path: error.instance_path().to_string(),
                    message: error.to_string(),
                })
        });
        let fits = check.clone();
        let checked = move |arguments: Value, call| {
            let begun = fits(&arguments).map(|()| work(arguments, call));
            ready(begun.map_err(Failure::from)).try_flatten()
        };
        Ok(Self {
            check,
            ..Self::from_definition(definition, checked)
        })
    }
}

/// Another crate in the build may have turned on the validator's own fetching of files and URLs.
struct NoFetching;

impl jsonschema::Retrieve for NoFetching {
    fn retrieve(
        &self,
        _: &jsonschema::Uri<String>,
    ) -> Result<Value, Box<dyn std::error::Error + Send + Sync>> {
        Err("put what it refers to in the schema's own `$defs`".into())
    }
}
