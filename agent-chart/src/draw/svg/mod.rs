//! The diagram as SVG.

mod label;
mod level;
mod scene;

use std::fmt::{self, Write};

use label::{LINE_HEIGHT, Label};
use level::Rect;
use scene::{Frame, Link, Scene};

use super::words::{condition, is_host, one_line};
use crate::check::Exposure;
use crate::{Chart, Kind, ROOT, StateId, Trigger};

const STYLE: &str = include_str!("diagram.css");
const ARROW: f64 = 7.0;

impl Chart {
    /// The diagram as an `<svg>` element, which can be a file of its own or stand inline in HTML.
    ///
    /// Each state is a group with `data-state="ID"`. Each line, and each line of its label, has
    /// `data-arm` with the ids of its arms, so `[data-arm~="3"]` selects all of arm 3. Colours
    /// follow the CSS variables `--main-color` and `--main-background-color` where those are set,
    /// and otherwise the reader's light or dark preference.
    ///
    /// A chart too large and tangled to lay out in a few seconds gives a picture that says so.
    pub fn to_svg(&self) -> String {
        let mut svg = String::new();
        let exposure = Exposure::of(self);
        let written = match Scene::of(self, &exposure) {
            Ok(scene) => draw(self, &exposure, &scene, &mut svg),
            Err(error) => apologise(self, &error, &mut svg),
        };
        written.expect("a string takes all that is written to it");
        svg
    }
}

/// A coordinate, to a tenth of a pixel.
fn px(value: f64) -> f64 {
    (value * 10.0).round() / 10.0
}

fn open(chart: &Chart, width: f64, height: f64, out: &mut String) -> fmt::Result {
    // In a narrow page it shrinks for as long as it stays legible.
    let least = (width * 0.8).ceil();
    let (width, height, name) = (width.ceil(), height.ceil(), Xml(&chart.name));
    writeln!(
        out,
        r#"<svg xmlns="http://www.w3.org/2000/svg" class="machine-chart" width="{width}" height="{height}" viewBox="0 0 {width} {height}" style="max-width:100%;min-width:{least}px;height:auto" role="img" aria-label="The states of {name}">"#
    )?;
    writeln!(out, "<style>{}</style>", one_line(STYLE))?;
    writeln!(
        out,
        r#"<rect class="paper" width="{width}" height="{height}" rx="8"/>"#
    )
}

fn apologise(chart: &Chart, error: &dugong::LayoutError, out: &mut String) -> fmt::Result {
    let why = match error {
        dugong::LayoutError::Work(_) => "it is too large and tangled".to_owned(),
        other => other.to_string(),
    };
    let text = format!("This chart is not drawn: {why}.");
    let width = 8.0 * text.len() as f64;
    open(chart, width, 40.0, out)?;
    write!(out, r#"<text x="50%" y="24">{}</text></svg>"#, Xml(&text))
}

fn draw(chart: &Chart, exposure: &Exposure, scene: &Scene, out: &mut String) -> fmt::Result {
    let whole = scene.frames[ROOT].rect;
    open(chart, whole.width, whole.height, out)?;
    for (state, frame) in scene.frames.iter().enumerate() {
        if state != ROOT {
            draw_state(chart, exposure, state, frame, out)?;
        }
        if let Some(dot) = frame.dot {
            let radius = dot.width / 2.0;
            let (x, y) = (px(dot.x + radius), px(dot.y + radius));
            writeln!(
                out,
                r#"<circle class="dot" cx="{x}" cy="{y}" r="{radius}"/>"#
            )?;
        }
    }
    for link in &scene.links {
        draw_line(chart, link, out)?;
    }
    for link in scene.links.iter().filter(|it| !it.label.lines.is_empty()) {
        let rect = link.label_rect;
        out.push_str(r#"<g class="arms">"#);
        draw_rect(rect, 0.0, 4.0, out)?;
        draw_label(
            chart,
            &link.label,
            rect.x + rect.width / 2.0,
            rect.y + 2.0,
            out,
        )?;
        out.push_str("</g>\n");
    }
    out.write_str("</svg>")
}

fn draw_state(
    chart: &Chart,
    exposure: &Exposure,
    id: StateId,
    frame: &Frame,
    out: &mut String,
) -> fmt::Result {
    let (state, rect) = (&chart.states[id], frame.rect);
    let is_parent = !state.children.is_empty();
    let is_region = chart.states[state.parent].kind == Kind::Parallel && !state.kind.is_history();
    let classes = [
        (is_parent, " parent"),
        (is_region, " region"),
        (state.kind.is_history(), " history"),
        (!state.only_after.is_empty(), " proved"),
        (exposure.is_tainted[id], " tainted"),
        (state.quarantine, " quarantine"),
    ];
    let classes: String = classes.iter().filter(|it| it.0).map(|it| it.1).collect();
    write!(out, r#"<g class="state{classes}" data-state="{id}">"#)?;
    if !state.doc.is_empty() {
        write!(out, "<title>{}</title>", Xml(&state.doc))?;
    }
    draw_rect(
        rect,
        0.0,
        if state.kind.is_history() { 15.0 } else { 7.0 },
        out,
    )?;
    if state.kind == Kind::Terminal {
        draw_rect(rect, 3.0, 4.0, out)?;
    }
    let x = rect.x
        + if is_parent {
            frame.indent
        } else {
            rect.width / 2.0
        };
    draw_label(chart, &frame.label, x, rect.y + 8.0, out)?;
    out.write_str("</g>\n")
}

fn draw_rect(rect: Rect, inset: f64, radius: f64, out: &mut String) -> fmt::Result {
    let (x, y) = (px(rect.x + inset), px(rect.y + inset));
    let (width, height) = (px(rect.width - 2.0 * inset), px(rect.height - 2.0 * inset));
    write!(
        out,
        r#"<rect x="{x}" y="{y}" width="{width}" height="{height}" rx="{radius}"/>"#
    )
}

fn draw_label(chart: &Chart, label: &Label, x: f64, top: f64, out: &mut String) -> fmt::Result {
    for (index, line) in label.lines.iter().enumerate() {
        let (x, y) = (px(x), px(top + index as f64 * LINE_HEIGHT + 11.5));
        write!(out, r#"<text class="{}" x="{x}" y="{y}""#, line.class)?;
        match line.arm {
            Some(arm) => {
                let whole = condition(chart, &chart.arms[arm]);
                write!(out, r#" data-arm="{arm}"><title>{}</title>"#, Xml(&whole))?;
            }
            None => out.push('>'),
        }
        write!(out, "{}</text>", Xml(&line.text))?;
    }
    Ok(())
}

fn draw_line(chart: &Chart, link: &Link, out: &mut String) -> fmt::Result {
    let [(first_x, first_y), .., (tip_x, tip_y)] = link.points[..] else {
        return Ok(());
    };
    let arms = || link.arms.iter().map(|&arm| &chart.arms[arm]);
    let mut events = arms().filter(|arm| matches!(arm.trigger, Trigger::Event(_)));
    let class = if events.clone().any(|arm| !is_host(chart, arm)) {
        " by-model"
    } else if events.next().is_some() {
        " by-host"
    } else if link.source.is_some() && arms().all(|arm| matches!(arm.trigger, Trigger::Timer(_))) {
        " dashed"
    } else {
        ""
    };
    write!(out, r#"<g class="line{class}""#)?;
    if !link.arms.is_empty() {
        let ids: Vec<_> = link.arms.iter().map(usize::to_string).collect();
        write!(out, r#" data-arm="{}""#, ids.join(" "))?;
    }

    // The shaft stops at the base of the arrowhead, so that it meets it head on.
    let back = ARROW.copysign(first_y - tip_y);
    let base = tip_y + back;
    let mut points = link.points[1..].to_vec();
    for point in points.iter_mut().filter(|it| (it.1 - tip_y).abs() < ARROW) {
        point.1 = base;
    }
    write!(
        out,
        r#"><path class="shaft" d="M{} {}"#,
        px(first_x),
        px(first_y)
    )?;
    let (mut at_x, mut at_y) = (px(first_x), first_y);
    for (index, &(x, y)) in points.iter().enumerate() {
        let (x, middle) = (px(x), px((at_y + y) / 2.0));
        if x != at_x {
            write!(out, "C{at_x} {middle} {x} {middle} {x} {}", px(y))?;
        } else if points.get(index + 1).is_none_or(|next| px(next.0) != x) {
            write!(out, "V{}", px(y))?;
        }
        (at_x, at_y) = (x, y);
    }
    let (x, y) = (px(tip_x), px(tip_y));
    writeln!(
        out,
        r#""/><path class="head" d="M{x} {y}l4 {back}h-8z"/></g>"#
    )
}

/// Text in an XML or HTML element or attribute.
struct Xml<'a>(&'a str);

impl fmt::Display for Xml<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        one_line(self.0).chars().try_for_each(|it| match it {
            '&' | '<' | '>' | '"' | '\'' => write!(out, "&#{};", u32::from(it)),
            _ => out.write_char(it),
        })
    }
}
