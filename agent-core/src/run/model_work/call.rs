//! One tool call of a state's model.

use std::sync::{Arc, Mutex};

use super::Methods;
use crate::invocation::lock;
use crate::machine::Definition;
use crate::machine::agent::{CallWork, Ended, Returned};
use crate::schema::is_deeper_than;
use crate::tool_loop::{history, run_call};
use crate::{Failure, Invocation, Tool};

/// Leaves room for the step and the snapshot that a result is stored in.
const MAX_DEPTH: usize = 80;

/// Stays empty if the tool's function never returns.
type Slot = Arc<Mutex<Option<Finished>>>;

/// The tool's function has returned.
struct Finished {
    /// As in [`Returned`].
    error: Option<serde_json::Value>,
}

pub(super) async fn run<M: Definition>(
    work: CallWork,
    methods: Arc<dyn Methods<M>>,
    scope: Invocation,
) -> Ended {
    let slot = Slot::default();
    let tool = bind(&work, methods, slot.clone());
    let outcome = run_call(
        tool.as_ref().map_err(Failure::clone),
        &work.call,
        work.edited,
        scope,
    )
    .await;
    let finished = lock(&slot).take();
    match (finished, outcome) {
        (None, Err(failure)) => Ended::Failed(failure),
        (Some(Finished { error: Some(value) }), _) | (_, Ok(value))
            if is_deeper_than(&value, MAX_DEPTH) =>
        {
            let message =
                format!("the tool ran, but its result is nested more than {MAX_DEPTH} deep");
            Ended::Failed(Failure::new("invalid_result", message))
        }
        (finished, outcome) => Ended::Returned(Returned {
            rendered: (tool.ok().zip(outcome.as_ref().ok()))
                .and_then(|(tool, result)| tool.rendered(result)),
            error: finished.and_then(|it| it.error),
            outcome,
        }),
    }
}

/// The tool of the call, with a function that fills `slot` when it returns.
fn bind<M: Definition>(
    work: &CallWork,
    methods: Arc<dyn Methods<M>>,
    slot: Slot,
) -> Result<Tool, Failure> {
    let gone = || history::unknown_tool(&work.call.name, "it has been removed");
    let id = work.tool.ok_or_else(gone)?;
    if !M::chart().tools[id].group {
        let state = Arc::new(work.state.clone());
        return Ok(M::tool(id, &state)?.around(move |_, arguments, scope| {
            let (methods, state, slot, arguments) = (
                methods.clone(),
                state.clone(),
                slot.clone(),
                arguments.clone(),
            );
            async move {
                let returned = methods.tool(id, (&arguments, &state), &scope).await?;
                *lock(&slot) = Some(Finished {
                    error: returned.error,
                });
                returned.outcome
            }
        }));
    }
    let (set, with_options) = methods.group(id);
    let tools = set.current();
    let tool = tools
        .iter()
        .find(|it| it.definition().name() == work.call.name);
    let tool = with_options(tool.ok_or_else(gone)?.clone());
    let arguments = work
        .edited
        .clone()
        .map_or_else(|| crate::schema::arguments(&work.call.arguments), Ok)?;
    // The group may have changed since the turn.
    if tool.needs(&arguments)?.is_some() && !work.approved {
        return Err(Failure::new(
            "refused",
            "the call was not run, since it now needs approval; make it again",
        ));
    }
    Ok(tool.around(move |function, arguments, scope| {
        let (running, slot) = (function.map(|it| it(arguments, scope)), slot.clone());
        async move {
            let outcome = running
                .ok_or_else(|| Failure::new("no_executor", "only the host can answer it"))?
                .await;
            *lock(&slot) = Some(Finished { error: None });
            outcome
        }
    }))
}
