//! Charts from an indented outline.
//!
//! A state is `Name [parallel|terminal|history=To|deep=To] [only_after=Event] [allow=lint]`, and
//! the first in its parent is the initial one. An arm is `- Trigger [if] [^Raised] [> Target]`,
//! where the trigger is an event, `always`, `done`, `after`, `ok`, `err` or `any`. A `!` after an
//! event makes it the host's. `event Name` and `actor name` declare one that nothing uses.

use agent_chart::*;

pub fn chart(outline: &str) -> Chart {
    let mut chart = Chart::default();
    chart.states.push(State {
        name: "Machine".into(),
        ..State::default()
    });
    let mut open = vec![(0, ROOT)];
    let (mut arms, mut defaults) = (Vec::new(), Vec::new());
    for line in outline.lines().filter(|line| !line.trim().is_empty()) {
        let indent = 1 + line.len() - line.trim_start().len();
        open.retain(|&(outer, _)| outer < indent);
        let parent = open[open.len() - 1].1;
        let words: Vec<_> = line.split_whitespace().collect();
        match words[0] {
            "-" => arms.push((parent, words)),
            "event" => drop(event(&mut chart, words[1])),
            "actor" => drop(actor(&mut chart, words[1])),
            name => {
                let id = chart.states.len();
                let mut state = State {
                    name: name.into(),
                    parent,
                    ..State::default()
                };
                for word in &words[1..] {
                    match word.split_once('=').unwrap_or((word, "")) {
                        ("parallel", _) => state.kind = Kind::Parallel,
                        ("terminal", _) => state.kind = Kind::Terminal,
                        ("only_after", name) => state.only_after.push(event(&mut chart, name)),
                        ("allow", name) => {
                            let lint = Lint::ALL.iter().find(|it| it.1 == name).unwrap();
                            state.allow.push(lint.0);
                        }
                        (depth, default) => {
                            let deep = depth == "deep";
                            state.kind = if deep {
                                Kind::DeepHistory
                            } else {
                                Kind::History
                            };
                            defaults.push((id, default));
                        }
                    }
                }
                chart.states.push(state);
                let parent = &mut chart.states[parent];
                parent.children.push(id);
                if parent.kind == Kind::Atomic {
                    (parent.kind, parent.initial) = (Kind::Compound, Some(id));
                }
                open.push((indent, id));
            }
        }
    }
    for (history, default) in defaults {
        chart.states[history].initial = chart.state_named(default);
    }
    arms.sort_by_key(|arm| arm.0);
    for (state, words) in arms {
        add_arm(&mut chart, state, &words[1..]);
    }
    chart
}

fn add_arm(chart: &mut Chart, state: StateId, words: &[&str]) {
    let trigger = match words[0] {
        "always" => Trigger::Always,
        "done" => Trigger::Done,
        "after" => Trigger::Timer(wait(chart, state, WaitKind::Timer("DAY".into()))),
        word @ ("ok" | "err" | "any") => {
            let kind = WaitKind::Actor(actor(chart, "call"));
            let outcome = match word {
                "ok" => Outcome::Ok,
                "err" => Outcome::Err,
                _ => Outcome::Any,
            };
            Trigger::Actor(wait(chart, state, kind), outcome)
        }
        name => Trigger::Event(event(chart, name)),
    };
    let raised = words.iter().filter_map(|word| word.strip_prefix('^'));
    let arm = Arm {
        state,
        trigger,
        guard: words.contains(&"if").then(|| "ready".into()),
        raises: raised.map(|name| event(chart, name)).collect(),
        target: (words.contains(&">")).then(|| chart.state_named(words[words.len() - 1]).unwrap()),
        ..Arm::default()
    };
    chart.arms.push(arm);
}

fn intern<T: PartialEq>(list: &mut Vec<T>, item: T) -> usize {
    list.iter().position(|it| *it == item).unwrap_or_else(|| {
        list.push(item);
        list.len() - 1
    })
}

fn wait(chart: &mut Chart, state: StateId, kind: WaitKind) -> WaitId {
    intern(&mut chart.waits, Wait { state, kind })
}

fn event(chart: &mut Chart, word: &str) -> EventId {
    let name = word.trim_end_matches('!');
    let event = Event {
        name: name.into(),
        type_name: name.into(),
        host: name != word,
        ..Event::default()
    };
    intern(&mut chart.events, event)
}

fn actor(chart: &mut Chart, name: &str) -> ActorId {
    let actor = Actor {
        name: name.into(),
        ..Actor::default()
    };
    intern(&mut chart.actors, actor)
}

/// Asserts that the outline has one finding for each expected text, which that finding holds.
#[track_caller]
pub fn assert_findings(outline: &str, expected: &[&str]) {
    let found = check(&chart(outline));
    let fits = found
        .iter()
        .zip(expected)
        .all(|(it, text)| it.message.contains(text));
    assert!(fits && found.len() == expected.len(), "{found:#?}");
    for line in found.iter().flat_map(|it| it.message.lines().skip(1)) {
        assert!(
            line.starts_with("note: ") || line.starts_with("help: "),
            "{line}"
        );
    }
}
