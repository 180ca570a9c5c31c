//! Searches of the flow graph.

use std::collections::VecDeque;

use super::flow::{Flow, Link, Node, Stage, node};
use crate::{ArmId, ROOT, StateId};

#[derive(Clone, Copy, PartialEq)]
enum Mark {
    Unseen,
    /// A starting point, and the arm that made it one.
    Seed(Option<ArmId>),
    After(Node),
}

/// The nodes that a search came to, each by a path of the fewest arms.
#[derive(Clone)]
pub(super) struct Found {
    marks: Vec<Mark>,
}

impl Found {
    pub fn has(&self, node: Node) -> bool {
        !matches!(self.marks[node], Mark::Unseen)
    }

    pub fn is(&self, stage: Stage, state: StateId) -> bool {
        self.has(node(stage, state))
    }

    /// The seed that led to `end`.
    pub fn origin(&self, mut end: Node) -> Node {
        while let Mark::After(before) = self.marks[end] {
            end = before;
        }
        end
    }

    /// The arm behind the seed that led to `end`, and all the arms on the way, that one included.
    pub fn path(&self, flow: &Flow, end: Node) -> (Option<ArmId>, Vec<ArmId>) {
        let (mut at, mut path) = (end, Vec::new());
        let cause = loop {
            path.extend(flow.arm_at(at));
            match self.marks[at] {
                Mark::After(before) => at = before,
                Mark::Seed(cause) => break cause,
                Mark::Unseen => break None,
            }
        };
        if cause != flow.arm_at(at) {
            path.extend(cause);
        }
        path.reverse();
        (cause, path)
    }
}

/// Where a search starts, and the arm that is the reason.
pub(super) type Seed = (Node, Option<ArmId>);

/// What to search for.
pub(super) struct Query<'a> {
    pub seeds: &'a [Seed],
    /// The arms that may be taken.
    pub open: &'a dyn Fn(ArmId) -> bool,
    /// What any run may do, which is what history may hold. Without it, the search's own finds.
    pub reach: Option<&'a Found>,
    /// Whether to follow [`Link::Accompanies`].
    pub loosely: bool,
}

impl Flow<'_> {
    /// All that a run from the start may do.
    pub fn reach(&self, open: &dyn Fn(ArmId) -> bool) -> Found {
        self.search(&Query {
            seeds: &[(node(Stage::Named, ROOT), None)],
            open,
            reach: None,
            loosely: false,
        })
    }

    pub fn search(&self, query: &Query) -> Found {
        let mut found = Found {
            marks: vec![Mark::Unseen; self.next.len()],
        };
        let mut needs = self.needs.clone();
        // For each state's `Entered` node, the history links that wait for it.
        let mut waiting: Vec<Vec<(Node, Mark)>> = match query.reach {
            Some(_) => Vec::new(),
            None => vec![Vec::new(); self.next.len()],
        };
        let seeds = query.seeds.iter();
        let mut queue: VecDeque<_> = seeds.map(|&(at, cause)| (at, Mark::Seed(cause))).collect();
        while let Some((at, mark)) = queue.pop_front() {
            if found.has(at) {
                continue;
            }
            found.marks[at] = mark;
            if let Some(restored) = waiting.get_mut(at) {
                queue.extend(restored.drain(..));
            }
            for &(to, link) in &self.next[at] {
                let step = (to, Mark::After(at));
                match link {
                    Link::Accompanies if !query.loosely => continue,
                    Link::Restores(held) => {
                        let entered = node(Stage::Entered, held);
                        if !query.reach.unwrap_or(&found).has(entered) {
                            if let Some(waiting) = waiting.get_mut(entered) {
                                waiting.push(step);
                            }
                            continue;
                        }
                    }
                    _ => {}
                }
                match self.arm_at(to) {
                    Some(arm) if (query.open)(arm) => queue.push_back(step),
                    Some(_) => {}
                    None if needs[to] > 1 => needs[to] -= 1,
                    None => queue.push_front(step),
                }
            }
        }
        found
    }
}

/// Marks all that `edges` lead to from `start`, and lists what it newly marked.
pub(super) fn flood(edges: &[Vec<usize>], marked: &mut [bool], start: usize) -> Vec<usize> {
    let (mut stack, mut newly) = (vec![start], Vec::new());
    while let Some(at) = stack.pop() {
        if !std::mem::replace(&mut marked[at], true) {
            newly.push(at);
            stack.extend_from_slice(&edges[at]);
        }
    }
    newly
}

/// The fewest unmarked `candidates` from which `edges` lead to all the others, in their order,
/// each with what it leads to. These are the causes, and the rest their consequences.
pub(super) fn origins(
    edges: &[Vec<usize>],
    mut marked: Vec<bool>,
    candidates: &[usize],
) -> Vec<(usize, Vec<usize>)> {
    // No start of the first sweep leads to a later one. So going through them backwards skips
    // exactly those that another leads to.
    let mut swept = marked.clone();
    let mut starts = candidates.to_vec();
    starts.retain(|&start| !flood(edges, &mut swept, start).is_empty());
    let mut origins: Vec<_> = (starts.into_iter().rev())
        .map(|start| (start, flood(edges, &mut marked, start)))
        .filter(|(_, led_to)| !led_to.is_empty())
        .collect();
    origins.reverse();
    origins
}
