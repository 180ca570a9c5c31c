//! Where everything in a diagram goes.
//!
//! Each state is laid out alone, innermost first, and is then one box to its parent. A line that
//! crosses a border is cut there into a leg on either side. So lines end on the state that they
//! name, be it a parent, and pass through no state that they have no business in.

use std::collections::HashMap;

use dugong::{LayoutError, WorkControl, WorkError};

use super::label::Label;
use super::level::{End, Leg, PITCH, Rect, arrange};
use crate::check::Exposure;
use crate::{ArmId, Chart, Kind, ROOT, StateId};

/// The space between a border and what it holds.
pub(super) const PADDING: f64 = 12.0;
const DOT: f64 = 10.0;
/// Dagre's steps for one diagram. Its time grows much faster than a tangled chart does.
const MAX_WORK: usize = 5_000_000;

pub(super) struct Scene {
    /// By state. The root's is the whole picture.
    pub frames: Vec<Frame>,
    pub links: Vec<Link>,
}

#[derive(Default)]
pub(super) struct Frame {
    pub rect: Rect,
    pub label: Label,
    /// How far from the left its label starts, if it holds states.
    pub indent: f64,
    /// The mark of its initial state.
    pub dot: Option<Rect>,
    /// The lines that go on through its upper and its lower border, and how far from the left.
    ports: [HashMap<usize, f64>; 2],
    legs: Vec<(usize, Leg)>,
}

/// A line: all the arms from one state to another, an initial state's mark, or history's default.
pub(super) struct Link {
    /// `None` is the mark of an initial state.
    pub source: Option<StateId>,
    pub target: StateId,
    pub arms: Vec<ArmId>,
    pub label: Label,
    pub label_rect: Rect,
    /// From its source to its target.
    pub points: Vec<(f64, f64)>,
    /// The innermost state that holds both ends.
    home: StateId,
    /// The state in which its label stands: next to the source, whose arms it describes.
    labelled_in: StateId,
    runs_up: bool,
}

struct Budget(usize);

impl WorkControl for Budget {
    fn charge(&mut self, units: usize) -> Result<(), WorkError> {
        self.0 = self.0.checked_sub(units).ok_or(WorkError::Interrupted)?;
        Ok(())
    }
}

impl Scene {
    pub fn of(chart: &Chart, exposure: &Exposure) -> Result<Scene, LayoutError> {
        let frames = (0..chart.states.len()).map(|state| Frame {
            label: if state == ROOT {
                Label::default()
            } else {
                Label::of_state(chart, exposure, state)
            },
            ..Frame::default()
        });
        let mut scene = Scene {
            frames: frames.collect(),
            links: links(chart),
        };
        scene.orient(chart);
        // For each state, the lines inside it; and how many end on its lower and its upper side.
        let mut inside = vec![Vec::new(); chart.states.len()];
        let mut ending = vec![[0usize; 2]; chart.states.len()];
        for (index, link) in scene.links.iter().enumerate() {
            inside[link.home].push(index);
            for (side, end) in link.ends().into_iter().enumerate() {
                let Some(end) = end else { continue };
                ending[end][side] += 1;
                let around = chart.lineage(end).take_while(|&at| at != link.home);
                around.skip(1).for_each(|at| inside[at].push(index));
            }
        }
        let mut budget = Budget(MAX_WORK);
        for state in (0..chart.states.len()).rev() {
            if chart.states[state].children.is_empty() {
                let frame = &mut scene.frames[state];
                frame.rect.width = (frame.label.width() + 2.0 * PADDING).max(56.0);
                frame.rect.height = frame.label.height() + 16.0;
            } else {
                scene.lay_out(chart, state, &inside[state], &mut budget)?;
            }
            // Room on each side for the lines that end there, between those that pass through.
            let frame = &mut scene.frames[state];
            let slots = [0, 1].map(|side| ending[state][side] + 2 * frame.ports[1 - side].len());
            let lines = if ending[state] == [0, 0] {
                0
            } else {
                slots[0].max(slots[1])
            };
            frame.rect.width = frame.rect.width.max((lines + 2) as f64 * PITCH);
        }
        scene.assemble(chart);
        Ok(scene)
    }

    /// Decides which lines run against the flow: those that close a loop, going depth first from
    /// the initial states. A border must know on which side a line crosses before it is placed.
    fn orient(&mut self, chart: &Chart) {
        let siblings = |link: &Link| {
            let source = child_toward(chart, link.home, link.source?)?;
            Some((source, child_toward(chart, link.home, link.target)?))
        };
        let mut next = vec![Vec::new(); chart.states.len()];
        for (source, target) in self.links.iter().rev().filter_map(siblings) {
            next[source].push(target);
        }
        let mut seen = vec![false; chart.states.len()];
        let (mut finished, mut clock) = (vec![0; chart.states.len()], 0);
        let initial = chart.states.iter().filter(|it| it.kind == Kind::Compound);
        for start in initial
            .filter_map(|it| it.initial)
            .chain(0..chart.states.len())
        {
            let mut stack =
                Vec::from_iter((!std::mem::replace(&mut seen[start], true)).then_some(start));
            while let Some(&at) = stack.last() {
                match next[at].pop() {
                    Some(to) => {
                        stack.extend((!std::mem::replace(&mut seen[to], true)).then_some(to))
                    }
                    None => {
                        clock += 1;
                        finished[at] = clock;
                        stack.pop();
                    }
                }
            }
        }
        for link in &mut self.links {
            link.runs_up = siblings(link).is_some_and(|(from, to)| finished[from] < finished[to]);
        }
    }

    /// Places the children of `state`, from its own top left corner, and sizes it to hold them.
    fn lay_out(
        &mut self,
        chart: &Chart,
        state: StateId,
        links: &[usize],
        budget: &mut Budget,
    ) -> Result<(), LayoutError> {
        let children = &chart.states[state].children;
        if chart.states[state].kind == Kind::Parallel {
            let heights = chart.substates(state).map(|it| self.frames[it].rect.height);
            let tallest = heights.fold(0.0, f64::max);
            (chart.substates(state)).for_each(|it| self.frames[it].rect.height = tallest);
        }
        let mut boxes: Vec<_> = children.iter().map(|&it| self.frames[it].rect).collect();
        let mut legs = Vec::new();
        for &index in links {
            let link = &self.links[index];
            let ends = [0, 1].map(|side| {
                let Some(end) = link.ends()[side] else {
                    boxes.push(Rect {
                        width: DOT,
                        height: DOT,
                        ..Rect::default()
                    });
                    return End::Box(children.len());
                };
                let Some(child) = child_toward(chart, state, end) else {
                    return End::Border;
                };
                let owner = children.partition_point(|&it| it < child);
                match self.frames[child].ports[1 - side].get(&index) {
                    Some(&offset) => End::Port(owner, offset),
                    None => End::Box(owner),
                }
            });
            let mut label = Rect::default();
            if link.labelled_in == state && !link.label.lines.is_empty() {
                (label.width, label.height) =
                    (link.label.width() + 10.0, link.label.height() + 4.0);
            }
            legs.push(Leg {
                ends,
                label,
                points: Vec::new(),
            });
        }
        let content = arrange(&mut boxes, &mut legs, budget)?;

        let crossing = |leg: &Leg, side: usize| {
            let point = if side == 0 {
                leg.points.first()
            } else {
                leg.points.last()
            };
            point
                .filter(|_| leg.ends[side] == End::Border)
                .map(|it| it.0)
        };
        let frame = &mut self.frames[state];
        let from_above = legs.iter().filter_map(|leg| crossing(leg, 0)).collect();
        let (left, width);
        (frame.indent, left, width) = fit_title(frame.label.width(), content.width, from_above);
        let top = frame.label.height() + PADDING + if state == ROOT { 0.0 } else { 4.0 };
        (frame.rect.width, frame.rect.height) = (width, top + content.height + PADDING);
        for (&index, mut leg) in links.iter().zip(legs) {
            shift(&mut leg, left, top);
            for side in [0, 1] {
                frame.ports[side].extend(crossing(&leg, side).map(|x| (index, x)));
            }
            frame.legs.push((index, leg));
        }
        for rect in &mut boxes {
            (rect.x, rect.y) = (rect.x + left, rect.y + top);
        }
        frame.dot = boxes.get(children.len()).copied();
        (children.iter().zip(boxes)).for_each(|(&child, rect)| self.frames[child].rect = rect);
        Ok(())
    }

    /// Moves everything to its place in the whole picture, and joins each line's legs.
    fn assemble(&mut self, chart: &Chart) {
        for (id, state) in chart.states.iter().enumerate() {
            let outer = self.frames[id].rect;
            let inside = |rect: Rect| Rect {
                x: rect.x + outer.x,
                y: rect.y + outer.y,
                ..rect
            };
            for &child in &state.children {
                self.frames[child].rect = inside(self.frames[child].rect);
            }
            self.frames[id].dot = self.frames[id].dot.map(inside);
            for (index, mut leg) in std::mem::take(&mut self.frames[id].legs) {
                shift(&mut leg, outer.x, outer.y);
                let link = &mut self.links[index];
                if link.labelled_in == id {
                    link.label_rect = leg.label;
                }
                if let (End::Border, Some(&(x, _))) = (leg.ends[0], leg.points.first()) {
                    link.points.push((x, outer.y));
                }
                if let (End::Border, Some(&(x, _))) = (leg.ends[1], leg.points.last()) {
                    link.points.push((x, outer.y + outer.height));
                }
                link.points.append(&mut leg.points);
            }
        }
        for link in &mut self.links {
            link.points.sort_by(|one, other| one.1.total_cmp(&other.1));
            link.points
                .dedup_by(|one, other| (one.1 - other.1).abs() < 0.01);
            if link.runs_up {
                link.points.reverse();
            }
        }
    }
}

impl Link {
    /// The upper end, then the lower.
    fn ends(&self) -> [Option<StateId>; 2] {
        match self.runs_up {
            true => [Some(self.target), self.source],
            false => [self.source, Some(self.target)],
        }
    }
}

fn links(chart: &Chart) -> Vec<Link> {
    let link = |source: Option<StateId>, target, home| Link {
        source,
        target,
        arms: Vec::new(),
        label: Label::default(),
        label_rect: Rect::default(),
        points: Vec::new(),
        home,
        labelled_in: match source {
            Some(source) if source != home => chart.states[source].parent,
            _ => home,
        },
        runs_up: false,
    };
    let mut links = Vec::new();
    for (id, state) in chart.states.iter().enumerate() {
        links.extend(state.initial.map(|initial| match state.kind.is_history() {
            true => link(Some(id), initial, state.parent),
            false => link(None, initial, id),
        }));
    }
    let mut between = HashMap::new();
    for (id, arm) in chart.arms.iter().enumerate() {
        if let Some(target) = arm.target.filter(|&target| target != arm.state) {
            let index = *between.entry((arm.state, target)).or_insert_with(|| {
                links.push(link(
                    Some(arm.state),
                    target,
                    chart.common_ancestor(arm.state, target),
                ));
                links.len() - 1
            });
            links[index].arms.push(id);
            links[index].label.add_arm(chart, id, "");
        }
    }
    links
}

/// The child of `outer` that is or holds `inner`.
fn child_toward(chart: &Chart, outer: StateId, inner: StateId) -> Option<StateId> {
    (chart.lineage(inner)).find(|&at| at != outer && chart.states[at].parent == outer)
}

fn shift(leg: &mut Leg, x: f64, y: f64) {
    (leg.label.x, leg.label.y) = (leg.label.x + x, leg.label.y + y);
    leg.points
        .iter_mut()
        .for_each(|it| *it = (it.0 + x, it.1 + y));
}

/// Puts a state's title where none of the `lines` that come in from above crosses it. Returns where
/// the title starts, where the content starts, and the state's width.
fn fit_title(title: f64, content: f64, mut lines: Vec<f64>) -> (f64, f64, f64) {
    lines.sort_by(f64::total_cmp);
    let width = content + 2.0 * PADDING;
    let (Some(&first), Some(&last)) = (lines.first(), lines.last()) else {
        let wider = (title - content).max(0.0);
        return (PADDING, PADDING + wider / 2.0, width + wider);
    };
    let wider_left = (title + PADDING - first).max(0.0);
    let wider_right = (last + PADDING + title - content).max(0.0);
    let gap = lines
        .windows(2)
        .find(|it| it[1] - it[0] >= title + 2.0 * PADDING);
    // The left corner is where readers look for a name, so that is worth some empty space.
    match gap {
        _ if wider_left <= wider_right + 60.0 => {
            (PADDING, PADDING + wider_left, width + wider_left)
        }
        Some(gap) => (gap[0] + 2.0 * PADDING, PADDING, width),
        None => (last + 2.0 * PADDING, PADDING, width + wider_right),
    }
}
