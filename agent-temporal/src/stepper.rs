//! A machine behind JSON, since the SDK's workflows cannot be generic.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::SystemTime;

use agent_core::machine::{Input, Job, Persist, SETTLE_LIMIT, Snapshot, SnapshotError, WorkId};
use agent_core::{Event, Machine};
use serde_json::Value;

use crate::protocol::check_size;

/// Says whether the model is to be asked.
pub(crate) type Turn<M> = Arc<dyn Fn(&Machine<M>) -> bool + Send + Sync>;

/// Who an input is from.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Sender {
    Host,
    /// An actor or a decision, which may not send `#[host]` events.
    Work,
}

/// Why an input was not taken. Either way the machine is as it was.
pub(crate) enum Fault {
    Refused(String),
    /// The step panicked, or left a machine that cannot be saved.
    Broken(String),
}

impl Fault {
    pub(crate) fn into_reason(self) -> String {
        let (Fault::Refused(reason) | Fault::Broken(reason)) = self;
        reason
    }
}

/// A pending actor call.
pub(crate) struct Call {
    pub id: WorkId,
    pub key: String,
    pub actor: String,
}

/// What the driver needs of any machine.
pub(crate) trait Stepper {
    /// The machine after its last step.
    fn saved(&self) -> &Snapshot;
    fn is_finished(&self) -> bool;
    fn accepted_events(&self) -> Vec<&'static str>;
    fn deadline(&self) -> Option<SystemTime>;
    fn calls(&self) -> Vec<Call>;
    fn is_models_turn(&self) -> bool;
    fn check(&self, event: &Value) -> Result<(), String>;
    /// Takes an input as `Input::to_json` writes it.
    fn step(&mut self, input: &Value, sender: Sender, now: SystemTime) -> Result<(), Fault>;
    /// Fires each timer that is due by `now`, and says whether any was.
    fn fire_timers(&mut self, now: SystemTime) -> Result<bool, Fault>;
}

pub(crate) struct Typed<M: Persist> {
    machine: Machine<M>,
    saved: Snapshot,
    turn: Turn<M>,
}

impl<M: Persist> Typed<M> {
    pub(crate) fn open(
        snapshot: Snapshot,
        turn: Turn<M>,
        now: SystemTime,
    ) -> Result<Self, SnapshotError> {
        let mut machine = Machine::restore(snapshot)?;
        machine.start_timers(now);
        let saved = machine.snapshot()?;
        Ok(Typed {
            machine,
            saved,
            turn,
        })
    }

    /// Keeps what `change` does to the machine only if it succeeds and can be saved.
    fn commit(
        &mut self,
        change: impl FnOnce(&mut Machine<M>) -> Result<(), String>,
    ) -> Result<(), Fault> {
        let saved = change(&mut self.machine).and_then(|()| {
            let saved = self.machine.snapshot();
            let saved = saved.and_then(|saved| check_size("the machine", &saved).map(|()| saved));
            saved.map_err(|error| error.to_string())
        });
        match saved {
            Ok(saved) => {
                self.saved = saved;
                Ok(())
            }
            Err(reason) => {
                // `snapshot` gives only what reads back, so this restores.
                if let Ok(machine) = Machine::restore(self.saved.clone()) {
                    self.machine = machine;
                }
                Err(Fault::Broken(reason))
            }
        }
    }
}

impl<M: Persist> Stepper for Typed<M> {
    fn saved(&self) -> &Snapshot {
        &self.saved
    }

    fn is_finished(&self) -> bool {
        self.machine.is_finished()
    }

    fn accepted_events(&self) -> Vec<&'static str> {
        self.machine.accepted_events().collect()
    }

    fn deadline(&self) -> Option<SystemTime> {
        self.machine.next_timer().map(|(_, deadline)| deadline)
    }

    fn calls(&self) -> Vec<Call> {
        let pending = self.machine.pending().iter();
        let calls = pending.filter(|work| matches!(work.job, Job::Actor(_)));
        calls
            .map(|work| Call {
                id: work.id,
                key: self.machine.key(work),
                actor: M::chart().wait_name(work.wait).to_owned(),
            })
            .collect()
    }

    fn is_models_turn(&self) -> bool {
        // A prompt that panics does so again in the activity, which reports it.
        let asks = AssertUnwindSafe(|| (self.turn)(&self.machine));
        !self.is_finished() && catch_unwind(asks).unwrap_or(true)
    }

    fn check(&self, event: &Value) -> Result<(), String> {
        let event = M::Event::from_value(event.clone()).map_err(|error| error.to_string())?;
        let verdict = self.machine.check(&event);
        verdict.map_err(|refusal| refusal.to_string())
    }

    fn step(&mut self, input: &Value, sender: Sender, now: SystemTime) -> Result<(), Fault> {
        let input = Input::from_json(input, &self.machine);
        let input = input.map_err(|error| Fault::Broken(error.to_string()))?;
        if let Input::Event(event) = &input
            && event.is_host()
            && sender != Sender::Host
        {
            let name = event.type_name();
            return Err(Fault::Refused(format!("only the host may send {name}")));
        }
        let mut is_refusal = false;
        let stepped = self.commit(|machine| {
            machine.step(input, now).map(drop).map_err(|error| {
                is_refusal = !machine.is_poisoned();
                error.to_string()
            })
        });
        stepped.map_err(|fault| match is_refusal {
            true => Fault::Refused(fault.into_reason()),
            false => fault,
        })
    }

    fn fire_timers(&mut self, now: SystemTime) -> Result<bool, Fault> {
        let due = |machine: &Machine<M>| machine.next_timer().filter(|&(_, at)| at <= now);
        if due(&self.machine).is_none() {
            return Ok(false);
        }
        self.commit(|machine| {
            let (mut instant, mut fired_then) = (now, 0);
            while let Some((id, at)) = due(machine) {
                fired_then = if at == instant { fired_then + 1 } else { 1 };
                instant = at;
                if fired_then > SETTLE_LIMIT {
                    return Err(format!(
                        "timers of no duration keep starting one another in {machine}; give one a duration"
                    ));
                }
                let step = machine.step(Input::Timer(id), at);
                step.map_err(|error| error.to_string())?;
            }
            Ok(())
        })?;
        Ok(true)
    }
}
