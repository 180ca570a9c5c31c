//! Doing the work that a state's `model!` waits for: a turn, a request to the host, or a tool call.
//!
//! The stepper decides what is to be done, and what follows from it. The turns and calls themselves
//! go through the tool loop's code.

mod call;
mod compact;
mod turn;

use std::marker::PhantomData;
use std::sync::Arc;

use agent_chart::{Chart, ToolId};
use futures::future::BoxFuture;
use serde_json::Value;

use super::error::Error;
use crate::machine::agent::{ModelInput, ModelWork, Returned};
use crate::machine::{Bind, Definition};
use crate::model::SharedModel;
use crate::tool::{Tool, ToolSet};
use crate::{Failure, Invocation};

/// The methods of a machine's trait, with the type that implements them hidden.
pub(super) trait Methods<M: Definition>: Send + Sync {
    fn actor(self: Arc<Self>, call: M::Call, scope: Invocation) -> BoxFuture<'static, M::Reply>;

    /// `input` is the arguments and the `#[state]` values.
    fn tool<'a>(
        &'a self,
        tool: ToolId,
        input: (&'a Value, &'a Value),
        scope: &'a Invocation,
    ) -> BoxFuture<'a, Result<Returned, Failure>>;

    fn group(&self, group: ToolId) -> (ToolSet, fn(Tool) -> Tool);
}

pub(super) struct Bound<M, A>(pub Arc<A>, pub PhantomData<fn() -> M>);

impl<M: Bind<A, Invocation, Call: Send>, A: Send + Sync + 'static> Methods<M> for Bound<M, A> {
    fn actor(self: Arc<Self>, call: M::Call, scope: Invocation) -> BoxFuture<'static, M::Reply> {
        Box::pin(async move { M::call(&self.0, call, &scope).await })
    }

    fn tool<'a>(
        &'a self,
        tool: ToolId,
        input: (&'a Value, &'a Value),
        scope: &'a Invocation,
    ) -> BoxFuture<'a, Result<Returned, Failure>> {
        Box::pin(M::call_tool(&self.0, tool, input, scope))
    }

    fn group(&self, group: ToolId) -> (ToolSet, fn(Tool) -> Tool) {
        M::tool_group(&self.0, group)
    }
}

/// The models that a run has been given, by name. The usual one has none.
#[derive(Clone, Default)]
pub(super) struct Models(Vec<(Option<&'static str>, SharedModel)>);

impl Models {
    pub fn bind(&mut self, name: Option<&'static str>, model: SharedModel) {
        self.0.retain(|(other, _)| *other != name);
        self.0.reserve_exact(1);
        self.0.push((name, model));
    }

    fn find(&self, name: Option<&str>) -> Option<&SharedModel> {
        let mut bound = self.0.iter();
        bound.find_map(|(other, model)| (*other == name).then_some(model))
    }

    /// Fails unless each model that `chart` names is here.
    pub fn check(&self, chart: &Chart) -> Result<(), Error> {
        for (state, agent) in chart.agents() {
            let summariser = agent.compact_using.as_deref().map(Some);
            let mut names = [agent.using.as_deref()].into_iter().chain(summariser);
            if let Some(name) = names.find(|&name| self.find(name).is_none()) {
                let binding = match name {
                    Some(name) => format!("model_for({}Model::{name}, ..)", chart.name),
                    None => "model(..)".to_owned(),
                };
                let state = chart.states[state].name.clone();
                return Err(Error::Unbound { state, binding });
            }
        }
        Ok(())
    }
}

/// Does `work`, and gives the input that ends it.
pub(super) async fn perform<M: Definition>(
    work: ModelWork,
    methods: Arc<dyn Methods<M>>,
    models: Models,
    scope: Invocation,
) -> Result<ModelInput, Error> {
    match work {
        ModelWork::Turn(turn) => {
            models.check(M::chart())?;
            Ok(turn::take(turn, &*methods, &models, scope).await)
        }
        ModelWork::Ask {
            needs,
            name,
            label,
            arguments,
        } => Ok(ModelInput::Answer(
            scope.ask(needs, &name, &label, arguments).await?,
        )),
        ModelWork::Call(call) => Ok(ModelInput::Ended(call::run(call, methods, scope).await)),
    }
}
