//! The breadth-first search behind [`explore`](super::explore).

use std::collections::hash_map::Entry;
use std::collections::{HashMap, VecDeque};

use agent_chart::{EventId, Kind, ROOT, StateId, WaitKind};

use super::coverage::Coverage;
use super::explorer::Explorer;
use super::graph::{Choice, Edge, Graph, Mover, Node};
use super::moment::{Bytes, Moment};
use super::progress::Progress;
use super::report::{Counterexample, Exploration, ExploreError, Fault};
use crate::machine::{Event, Input, Machine, Persist, Step, StepError};

/// Among this many first states, a loop is played on at once to see whether it ends. Waiting for
/// the search to get that deep would take for ever on a machine that branches.
const EAGER_STATES: usize = 1000;

/// A state counts against the bound once for each this many bytes, so that a context that only
/// grows cannot make the search take quadratic time, or fill the memory.
const STATE_BYTES: usize = 512;

pub(super) struct Search<'a, M: Persist> {
    plan: &'a Explorer<'a, M>,
    /// The events that have no sample.
    unsampled: Vec<EventId>,
    nodes: HashMap<u128, Node>,
    edges: Vec<Edge>,
    /// For each state, the edge that found it.
    found_by: Vec<Option<usize>>,
    /// For each of the first states, what is active in it.
    active: Vec<Vec<StateId>>,
    /// The states to go on from, each with the decisions made since the last host event.
    queue: VecDeque<(Node, Moment<M>, usize)>,
    /// The states that are finished, or whose future was not explored.
    excused: Vec<Node>,
    /// The states so far, as they count against the bound.
    weight: usize,
    /// The bytes that the context key left out of the first state. Only growth past them counts.
    omitted_at_start: usize,
    complete: bool,
    coverage: Coverage,
    bytes: Bytes,
}

impl<'a, M: Persist> Search<'a, M>
where
    Machine<M>: Clone,
{
    pub fn new(plan: &'a Explorer<'a, M>) -> Self {
        let events = 0..M::chart().events.len();
        Search {
            plan,
            unsampled: events
                .filter(|&id| plan.events.iter().all(|it| it.0.index() != id))
                .collect(),
            nodes: HashMap::new(),
            edges: Vec::new(),
            found_by: Vec::new(),
            active: Vec::new(),
            queue: VecDeque::new(),
            excused: Vec::new(),
            weight: 0,
            omitted_at_start: 0,
            complete: true,
            coverage: Coverage::of::<M>(),
            bytes: Bytes::default(),
        }
    }

    pub fn run(mut self) -> Result<Exploration, ExploreError> {
        let start = self.plan.start.clone();
        if start.machine.is_poisoned() {
            return Err(self.found(Fault::Poisoned(start.machine.poisoned()), &[], None));
        }
        self.coverage.add(start.machine.opening());
        let fingerprint = start.fingerprint(self.plan.key.as_ref(), &mut self.bytes);
        let fingerprint =
            fingerprint.map_err(|why| self.found(Fault::Unsavable(why), &[], None))?;
        self.nodes.insert(fingerprint, 0);
        self.omitted_at_start = self.bytes.omitted;
        let mut progress = (!self.plan.quiet).then(Progress::start);
        self.admit(start, None, 0)?;
        let mut choices = Vec::new();
        while let Some((node, moment, streak)) = self.queue.pop_front() {
            self.list_choices(&moment, &mut choices)?;
            if choices.is_empty() {
                return Err(self.found(Fault::Stuck, &self.path_to(node), None));
            }
            for &(choice, mover) in &choices {
                let edge = Edge {
                    from: node,
                    to: 0,
                    choice,
                    mover,
                };
                self.expand(moment.clone(), edge, streak)?;
                if let Some(progress) = &mut progress {
                    progress.show_if_due(|| self.status(node));
                }
            }
        }
        self.conclude()
    }

    fn status(&self, node: Node) -> String {
        format!(
            "exploring {}: {} states, {} waiting, {} steps deep, {}% of `max_states`",
            M::chart().name,
            self.found_by.len(),
            self.queue.len(),
            self.path_to(node).len(),
            self.weight as u64 * 100 / self.plan.max_states.max(1) as u64
        )
    }

    fn list_choices(
        &self,
        moment: &Moment<M>,
        choices: &mut Vec<(Choice, Mover)>,
    ) -> Result<(), ExploreError> {
        let (chart, machine) = (M::chart(), &moment.machine);
        choices.clear();
        for &id in &self.unsampled {
            if moment
                .as_of_now()
                .accepted_events()
                .any(|it| it == M::Event::TYPES[id])
            {
                return Err(ExploreError::NoEvents(&chart.events[id].name));
            }
        }
        for ((event, _), sample) in self
            .plan
            .events
            .iter()
            .zip(0..)
            .filter(|it| moment.as_of_now().can(&it.0.0))
        {
            let mover = if event.is_host() {
                Mover::Host
            } else {
                Mover::Model
            };
            choices.push((Choice::Event { sample }, mover));
        }
        for work in machine.pending() {
            let wait = work.wait as u32;
            match chart.waits[work.wait].kind {
                WaitKind::Actor(actor) if self.plan.results[actor].is_empty() => {
                    return Err(ExploreError::NoResults(&chart.actors[actor].name));
                }
                WaitKind::Actor(actor) => {
                    let samples = 0..self.plan.results[actor].len() as u32;
                    choices.extend(
                        samples.map(|sample| (Choice::Result { wait, sample }, Mover::Work)),
                    );
                }
                WaitKind::Timer(_) if moment.ahead_of(work).next().is_none() => {
                    choices.push((Choice::Timer { wait }, Mover::Work));
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// The input for a choice, if the machine is waiting for such a thing.
    fn input(&self, moment: &Moment<M>, choice: Choice) -> Option<Input<M>> {
        let work = |wait| {
            moment
                .machine
                .pending()
                .iter()
                .find(|work| work.wait == wait as usize)
        };
        match choice {
            Choice::Event { sample } => {
                let (event, payload) = &self.plan.events[sample as usize];
                M::Event::build(event.index(), payload)
                    .ok()
                    .map(Input::Event)
            }
            Choice::Timer { wait } => {
                let timer = work(wait).filter(|it| moment.ahead_of(it).next().is_none())?;
                Some(Input::Timer(timer.id))
            }
            Choice::Result { wait, sample } => {
                let WaitKind::Actor(actor) = M::chart().waits[wait as usize].kind else {
                    return None;
                };
                let reply = M::load_reply(actor, &self.plan.results[actor][sample as usize]);
                Some(Input::Reply(work(wait)?.id, reply.ok()?))
            }
        }
    }

    fn play(&self, moment: &mut Moment<M>, choice: Choice) -> Option<Result<Step, StepError<M>>> {
        Some(moment.step(self.input(moment, choice)?))
    }

    /// Takes one choice from `moment`. `edge` lacks only the state that it leads to.
    fn expand(
        &mut self,
        mut moment: Moment<M>,
        mut edge: Edge,
        streak: usize,
    ) -> Result<(), ExploreError> {
        let fail = move |search: &Self, fault| {
            let mut path = search.path_to(edge.from);
            path.push(edge);
            search.found(fault, &path, None)
        };
        match self.play(&mut moment, edge.choice) {
            Some(Ok(step)) => self.coverage.add(&step.moves),
            Some(Err(StepError::Poisoned(poison))) => {
                return Err(fail(self, Fault::Poisoned(poison)));
            }
            _ => return Ok(()),
        }
        let fingerprint = moment.fingerprint(self.plan.key.as_ref(), &mut self.bytes);
        let fingerprint = fingerprint.map_err(|why| fail(self, Fault::Unsavable(why)))?;
        let next = self.found_by.len();
        edge.to = match self.nodes.entry(fingerprint) {
            Entry::Occupied(known) => *known.get(),
            Entry::Vacant(_) if self.weight >= self.plan.max_states => {
                self.complete = false;
                self.excused.push(edge.from);
                self.excused
                    .extend(self.queue.drain(..).map(|waiting| waiting.0));
                return Ok(());
            }
            Entry::Vacant(new) => *new.insert(next as Node),
        };
        self.edges.push(edge);
        if edge.to as usize != next {
            // Under a key, a state that is known may differ in what an invariant reads.
            let broken = self.plan.key.as_ref().and_then(|_| self.broken(&moment));
            return broken.map_or(Ok(()), |fault| Err(fail(self, fault)));
        }
        let streak = match edge.mover {
            Mover::Model => streak + 1,
            Mover::Host => 0,
            Mover::Work => streak,
        };
        self.admit(moment, Some(self.edges.len() - 1), streak)
    }

    /// The first invariant that does not hold.
    fn broken(&self, moment: &Moment<M>) -> Option<Fault> {
        let mut invariants = self.plan.invariants.iter();
        let (name, _) = invariants.find(|(_, holds)| !holds(&moment.machine))?;
        Some(Fault::Invariant(name.clone()))
    }

    /// Checks a new state, and queues it.
    fn admit(
        &mut self,
        moment: Moment<M>,
        found_by: Option<usize>,
        streak: usize,
    ) -> Result<(), ExploreError> {
        let node = self.found_by.len() as Node;
        self.found_by.push(found_by);
        let grown = self.bytes.omitted.saturating_sub(self.omitted_at_start);
        self.weight += 1 + (self.bytes.kept.len() + grown) / STATE_BYTES;
        if let Some(fault) = self.broken(&moment) {
            return Err(self.found(fault, &self.path_to(node), None));
        }
        let is_early = self.active.len() < EAGER_STATES;
        if is_early {
            self.active.push(moment.machine.active());
        }
        if let Some(limit) = self.plan.max_decisions {
            if streak > limit {
                return Err(self.found(Fault::TooManyDecisions(limit), &self.path_to(node), None));
            }
            if is_early && streak > 0 {
                self.play_on(node, &moment, streak, limit)?;
            }
        }
        if moment.machine.is_finished() {
            self.excused.push(node);
        } else {
            self.queue.push_back((node, moment, streak));
        }
        Ok(())
    }

    /// If the way to `node` ends in a loop of the model's, repeats it until it ends or passes `limit`.
    fn play_on(
        &self,
        node: Node,
        moment: &Moment<M>,
        mut streak: usize,
        limit: usize,
    ) -> Result<(), ExploreError> {
        let path = self.path_to(node);
        let (mut start, mut has_decision) = (path.len(), false);
        loop {
            let Some(edge) = path[..start]
                .last()
                .filter(|edge| edge.mover != Mover::Host)
            else {
                return Ok(());
            };
            start -= 1;
            has_decision |= edge.mover == Mover::Model;
            if has_decision && self.active[edge.from as usize] == self.active[node as usize] {
                break;
            }
        }
        let mut moment = moment.clone();
        for edge in path[start..].iter().cycle().take(self.plan.max_states) {
            if !matches!(self.play(&mut moment, edge.choice), Some(Ok(_))) {
                break;
            }
            streak += usize::from(edge.mover == Mover::Model);
            if streak > limit {
                return Err(self.found(Fault::TooManyDecisions(limit), &path, Some(start)));
            }
        }
        Ok(())
    }

    /// Looks for what shows only in the whole graph.
    fn conclude(self) -> Result<Exploration, ExploreError> {
        let (chart, graph) = (M::chart(), Graph::new(self.found_by.len(), &self.edges));
        if self.plan.max_decisions.is_some()
            && let Some(cycle) = graph.cycle_of_the_model()
        {
            let mut path = self.path_to(cycle[0].from);
            let start = path.len();
            path.extend(cycle);
            return Err(self.found(Fault::Endless, &path, Some(start)));
        }
        if chart
            .substates(ROOT)
            .any(|state| chart.states[state].kind == Kind::Terminal)
            && let Some(node) = graph.first_cut_off_from(self.excused.clone())
        {
            return Err(self.found(Fault::CannotFinish, &self.path_to(node), None));
        }
        let totals = graph.totals();
        Ok(Exploration {
            complete: self.complete,
            always_ends: self.complete && totals.paths.is_some(),
            states: self.found_by.len(),
            paths: totals.paths,
            most_decisions: totals.most_decisions,
            coverage: self.coverage,
        })
    }

    fn path_to(&self, node: Node) -> Vec<Edge> {
        let into = |node: Node| Some(self.edges[self.found_by[node as usize]?]);
        let mut path: Vec<_> = std::iter::successors(into(node), |edge| into(edge.from)).collect();
        path.reverse();
        path
    }

    /// Plays `path` again, to write down what happens on it.
    fn found(&self, fault: Fault, path: &[Edge], loop_start: Option<usize>) -> ExploreError {
        let mut moment = self.plan.start.clone();
        let (mut inputs, mut story) = (Vec::new(), vec![format!("start: {}", moment.machine)]);
        for edge in path {
            let Some(input) = self.input(&moment, edge.choice) else {
                break;
            };
            let json = input.to_json().unwrap_or_default();
            let chart = M::chart();
            let what = match (edge.choice, edge.mover) {
                (Choice::Event { .. }, Mover::Host) => format!("the host sends {}", json["event"]),
                (Choice::Event { .. }, _) => format!("a model sends {}", json["event"]),
                (Choice::Result { wait, .. }, _) => {
                    format!(
                        "{} returns {}",
                        chart.wait_name(wait as usize),
                        json["result"]
                    )
                }
                (Choice::Timer { wait }, _) => {
                    let state = chart.waits[wait as usize].state;
                    format!("a timer of {} fires", chart.states[state].name)
                }
            };
            // A step that fails leaves the machine poisoned, which is what the story then shows.
            let _ = moment.step(input);
            story.push(format!("{what}: {}", moment.machine));
            inputs.push(json);
        }
        ExploreError::Found(Box::new(Counterexample {
            fault,
            inputs,
            loop_start,
            story,
            context: moment.machine.snapshot().ok().map(|it| it.context),
        }))
    }
}
