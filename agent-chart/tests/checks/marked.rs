//! Random charts with models, tools and marks, against a search of all their runs: no proof about
//! approvals or untrusted text passes wrongly. `CHECK_CASES` sets how many are tried.

use std::collections::BTreeMap;

use agent_chart::{Chart, Lint, ROOT, check};
use fastrand::Rng;

use crate::brute_force::{Runs, has, run_all};
use crate::monitor::Breach;
use crate::properties::cases;
use crate::{outline, random};

const METHODS: &str = "
actor look read_only
actor act
actor fetch untrusted
actor pay only_after=Sign! idempotent
tool find read_only
tool read read_only untrusted
tool group read_only untrusted group
tool ask asks
tool post
tool edit only_after=Sign!
tool settle only_after=Sign! state=x
event Mail! untrusted";

fn pick<'a>(rng: &mut Rng, choices: &[&'a str]) -> &'a str {
    choices[rng.usize(..choices.len())]
}

/// One of `words`, one time in `odds`.
fn maybe(rng: &mut Rng, odds: u8, words: &[&str]) -> String {
    match rng.u8(..odds) {
        0 => format!(" {}", pick(rng, words)),
        _ => String::new(),
    }
}

/// The lines of a chart. An offer and the arm for its result are one.
fn marked(rng: &mut Rng) -> Vec<String> {
    let size = rng.usize(5..10);
    let plain = random::outline(rng, size, true).replace("only_after=Go", "only_after=Sign!");
    let sign = format!(
        "event Sign!{}{}",
        maybe(rng, 2, &["unseen"]),
        maybe(rng, 12, &["untrusted allow=approval_by_model"])
    );
    let mut lines = vec![
        METHODS.to_owned(),
        sign,
        maybe(rng, 25, &["untrusted"]).trim().to_owned(),
    ];
    // The indents of the quarantine and of the guarded state that the line in hand is in.
    let (mut quarantine, mut guarded, mut has_model) = (None, None, false);
    for line in plain.lines().filter(|it| !it.starts_with("allow")) {
        let (text, indent) = (line.trim_start(), line.len() - line.trim_start().len());
        let pad = &line[..indent];
        let Some(arm) = text.strip_prefix("- ") else {
            (quarantine, guarded) = (
                quarantine.filter(|&it| it < indent),
                guarded.filter(|&it| it < indent),
            );
            let is_history = text.contains("history") || text.contains("deep");
            let waits = !is_history && !text.contains("terminal");
            let mut state = line.to_owned();
            if !is_history {
                state += &maybe(rng, 5, &["data"]);
                state += &maybe(
                    rng,
                    8,
                    &["entry=x", "exit=x", "exit=y", "entry=reads", "exit=reads"],
                );
                state += &maybe(rng, 25, &["only_after=Sign!"]);
            }
            if waits && quarantine.is_none() && rng.u8(..7) == 0 {
                (state, quarantine) = (state + " quarantine", Some(indent));
            }
            guarded = guarded.or(state.contains("only_after").then_some(indent));
            has_model = waits && rng.u8(..4) == 0;
            if has_model {
                state += if quarantine.is_none() && rng.bool() {
                    " model=chat"
                } else {
                    " model"
                };
            }
            lines.push(state);
            continue;
        };
        let (trigger, rest) = arm.split_at(arm.find(' ').unwrap_or(arm.len()));
        let rest = if quarantine.is_some() {
            rest.replace(" ^Go", "")
        } else {
            rest.to_owned()
        };
        let rest = maybe(rng, 3, &["binds", "binds", "picks"])
            + &maybe(rng, 5, &["x", "y", "y", "reads"])
            + &rest;
        let is_guarded = guarded.is_some() && rng.bool() || rng.u8(..30) == 0;
        let actor = if is_guarded {
            "pay"
        } else {
            pick(rng, &["look", "look", "act", "act", "fetch"])
        };
        let tool = match is_guarded {
            true => pick(rng, &["edit", "settle"]),
            false => pick(rng, &["find", "read", "group", "ask", "post", "post"]),
        };
        let trigger = match (trigger, rng.u8(..12)) {
            ("Sign!" | "done" | "always", _) => trigger.to_owned(),
            (_, 0..5) if has_model => format!("tool:{tool}\n{pad}- returned"),
            (_, 5) if has_model => pick(rng, &["said", "failed"]).to_owned(),
            (_, 6) => format!("shared:{tool}\n{pad}- returned"),
            (_, 7) => pick(rng, &["Mail!", "Poke!"]).to_owned(),
            (_, 8..11) | ("ok" | "err" | "any", _) => {
                format!("{}:{actor}", pick(rng, &["ok", "err", "any"]))
            }
            _ => trigger.to_owned(),
        };
        lines.push(format!("{pad}- {trigger}{rest}"));
    }
    lines
}

fn chart(lines: &[String]) -> Chart {
    let mut chart = outline::chart(&lines.join("\n"));
    let graph = Lint::ALL
        .iter()
        .map(|it| it.0)
        .take_while(|&it| it != Lint::ModelAfterApproval);
    chart.states[ROOT].allow = graph.chain([Lint::UnguardedCall]).collect();
    chart
}

/// The rules that the checks find broken.
fn refusals(chart: &Chart) -> Vec<Breach> {
    let rule = |message: &str| {
        let first = message.lines().next().unwrap_or_default();
        let rules = [
            ("with no proof of", Breach::Call),
            ("can be entered", Breach::Order),
            (" between `", Breach::Inflow),
            ("is active", Breach::Inflow),
            ("other than what the person saw", Breach::Stale),
            ("untrusted text can", Breach::Taint),
        ];
        let found = rules.into_iter().find(|(words, _)| first.contains(words));
        assert!(
            found.is_some() || first.contains("at work at once"),
            "{message}"
        );
        found.map(|it| it.1)
    };
    check(chart)
        .iter()
        .filter_map(|it| rule(&it.message))
        .collect()
}

/// Fails unless each rule that some run breaks was refused, or one that its proof rests on.
fn assert_sound(chart: &Chart, runs: &Runs, lines: &[String]) {
    let refused = refusals(chart);
    for &breach in &runs.breaches {
        let covers = |&it: &Breach| match breach {
            Breach::Inflow | Breach::Stale => it <= breach,
            _ => it == breach,
        };
        assert!(
            refused.iter().any(covers),
            "{breach:?}, but {refused:?}\n{}",
            lines.join("\n")
        );
    }
}

#[test]
fn whichever_rule_some_run_breaks_is_refused() {
    let (mut tried, mut safe, mut refused, mut broken) = (0, 0, BTreeMap::new(), BTreeMap::new());
    for seed in 0..cases() {
        let lines = marked(&mut Rng::with_seed(seed));
        let chart = chart(&lines);
        if chart.states.len() > 24 {
            continue;
        }
        let runs = run_all(&chart);
        assert_sound(&chart, &runs, &lines);
        tried += 1;
        for &breach in &runs.breaches {
            *broken.entry(breach).or_insert(0) += 1;
        }
        if runs.breaches.is_empty() && !runs.is_cut_off {
            safe += 1;
            if let Some(&rule) = refusals(&chart).iter().min() {
                *refused.entry(rule).or_insert(0) += 1;
            }
        }
    }
    let count: u64 = refused.values().sum();
    println!("{tried} charts; broken {broken:?}; {count} of {safe} safe ones refused: {refused:?}");
    assert!(
        broken.len() == 5 && broken.values().all(|&it| it > cases() / 500),
        "{broken:?}"
    );
    assert!(count < safe / 4, "{count} of {safe}");
}

/// Few random charts come near to passing. This starts with no arms, or with each on the approval,
/// and puts each back unless the chart is then refused. So any gap in a proof is walked into.
fn as_lax_as_passes(lines: &[String], rng: &mut Rng) -> Vec<String> {
    let (is_arm, keeps_arms) = (|line: &str| line.trim_start().starts_with("- "), rng.bool());
    let strict = |line: &String| match (line.split_once("- "), line.split_once(" > ")) {
        _ if !is_arm(line) => line.clone(),
        (Some((pad, _)), Some((_, target))) if keeps_arms => format!("{pad}- Sign! > {target}"),
        _ => String::new(),
    };
    let mut lax = Vec::from_iter(lines.iter().map(strict));
    if keeps_arms {
        lax[1] = lax[1].replace(" unseen", "");
    }
    for (index, line) in lines.iter().enumerate().filter(|it| is_arm(it.1)) {
        let before = std::mem::replace(&mut lax[index], line.clone());
        if !refusals(&chart(&lax)).is_empty() {
            lax[index] = before;
        }
    }
    lax
}

#[test]
fn no_run_breaks_a_rule_in_a_chart_that_only_just_passes() {
    let (mut passed, mut entered) = (0, 0);
    for seed in 0..cases() {
        let rng = &mut Rng::with_seed(!seed);
        let lines = as_lax_as_passes(&marked(rng), rng);
        let chart = chart(&lines);
        if chart.states.len() <= 24 && refusals(&chart).is_empty() {
            let runs = run_all(&chart);
            assert_sound(&chart, &runs, &lines);
            let mut guarded =
                (0..chart.states.len()).filter(|&it| !chart.states[it].only_after.is_empty());
            passed += 1;
            entered += u64::from(guarded.any(|it| has(runs.entered, it)));
        }
    }
    println!("{passed} charts passed, of which {entered} enter a guarded state");
    assert!(entered > cases() / 20, "{entered}");
}
