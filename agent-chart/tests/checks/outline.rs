//! Charts from an indented outline.
//!
//! A state is `Name [parallel|terminal|history=To|deep=To] [only_after=Event] [allow=lint]`, and
//! the first in its parent is the initial one. An arm is `- Trigger [if] [^Raised] [> Target]`,
//! where the trigger is an event, `always`, `done`, `after`, `ok`, `err` or `any`. A `!` after an
//! event makes it the host's. `event Name` and `actor name` declare one that nothing uses.
//!
//! For the proofs, a state can also have `quarantine`, `data`, `model`, `model=chat`, `entry=CODE` and
//! `exit=CODE`, and an arm `binds`, `picks` and `CODE`. That is `x` or `y` to change that field, or `reads` for
//! the conversation. More triggers are `ok:actor` and the like, `tool:name`, `shared:name`, `returned`,
//! `said` and `failed`. `event`, `actor` and `tool` take marks, and a host's event has a `Seen` unless
//! it is `unseen`. `untrusted` and `allow lint` are about the whole machine.

use agent_chart::*;

pub fn chart(outline: &str) -> Chart {
    let mut chart = Chart::default();
    chart.states.push(State {
        name: "Machine".into(),
        ..State::default()
    });
    let mut open = vec![(0, ROOT)];
    let (mut arms, mut defaults, mut agents) = (Vec::new(), Vec::new(), Vec::new());
    for line in outline.lines().filter(|line| !line.trim().is_empty()) {
        let indent = 1 + line.len() - line.trim_start().len();
        open.retain(|&(outer, _)| outer < indent);
        let parent = open[open.len() - 1].1;
        let words: Vec<_> = line.split_whitespace().collect();
        match words[0] {
            "-" => arms.push((parent, words)),
            "event" | "actor" | "tool" => declare(&mut chart, &words),
            "untrusted" => chart.untrusted = true,
            "allow" => chart.states[ROOT].allow.push(lint(words[1])),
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
                        ("allow", name) => state.allow.push(lint(name)),
                        ("quarantine", _) => state.quarantine = true,
                        ("data", _) => state.fields.push(Field::default()),
                        ("entry", code) => state.entry = access(&[code]),
                        ("exit", code) => state.exit = access(&[code]),
                        ("model", name) => {
                            let mut agent = Agent::default();
                            agent.conversation = (!name.is_empty()).then(|| format!("ctx.{name}"));
                            agent.owner = if name.is_empty() { id } else { ROOT };
                            arms.push((id, vec!["-", "model"]));
                            agents.push(agent);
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
        match words[1] {
            "model" => drop(wait(
                &mut chart,
                state,
                WaitKind::Model(agents.remove(0).into()),
            )),
            _ => add_arm(&mut chart, state, &words[1..]),
        }
    }
    chart
}

fn lint(name: &str) -> Lint {
    Lint::ALL.iter().find(|it| it.1 == name).unwrap().0
}

fn access(words: &[&str]) -> Access {
    let fields = words.iter().filter(|it| matches!(**it, "x" | "y"));
    Access {
        changes: fields.map(|it| format!("ctx.{it}")).collect(),
        reads: words.contains(&"reads").then(|| "ctx.chat".into()),
    }
}

fn declare(chart: &mut Chart, words: &[&str]) {
    let has = |mark| words[2..].contains(&mark);
    let values = |key| words.iter().filter_map(move |it| it.strip_prefix(key));
    let only_after = values("only_after=").map(|it| event(chart, it)).collect();
    let allow = values("allow=").map(lint).collect();
    if words[0] == "event" {
        let id = event(chart, words[1]);
        let it = &mut chart.events[id];
        (it.untrusted, it.seen, it.allow) = (has("untrusted"), it.seen && !has("unseen"), allow);
    } else if words[0] == "actor" {
        let id = actor(chart, words[1]);
        let it = &mut chart.actors[id];
        (it.untrusted, it.read_only, it.idempotent) =
            (has("untrusted"), has("read_only"), has("idempotent"));
        (it.only_after, it.allow) = (only_after, allow);
    } else {
        let id = tool(chart, words[1]);
        let it = &mut chart.tools[id];
        (it.untrusted, it.read_only, it.group) = (has("untrusted"), has("read_only"), has("group"));
        it.approval = if has("asks") {
            Approval::Always
        } else {
            Approval::Never
        };
        let field = |name: &str| Field {
            name: name.into(),
            ..Field::default()
        };
        (it.only_after, it.allow, it.state) =
            (only_after, allow, values("state=").map(field).collect());
    }
}

fn add_arm(chart: &mut Chart, state: StateId, words: &[&str]) {
    let (word, callee) = words[0].split_once(':').unwrap_or((words[0], "call"));
    let trigger = match word {
        "tool" => Trigger::Tool(tool(chart, callee)),
        "shared" => Trigger::SharedTool(tool(chart, callee)),
        "returned" => Trigger::Returned(chart.arms.len() - 1, ResultPattern::Any),
        "said" => Trigger::Said,
        "failed" => Trigger::Failed,
        "always" => Trigger::Always,
        "done" => Trigger::Done,
        "after" => Trigger::Timer(wait(chart, state, WaitKind::Timer("DAY".into()))),
        "ok" | "err" | "any" | "unknown" => {
            let kind = WaitKind::Actor(actor(chart, callee));
            let outcome = match word {
                "ok" => ResultPattern::Ok,
                "err" => ResultPattern::Err,
                "any" => ResultPattern::Any,
                _ => ResultPattern::Unknown,
            };
            Trigger::Actor(wait(chart, state, kind), outcome)
        }
        name => Trigger::Event(event(chart, name)),
    };
    let raised = words.iter().filter_map(|word| word.strip_prefix('^'));
    let arm = Arm {
        state,
        trigger,
        pattern: words
            .contains(&"picks")
            .then(|| format!("Ok({})", chart.arms.len())),
        guard: words.contains(&"if").then(|| "ready".into()),
        raises: raised.map(|name| event(chart, name)).collect(),
        target: (words.contains(&">")).then(|| chart.state_named(words[words.len() - 1]).unwrap()),
        binds: words.contains(&"binds"),
        access: access(words),
        ..Arm::default()
    };
    chart.arms.push(arm);
}

fn intern<T>(list: &mut Vec<T>, item: T, is_same: fn(&T, &T) -> bool) -> usize {
    list.iter()
        .position(|it| is_same(it, &item))
        .unwrap_or_else(|| {
            list.push(item);
            list.len() - 1
        })
}

fn wait(chart: &mut Chart, state: StateId, kind: WaitKind) -> WaitId {
    intern(&mut chart.waits, Wait { state, kind }, Wait::eq)
}

fn event(chart: &mut Chart, word: &str) -> EventId {
    let name = word.trim_end_matches('!');
    let event = Event {
        name: name.into(),
        type_name: name.into(),
        host: name != word,
        seen: name != word,
        ..Event::default()
    };
    intern(&mut chart.events, event, |one, other| {
        one.name == other.name
    })
}

fn actor(chart: &mut Chart, name: &str) -> ActorId {
    let actor = Actor {
        name: name.into(),
        // This one stands for a different actor in each state.
        allow: Vec::from_iter((name == "call").then_some(Lint::UnguardedCall)),
        ..Actor::default()
    };
    intern(&mut chart.actors, actor, |one, other| {
        one.name == other.name
    })
}

fn tool(chart: &mut Chart, name: &str) -> ToolId {
    let mut tool = Tool::default();
    tool.name = name.into();
    intern(&mut chart.tools, tool, |one, other| one.name == other.name)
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
