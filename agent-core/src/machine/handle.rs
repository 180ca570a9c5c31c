//! Typed handles: proof that a machine is in one state.

use std::ops::{Deref, DerefMut};

use agent_chart::StateId;

use super::definition::Definition;
use super::value::Machine;

/// A state's marker type, from the module that `#[machine(handles)]` generates.
#[diagnostic::on_unimplemented(
    message = "`{Self}` does not stand for a state of `{M}`",
    note = "declare the machine with `#[machine(handles)]`, and name a type from its `.._states` module"
)]
pub trait Handle<M: Definition> {
    /// The handle to the state: it reads the state's data and sends the events that it takes.
    type At<'a>;

    #[doc(hidden)]
    const STATE: StateId;

    #[doc(hidden)]
    fn hold(machine: Held<'_, M>) -> Self::At<'_>;
}

/// A machine that [`Machine::at`] found in a state. Nothing else can make one.
pub struct Held<'a, M: Definition>(&'a mut Machine<M>);

impl<M: Definition> Deref for Held<'_, M> {
    type Target = Machine<M>;

    fn deref(&self) -> &Machine<M> {
        self.0
    }
}

impl<M: Definition> DerefMut for Held<'_, M> {
    fn deref_mut(&mut self) -> &mut Machine<M> {
        self.0
    }
}

impl<M: Definition> Machine<M> {
    /// A typed handle to `state`, if that is active. It reads the data of the state and its
    /// parents, and sending an event that none of them takes does not compile.
    ///
    /// The machine must be declared with `#[machine(handles)]`.
    pub fn at<S: Handle<M>>(&mut self, _state: S) -> Option<S::At<'_>> {
        let active = self.any_active(|at| at == S::STATE);
        active.then(|| S::hold(Held(self)))
    }
}
