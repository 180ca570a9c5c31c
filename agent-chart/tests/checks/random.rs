//! Small random charts, as outlines.

use fastrand::Rng;

const EVENTS: [&str; 4] = ["Sign!", "Sign!", "Go", "Edit"];

struct Shape {
    depth: usize,
    parent: Option<usize>,
    kind: &'static str,
}

/// An outline of at most about `size` states, one of which is `only_after=Sign!`.
pub fn outline(rng: &mut Rng, size: usize, nested: bool) -> String {
    let mut shapes = Vec::new();
    while shapes.len() < 2 || shapes.len() < size && rng.u8(..8) > 0 {
        grow(rng, &mut shapes, None, if nested { size } else { 0 });
    }
    let lineage = |state| std::iter::successors(Some(state), |&at: &usize| shapes[at].parent);
    let is_history = |state: usize| matches!(shapes[state].kind, "history" | "deep");
    let crosses_regions = |from, to| {
        let shared = lineage(from).find(|&at| lineage(to).any(|it| it == at));
        let own_history = is_history(to) && shapes[to].parent == shared;
        shared.is_some_and(|at| at != from && at != to && shapes[at].kind == "parallel")
            && !own_history
    };
    let real: Vec<_> = (0..shapes.len()).filter(|&it| !is_history(it)).collect();
    let guarded = real[rng.usize(1..real.len())];
    let approval = if rng.u8(..6) == 0 { "Go" } else { "Sign!" };
    let mut text = String::from("allow approval_by_model\n");
    for (id, shape) in shapes.iter().enumerate() {
        let indent = "  ".repeat(shape.depth);
        text += &format!(
            "{indent}S{id} {}",
            shape.kind.trim_start_matches("compound")
        );
        if is_history(id) {
            let inside = |&&it: &&usize| lineage(it).skip(1).any(|at| Some(at) == shape.parent);
            let defaults: Vec<_> = real.iter().filter(inside).collect();
            text += &format!("=S{}", defaults[rng.usize(..defaults.len())]);
        }
        if id == guarded {
            text += &format!(" only_after={approval}");
        }
        text += "\n";
        let arms = match shape.kind {
            "" => rng.usize(1..4),
            "compound" | "parallel" => rng.usize(..3),
            _ => 0,
        };
        for _ in 0..arms {
            let target = rng.usize(..shapes.len());
            let trigger = match rng.u8(..10) {
                _ if lineage(target).any(|at| at == guarded) && rng.bool() => approval,
                0..5 if !shape.kind.is_empty() => "done",
                0 | 5 => "always",
                1 => "after",
                2 => ["ok", "err", "any"][rng.usize(..3)],
                _ => EVENTS[rng.usize(..EVENTS.len())],
            };
            text += &format!("{indent}  - {trigger}");
            if rng.u8(..4) < if trigger == "always" { 3 } else { 1 } {
                text += " if";
            }
            if rng.u8(..12) == 0 {
                text += " ^Go";
            }
            if rng.u8(..8) > 0 && !crosses_regions(id, target) {
                text += &format!(" > S{target}");
            }
            text += "\n";
        }
    }
    text
}

fn grow(rng: &mut Rng, shapes: &mut Vec<Shape>, parent: Option<usize>, size: usize) {
    let id = shapes.len();
    let depth = parent.map_or(0, |it| shapes[it].depth + 1);
    let is_region = parent.is_some_and(|it| shapes[it].kind == "parallel");
    let has_room = id + 2 < size && depth < 3;
    let kind = match rng.u8(..10) {
        0..2 if has_room => "parallel",
        2..5 if has_room => "compound",
        0..9 if is_region && depth < 4 => "compound",
        6..9 if id > 0 && (parent.is_some() || rng.bool()) && !is_region => "terminal",
        _ => "",
    };
    shapes.push(Shape {
        depth,
        parent,
        kind,
    });
    if matches!(kind, "compound" | "parallel") {
        for _ in 0..2 + usize::from(rng.u8(..4) == 0) {
            grow(rng, shapes, Some(id), size);
        }
        if rng.u8(..3) == 0 {
            shapes.push(Shape {
                depth: depth + 1,
                parent: Some(id),
                kind: if rng.bool() { "history" } else { "deep" },
            });
        }
    }
}
