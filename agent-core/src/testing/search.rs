//! The breadth-first search behind [`explore`](super::explore).

use std::collections::{BTreeMap, HashMap, VecDeque};

use agent_chart::{Kind, ROOT, StateId};
use serde_json::Value;

use super::choices::Obstacle;
use super::coverage::Coverage;
use super::explorer::Explorer;
use super::graph::{Choice, Edge, Graph, Node, Sender};
use super::moment::{Bytes, Moment};
use super::progress::Progress;
use super::report::{Action, Exploration, ExploreError, Fault};
use crate::machine::{Event, Machine, Move, Persist, Step, StepError};

/// Among this many first states, a loop is played on at once to see whether it ends. Waiting for
/// the search to get that deep would take for ever on a machine that branches.
const EAGER_STATES: usize = 1000;

/// A state counts against the bound once for each this many bytes, so that a context that only
/// grows cannot make the search take quadratic time, or fill the memory.
const STATE_BYTES: usize = 512;

pub(super) struct Search<'a, M: Persist> {
    plan: &'a Explorer<'a, M>,
    nodes: HashMap<u128, Node>,
    edges: Vec<Edge>,
    /// For each state, the edge that found it.
    found_by: Vec<Option<usize>>,
    /// For each state of a machine with models, the rounds that each has used.
    rounds: Vec<Vec<u32>>,
    /// For each actor and tool that acts, the states in which it is being called.
    acting: BTreeMap<&'static str, Vec<Node>>,
    /// For each of the first states, what is active in it.
    active: Vec<Vec<StateId>>,
    /// The states to go on from, each with the decisions made since the last host event.
    queue: VecDeque<(Node, Moment<M>, usize)>,
    /// The states that are finished, or whose future was not explored.
    terminal_or_unexplored: Vec<Node>,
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
        Search {
            plan,
            nodes: HashMap::new(),
            edges: Vec::new(),
            found_by: Vec::new(),
            rounds: Vec::new(),
            acting: BTreeMap::new(),
            active: Vec::new(),
            queue: VecDeque::new(),
            terminal_or_unexplored: Vec::new(),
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
            match self.plan.list_choices(&moment, &mut choices) {
                Ok(()) => {}
                Err(Obstacle::Samples(error)) => return Err(error),
                Err(Obstacle::Panic(poison)) => {
                    return Err(self.found(Fault::Poisoned(poison), &self.path_to(node), None));
                }
            }
            if moment.is_stopped() {
                self.terminal_or_unexplored.push(node);
            } else if choices.is_empty() {
                return Err(self.found(Fault::Stuck, &self.path_to(node), None));
            }
            for &choice in &choices {
                self.expand((node, moment.clone()), choice, streak)?;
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

    fn play(&self, moment: &mut Moment<M>, choice: Choice) -> Option<Result<Step, StepError<M>>> {
        Some(moment.step(self.plan.input(moment, choice)?))
    }

    /// The edge for a step that made `moves`, but for the state that it leads to. `has_message` says
    /// that it added a user's message, from which a model's rounds are counted from zero again.
    fn edge(&self, from: Node, choice: Choice, moves: &[Move], has_message: bool) -> Edge {
        let chart = M::chart();
        let is_bounded =
            (choice.model()).is_some_and(|it| !has_message && !moves.contains(&Move::Exit(it)));
        let (mover, is_hosts_act) = match choice {
            Choice::Event { sample } => {
                let id = self.plan.events[sample as usize].0.index();
                let is_approval = || chart.states.iter().any(|it| it.only_after.contains(&id));
                let is_passed_on = (has_message || chart.events[id].untrusted) && !is_approval();
                match chart.events[id].host {
                    true => (Sender::Host, !is_passed_on),
                    false => (Sender::Model, false),
                }
            }
            Choice::Answer { .. } => (Sender::Host, true),
            _ if choice.model().is_some() && !is_bounded => (Sender::Model, false),
            _ => (Sender::Work, false),
        };
        Edge {
            from,
            to: 0,
            choice,
            mover,
            is_bounded,
            is_hosts_act,
        }
    }

    /// Takes one choice from `moment`, which is the state `from`.
    fn expand(
        &mut self,
        (from, mut moment): (Node, Moment<M>),
        choice: Choice,
        streak: usize,
    ) -> Result<(), ExploreError> {
        let messages = M::TABLE.models.then(|| moment.machine.user_messages());
        let played = self.play(&mut moment, choice);
        let moves = match &played {
            Some(Ok(step)) => &step.moves[..],
            _ => &[],
        };
        let has_message = messages.is_some_and(|it| it != moment.machine.user_messages());
        let mut edge = self.edge(from, choice, moves, has_message);
        let fail = move |search: &Self, fault| {
            let mut path = search.path_to(edge.from);
            path.push(edge);
            search.found(fault, &path, None)
        };
        match played {
            Some(Ok(step)) => self.coverage.add(&step.moves),
            Some(Err(StepError::Poisoned(poison))) => {
                return Err(fail(self, Fault::Poisoned(poison)));
            }
            _ => return Ok(()),
        }
        let fingerprint = moment.fingerprint(self.plan.key.as_ref(), &mut self.bytes);
        let fingerprint = fingerprint.map_err(|why| fail(self, Fault::Unsavable(why)))?;
        let next = self.found_by.len();
        // A model that has used more of its rounds can do nothing that it could not with fewer.
        let has_no_more_rounds = |known: &Node| {
            let theirs = self.rounds.get(*known as usize);
            theirs.is_none_or(|it| {
                it.iter()
                    .zip(moment.machine.rounds())
                    .all(|(then, now)| *then <= now)
            })
        };
        edge.to = match self
            .nodes
            .get(&fingerprint)
            .copied()
            .filter(has_no_more_rounds)
        {
            Some(known) => known,
            None if self.weight >= self.plan.max_states => {
                self.complete = false;
                self.terminal_or_unexplored.push(edge.from);
                self.terminal_or_unexplored
                    .extend(self.queue.drain(..).map(|waiting| waiting.0));
                return Ok(());
            }
            None => {
                self.nodes.insert(fingerprint, next as Node);
                next as Node
            }
        };
        self.edges.push(edge);
        if edge.to as usize != next {
            // Under a key, a state that is known may differ in what an invariant reads.
            let broken = self.plan.key.as_ref().and_then(|_| self.broken(&moment));
            return broken.map_or(Ok(()), |fault| Err(fail(self, fault)));
        }
        let streak = match edge.mover {
            Sender::Model => streak + 1,
            Sender::Host => 0,
            Sender::Work => streak,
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
        self.rounds
            .extend(M::TABLE.models.then(|| moment.machine.rounds()));
        for name in moment.acting() {
            self.acting.entry(name).or_default().push(node);
        }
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
            self.terminal_or_unexplored.push(node);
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
                .filter(|edge| edge.mover != Sender::Host)
            else {
                return Ok(());
            };
            start -= 1;
            has_decision |= edge.mover == Sender::Model;
            if has_decision && self.active[edge.from as usize] == self.active[node as usize] {
                break;
            }
        }
        let mut moment = moment.clone();
        for edge in path[start..].iter().cycle().take(self.plan.max_states) {
            if !matches!(self.play(&mut moment, edge.choice), Some(Ok(_))) {
                break;
            }
            streak += usize::from(edge.mover == Sender::Model);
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
            && let Some(node) = graph.first_cut_off_from(self.terminal_or_unexplored.clone())
        {
            return Err(self.found(Fault::CannotFinish, &self.path_to(node), None));
        }
        let totals = graph.totals();
        Ok(Exploration {
            complete: self.complete,
            always_ends: self.complete && !totals.is_endless,
            states: self.found_by.len(),
            paths: totals.paths,
            most_decisions: totals.most_decisions,
            actions: self.actions(&graph),
            is_hostile: self.plan.is_hostile,
            coverage: self.coverage,
        })
    }

    fn actions(&self, graph: &Graph<'_>) -> Vec<Action> {
        let fewest = graph.fewest_acts();
        let action = |(&name, nodes): (&&'static str, &Vec<Node>)| {
            let nearest = *nodes.iter().min_by_key(|&&node| fewest[node as usize].0)?;
            let into = |node: Node| fewest[node as usize].1.copied();
            let mut path =
                Vec::from_iter(std::iter::successors(into(nearest), |edge| into(edge.from)));
            path.reverse();
            let (_, steps) = self.plan.replay(&path);
            let acts = steps
                .iter()
                .zip(&path)
                .filter(|(_, edge)| edge.is_hosts_act);
            Some(Action {
                name,
                needs: acts.map(|(step, _)| step.words.clone()).collect(),
                path: Value::from_iter(steps.into_iter().map(|it| it.input)).to_string(),
            })
        };
        self.acting.iter().filter_map(action).collect()
    }

    fn path_to(&self, node: Node) -> Vec<Edge> {
        let into = |node: Node| Some(self.edges[self.found_by[node as usize]?]);
        let mut path: Vec<_> = std::iter::successors(into(node), |edge| into(edge.from)).collect();
        path.reverse();
        path
    }

    fn found(&self, fault: Fault, path: &[Edge], loop_start: Option<usize>) -> ExploreError {
        self.plan.counterexample(fault, path, loop_start)
    }
}
