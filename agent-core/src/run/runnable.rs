//! The bound on machines that can be run.

use crate::machine::Definition;

/// A machine that can move between threads, as a run's must: every one whose context, state data,
/// events and actors' arguments are `Send` and `Sync`.
pub trait Runnable:
    Definition<
        State: Send + Sync,
        Event: Send + Sync,
        Call: Send + Sync,
        Reply: Send,
        Memory: Send + Sync,
    > + Send
    + Sync
{
}

impl<M> Runnable for M where
    M: Definition<
            State: Send + Sync,
            Event: Send + Sync,
            Call: Send + Sync,
            Reply: Send,
            Memory: Send + Sync,
        > + Send
        + Sync
{
}
