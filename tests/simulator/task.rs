//! Simulated actors and decisions, which do what a real one does through its `Invocation`.

use std::collections::BTreeSet;

use agent_core::invocation::{DecidedBy, HostRequest, Needs, Purchase, Record, Spend};
use agent_core::machine::{Definition, Persist};
use agent_core::run::Error;
use agent_core::run::engine::{
    Ack, DECISION, Engine, Limits, Note, Payload, Role, Signal, Ticket, Verdict,
};
use serde_json::{Value, json};

use crate::agent::ModelWork;
use crate::world::World;

#[derive(Clone, Copy, PartialEq)]
enum Next {
    Admit,
    Quote,
    Ask,
    Suspend,
    Pay,
    Report,
    Return,
    Decide,
    Nothing,
}

pub struct Task {
    visit: u64,
    key: String,
    model_work: Option<ModelWork>,
    /// The keys of the sub-steps that had finished when it started.
    earlier: BTreeSet<String>,
    /// What it asks to pay. A task that starts again may ask for another amount.
    amount: u64,
    next: Next,
    /// The signal whose verdict it waits for.
    pub awaited: Option<Ticket>,
}

impl Task {
    pub fn start<M: Persist>(run: &Engine<M>, visit: u64, world: &mut World) -> Self {
        let (state, number) = run.name_of(visit);
        let work = run.ledger().work.get(&visit);
        let key = format!("{state}/{number}");
        let approved = world
            .approved
            .iter()
            .rfind(|(asker, _)| *asker == format!("{key}/ask"));
        let is_answered = work.is_some_and(|it| it.records.contains_key(&format!("{key}/ask")));
        let amount = approved.filter(|_| is_answered).map(|(_, amount)| *amount);
        let model_work = ModelWork::of(run, visit);
        let (amount, next) = match model_work {
            Some(ModelWork::Ask(number)) => (number, Next::Ask),
            Some(ModelWork::Call(..)) => (0, Next::Return),
            _ => (amount.unwrap_or(world.actions), Next::Admit),
        };
        Task {
            visit,
            key,
            model_work,
            earlier: work
                .iter()
                .flat_map(|it| it.records.keys().cloned())
                .collect(),
            amount,
            next,
            awaited: None,
        }
    }

    /// Whether it waits for a verdict that needs nothing of the host.
    pub fn is_kept_waiting(&self) -> bool {
        self.awaited.is_some() && !matches!(self.next, Next::Suspend | Next::Pay)
    }

    pub fn can_act(&self) -> bool {
        self.next == Next::Suspend || self.awaited.is_none() && self.next != Next::Nothing
    }

    /// Does the next thing, and gives the signal that says so. `ticket` is for its verdict.
    pub fn act<M: Definition>(&mut self, ticket: Ticket, world: &mut World) -> Signal<Payload<M>> {
        let step = |input: Value, role| Signal::Step(Payload::Json(input), role);
        if self.next != Next::Suspend && world.befalls(40) {
            self.next = Next::Nothing;
            let (what, message) = ("it".to_owned(), "by chance".to_owned());
            // A sub-step that had not been recorded is then in flight, and may run again.
            return Signal::Note(Note::Stopped(Error::Panicked { what, message }));
        }
        if let (Some(work), Next::Quote | Next::Pay | Next::Return) = (&self.model_work, self.next)
        {
            self.next = Next::Nothing;
            let input = json!({"visit": self.visit, "model": work.perform(world)});
            return step(input, Role::Returned);
        }
        let (signal, next) = match self.next {
            Next::Admit => (
                Signal::Note(Note::Admit(Purchase::Call, Limits::default())),
                if self.visit == DECISION {
                    Next::Decide
                } else {
                    Next::Quote
                },
            ),
            Next::Quote | Next::Pay | Next::Report => {
                let (name, next) = match self.next {
                    Next::Quote => ("quote", Next::Ask),
                    Next::Pay => ("pay", Next::Report),
                    _ => ("report", Next::Return),
                };
                let key = format!("{}/{name}", self.key);
                if self.earlier.contains(&key) {
                    self.next = next;
                    return self.act(ticket, world);
                }
                let is_new = world.effects.insert(key.clone());
                assert!(is_new, "{key} ran twice with no fault between");
                assert!(
                    !world.recorded.contains(&key),
                    "{key} had finished, and ran again"
                );
                let approval = (format!("{}/ask", self.key), self.amount);
                assert!(
                    name != "pay" || world.approved.contains(&approval),
                    "{key} ran unapproved"
                );
                let record = Record {
                    key,
                    digest: String::new(),
                    output: Value::Null,
                    used: Spend::default(),
                };
                let report = json!({"event": {"type": "Report", "visit": self.visit}});
                match name {
                    "report" => (step(report, Role::Sent(Some(record))), next),
                    _ => (Signal::Note(Note::Record(record)), next),
                }
            }
            Next::Ask if self.earlier.contains(&format!("{}/ask", self.key)) => {
                self.next = Next::Pay;
                return self.act(ticket, world);
            }
            Next::Ask => {
                let request = HostRequest {
                    key: format!("{}/ask", self.key),
                    needs: Needs::Approval,
                    name: "pay".into(),
                    label: "Pay".into(),
                    arguments: self.amount.into(),
                };
                (Signal::Note(Note::Ask(request)), Next::Suspend)
            }
            Next::Suspend => {
                self.next = Next::Pay;
                return Signal::Note(Note::Suspended(vec![format!("{}/ask", self.key)]));
            }
            Next::Return => {
                let result = json!({"visit": self.visit, "result": self.visit});
                (step(result, Role::Returned), Next::Nothing)
            }
            Next::Decide | Next::Nothing => {
                let choice = if world.befalls(4) { "Redo" } else { "Accept" };
                let event = json!({"event": {"type": choice}});
                (step(event, Role::Decided(DecidedBy::Model)), Next::Nothing)
            }
        };
        (self.next, self.awaited) = (next, Some(ticket));
        signal
    }

    pub fn drop_work(&mut self) {
        (self.next, self.awaited) = (Next::Nothing, None);
    }

    pub fn hear<E>(&mut self, verdict: Verdict<E>) {
        self.awaited = None;
        match verdict {
            Ok(Ack::Answered(_)) => self.next = Next::Pay,
            Ok(Ack::Done | Ack::Admitted(_)) => {}
            Ok(Ack::Repeated) => panic!("{} repeated a sub-step", self.key),
            Err(error) => panic!("{} was refused: {error}", self.key),
        }
    }
}
