//! The machine as a value, and what can be asked of it.

use std::borrow::Cow;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::SystemTime;

use agent_chart::table::uses;
use agent_chart::{EventId, ROOT, StateId};

use super::definition::{Definition, GuardInput, Parts};
use super::event::Event;
use super::refusal::{Cause, Poison, Refusal};
use super::seen::Seen;
use super::select::{Selection, Selector, any_active, is_complete};
use super::work::{Agenda, Job, Move, Work, WorkId, deadline};

/// A started machine: its context, its state, and the work that it is waiting for.
///
/// It is `Clone` when its context is, and serialises as a [`Snapshot`](super::Snapshot).
///
/// ```
/// agent_core::machine!(
///     #[derive(Default)]
///     struct Turnstile {
///         coins: u32,
///     }
///
///     enum TurnstileEvent {
///         Coin,
///         Push,
///     }
///
///     #[initial]
///     fn Locked() {
///         match event {
///             Coin => {
///                 ctx.coins += 1;
///                 Unlocked
///             }
///         }
///     }
///
///     fn Unlocked() {
///         match event {
///             Push => Locked,
///         }
///     }
/// );
///
/// let mut machine = Turnstile::default().start();
/// assert!(!machine.can(&TurnstileEvent::Push));
/// machine.send(TurnstileEvent::Coin)?;
/// assert!(matches!(machine.state(), TurnstileState::Unlocked));
/// assert_eq!(machine.accepted_events().collect::<Vec<_>>(), ["Push"]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Machine<M: Definition> {
    pub(super) parts: Parts<M>,
    pub(super) poison: Option<Box<Poison>>,
    pub(super) opening: Box<[Move]>,
}

impl<M: Definition> Machine<M> {
    /// The current state, to match on.
    ///
    /// # Panics
    /// If the machine is poisoned, since the step that failed may have consumed the state's data.
    #[inline]
    #[track_caller]
    pub fn state(&self) -> &M::State {
        match &self.parts.state {
            Some(state) => state,
            None => panic!("the machine is poisoned: {}", self.poisoned()),
        }
    }

    /// The context. Only the machine's own actions change it.
    #[inline]
    pub fn context(&self) -> &M {
        &self.parts.context
    }

    /// Takes the machine apart. The data of a terminal state is the machine's output.
    ///
    /// # Panics
    /// If the machine is poisoned.
    #[track_caller]
    pub fn into_parts(mut self) -> (M, M::State) {
        match self.parts.state.take() {
            Some(state) => (self.parts.context, state),
            None => panic!("the machine is poisoned: {}", self.poisoned()),
        }
    }

    /// Whether it is in a terminal state at the top level.
    pub fn is_finished(&self) -> bool {
        let state = self.parts.state.as_ref();
        state.is_some_and(|state| is_complete::<M>(state, ROOT))
    }

    /// Whether a step panicked or did not settle. [`snapshot`](Self::snapshot) and
    /// [`send`](Self::send) then give the cause.
    pub fn is_poisoned(&self) -> bool {
        self.poison.is_some()
    }

    /// The cause, for a machine that has no state.
    #[cold]
    #[doc(hidden)]
    pub fn poisoned(&self) -> Poison {
        let poison = self.poison.as_deref().cloned();
        poison.unwrap_or_else(|| Poison::Panicked("no message".to_owned()))
    }

    /// Whether an active state has this tag.
    pub fn has_tag(&self, tag: M::Tag) -> bool {
        self.any_active(|at| M::tagged(tag, at))
    }

    /// Every active state, parents first, as indexes into [`Definition::chart`].
    pub fn active(&self) -> Vec<StateId> {
        let mut active = Vec::new();
        self.any_active(|at| {
            active.push(at);
            false
        });
        active
    }

    pub(super) fn any_active(&self, test: impl FnMut(StateId) -> bool) -> bool {
        let state = self.parts.state.as_ref();
        state.is_some_and(|state| any_active::<M>(state, test))
    }

    /// The actor calls and timers of the active states, oldest first.
    pub fn pending(&self) -> &[Work<M>] {
        &self.parts.agenda.work
    }

    /// The pending work with this id.
    pub fn work(&self, id: WorkId) -> Option<&Work<M>> {
        self.pending().iter().find(|work| work.id == id)
    }

    /// The state that waits for this actor call, timer or piece of a model's work.
    #[cfg(feature = "run")]
    pub(crate) fn state_of(&self, id: WorkId) -> Option<StateId> {
        (self.work(id).map(|work| work.state)).or_else(|| self.model_state(id))
    }

    #[cfg(feature = "run")]
    pub(crate) fn waits_for(&self, id: WorkId) -> bool {
        self.state_of(id).is_some()
    }

    /// `State/visit`: the part of an idempotency key that tells this work from all other work
    /// of the machine.
    pub fn key(&self, work: &Work<M>) -> String {
        format!("{}/{}", M::chart().states[work.state].name, work.id)
    }

    /// The timer that falls due first. Of two with one deadline, the older.
    pub fn next_timer(&self) -> Option<(WorkId, SystemTime)> {
        let timers = (self.pending().iter()).filter_map(|work| Some((work.id, work.deadline()?)));
        timers.min_by_key(|&(id, deadline)| (deadline, id))
    }

    /// Counts from `now` every timer that was started without a clock, by `start` or
    /// [`send`](Self::send). A driver calls this when it takes the machine over.
    pub fn start_timers(&mut self, now: SystemTime) {
        for work in &mut self.parts.agenda.work {
            if let Job::Timer {
                after,
                deadline: unset @ None,
            } = &mut work.job
            {
                *unset = Some(deadline(now, *after));
            }
        }
    }

    /// After the clock was set back: counts from `now` each timer that would otherwise have more
    /// than its whole duration left.
    #[cfg(feature = "run")]
    pub(crate) fn restart_timers(&mut self, now: SystemTime) {
        for work in &mut self.parts.agenda.work {
            if let Job::Timer {
                after,
                deadline: Some(due),
            } = &mut work.job
            {
                *due = deadline(now, *after).min(*due);
            }
        }
    }

    /// The moves that `start` made. Empty for a restored machine.
    pub fn opening(&self) -> &[Move] {
        &self.opening
    }

    /// The time for a call that no driver stamped. Only a machine that uses `now!()` reads it.
    #[inline(always)]
    pub(super) fn clock() -> Option<SystemTime> {
        M::TABLE.uses(uses::TIME).then(SystemTime::now)
    }

    #[inline(always)]
    pub(super) fn cue(
        signal: EventId,
        event: Option<&M::Event>,
        now: Option<SystemTime>,
    ) -> GuardInput<'_, M> {
        GuardInput {
            signal,
            event,
            reply: None,
            now,
        }
    }

    /// The arms that an event from outside takes. Its payload is untrusted, so a guard that
    /// panics only refuses it.
    #[inline(always)]
    pub(super) fn select<S: Selection>(&self, cue: &GuardInput<'_, M>) -> Result<S, Miss> {
        let Some(state) = &self.parts.state else {
            return Err((Cause::Poisoned, ROOT));
        };
        let search = AssertUnwindSafe(|| {
            let mut selector = Selector::<M, S>::new(&self.parts.context, state, cue);
            let confinement = const { M::TABLE.quarantines }
                .then(|| self.offer_to_quarantines(&mut selector, cue.signal));
            let (is_taken, otherwise) = match confinement.flatten() {
                Some((is_taken, quarantine)) => (is_taken, (Cause::Quarantined, quarantine)),
                None => (selector.search(ROOT), (Cause::NoArm, M::tip(state, ROOT))),
            };
            match (is_taken, selector.refuser) {
                (true, _) => self.check_seen(cue).map(|()| selector.selection),
                (false, Some(refuser)) => Err((Cause::Guard, refuser)),
                (false, None) => Err(otherwise),
            }
        });
        catch_unwind(search).unwrap_or(Err((Cause::GuardPanicked, ROOT)))
    }

    /// Whoever sends an event that is not `#[host]` may have read what a quarantine holds. So while
    /// one is active, this offers it to the quarantines alone, and gives the verdict and one of them.
    fn offer_to_quarantines<S: Selection>(
        &self,
        selector: &mut Selector<'_, M, S>,
        event: EventId,
    ) -> Option<(bool, StateId)> {
        let (chart, mut verdict) = (M::chart(), None);
        self.any_active(|at| {
            if chart.states[at].quarantine && !chart.events[event].host {
                verdict.get_or_insert((false, at)).0 |= selector.search(at);
            }
            false
        });
        verdict
    }

    #[inline(always)]
    fn check_seen(&self, cue: &GuardInput<'_, M>) -> Result<(), Miss> {
        match cue.event.filter(|_| M::TABLE.seen).and_then(Event::seen) {
            Some(&Seen::ABSENT) => Err((Cause::Unseen, ROOT)),
            Some(&seen) if seen != self.seen() => Err((Cause::OutOfDate, ROOT)),
            _ => Ok(()),
        }
    }

    #[inline(always)]
    pub(super) fn refusal(&self, (cause, at): Miss, cue: &GuardInput<'_, M>) -> Refusal {
        let explained = M::TABLE.uses(uses::REASON) && cause == Cause::Guard;
        let mut refusal = Refusal {
            chart: M::chart,
            event: cue.signal as u16,
            state: at as u16,
            cause,
            reason: None,
        };
        if explained {
            self.explain(&mut refusal, cue);
        }
        refusal
    }

    /// Finds a `#[reason]`: the refusing state's, or else that of any other active state.
    fn explain(&self, refusal: &mut Refusal, cue: &GuardInput<'_, M>) {
        let refuser = refusal.state.into();
        let mut ask = |at: StateId| {
            let reason = AssertUnwindSafe(|| M::reason(self.context(), self.state(), at, cue));
            // A reason that is filled in could quote what a quarantine has read.
            let is_sealed = M::TABLE.quarantines
                && M::chart().quarantine_of(at).is_some()
                && !M::chart().events[cue.signal].host;
            let can_leave =
                |reason: &Cow<'_, str>| !is_sealed || matches!(reason, Cow::Borrowed(_));
            refusal.reason = catch_unwind(reason).ok().flatten().filter(can_leave);
            if refusal.reason.is_some() {
                refusal.state = at as u16;
            }
            refusal.reason.is_some()
        };
        let _ = ask(refuser) || self.any_active(ask);
    }
}

/// Why no arm was selected, and the state to name.
pub(super) type Miss = (Cause, StateId);

impl<M: Definition + Clone> Clone for Machine<M>
where
    M::State: Clone,
{
    fn clone(&self) -> Self {
        let mut agenda = Agenda::new(self.parts.agenda.started);
        agenda.work.extend_from_slice(self.pending());
        if const { M::TABLE.seen } {
            *agenda.revision_mut() = self.parts.agenda.revision();
        }
        #[cfg(feature = "run")]
        agenda.agents.clone_from(&self.parts.agenda.agents);
        Machine {
            parts: Parts {
                context: self.parts.context.clone(),
                state: self.parts.state.clone(),
                memory: self.parts.memory.clone(),
                agenda,
            },
            poison: self.poison.clone(),
            opening: self.opening.clone(),
        }
    }
}

/// The names of the innermost active states, such as `Judging` or `Scoring, InStock`.
impl<M: Definition> fmt::Display for Machine<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.parts.state {
            Some(state) => super::support::show::<M>(state, f),
            None => f.write_str("(poisoned)"),
        }
    }
}

impl<M: Definition> fmt::Debug for Machine<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Machine<{}>({self})", M::chart().name)
    }
}
