//! Who a request is from, and what they may do.

use std::fmt;

use crate::Machine;
use crate::invocation::HostRequest;
use crate::run::Runnable;

pub(super) type MayAnswer = Box<dyn Fn(&HostRequest) -> bool + Send + Sync>;

/// What the sender of one request may do. The host gives it to [`AgUi::router`](super::AgUi::router).
pub struct Access<M: Runnable> {
    pub(super) who: String,
    run: Option<String>,
    pub(super) start: Option<Machine<M>>,
    pub(super) may_answer: MayAnswer,
}

impl<M: Runnable> Access<M> {
    /// Lets `who` read and write to their own run for the thread, and answer none of its requests.
    ///
    /// That run's id is `who/thread`, with any `%` or `/` in `who` percent-encoded, so no thread
    /// leads to another person's run. A blank `who` is refused with status 401.
    pub fn new(who: impl Into<String>) -> Self {
        Access {
            who: who.into().trim().to_owned(),
            run: None,
            start: None,
            may_answer: Box::new(|_| false),
        }
    }

    /// Lets them reach the run `id` instead, which the host has found to be theirs.
    #[must_use]
    pub fn run(mut self, id: impl Into<String>) -> Self {
        self.run = Some(id.into());
        self
    }

    /// If there is no such run, their first message starts `machine` as it. Otherwise the status is 404.
    #[must_use]
    pub fn or_start(mut self, machine: Machine<M>) -> Self {
        self.start = Some(machine);
        self
    }

    /// Lets them answer the requests that pass, and read the labels of those.
    #[must_use]
    pub fn may_answer(
        mut self,
        request: impl Fn(&HostRequest) -> bool + Send + Sync + 'static,
    ) -> Self {
        self.may_answer = Box::new(request);
        self
    }

    pub(super) fn run_id(&self, thread: &str) -> String {
        self.run.clone().unwrap_or_else(|| self.own(thread))
    }

    /// A name that differs from all of anyone else's.
    pub(super) fn own(&self, name: &str) -> String {
        let who = self.who.replace('%', "%25").replace('/', "%2F");
        format!("{who}/{}", name.trim())
    }
}

impl<M: Runnable> fmt::Debug for Access<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Access");
        fields.field("who", &self.who).field("run", &self.run);
        fields.finish_non_exhaustive()
    }
}
