//! Stepping the machine, and the rules of time.

use std::time::{Duration, SystemTime};

use agent_chart::Trigger;
use tracing::field::{Empty, display};
use tracing::info_span;

use super::protocol::{Action, Payload, Transition};
use super::{DECISION, Engine, RETRY};
use crate::invocation::Overspent;
use crate::machine::{
    Definition, Event, Input, Job, Move, SETTLE_LIMIT, SnapshotError, StepError, WorkId,
};
use crate::run::clock;
use crate::run::error::{Error, SendError, Stop};
use crate::run::journal::{Change, Entry, Source, StoredStep};

/// Clocks may differ by this much. One that is further behind the last step has been set back.
const CLOCK_SKEW: Duration = Duration::from_secs(1);
/// Work that a timer of at least this duration starts is periodic, and no runaway loop.
const SHORTEST_PERIOD: Duration = Duration::from_secs(1);

/// What goes into the journal with an input.
pub(super) struct Stamp {
    /// When the input arrived, or the timer fell due.
    pub at: SystemTime,
    pub source: Source,
    pub key: Option<String>,
}

impl Stamp {
    pub fn new(at: SystemTime, source: Source) -> Self {
        let key = None;
        Stamp { at, source, key }
    }
}

impl<M: Definition> Engine<M> {
    /// Fires every timer that is due by `until`. Each input begins with this, up to the time of its
    /// own arrival, so a late event cannot beat a timeout and a timely result cannot lose to one.
    pub fn advance(&mut self, until: SystemTime, now: SystemTime) {
        while self.fire_timer(until, now) {}
    }

    /// As [`advance`](Self::advance), one timer at a time. Says whether one fired.
    pub fn fire_timer(&mut self, until: SystemTime, now: SystemTime) -> bool {
        match self.retry_at() {
            // A retry that is due far too late was set by a clock that has since been put back.
            Some(at) if at <= now || at > now + RETRY + CLOCK_SKEW => self.retry(now),
            Some(_) => return false,
            None => {}
        }
        if !self.may_fire() || self.ledger.cancelled {
            return false;
        }
        if self.end_backoff(until.min(now)) {
            return true;
        }
        if self.ledger.at > clock::nanos(now + CLOCK_SKEW) && !self.has_first_release_rules {
            self.rewind(now);
        }
        let due = self.machine.next_timer();
        let Some((timer, deadline)) = due.filter(|&(_, deadline)| deadline <= until.min(now))
        else {
            return false;
        };
        self.run_failure = None;
        let fired = self.fire(timer, deadline, now);
        fired.map_err(|error| self.step_failed(error, now)).is_ok()
    }

    fn fire(&mut self, timer: WorkId, deadline: SystemTime, now: SystemTime) -> Result<(), Error> {
        let after = match self.machine.work(timer).map(|work| &work.job) {
            Some(Job::Timer { after, .. }) => *after,
            _ => Duration::ZERO,
        };
        let in_a_row = match after.is_zero() {
            true => self.instant_timers + 1,
            false => 0,
        };
        if in_a_row as usize > SETTLE_LIMIT {
            self.instant_timers = 0;
            let states = self.machine.to_string();
            return Err(Error::TimerLoop { states });
        }
        let is_at_limit = |stop: &Stop| matches!(stop, Stop::Budget(Overspent::CallLimit { .. }));
        let is_looping = (self.tasks.iter())
            .any(|it| it.visit == DECISION || it.has_called_a_model)
            || (self.ledger.work.values()).any(|it| it.stopped.as_ref().is_some_and(is_at_limit));
        let input = Payload::Typed(Input::Timer(timer));
        let stamp = Stamp::new(deadline, Source::Timer);
        if let Err(SendError::Failed(error)) = self.step(input, stamp, now) {
            return Err(error);
        }
        self.instant_timers = in_a_row;
        self.storage
            .iter_mut()
            .for_each(|it| it.timer = Some(deadline));
        if !self.has_first_release_rules {
            self.begins_a_period = after >= SHORTEST_PERIOD && !is_looping;
            self.restart_stopped();
        }
        Ok(())
    }

    fn rewind(&mut self, now: SystemTime) {
        self.machine.restart_timers(now);
        let at = clock::nanos(now);
        let patch = self
            .storage
            .as_mut()
            .map(|it| it.patch(&self.machine, None));
        match patch {
            Some(Ok(Change {
                patch: Some(patch), ..
            })) => self.note(Entry::Rewound { at, patch }),
            _ => self.ledger.at = at,
        }
    }

    /// Gives the machine one input. If that fails, a durable run's machine is as it was.
    pub(super) fn step(
        &mut self,
        input: Payload<M>,
        Stamp { at, source, key }: Stamp,
        now: SystemTime,
    ) -> Result<(), SendError<M::Event>> {
        // A durable machine takes what a replay would read, so that the two cannot differ.
        let (mut input, json) = match input {
            Payload::Typed(input) if self.storage.is_none() => (input, None),
            input => {
                let json = input.into_json().map_err(Error::from)?;
                let input = Input::from_json(&json, &self.machine);
                (input.map_err(Error::from)?, Some(json))
            }
        };
        if self.has_first_release_rules && input.lacks_seen() {
            self.machine.refresh_seen(&mut input);
        }
        let (event, host_only) = match &input {
            Input::Event(event) => (Some(event.type_name()), event.is_host()),
            _ => (None, false),
        };
        if host_only && source != Source::Host {
            return Err(Error::HostOnly(event.unwrap_or_default()).into());
        }
        let at = at.min(now);
        let lag = match self.has_first_release_rules {
            true => 0,
            false => now.duration_since(at).unwrap_or_default().as_millis() as u64,
        };
        let mut streamed = match M::TABLE.models {
            true => self.lend_streamed(&input),
            false => Vec::new(),
        };
        let number = self.ledger.steps + 1;
        let span = info_span!(
            "step",
            step = number,
            ?source,
            event,
            states = Empty,
            refused = Empty
        );
        let stepped = span.in_scope(|| {
            self.machine
                .step_late(input, at, Duration::from_millis(lag))
        });
        let moves = match stepped {
            Ok(step) => step.moves,
            Err(StepError::Stale(_)) => return Ok(()),
            Err(StepError::Refused { refusal, event }) => {
                span.record("refused", true);
                return Err(SendError::Refused { refusal, event });
            }
            Err(StepError::Poisoned(poison)) => return Err(self.undo(poison.into(), now).into()),
        };
        span.record("states", display(&self.machine));

        let mut step = StoredStep {
            number,
            at,
            source,
            input: json.unwrap_or_default(),
            arms: Vec::new(),
            path: String::new(),
            host_only,
            key,
            lag,
            patch: None,
            quotes: Vec::new(),
        };
        if let Some(storage) = &mut self.storage {
            step.set_moves(M::chart(), &moves);
            match storage.patch(&self.machine, Some(&moves)) {
                Ok(change) => {
                    streamed.retain(|(id, _)| !self.machine.waits_for(*id));
                    step.finish((change.patch, &change.messages), &streamed);
                }
                Err(error) => return Err(self.undo(error.into(), now).into()),
            }
        }
        self.has_new_requests |= self.ledger.requests().next().is_some();
        self.note(Entry::Step(step));
        self.ledger.prune(&self.machine);
        (self.is_models_turn, self.instant_timers) = (None, 0);
        let event = event.or_else(|| sent_event::<M>(&moves).filter(|_| source == Source::Model));
        self.take_news();
        self.show(at, source, event, moves);
        Ok(())
    }

    /// Takes back a step that failed half way with `error`. Only a durable run has what that needs.
    fn undo(&mut self, error: Error, now: SystemTime) -> Error {
        match self.storage.as_mut().map(|storage| storage.undo()) {
            Some(Some(machine)) => self.machine = machine,
            Some(None) => self.undo_for(error.clone(), now),
            None => self.fail(error.clone(), None),
        }
        error
    }

    /// A timer has no sender to refuse, and no later input may pass it.
    fn step_failed(&mut self, error: Error, now: SystemTime) {
        if self.run_failure.is_none() {
            self.fail(error, Some(now + RETRY));
        }
    }

    pub(super) fn show(
        &mut self,
        at: SystemTime,
        source: Source,
        event: Option<&'static str>,
        moves: Vec<Move>,
    ) {
        self.actions.push_back(Action::Transition(Transition {
            step: self.ledger.steps,
            at,
            source,
            event,
            moves,
            chart: M::chart(),
        }));
    }
}

/// The event that triggered the first arm among `moves`, if one did.
pub(in crate::run) fn sent_event<M: Definition>(moves: &[Move]) -> Option<&'static str> {
    let first = moves.iter().find_map(|each| match *each {
        Move::Take(arm) => Some(M::chart().arms[arm].trigger),
        _ => None,
    });
    match first? {
        Trigger::Event(event) => Some(M::Event::TYPES[event]),
        _ => None,
    }
}

impl<M: Definition> Payload<M> {
    /// The input as [`Input::to_json`] writes it.
    pub fn into_json(self) -> Result<serde_json::Value, SnapshotError> {
        match self {
            Payload::Typed(input) => input.to_json(),
            Payload::Json(json) => Ok(json),
        }
    }
}
