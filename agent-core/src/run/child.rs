//! A machine as another's actor.

use super::builder::Run;
use super::driver::{Keeper, Scope};
use super::engine::Home;
use super::error::Error;
use super::runnable::Runnable;
use crate::invocation::{Halt, Invocation};
use crate::machine::Machine;

impl<M: Runnable> Run<M> {
    /// Runs this machine to its end as part of an actor of another, and gives it back finished.
    ///
    /// The child spends its parent's budget, shows its progress and requests on its parent's handle,
    /// and stops when the parent leaves the state. If the parent is durable the child is too, and a
    /// resume repeats none of its finished work. A [`budget`](Self::budget) of its own is a further
    /// limit, and reaching that is an error value in the child.
    pub async fn within(mut self, call: &Invocation) -> Result<Machine<M>, Error> {
        let mut scope = call.child(&M::chart().name).for_machine();
        let (engine, shell) = (&mut self.driver.engine, &mut self.driver.shell);
        if let Some(limits) = &mut shell.limits {
            scope = scope.with_budget(std::mem::take(&mut limits.budget));
        }
        let key = scope.key().to_owned();
        let recorder = scope.backend().filter(|backend| backend.records()).cloned();
        engine.keep_in(
            recorder
                .as_ref()
                .map(|_| Home::Inside(key.clone(), usize::MAX)),
        );
        shell.keeper = (recorder.clone()).map(|parent| Box::new(Keeper::Parent(parent)));
        shell.tasks.fence = None;
        shell.tasks.scope = Scope::Parent(Box::new(scope));
        match (self.until_finished().await.map_err(Error::from), recorder) {
            (Ok(outcome), _) if outcome.is_finished() => Ok(outcome.into_machine()),
            (Ok(outcome), _) => Err(Error::Stuck {
                states: outcome.to_string(),
            }),
            // No retry arm of the parent's may carry on past a child that cannot be kept or resumed.
            (
                Err(
                    error @ (Error::Store(_)
                    | Error::Value(_)
                    | Error::Diverged { .. }
                    | Error::Version { .. }),
                ),
                Some(backend),
            ) => {
                let reason = error.to_string();
                backend.halt(Halt::Recording { key, reason }).await;
                std::future::pending().await
            }
            (Err(error), _) => Err(error),
        }
    }
}
