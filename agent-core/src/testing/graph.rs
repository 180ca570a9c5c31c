//! The states that a search found and the steps between them, and what follows from that alone.

use std::collections::VecDeque;

/// States are numbered as a breadth-first search finds them, so a lower number is no farther away.
pub(super) type Node = u32;

/// Who gave an input.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Sender {
    Model,
    Host,
    /// An actor, a timer, or a model's work that stays in its state.
    Work,
}

/// An input, named in a way that does not depend on visit numbers.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Choice {
    Event { sample: u32 },
    Result { wait: u32, sample: u32 },
    UnknownResult { wait: u32 },
    Timer { wait: u32 },
    // The rest end the work of the model of `state`.
    Turn { state: u32, sample: u32 },
    Failure { state: u32, sample: u32 },
    Answer { state: u32, approves: bool },
    Returned { state: u32, sample: u32 },
    UnknownCall { state: u32 },
}

impl Choice {
    /// The state whose model's work it ends.
    pub fn model(self) -> Option<usize> {
        match self {
            Choice::Turn { state, .. }
            | Choice::Failure { state, .. }
            | Choice::Answer { state, .. }
            | Choice::Returned { state, .. }
            | Choice::UnknownCall { state } => Some(state as usize),
            _ => None,
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Edge {
    pub from: Node,
    pub to: Node,
    pub choice: Choice,
    pub mover: Sender,
    /// Whether it is a part of a model's work that `max_rounds` brings to an end.
    pub is_bounded: bool,
    /// Whether it is the host's own act, and not a message that the host passes on.
    pub is_hosts_act: bool,
}

/// Edges, grouped by one of their ends.
struct Adjacency<'a> {
    edges: Vec<&'a Edge>,
    starts: Vec<usize>,
}

impl<'a> Adjacency<'a> {
    fn new(
        nodes: usize,
        edges: impl Iterator<Item = &'a Edge>,
        end: impl Fn(&Edge) -> Node,
    ) -> Self {
        let mut edges: Vec<_> = edges.collect();
        edges.sort_by_key(|edge| end(edge));
        let mut starts = vec![0; nodes + 1];
        edges
            .iter()
            .for_each(|edge| starts[end(edge) as usize + 1] += 1);
        (0..nodes).for_each(|node| starts[node + 1] += starts[node]);
        Adjacency { edges, starts }
    }

    fn at(&self, node: Node) -> &[&'a Edge] {
        &self.edges[self.starts[node as usize]..self.starts[node as usize + 1]]
    }
}

pub(super) struct Graph<'a> {
    nodes: usize,
    leaving: Adjacency<'a>,
    arriving: Adjacency<'a>,
}

/// What all paths from the start come to.
pub(super) struct Totals {
    /// `None` if there is a cycle.
    pub paths: Option<u128>,
    /// Whether a path can loop forever.
    pub is_endless: bool,
    /// `None` if there is a cycle with a decision on it.
    pub most_decisions: Option<usize>,
}

impl<'a> Graph<'a> {
    pub fn new(nodes: usize, edges: &'a [Edge]) -> Self {
        Graph {
            nodes,
            leaving: Adjacency::new(nodes, edges.iter(), |edge| edge.from),
            arriving: Adjacency::new(nodes, edges.iter(), |edge| edge.to),
        }
    }

    /// The nearest state from which none of `goals` can be reached.
    pub fn first_cut_off_from(&self, mut goals: Vec<Node>) -> Option<Node> {
        let mut leads = vec![false; self.nodes];
        while let Some(node) = goals.pop() {
            if !std::mem::replace(&mut leads[node as usize], true) {
                goals.extend(self.arriving.at(node).iter().map(|edge| edge.from));
            }
        }
        leads
            .iter()
            .position(|leads| !leads)
            .map(|node| node as Node)
    }

    /// For each state, the number of the group of states that all lead to one another by edges
    /// that pass `open`. No such edge goes to a lower number. This is Kosaraju's algorithm.
    fn components(&self, open: impl Fn(&Edge) -> bool) -> Vec<usize> {
        let (mut seen, mut finished) = (vec![false; self.nodes], Vec::new());
        let mut stack = Vec::new();
        for start in 0..self.nodes as Node {
            if !std::mem::replace(&mut seen[start as usize], true) {
                stack.push((start, self.leaving.at(start).iter()));
            }
            while let Some((node, edges)) = stack.last_mut() {
                match edges.find(|edge| open(edge) && !seen[edge.to as usize]) {
                    Some(edge) => {
                        seen[edge.to as usize] = true;
                        stack.push((edge.to, self.leaving.at(edge.to).iter()));
                    }
                    None => {
                        finished.push(*node);
                        stack.pop();
                    }
                }
            }
        }
        let (mut component, mut members) = (vec![usize::MAX; self.nodes], Vec::new());
        for (number, &start) in finished.iter().rev().enumerate() {
            members.push(start);
            while let Some(node) = members.pop() {
                if component[node as usize] == usize::MAX {
                    component[node as usize] = number;
                    let edges = self.arriving.at(node).iter().filter(|edge| open(edge));
                    members.extend(edges.map(|edge| edge.from));
                }
            }
        }
        component
    }

    /// The shortest cycle with no host event on it through the nearest decision that is on one.
    pub fn cycle_of_the_model(&self) -> Option<Vec<Edge>> {
        let open = |edge: &Edge| edge.mover != Sender::Host;
        let component = self.components(open);
        let first = **self.leaving.edges.iter().find(|edge| {
            edge.mover == Sender::Model
                && component[edge.from as usize] == component[edge.to as usize]
        })?;
        // Searching backwards gives each state its next edge on the way round.
        let mut onward: Vec<Option<&Edge>> = vec![None; self.nodes];
        let mut queue = VecDeque::from([first.from]);
        while let Some(node) = queue.pop_front() {
            for &edge in self.arriving.at(node) {
                if open(edge) && edge.from != first.from && onward[edge.from as usize].is_none() {
                    onward[edge.from as usize] = Some(edge);
                    queue.push_back(edge.from);
                }
            }
        }
        Some(std::iter::successors(Some(first), |edge| onward[edge.to as usize].copied()).collect())
    }

    /// For each state, the fewest acts of the host that lead to it, and the last edge of such a path.
    pub fn fewest_acts(&self) -> Vec<(usize, Option<&'a Edge>)> {
        let mut best = vec![(usize::MAX, None); self.nodes];
        best[0].0 = 0;
        let (mut now, mut later) = (VecDeque::from([0]), VecDeque::new());
        while let Some(node) = now.pop_front() {
            for &edge in self.leaving.at(node) {
                let acts = best[node as usize].0 + usize::from(edge.is_hosts_act);
                if acts < best[edge.to as usize].0 {
                    best[edge.to as usize] = (acts, Some(edge));
                    if edge.is_hosts_act {
                        &mut later
                    } else {
                        &mut now
                    }
                    .push_back(edge.to);
                }
            }
            if now.is_empty() {
                std::mem::swap(&mut now, &mut later);
            }
        }
        best
    }

    pub fn totals(&self) -> Totals {
        let component = self.components(|_| true);
        let mut edges = self.leaving.edges.clone();
        edges.sort_by_key(|edge| component[edge.from as usize]);
        // By component: the paths that come to it, and the most decisions on one of them.
        let (mut paths, mut decisions) = (vec![0u128; self.nodes], vec![0; self.nodes]);
        paths[component[0]] = 1;
        let (mut has_cycle, mut is_endless, mut has_limit) = (false, false, true);
        for edge in edges {
            let (from, to) = (component[edge.from as usize], component[edge.to as usize]);
            let is_decision = edge.mover == Sender::Model;
            if from == to {
                has_cycle = true;
                is_endless |= !edge.is_bounded;
                has_limit &= !is_decision;
            } else {
                paths[to] = paths[to].saturating_add(paths[from]);
                decisions[to] = decisions[to].max(decisions[from] + usize::from(is_decision));
            }
        }
        let ends = (0..self.nodes).filter(|&node| self.leaving.at(node as Node).is_empty());
        let total = ends.fold(0u128, |sum, node| {
            sum.saturating_add(paths[component[node]])
        });
        Totals {
            paths: (!has_cycle).then_some(total),
            is_endless,
            most_decisions: decisions.into_iter().max().filter(|_| has_limit),
        }
    }
}
