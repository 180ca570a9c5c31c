//! Lays out the children of one state, with dagre. Everything here runs from top to bottom.

use std::collections::BTreeMap;

use dugong::graphlib::{Graph, GraphOptions};
use dugong::{EdgeLabel, GraphLabel, LayoutError, NodeLabel, WorkControl};

/// The least distance between two lines that meet one side of a box.
pub(super) const PITCH: f64 = 14.0;

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Rect {
    pub x: f64,
    pub y: f64,
    pub width: f64,
    pub height: f64,
}

/// An end of a [`Leg`].
#[derive(Clone, Copy, PartialEq)]
pub(super) enum End {
    /// The upper or lower border of the state that is being laid out.
    Border,
    /// Anywhere on the facing side of this box.
    Box(usize),
    /// This far from the left of this box, where the line goes on inside it.
    Port(usize, f64),
}

impl End {
    pub fn owner(self) -> Option<usize> {
        match self {
            End::Border => None,
            End::Box(index) | End::Port(index, _) => Some(index),
        }
    }
}

/// The part of a line that lies in one level.
pub(super) struct Leg {
    /// The upper end, then the lower.
    pub ends: [End; 2],
    /// The size of its label, which is zero if it has none here.
    pub label: Rect,
    /// Where it goes. Between two points it runs straight down, or bends across an empty gap.
    pub points: Vec<(f64, f64)>,
}

/// A row of boxes or of labels, which lines cross straight down.
#[derive(Clone, Copy, Default)]
struct Row {
    top: f64,
    height: f64,
    /// The farthest that a line moves sideways in the gap above it.
    swing: f64,
}

/// Places `boxes` and routes `legs`, which must form no cycle, and returns the room that they take.
pub(super) fn arrange(
    boxes: &mut [Rect],
    legs: &mut [Leg],
    budget: &mut dyn WorkControl,
) -> Result<Rect, LayoutError> {
    solve(boxes, legs, budget)?;
    straighten(boxes, legs);
    // Until the rows are spaced again below, `y` is the middle of a row as dagre placed it.
    let row_at = |y: f64| y.round() as i64;
    let mut rows: BTreeMap<i64, Row> = BTreeMap::new();
    let (mut left, mut right) = (f64::MAX, f64::MIN);
    let labels = legs.iter().map(|leg| leg.label).filter(|it| it.width > 0.0);
    let bends = legs.iter().flat_map(|leg| &leg.points);
    let bends = bends.map(|&(x, y)| Rect {
        x,
        y,
        ..Rect::default()
    });
    for rect in boxes.iter().copied().chain(labels).chain(bends) {
        let row = rows.entry(row_at(rect.y)).or_default();
        row.height = row.height.max(rect.height);
        (left, right) = (left.min(rect.x), right.max(rect.x + rect.width));
    }
    attach(boxes, legs);
    for pair in legs.iter().flat_map(|leg| leg.points.windows(2)) {
        let row = rows.entry(row_at(pair[1].1)).or_default();
        row.swing = row.swing.max((pair[1].0 - pair[0].0).abs());
    }
    let mut height = 0.0;
    for (index, row) in rows.values_mut().enumerate() {
        let gap = (15.0 + row.swing / 7.0).min(80.0).round();
        row.top = height + if index == 0 { 0.0 } else { gap };
        height = row.top + row.height;
    }

    let settle = |rect: &mut Rect| {
        let row = rows[&row_at(rect.y)];
        (rect.x, rect.y) = (rect.x - left, row.top + (row.height - rect.height) / 2.0);
    };
    boxes.iter_mut().for_each(settle);
    for leg in legs {
        if leg.label.width > 0.0 {
            settle(&mut leg.label);
        }
        let crossings = leg.points.iter().flat_map(|&(x, y)| {
            let row = rows[&row_at(y)];
            [(x - left, row.top), (x - left, row.top + row.height)]
        });
        leg.points = crossings.collect();
        if let (Some(upper), Some(first)) = (leg.ends[0].owner(), leg.points.first_mut()) {
            first.1 = boxes[upper].y + boxes[upper].height;
        }
        if let (Some(lower), Some(last)) = (leg.ends[1].owner(), leg.points.last_mut()) {
            last.1 = boxes[lower].y;
        }
        if let (Some(_), [.., before, last]) = (leg.ends[1].owner(), &mut leg.points[..]) {
            before.1 = before.1.min(last.1);
        }
    }
    let width = (right - left).max(0.0);
    Ok(Rect {
        width,
        height,
        ..Rect::default()
    })
}

/// Gives each box and label its left side and its row, and each leg the rows between its ends.
fn solve(
    boxes: &mut [Rect],
    legs: &mut [Leg],
    budget: &mut dyn WorkControl,
) -> Result<(), LayoutError> {
    const BORDERS: [&str; 2] = ["top", "bottom"];
    let mut graph: Graph<NodeLabel, EdgeLabel, GraphLabel> = Graph::new(GraphOptions {
        multigraph: true,
        compound: true,
        directed: true,
    });
    graph.set_graph(GraphLabel {
        nodesep: 26.0,
        edgesep: PITCH,
        ..GraphLabel::default()
    });
    let node = |width, height| NodeLabel {
        width,
        height,
        ..NodeLabel::default()
    };
    let name = |owner: Option<usize>, side: usize| {
        owner.map_or(BORDERS[side].to_owned(), |it| format!("n{it}"))
    };
    for (index, rect) in boxes.iter().enumerate() {
        graph.set_node(name(Some(index), 0), node(rect.width, rect.height));
    }
    // A border is a node above or below all the others. Lines are cut off before they reach it.
    for side in [0, 1] {
        if legs.iter().all(|leg| leg.ends[side] != End::Border) {
            continue;
        }
        graph.set_node(BORDERS[side], node(1.0, 1.0));
        let mut outermost = vec![true; boxes.len()];
        for owner in legs.iter().filter_map(|leg| leg.ends[1 - side].owner()) {
            outermost[owner] = false;
        }
        for index in (0..boxes.len()).filter(|&index| outermost[index]) {
            let (border, inner) = (name(None, side), name(Some(index), side));
            let (upper, lower) = if side == 0 {
                (border, inner)
            } else {
                (inner, border)
            };
            graph.set_edge_with_label(upper, lower, EdgeLabel::default());
        }
    }
    let key = |index: usize, leg: &Leg| {
        let [upper, lower] = [0, 1].map(|side| name(leg.ends[side].owner(), side));
        (upper, lower, format!("e{index}"))
    };
    for (index, leg) in legs.iter().enumerate() {
        let (upper, lower, id) = key(index, leg);
        let label = EdgeLabel {
            width: leg.label.width,
            height: leg.label.height,
            weight: 1.0,
            ..EdgeLabel::default()
        };
        graph.set_edge_named(upper, lower, Some(id), Some(label));
    }

    dugong::layout_controlled(&mut graph, budget)?;

    let place = |rect: &mut Rect, x: Option<f64>, y: Option<f64>| {
        (rect.x, rect.y) = (x.unwrap_or(0.0) - rect.width / 2.0, y.unwrap_or(0.0));
    };
    for (index, rect) in boxes.iter_mut().enumerate() {
        if let Some(node) = graph.node(&name(Some(index), 0)) {
            place(rect, node.x, node.y);
        }
    }
    for (index, leg) in legs.iter_mut().enumerate() {
        let (upper, lower, id) = key(index, leg);
        if let Some(edge) = graph.edge(&upper, &lower, Some(&id))
            && let [_, between @ .., _] = &edge.points[..]
        {
            place(&mut leg.label, edge.x, edge.y);
            leg.points = between.iter().map(|it| (it.x, it.y)).collect();
        }
    }
    Ok(())
}

/// Dagre takes each line to start in the middle of its box. This lets those that come out of a
/// port go straight on across the next row, where there is room.
fn straighten(boxes: &[Rect], legs: &mut [Leg]) {
    for index in 0..legs.len() {
        for side in [1, 0] {
            let leg = &legs[index];
            let (End::Port(owner, offset), Some(last)) =
                (leg.ends[side], leg.points.len().checked_sub(1))
            else {
                continue;
            };
            let (at, x) = (side * last, boxes[owner].x + offset);
            let y = leg.points[at].1;
            let reach = |leg: &Leg| {
                if leg.label.y == y {
                    leg.label.width / 2.0
                } else {
                    0.0
                }
            };
            let is_clear = legs
                .iter()
                .enumerate()
                .filter(|it| it.0 != index)
                .all(|(_, other)| {
                    let room = reach(leg) + reach(other) + PITCH * 0.7;
                    (other.points.iter()).all(|it| it.1 != y || (it.0 - x).abs() >= room)
                });
            if is_clear {
                let leg = &mut legs[index];
                leg.points[at].0 = x;
                if leg.label.y == y {
                    leg.label.x = x - leg.label.width / 2.0;
                }
            }
        }
    }
}

/// Adds to each leg the points at which it meets its boxes, spread out so that none coincide.
fn attach(boxes: &[Rect], legs: &mut [Leg]) {
    for side in [0, 1] {
        // For each box: where each free line comes from, and the places that ports have taken.
        let mut free = vec![Vec::new(); boxes.len()];
        let mut taken = vec![Vec::new(); boxes.len()];
        let mut meetings = Vec::new();
        for (index, leg) in legs.iter().enumerate() {
            let nearest = if side == 0 {
                leg.points.first()
            } else {
                leg.points.last()
            };
            match leg.ends[side] {
                End::Border => {}
                End::Box(owner) => free[owner].push((nearest.map_or(0.0, |it| it.0), index)),
                End::Port(owner, offset) => {
                    taken[owner].push(boxes[owner].x + offset);
                    meetings.push((index, boxes[owner].x + offset, boxes[owner].y));
                }
            }
        }
        for ((rect, mut free), taken) in boxes.iter().zip(free).zip(taken) {
            free.sort_by(|one, other| one.0.total_cmp(&other.0));
            let wanted: Vec<_> = free.iter().map(|it| it.0).collect();
            let places = spread(rect, &wanted, &taken);
            meetings.extend(free.iter().zip(places).map(|(it, x)| (it.1, x, rect.y)));
        }
        for (index, x, y) in meetings {
            let points = &mut legs[index].points;
            points.insert(if side == 0 { 0 } else { points.len() }, (x, y));
        }
    }
}

/// Places along a side of `rect`, clear of those `taken`: one near each of `wanted`, in its order.
fn spread(rect: &Rect, wanted: &[f64], taken: &[f64]) -> Vec<f64> {
    let (middle, reach) = (
        rect.x + rect.width / 2.0,
        ((rect.width / 2.0 - PITCH) / PITCH) as i32,
    );
    let mut slots: Vec<f64> = (-reach..=reach)
        .map(|it| middle + f64::from(it) * PITCH)
        .collect();
    slots.retain(|slot| taken.iter().all(|port| (slot - port).abs() > PITCH * 0.7));
    if slots.len() < wanted.len() {
        return vec![middle; wanted.len()];
    }
    let mut next = 0;
    let places = wanted.iter().enumerate().map(|(index, &x)| {
        let nearest = slots.partition_point(|&slot| slot < x - PITCH / 2.0);
        let slot = nearest.clamp(next, slots.len() - (wanted.len() - index));
        next = slot + 1;
        slots[slot]
    });
    places.collect()
}
