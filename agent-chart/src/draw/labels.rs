//! The words of a diagram, and the room that they need.

use crate::check::Exposure;
use crate::{Approval, Arm, ArmId, Chart, Kind, ResultPattern, StateId, Trigger, WaitKind};

/// Text is set in a 12px monospace font, whose columns are at most this wide.
const COLUMN: f64 = 7.3;
pub(super) const LINE_HEIGHT: f64 = 15.0;
const MAX_COLUMNS: usize = 30;
/// Longer code is cut short in the picture. Its tooltip and the table have all of it.
const MAX_LINES: usize = 3;

pub(super) struct Line {
    pub text: String,
    /// Its class in the style sheet.
    pub class: &'static str,
    pub arm: Option<ArmId>,
}

/// Lines, one under another.
#[derive(Default)]
pub(super) struct Label {
    pub lines: Vec<Line>,
}

impl Label {
    pub fn width(&self) -> f64 {
        let columns = (self.lines.iter()).map(|it| textwrap::core::display_width(&it.text));
        (columns.max().unwrap_or(0) as f64 * COLUMN).ceil()
    }

    pub fn height(&self) -> f64 {
        self.lines.len() as f64 * LINE_HEIGHT
    }

    fn push(&mut self, text: String, class: &'static str, arm: Option<ArmId>) {
        self.lines.push(Line { text, class, arm });
    }

    fn wrap(&mut self, text: &str, class: &'static str, arm: Option<ArmId>) {
        let text = one_line(text);
        let options = textwrap::Options::new(MAX_COLUMNS);
        let lines = textwrap::wrap(
            &text,
            options.word_splitter(textwrap::WordSplitter::NoHyphenation),
        );
        for (index, line) in lines.iter().enumerate().take(MAX_LINES) {
            let cut = index + 1 == MAX_LINES && lines.len() > MAX_LINES;
            self.push(format!("{line}{}", if cut { "…" } else { "" }), class, arm);
        }
    }

    /// Adds an arm: its trigger after `prefix`, then its guard.
    pub fn add_arm(&mut self, chart: &Chart, id: ArmId, prefix: &str) {
        let arm = &chart.arms[id];
        let text = format!("{prefix}{}", trigger(chart, arm));
        let class = match arm.trigger {
            Trigger::Event(_) if is_host(chart, arm) => "host",
            Trigger::Event(_) | Trigger::Tool(_) | Trigger::SharedTool(_) => "event",
            _ => "auto",
        };
        if !text.is_empty() {
            self.wrap(&text, class, Some(id));
        }
        if let Some(guard) = &arm.guard {
            self.wrap(&format!("if {guard}"), "note", Some(id));
        }
    }

    /// A state's name, with what it holds, starts and does without being left for another.
    pub fn of_state(chart: &Chart, exposure: &Exposure, id: StateId) -> Label {
        let (state, mut label) = (&chart.states[id], Label::default());
        label.push(one_line(&title(chart, id)), "name", None);
        for (text, class) in details(chart, exposure, id) {
            label.wrap(&text, class, None);
        }
        for arm in chart.arms_of(id) {
            match chart.arms[arm].target {
                None if chart.arms[arm].trigger.offered_tool().is_some() => {
                    label.add_arm(chart, arm, "tool: ")
                }
                None => label.add_arm(chart, arm, "stay: "),
                Some(target) if target == id => label.add_arm(chart, arm, "re-enter: "),
                Some(_) => {}
            }
        }
        if state.kind == Kind::Parallel {
            label.push("parallel".to_owned(), "note", None);
            label.lines[1..].rotate_right(1);
        }
        label
    }
}

/// Text with each run of spaces, line breaks and control characters as one space.
pub(super) fn one_line(text: &str) -> String {
    let is_gap =
        |it: char| it.is_whitespace() || it.is_control() || matches!(it, '\u{fffe}' | '\u{ffff}');
    let words: Vec<_> = text.split(is_gap).filter(|it| !it.is_empty()).collect();
    words.join(" ")
}

pub(super) fn title(chart: &Chart, state: StateId) -> String {
    let name = &chart.states[state].name;
    match chart.states[state].kind {
        Kind::History => format!("(H) {name}"),
        Kind::DeepHistory => format!("(H*) {name}"),
        _ => name.clone(),
    }
}

/// A state's proofs, data, actors, model and tags, each with its class in the style sheet.
pub(super) fn details(
    chart: &Chart,
    exposure: &Exposure,
    id: StateId,
) -> Vec<(String, &'static str)> {
    let state = &chart.states[id];
    let marks = [
        (state.quarantine, "quarantine"),
        (exposure.is_tainted[id], "tainted"),
    ];
    let marks = (marks.into_iter().filter(|it| it.0)).map(|it| (it.1.to_owned(), "stranger"));
    let model = chart.agent(id).into_iter().flat_map(|agent| {
        let using = agent.using.iter().map(|name| format!("using = {name}"));
        let arguments = Vec::from_iter(agent.conversation.iter().cloned().chain(using));
        let instructions = format!("“{}”", start_of(&agent.instructions));
        [
            (format!("model!({})", arguments.join(", ")), "event"),
            (instructions, "words"),
        ]
    });
    let proofs = (state.only_after.iter())
        .map(|&event| (format!("only after {}", chart.events[event].name), "host"));
    let fields = (state.fields.iter()).map(|it| (format!("{}: {}", it.name, it.ty), "note"));
    let actors = (chart.waits_of(id))
        .filter(|&wait| matches!(chart.waits[wait].kind, WaitKind::Actor(_)))
        .map(|wait| (format!("{}().await", chart.wait_name(wait)), "auto"));
    let tags = state.tags.iter().map(|tag| (format!("#{tag}"), "note"));
    let details = marks.chain(proofs).chain(fields).chain(actors);
    details.chain(model).chain(tags).collect()
}

/// As much of some instructions as a picture has room for. The tables have all.
fn start_of(text: &str) -> String {
    const LONGEST: usize = 72;
    let text = one_line(text);
    match text.char_indices().nth(LONGEST) {
        Some((end, _)) => format!("{}…", text[..end].trim_end()),
        None => text,
    }
}

pub(super) fn is_host(chart: &Chart, arm: &Arm) -> bool {
    matches!(arm.trigger, Trigger::Event(event) if chart.events[event].host)
}

/// What sets an arm off, for a reader who can see its state. Empty for a plain eventless arm.
pub(super) fn trigger(chart: &Chart, arm: &Arm) -> String {
    let pattern = arm.pattern.clone();
    match arm.trigger {
        Trigger::Event(event) => {
            let name = pattern.unwrap_or_else(|| chart.events[event].name.clone());
            name + if is_host(chart, arm) { " (host)" } else { "" }
        }
        Trigger::Always => {
            let first = chart.arms[chart.arms_of(arm.state)]
                .iter()
                .find(|it| it.trigger == arm.trigger);
            let follows_an_if = arm.guard.is_none() && first.is_some_and(Arm::is_conditional);
            if follows_an_if { "else" } else { "" }.to_owned()
        }
        Trigger::Done => "done".to_owned(),
        Trigger::Tool(tool) | Trigger::SharedTool(tool) => {
            let tool = &chart.tools[tool];
            pattern.unwrap_or_else(|| tool.name.clone())
                + match tool.approval {
                    Approval::Never => "",
                    Approval::If(_) => " (may ask)",
                    Approval::Always => " (asks)",
                }
        }
        Trigger::Returned(offer, _) if let Some(pattern) = pattern => {
            format!(
                "{}: {pattern}",
                chart.trigger_name(chart.arms[offer].trigger)
            )
        }
        Trigger::Said | Trigger::Failed if let Some(pattern) = pattern => pattern,
        Trigger::Returned(..) | Trigger::Said | Trigger::Failed => chart.trigger_name(arm.trigger),
        Trigger::Timer(wait) | Trigger::Actor(wait, _) => match &chart.waits[wait].kind {
            WaitKind::Timer(duration) => format!("after {}", short_duration(duration)),
            WaitKind::Model(_) => chart.trigger_name(arm.trigger),
            WaitKind::Actor(actor) => {
                let result = pattern.unwrap_or_else(|| {
                    match arm.trigger {
                        Trigger::Actor(_, ResultPattern::Ok) => "Ok",
                        Trigger::Actor(_, ResultPattern::Err) => "Err",
                        Trigger::Actor(_, ResultPattern::Unknown) => "unknown",
                        _ => "result",
                    }
                    .to_owned()
                });
                let waits = chart.waits[chart.waits_of(arm.state)].iter();
                match waits
                    .filter(|it| matches!(it.kind, WaitKind::Actor(_)))
                    .count()
                {
                    1 => result,
                    _ => format!("{}: {result}", chart.actors[*actor].name),
                }
            }
        },
    }
}

/// `Duration::from_secs(5)` as `5 s`, and any other expression as it is.
fn short_duration(code: &str) -> String {
    let short = || {
        let (path, call) = code.split_once("Duration::from_")?;
        let (unit, amount) = call.strip_suffix(')')?.split_once('(')?;
        let unit = match unit {
            "millis" => "ms",
            "secs" => "s",
            "mins" => "min",
            "hours" => "h",
            _ => return None,
        };
        let is_whole = !path.contains([' ', '(']) && !amount.contains(')');
        is_whole.then(|| match amount.contains(' ') {
            true => format!("({amount}) {unit}"),
            false => format!("{amount} {unit}"),
        })
    };
    short().unwrap_or_else(|| code.to_owned())
}

/// An arm's trigger and guard, on one line and in full.
pub(super) fn condition(chart: &Chart, arm: &Arm) -> String {
    let guard = arm.guard.as_ref().map(|guard| format!("if {guard}"));
    one_line(&format!(
        "{} {}",
        trigger(chart, arm),
        guard.unwrap_or_default()
    ))
}
