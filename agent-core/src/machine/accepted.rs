//! Which events a machine would take, now or at a given time.

use std::fmt;
use std::marker::PhantomData;
use std::time::SystemTime;

use agent_chart::EventId;

use super::definition::Definition;
use super::event::Event;
use super::refusal::{Cause, Refusal};
use super::select::{Many, One};
use super::value::{Machine, Miss};
use crate::schema::ToolDefinition;

/// What a model may be offered now.
#[non_exhaustive]
pub struct Offer<E> {
    /// One tool for each accepted event that is not `#[host]`, in declaration order.
    pub tools: Vec<ToolDefinition>,
    /// The events that an active state has arms for and that guards rule out, other than
    /// `#[host]` ones.
    pub withheld: Vec<Refusal>,
    events: PhantomData<fn() -> E>,
}

/// A machine whose guards see a given time as `now!()`. Made by [`Machine::as_of`].
pub struct AsOf<'a, M: Definition> {
    machine: &'a Machine<M>,
    now: Option<SystemTime>,
}

impl<M: Definition> Machine<M> {
    /// Whether [`send`](Self::send) would take this event. Runs the guards and changes nothing.
    #[inline]
    pub fn can(&self, event: &M::Event) -> bool {
        self.as_of_now().can(event)
    }

    /// As [`can`](Self::can), with the reason.
    pub fn check(&self, event: &M::Event) -> Result<(), Refusal> {
        self.as_of_now().check(event)
    }

    /// The `"type"` of each event that can be taken now, in declaration order. An event whose
    /// guard needs its payload is listed, and checked on arrival.
    pub fn accepted_events(&self) -> impl Iterator<Item = &'static str> + '_ {
        self.as_of_now().accepted_events()
    }

    /// The accepted events that a model may send, as OpenAI function tools.
    pub fn tools(&self) -> Vec<ToolDefinition> {
        self.as_of_now().tools()
    }

    /// [`tools`](Self::tools), with what guards withheld and why.
    pub fn offer(&self) -> Offer<M::Event> {
        self.as_of_now().offer()
    }

    /// Answers the same queries for a [`step`](Self::step) that is stamped `now`, without the
    /// system clock. It does not fire the timers that are due by then.
    #[doc(hidden)]
    pub fn as_of(&self, now: SystemTime) -> AsOf<'_, M> {
        let (machine, now) = (self, Some(now));
        AsOf { machine, now }
    }

    #[inline(always)]
    pub(crate) fn as_of_now(&self) -> AsOf<'_, M> {
        let (machine, now) = (self, Self::clock());
        AsOf { machine, now }
    }
}

impl<'a, M: Definition> AsOf<'a, M> {
    /// See [`Machine::can`].
    #[inline]
    pub fn can(self, event: &M::Event) -> bool {
        self.probe(event.index(), Some(event)).is_ok()
    }

    /// See [`Machine::check`].
    pub fn check(self, event: &M::Event) -> Result<(), Refusal> {
        let verdict = self.probe(event.index(), Some(event));
        verdict.map_err(|miss| self.refusal(miss, event.index(), Some(event)))
    }

    /// See [`Machine::accepted_events`].
    pub fn accepted_events(self) -> impl Iterator<Item = &'static str> + 'a {
        let events = M::Event::TYPES.iter().enumerate();
        events.filter_map(move |(index, &name)| self.probe(index, None).is_ok().then_some(name))
    }

    /// See [`Machine::tools`].
    pub fn tools(self) -> Vec<ToolDefinition> {
        let tools = M::Event::tool_table().iter();
        let tools = tools.filter(|(index, _)| self.probe(*index, None).is_ok());
        tools.map(|(_, tool)| tool.clone()).collect()
    }

    /// See [`Machine::offer`].
    pub fn offer(self) -> Offer<M::Event> {
        let (mut tools, mut withheld) = (Vec::new(), Vec::new());
        for &(index, ref tool) in M::Event::tool_table() {
            match self.probe(index, None) {
                Ok(()) => tools.push(tool.clone()),
                Err((Cause::NoArm | Cause::Quarantined | Cause::Poisoned, _)) => {}
                Err(miss) => withheld.push(self.refusal(miss, index, None)),
            }
        }
        Offer {
            tools,
            withheld,
            events: PhantomData,
        }
    }

    #[inline(always)]
    fn probe(self, index: EventId, event: Option<&M::Event>) -> Result<(), Miss> {
        let cue = Machine::cue(index, event, self.now);
        if M::TABLE.parallel {
            self.machine.select::<Many>(&cue).map(drop)
        } else {
            self.machine.select::<One>(&cue).map(drop)
        }
    }

    fn refusal(self, miss: Miss, index: EventId, event: Option<&M::Event>) -> Refusal {
        let cue = Machine::cue(index, event, self.now);
        self.machine.refusal(miss, &cue)
    }
}

impl<M: Definition> Clone for AsOf<'_, M> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<M: Definition> Copy for AsOf<'_, M> {}

impl<M: Definition> fmt::Debug for AsOf<'_, M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "AsOf({:?}, {:?})", self.machine, self.now)
    }
}

impl<E> fmt::Debug for Offer<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Offer")
            .field("tools", &self.tools)
            .field("withheld", &self.withheld)
            .finish()
    }
}
