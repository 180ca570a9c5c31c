//! Each graph check, with the near misses that must pass.

use agent_chart::{Lint, Place, ROOT, check};

use crate::outline::{assert_findings, chart};

#[test]
fn a_lost_chain_is_reported_at_its_head_alone() {
    let outline = "
A
  - Go > End
Tail
Loop
  - Go > Tail
  - Back > Head
Head
  Inner
    - Go > Loop
Source
  - Go > Head
End terminal";
    assert_findings(outline, &["`Source` can never be entered"]);
    assert_findings(
        &outline.replace("Source", "Source allow=unreachable_state"),
        &[],
    );
}

#[test]
fn a_lost_terminal_state_answers_for_what_its_completion_leads_to() {
    assert_findings(
        "P\n  - done > Next\n  A\n    - Go > A\n  Fin terminal\nNext\n  - Go > End\nEnd terminal",
        &["`Fin` can never be entered"],
    );
}

#[test]
fn shallow_history_enters_the_initial_state_of_the_child_that_it_restores() {
    let outline = "
Out
  - Deep > Second
  - Back > Was
P
  - Leave > Out
  Other
  Child
    First
    Second
  Was history=Other";
    assert_findings(outline, &[]);
    assert_findings(
        &outline.replace("history=", "deep="),
        &["`First` can never be entered"],
    );
}

#[test]
fn a_dead_end_is_not_reported_again_for_the_states_that_lead_to_it() {
    let outline = "A\n  - Go > B\n  - Stop > End\nB\n  - Go > Stuck\nStuck\n  - Go\nEnd terminal";
    assert_findings(outline, &["`Stuck` can never be left"]);
    assert_findings(&outline.replace("\nStuck", "\nStuck allow=dead_end"), &[]);
}

#[test]
fn a_sink_in_a_region_is_fine_only_if_the_parallel_state_can_be_left() {
    let outline = "
Start
  - Go > P
  - Stop > End
P parallel
  Left
    Sink
  Right
    Busy
      - Go > End
End terminal";
    assert_findings(outline, &[]);
    assert_findings(
        &outline.replace("Go > End", "Go > Busy")[..],
        &["`Sink` can never be left", "once it is in `Busy`"],
    );
}

#[test]
fn a_parents_completion_does_not_leave_a_child_that_is_not_terminal() {
    assert_findings(
        "P\n  - done > End\n  A\n    - Go > Fin\n    - Stop > Stuck\n  Stuck\n  Fin terminal\nEnd terminal",
        &["`Stuck` can never be left"],
    );
}

#[test]
fn a_loop_with_no_way_out_is_reported_once() {
    let outline = "
A
  - Go > Before
  - Stop > End
Before
  - Go > Ping
Ping
  - Go > Pong
Pong
  - Go > Ping
End terminal";
    assert_findings(outline, &["never finish once it is in `Ping`"]);
    assert_findings(
        &outline.replace("\nPong", "\nPong allow=cannot_finish"),
        &[],
    );
    assert_findings("Ping\n  - Go > Pong\nPong\n  - Go > Ping", &[]);
}

#[test]
fn a_forgotten_done_arm_is_named_once_for_all_regions() {
    assert_findings(
        "A\n  - Go > P\n  - Stop > End\nP parallel\n  L\n    LFin terminal\n  R\n    RFin terminal\nEnd terminal",
        &["give `P` a `done!()` arm"],
    );
}

#[test]
fn unused_events_and_actors_are_reported() {
    assert_findings(
        "A\n  - ok > End\nEnd terminal\nevent Spare\nactor idle",
        &["takes the event `Spare`", "calls the actor `idle`"],
    );
}

#[test]
fn a_completion_that_cannot_happen_is_one_mistake() {
    assert_findings(
        "P parallel\n  - done if > End\n  - done > End\n  L\n    LFin terminal\n  R\n    Sink\nEnd terminal",
        &["add a `#[terminal]` state to `R`"],
    );
}

#[test]
fn a_hidden_arm_does_not_make_its_target_unreachable_too() {
    let outline = "A\n  - Go > A\n  - Go if > End\nEnd terminal";
    assert_findings(outline, &["`A --Go--> End` is hidden"]);
    assert_findings(&outline.replace("Go > A", "Go if > A"), &[]);
    assert_findings(
        "A\n  - ok > A\n  - err > A\n  - any > A",
        &["`A --call--> A` is hidden"],
    );
    assert_findings(
        "A\n  - any > A\n  - err > A",
        &["`A --call: Err--> A` is hidden"],
    );
    assert_findings("A\n  - ok > A\n  - any > A", &[]);
    assert_findings(
        "A\n  - Go > End\n  - Stop > End\n  - always > End\nEnd terminal",
        &["hidden by an eventless arm"],
    );
}

#[test]
fn a_pattern_hides_only_the_same_pattern() {
    let mut chart = chart("A\n  - Go > A\n  - Go > A\n  - Go > A");
    for (arm, pattern) in chart
        .arms
        .iter_mut()
        .zip(["Go { n: 1 }", "Go { n: 2 }", "Go { n: 1 }"])
    {
        arm.pattern = Some(pattern.into());
    }
    let places: Vec<_> = check(&chart).iter().map(|it| it.place).collect();
    assert_eq!(places, [Place::Arm(2)]);
}

#[test]
fn an_eventless_cycle_is_reported_only_if_nothing_can_break_it() {
    let outline =
        "S\n  - Go > A\n  - Stop > End\nA\n  - always > P\nP\n  B\n    - always > A\nEnd terminal";
    assert_findings(outline, &["`A --always--> P`, then `B --always--> A`"]);
    assert_findings(&outline.replace("\nA\n", "\nA\n  - always if > End\n"), &[]);
    let regions = "P parallel\n  L\n    A\n      - always > A\n  R\n    B\n      - always if > End\nEnd terminal";
    assert_findings(regions, &[]);
}

#[test]
fn an_allow_on_the_machine_lifts_every_lint() {
    let mut chart = chart("A\n  - Go > B\n  - Go > A\nB\nLost\nevent Spare\nactor idle");
    assert_eq!(check(&chart).len(), 5);
    chart.states[ROOT].allow = Lint::ALL.map(|it| it.0).to_vec();
    assert_eq!(check(&chart), []);
}

#[test]
fn long_chains_and_many_regions_are_checked_without_a_product() {
    let mut outline = "P parallel\n  - done > S0\n".to_owned();
    for region in 0..40 {
        outline += &format!("  R{region}\n    A{region}\n      - ok > B{region}\n");
        outline += &format!("    B{region}\n      - Sign! > F{region}\n    F{region} terminal\n");
    }
    for state in 0..1000 {
        outline += &format!("S{state}\n  - after > S{}\n", state + 1);
    }
    outline += "S1000 terminal only_after=Sign!";
    assert_findings(&outline, &[]);
    assert_findings(
        &outline
            .replace("- Sign! >", "- after >")
            .replace("ok > B0", "Sign! > B0\n      - ok > B0"),
        &["more arms"],
    );
}
