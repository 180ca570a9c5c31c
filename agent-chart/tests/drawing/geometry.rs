//! What must hold of any diagram, read back from its SVG.

use agent_chart::{Chart, ROOT};
use roxmltree::{Document, Node};

use crate::{outline, random};

/// Left, top, right and bottom.
#[derive(Clone, Copy, Debug)]
struct Area([f64; 4]);

const ROUNDING: f64 = 0.3;

impl Area {
    fn holds(self, inner: Area) -> bool {
        (0..2).all(|it| {
            self.0[it] <= inner.0[it] + ROUNDING && inner.0[it + 2] <= self.0[it + 2] + ROUNDING
        })
    }

    fn overlaps(self, other: Area) -> bool {
        (0..2).all(|it| {
            self.0[it] + ROUNDING < other.0[it + 2] && other.0[it] + ROUNDING < self.0[it + 2]
        })
    }

    fn has_on_its_border(self, point: Area) -> bool {
        self.holds(point) && !self.overlaps(point)
    }
}

fn number(node: Node, name: &str) -> f64 {
    node.attribute(name).map_or(0.0, |it| it.parse().unwrap())
}

fn rect(group: Node) -> Area {
    let rect = group.children().find(|it| it.has_tag_name("rect")).unwrap();
    let [x, y, width, height] = ["x", "y", "width", "height"].map(|it| number(rect, it));
    Area([x, y, x + width, y + height])
}

fn has_class(node: Node, class: &str) -> bool {
    node.attribute("class")
        .is_some_and(|it| it.split(' ').any(|it| it == class))
}

fn text(node: Node) -> Area {
    let width = 7.2 * node.last_child().unwrap().text().unwrap().chars().count() as f64;
    let centred = !has_class(node.parent().unwrap(), "parent");
    let (x, y) = (
        number(node, "x") - if centred { width / 2.0 } else { 0.0 },
        number(node, "y"),
    );
    Area([x, y - 10.0, x + width, y + 2.0])
}

/// Points along a path, close enough together that none skips a line of text.
fn points(path: Node) -> Vec<Area> {
    let data = path.attribute("d").unwrap().split('l').next().unwrap();
    let mut points: Vec<(f64, f64)> = Vec::new();
    for command in data.split(['M', 'C', 'V']).skip(1) {
        let numbers: Vec<f64> = command.split(' ').map(|it| it.parse().unwrap()).collect();
        let from = points.last().copied();
        let to = match numbers[..] {
            [.., x, y] => (x, y),
            _ => (from.unwrap().0, numbers[0]),
        };
        let from = from.unwrap_or(to);
        let steps = 1 + (to.1 - from.1).abs() as u32 / 5;
        points.extend((1..=steps).map(|step| {
            let part = f64::from(step) / f64::from(steps);
            (
                from.0 + (to.0 - from.0) * part,
                from.1 + (to.1 - from.1) * part,
            )
        }));
    }
    points
        .into_iter()
        .map(|(x, y)| Area([x, y, x, y]))
        .collect()
}

fn check_picture(chart: &Chart) -> Result<(), String> {
    let require = |holds: bool, rule: &str| holds.then_some(()).ok_or(rule.to_owned());
    let svg = chart.to_svg();
    let document = Document::parse(&svg).unwrap();
    let of_class = |class| {
        document
            .descendants()
            .filter(move |&it| has_class(it, class))
    };
    let mut frames = vec![rect(document.root_element())];
    frames.extend(of_class("state").map(rect));
    require(frames.len() == chart.states.len(), "every state is drawn")?;
    for (id, state) in chart.states.iter().enumerate().skip(1) {
        require(
            frames[state.parent].holds(frames[id]),
            "a parent holds its children",
        )?;
        let mut siblings = chart.states[state.parent].children.iter();
        require(
            siblings.all(|&it| it == id || !frames[it].overlaps(frames[id])),
            "siblings are apart",
        )?;
    }

    let texts: Vec<_> = document
        .descendants()
        .filter(|it| it.has_tag_name("text"))
        .collect();
    for (index, &node) in texts.iter().enumerate() {
        let area = text(node);
        require(
            rect(node.parent().unwrap()).holds(area),
            "text fits its box",
        )?;
        require(frames[ROOT].holds(area), "text is inside the picture")?;
        require(
            frames.iter().all(|it| it.holds(area) || !it.overlaps(area)),
            "no border cuts text",
        )?;
        require(
            texts[..index].iter().all(|&it| !text(it).overlaps(area)),
            "texts are apart",
        )?;
    }

    let marked = |node: Node| -> Vec<usize> {
        let ids = node
            .attribute("data-arm")
            .into_iter()
            .flat_map(|it| it.split(' '));
        ids.map(|it| it.parse().unwrap()).collect()
    };
    let all_marked: Vec<_> = document.descendants().flat_map(marked).collect();
    require(
        (0..chart.arms.len()).all(|arm| all_marked.contains(&arm)),
        "every arm is marked",
    )?;
    for line in of_class("line") {
        let arms = marked(line);
        let shaft = points(line.first_child().unwrap());
        let tip = points(line.last_child().unwrap())[0];
        for &node in texts
            .iter()
            .filter(|&&it| !marked(it).iter().any(|arm| arms.contains(arm)))
        {
            let area = text(node);
            require(
                shaft.iter().all(|&it| !area.overlaps(it)),
                "no line crosses another's text",
            )?;
        }
        let Some(arm) = arms.first().map(|&arm| &chart.arms[arm]) else {
            continue;
        };
        let ends = [arm.state, arm.target.unwrap()];
        require(
            frames[ends[0]].has_on_its_border(shaft[0]),
            "a line starts on its source",
        )?;
        require(
            frames[ends[1]].has_on_its_border(tip),
            "a line ends on its target",
        )?;
        for (state, frame) in frames.iter().enumerate() {
            let on_the_way = ends.iter().any(|&end| chart.contains(state, end));
            require(
                on_the_way || shaft.iter().all(|&it| !frame.overlaps(it)),
                "a line keeps out of other states",
            )?;
        }
    }
    Ok(())
}

#[test]
fn nothing_overlaps_and_every_line_joins_its_own_states() {
    for seed in 0..300 {
        let outline = random::outline(&mut fastrand::Rng::with_seed(seed), 14, seed % 8 > 0);
        let mut chart = outline::chart(&outline);
        for (index, arm) in chart
            .arms
            .iter_mut()
            .enumerate()
            .filter(|it| it.1.guard.is_some())
        {
            arm.guard = Some("ctx.ready && ".repeat(index % 9) + "true");
        }
        if let Err(rule) = check_picture(&chart) {
            panic!("broken: {rule}\n{outline}");
        }
    }
}

#[test]
fn a_lone_state_is_drawn() {
    assert_eq!(check_picture(&outline::chart("Only")), Ok(()));
}

#[test]
fn a_chart_too_tangled_to_lay_out_says_so() {
    let mut text = String::new();
    for from in 0..70 {
        text += &format!("S{from}\n");
        text.extend((0..70).map(|to| format!("  - Go if > S{to}\n")));
    }
    let svg = outline::chart(&text).to_svg();
    Document::parse(&svg).unwrap();
    assert!(svg.contains("too large and tangled"));
}
