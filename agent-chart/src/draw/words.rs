//! The words of a diagram.

use crate::check::Exposure;
use crate::{Approval, Arm, Chart, Kind, ResultPattern, StateId, Trigger, WaitKind};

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
