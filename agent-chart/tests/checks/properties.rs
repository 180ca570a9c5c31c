//! The checks against a brute-force search: exact on flat charts, and never wrong in the unsafe
//! direction on any. `CHECK_CASES` sets how many charts are tried.

use agent_chart::{Chart, Finding, Kind, Lint, Place, ROOT, Trigger, check};

use crate::brute_force::{Runs, has, run_all};
use crate::{outline, random};

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
enum Verdict {
    Proved,
    ModelAfterApproval,
    UnapprovedEntry,
}

fn verdict(findings: &[Finding]) -> Verdict {
    match findings
        .iter()
        .find(|it| matches!(it.place, Place::OnlyAfter(..)))
    {
        None => Verdict::Proved,
        Some(it) if it.message.starts_with("a model") => Verdict::ModelAfterApproval,
        Some(_) => Verdict::UnapprovedEntry,
    }
}

fn truth(runs: &Runs) -> Verdict {
    match (runs.unapproved_entry, runs.model_after_approval) {
        (true, _) => Verdict::UnapprovedEntry,
        (_, true) => Verdict::ModelAfterApproval,
        _ => Verdict::Proved,
    }
}

pub fn cases() -> u64 {
    std::env::var("CHECK_CASES").map_or(1500, |it| it.parse().unwrap())
}

/// Runs `test` on random charts, and checks that each verdict came up, on a state that is entered.
fn for_random_charts(size: usize, nested: bool, test: impl Fn(&Chart, &Runs, &str)) {
    let cases = cases();
    let mut verdicts = [0; 3];
    for seed in 0..cases {
        let text = random::outline(&mut fastrand::Rng::with_seed(seed), size, nested);
        let chart = outline::chart(&text);
        if chart.states.len() > 24 {
            continue;
        }
        let runs = run_all(&chart);
        test(&chart, &runs, &text);
        let guarded = chart.states.iter().position(|it| !it.only_after.is_empty());
        if has(runs.entered, guarded.unwrap()) {
            verdicts[verdict(&check(&chart)) as usize] += 1;
        }
    }
    assert!(
        verdicts.iter().all(|&count| count > cases / 100),
        "{verdicts:?}"
    );
}

fn assert_no_false_finding(chart: &Chart, runs: &Runs, text: &str) {
    let findings = check(chart);
    assert!(
        verdict(&findings) >= truth(runs),
        "{:?}\n{text}",
        truth(runs)
    );
    for Finding { place, message } in &findings {
        let refuted = match *place {
            Place::State(state) if message.contains("never be entered") => has(runs.entered, state),
            Place::State(state) if message.contains("never be left") => has(runs.left, state),
            Place::State(state) => has(runs.finishing, state),
            Place::Arm(arm) if message.contains("cycle") => {
                let state = chart.arms[arm].state;
                chart.states[state].kind == Kind::Atomic && has(runs.finishing, state)
            }
            Place::Arm(arm) if message.contains("hang") => {
                let (Trigger::Actor(wait, _) | Trigger::Timer(wait)) = chart.arms[arm].trigger
                else {
                    panic!("{message}\n{text}")
                };
                runs.taken[arm] && !runs.is_cut_off && !has(runs.stranded, wait)
            }
            Place::Arm(arm) => runs.taken[arm],
            _ => false,
        };
        assert!(!refuted, "{message}\n{text}");
    }
}

#[test]
fn on_any_chart_no_run_refutes_a_finding_or_a_proof() {
    for_random_charts(9, true, assert_no_false_finding);
}

#[test]
fn on_flat_charts_the_proof_and_reachability_are_exact() {
    for_random_charts(7, false, |chart, runs, text| {
        assert_no_false_finding(chart, runs, text);
        assert_eq!(verdict(&check(chart)), truth(runs), "\n{text}");

        // A lost state is reported unless another lost state leads to it. With the arms of lost
        // states gone none does, so the two sets must be equal.
        let mut pruned = chart.clone();
        pruned.arms.retain(|arm| has(runs.entered, arm.state));
        pruned.states[ROOT].allow = Lint::ALL[1..].iter().map(|it| it.0).collect();
        let reported = |chart| -> Vec<_> {
            let places = check(chart).into_iter().map(|it| it.place);
            places.filter(|it| matches!(it, Place::State(_))).collect()
        };
        let lost = (0..chart.states.len()).filter(|&state| !has(runs.entered, state));
        let lost: Vec<_> = lost.map(Place::State).collect();
        assert_eq!(reported(&pruned), lost, "\n{text}");

        let mut whole = chart.clone();
        whole.states[ROOT].allow = pruned.states[ROOT].allow.clone();
        assert_eq!(reported(&whole).is_empty(), lost.is_empty(), "\n{text}");
    });
}

/// Few random charts come near to passing the proof. This starts with every arm on the approval,
/// and gives each its own trigger back unless the verdict gets worse than `worst`. So any gap in the
/// proof is walked into.
fn as_lax_as_passes(text: &str, worst: Verdict) -> String {
    let approved = |line: &str| match line.split_once("- ") {
        Some((indent, arm)) => format!(
            "{indent}- Sign!{}",
            &arm[arm.find(' ').unwrap_or(arm.len())..]
        ),
        None => line.replace("=Go", "=Sign!"),
    };
    let mut lines: Vec<_> = text.lines().map(approved).collect();
    for (index, line) in text.lines().enumerate().filter(|it| it.1.contains("- ")) {
        let strict = std::mem::replace(&mut lines[index], line.to_owned());
        if verdict(&check(&outline::chart(&lines.join("\n")))) > worst {
            lines[index] = strict;
        }
    }
    lines.join("\n")
}

#[test]
fn no_run_refutes_a_proof_that_only_just_passes() {
    let mut entered = 0;
    for seed in 0..cases() {
        let text = random::outline(&mut fastrand::Rng::with_seed(seed), 7, true);
        let worst = [Verdict::Proved, Verdict::ModelAfterApproval][seed as usize % 2];
        let text = as_lax_as_passes(&text, worst);
        let chart = outline::chart(&text);
        if chart.states.len() <= 24 && verdict(&check(&chart)) <= worst {
            let runs = run_all(&chart);
            assert_no_false_finding(&chart, &runs, &text);
            let guarded = chart.states.iter().position(|it| !it.only_after.is_empty());
            entered += u64::from(has(runs.entered, guarded.unwrap()));
        }
    }
    assert!(entered > cases() / 10, "{entered}");
}

/// Few random charts wait only for actors and timers. This turns most of their other arms into such
/// arms, and makes many of those stay.
fn with_waits(seed: u64, size: usize, nested: bool) -> String {
    let mut rng = fastrand::Rng::with_seed(seed);
    let text = random::outline(&mut rng, size, nested);
    let lines = text.lines().map(|line| match line.split_once("- ") {
        Some((indent, arm)) if !arm.starts_with("done") && rng.u8(..5) > 0 => {
            let trigger = ["ok", "err", "any", "after"][rng.usize(..4)];
            let rest = &arm[arm.find(' ').unwrap_or(arm.len())..];
            let staying = rest.split(" >").next().filter(|_| rng.u8(..3) == 0);
            format!("{indent}- {trigger}{}", staying.unwrap_or(rest))
        }
        _ => line.to_owned(),
    });
    lines.collect::<Vec<_>>().join("\n")
}

/// The states that an arm is said to hang in.
fn hanging(chart: &Chart) -> Vec<usize> {
    let findings = check(chart).into_iter();
    let states = findings.filter_map(|it| match it.place {
        Place::Arm(arm) if it.message.contains("hang") => Some(chart.arms[arm].state),
        _ => None,
    });
    states.collect()
}

#[test]
fn no_run_refutes_that_an_arm_which_stays_can_hang() {
    let mut in_regions = 0;
    for seed in 0..cases() * 2 {
        let text = with_waits(seed, 9, true);
        let chart = outline::chart(&text);
        if chart.states.len() <= 24 {
            assert_no_false_finding(&chart, &run_all(&chart), &text);
            let mut around = hanging(&chart).into_iter().flat_map(|it| chart.lineage(it));
            in_regions += u64::from(around.any(|at| chart.states[at].kind == Kind::Parallel));
        }
    }
    assert!(in_regions > cases() / 100, "{in_regions}");
}

#[test]
fn on_flat_charts_with_no_guards_exactly_the_states_that_can_hang_are_reported() {
    let mut reported = 0;
    for seed in 0..cases() {
        let text = with_waits(seed, 7, false).replace(" if", "");
        let mut chart = outline::chart(&text);
        // A hidden arm that is reported is taken to be mended.
        chart.states[ROOT].allow = vec![Lint::HiddenArm];
        let (runs, findings, hanging) = (run_all(&chart), check(&chart), hanging(&chart));
        for state in 1..chart.states.len() {
            let is_dead_end = |it: &Finding| {
                it.place == Place::State(state) && it.message.contains("never be left")
            };
            if !findings.iter().any(is_dead_end) && !runs.is_cut_off {
                assert_eq!(
                    hanging.contains(&state),
                    has(runs.halted, state),
                    "S{}\n{text}",
                    state - 1
                );
            }
        }
        reported += hanging.len() as u64;
    }
    assert!(reported > cases() / 20, "{reported}");
}
