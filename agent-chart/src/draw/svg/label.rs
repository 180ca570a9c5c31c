//! Lines of text in the picture, and the room that they need.

use crate::check::Exposure;
use crate::draw::words::{details, is_host, one_line, title, trigger};
use crate::{ArmId, Chart, Kind, StateId, Trigger};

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
