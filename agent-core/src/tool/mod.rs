//! Tools: what a model may call, and the rules under which each runs.
//!
//! [`#[tool]`](macro@crate::tool) makes one from a documented async fn. [`Tool::new`] makes one from a closure.

mod content;
#[cfg(feature = "runtime-tools")]
mod from_schema;
mod generated;
mod set;

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

pub use content::Content;
use futures::FutureExt;
use futures::future::BoxFuture;
#[doc(hidden)]
pub use generated::{AnyError, Infallible, NoJson, Output, Raised, description};
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
#[cfg(feature = "mcp")]
pub(crate) use set::Feed;
pub use set::ToolSet;

use crate::Failure;
use crate::failure::panic_message;
use crate::invocation::{Invocation, Needs};
use crate::schema::{self, ParseError, SchemaError, ToolDefinition};

type Check = dyn Fn(&Value) -> Result<(), ParseError> + Send + Sync;
pub(crate) type Executor =
    dyn Fn(&Value, Invocation) -> BoxFuture<'static, Result<Value, Failure>> + Send + Sync;
/// Gives `None` where the JSON does not fit the user's closure, or that panics.
type Hook<T> = Arc<dyn Fn(&Value) -> Option<T> + Send + Sync>;

/// Something that a model may call. Cheap to clone.
///
/// ```
/// use agent_core::{Failure, Tool};
///
/// #[derive(serde::Deserialize, schemars::JsonSchema)]
/// struct Refund {
///     cents: u32,
/// }
///
/// let refund = Tool::new("refund", "Pays money back.", async |refund: Refund, call| {
///     Ok(format!("paid {} cents under the key {}", refund.cents, call.key()))
/// })
/// .needs_approval_if(|refund: Refund| refund.cents > 5_000);
/// assert_eq!(refund.definition().name(), "refund");
/// ```
#[derive(Clone)]
#[must_use]
pub struct Tool {
    definition: ToolDefinition,
    check: Arc<Check>,
    executor: Option<Arc<Executor>>,
    approval: Option<Hook<bool>>,
    label: Option<Hook<String>>,
    render: Option<Hook<String>>,
    timeout: Option<Duration>,
    pub(crate) cost: f64,
    pub(crate) read_only: bool,
    pub(crate) idempotent: bool,
    pub(crate) parallel: bool,
    pub(crate) polled: bool,
}

impl Tool {
    /// A tool that runs `work` on arguments of type `A`, and never on ones that do not fit it.
    pub fn new<A, T, F>(
        name: impl Into<String>,
        description: impl Into<String>,
        work: impl Fn(A, Invocation) -> F + Send + Sync + 'static,
    ) -> Self
    where
        A: DeserializeOwned + JsonSchema,
        T: Serialize,
        F: Future<Output = Result<T, Failure>> + Send + 'static,
    {
        Self::from_definition(ToolDefinition::new::<A>(name, description), work)
    }

    /// For generated code, which builds its definition once. Only `A` checks the arguments.
    #[doc(hidden)]
    pub fn from_definition<A, T, F>(
        definition: ToolDefinition,
        work: impl Fn(A, Invocation) -> F + Send + Sync + 'static,
    ) -> Self
    where
        A: DeserializeOwned,
        T: Serialize,
        F: Future<Output = Result<T, Failure>> + Send + 'static,
    {
        let shape = definition.clone();
        let executor = move |arguments: &Value, call| match shape.parse(arguments) {
            Ok(arguments) => work(arguments, call)
                .map(|result| to_json(&result?))
                .boxed(),
            Err(error) => std::future::ready(Err(error.into())).boxed(),
        };
        Self {
            executor: Some(Arc::new(executor)),
            ..Self::declared::<A>(definition)
        }
    }

    /// A tool with no executor: the loop pauses, and the host gives the result.
    pub fn answered_by_host<A: DeserializeOwned + JsonSchema>(
        name: impl Into<String>,
        description: impl Into<String>,
    ) -> Self {
        Self::declared::<A>(ToolDefinition::new::<A>(name, description))
    }

    fn declared<A: DeserializeOwned>(definition: ToolDefinition) -> Self {
        let shape = definition.clone();
        Self {
            definition,
            check: Arc::new(move |arguments| shape.parse::<A>(arguments).map(drop)),
            executor: None,
            approval: None,
            label: None,
            render: None,
            timeout: None,
            cost: 0.0,
            read_only: false,
            idempotent: false,
            parallel: false,
            polled: false,
        }
    }

    /// Its name, description and schema.
    pub fn definition(&self) -> &ToolDefinition {
        &self.definition
    }

    /// Makes every call wait for the host's approval.
    pub fn needs_approval(mut self) -> Self {
        self.approval = Some(Arc::new(|_| Some(true)));
        self
    }

    /// Makes a call wait for the host's approval where `needed` says so, panics, or cannot read the arguments.
    pub fn needs_approval_if<A: DeserializeOwned>(
        mut self,
        needed: impl Fn(A) -> bool + Send + Sync + 'static,
    ) -> Self {
        self.approval = Some(self.on_arguments(needed));
        self
    }

    /// Puts a call in words for a person. By default its label is the tool's name.
    pub fn label<A: DeserializeOwned>(
        mut self,
        label: impl Fn(A) -> String + Send + Sync + 'static,
    ) -> Self {
        self.label = Some(self.on_arguments(label));
        self
    }

    /// Writes a result for the model. By default a string goes as it is, and anything else as JSON.
    pub fn render<T: DeserializeOwned>(
        mut self,
        render: impl Fn(T) -> String + Send + Sync + 'static,
    ) -> Self {
        self.render = Some(Arc::new(move |result| {
            catch_panic(|| schema::parse(result).ok().map(&render))
        }));
        self
    }

    /// Fails a call with the code `timeout` once it has run this long. Waiting for the host does not count.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = Some(timeout);
        self
    }

    /// Counts this much against the budget for each call. For a cost that varies, use [`Invocation::charge`].
    pub fn cost(mut self, cost: f64) -> Self {
        self.cost = cost;
        self
    }

    /// Says that a call changes nothing.
    ///
    /// A state's model may then make it before it has read a message that came during its turn, and
    /// it runs again if it was under way at a crash.
    pub fn read_only(mut self) -> Self {
        self.read_only = true;
        self
    }

    /// Says that a call which is repeated under the same [key](Invocation::key) has no further effect.
    ///
    /// A state's model has such a call run again if it was under way at a crash. For any other tool
    /// that is not [`read_only`](Self::read_only), it is told that the outcome is unknown.
    pub fn idempotent(mut self) -> Self {
        self.idempotent = true;
        self
    }

    /// Says that calls may run concurrently with adjacent calls of such tools.
    pub fn parallel(mut self) -> Self {
        self.parallel = true;
        self
    }

    /// Marks a tool that is meant to be polled: repeating it with the same result does not stop the loop as stuck.
    pub fn polled(mut self) -> Self {
        self.polled = true;
        self
    }

    fn on_arguments<A: DeserializeOwned, T>(
        &self,
        hook: impl Fn(A) -> T + Send + Sync + 'static,
    ) -> Hook<T> {
        let shape = self.definition.clone();
        Arc::new(move |arguments| catch_panic(|| shape.parse(arguments).ok().map(&hook)))
    }

    /// Runs the tool here and now, within its timeout. The caller is the host, so no approval is asked.
    ///
    /// Arguments that do not fit, a timeout and a panic are failures like the tool's own.
    pub async fn call(&self, arguments: &Value, call: &Invocation) -> Result<Value, Failure> {
        let name = self.definition.name();
        let Some(executor) = &self.executor else {
            return Err(Failure::new(
                "no_executor",
                format!("only the host can answer `{name}`"),
            ));
        };
        let mut call = call.detachable();
        let timer = call.time(self.timeout);
        // What the tool spawned hears of it if the call is given up.
        let unfinished = call.cancel_on_drop();
        let work = AssertUnwindSafe(async { executor(arguments, call).await }).catch_unwind();
        let ended = match self.timeout {
            None => work.await,
            Some(limit) => tokio::select! {
                biased;
                ended = work => ended,
                () = timer.expired() => {
                    return Err(Failure::new("timeout", format!("`{name}` did not finish within {limit:?}")));
                }
            },
        };
        unfinished.disarm();
        ended.unwrap_or_else(|panic| {
            Err(Failure::new(
                "panic",
                format!("`{name}` panicked: {}", panic_message(&*panic)),
            ))
        })
    }

    /// The same tool, which calls `work` with its function in place of calling that.
    pub(crate) fn around<F>(
        mut self,
        work: impl Fn(Option<&Executor>, &Value, Invocation) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<Value, Failure>> + Send + 'static,
    {
        let inner = self.executor.take();
        self.executor = Some(Arc::new(move |arguments, call| {
            work(inner.as_deref(), arguments, call).boxed()
        }));
        self
    }

    /// What the host must give before a call can go on. The host is never asked about arguments that do not fit.
    pub(crate) fn needs(&self, arguments: &Value) -> Result<Option<Needs>, Failure> {
        let needs = match (&self.executor, &self.approval) {
            (None, _) => Needs::Result,
            (_, Some(needed)) if needed(arguments) != Some(false) => Needs::Approval,
            _ => return Ok(None),
        };
        catch_panic(|| Some((self.check)(arguments)))
            .ok_or_else(|| Failure::new("panic", "reading the arguments panicked"))??;
        Ok(Some(needs))
    }

    pub(crate) fn label_for(&self, arguments: &Value) -> Option<String> {
        self.label.as_ref()?(arguments)
    }

    pub(crate) fn rendered(&self, result: &Value) -> Option<String> {
        self.render.as_ref()?(result)
    }
}

pub(crate) fn to_json(result: &impl Serialize) -> Result<Value, Failure> {
    crate::exact::to_value(result).map_err(|error| {
        Failure::new(
            "invalid_result",
            format!("the tool ran, but its result is not JSON: {error}"),
        )
    })
}

/// Runs the user's code on a model's input, where a panic must not end the loop.
fn catch_panic<T>(hook: impl FnOnce() -> Option<T>) -> Option<T> {
    catch_unwind(AssertUnwindSafe(hook)).ok().flatten()
}

impl From<ParseError> for Failure {
    fn from(error: ParseError) -> Self {
        Self::new("invalid_arguments", error)
    }
}

impl From<SchemaError> for Failure {
    fn from(error: SchemaError) -> Self {
        Self::new("setup", error)
    }
}

impl fmt::Debug for Tool {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_tuple("Tool")
            .field(&self.definition.name())
            .finish()
    }
}
