//! Arms of actors and timers that stay, with the near misses that must pass.

use crate::outline::assert_findings;

const STAYS: &str = "`A --call: Err--` stays in `A`";

/// A state whose actor may fail, with more lines of its own.
fn failing(more: &str) -> String {
    format!("A\n  - ok > End\n  - err\n{more}\nEnd terminal")
}

#[test]
fn an_arm_that_stays_needs_something_else_to_wait_for() {
    assert_findings(&failing(""), &[STAYS]);
    assert_findings(&failing("").replace("A\n", "A allow=dead_end\n"), &[]);
    for more in [
        "- Retry > A",
        "- Note",
        "- after > End",
        "- always if > End",
    ] {
        assert_findings(&failing(&format!("  {more}")), &[]);
    }
    assert_findings(
        "A\n  - after if > End\n  - after\nEnd terminal",
        &["with `A` to start the timer again"],
    );
}

#[test]
fn a_state_that_nothing_leaves_is_still_one_mistake() {
    assert_findings("A\n  - any", &["`A` can never be left"]);
}

#[test]
fn another_wait_is_no_help_if_it_can_stay_too_and_only_one_is_blamed() {
    assert_findings(&failing("  - after"), &[STAYS]);
    assert_findings(
        "A\n  - after\n  - ok > End\n  - err\nEnd terminal",
        &[STAYS],
    );
    assert_findings("A\n  - after\n  - any > End\nEnd terminal", &[]);
}

#[test]
fn two_waits_that_each_move_on_if_the_other_has_finished_are_correct() {
    assert_findings(
        "A\n  - any if > End\n  - any\n  - after if > End\n  - after\nEnd terminal",
        &[],
    );
}

#[test]
fn a_parent_helps_by_an_event_a_timer_or_an_eventless_arm_and_not_by_its_completion() {
    let inside = |arm| {
        format!(
            "P\n  - done > End\n  {arm}\n  A\n    - ok > Fin\n    - err ^Go\n  Fin terminal\nEnd terminal"
        )
    };
    for arm in [
        "- Go > End",
        "- after > End",
        "- after > A",
        "- always if > End",
    ] {
        assert_findings(&inside(arm).replace(" ^Go", ""), &[]);
    }
    assert_findings(&inside("- Go > End"), &[]);
    assert_findings(&inside(""), &["takes the event `Go`", STAYS]);
    assert_findings(&inside("- after").replace(" ^Go", ""), &[STAYS]);
}

#[test]
fn a_parents_arm_may_stay_while_the_states_inside_can_leave_it() {
    assert_findings(&failing("  B\n    - after > End"), &[]);
    assert_findings(
        &failing("  - done > End\n  B\n    - after > Fin\n  Fin terminal"),
        &[],
    );
    assert_findings(&failing("  B\n    - after > C\n  C"), &[STAYS]);
}

#[test]
fn another_region_helps_only_if_it_can_leave_or_nothing_waits_for_both() {
    let regions = |done, arm| {
        format!(
            "P parallel\n  {done}\n  L\n    A\n      - ok > LFin\n      - err\n    LFin terminal\n  R\n    B\n      - after > RFin\n      {arm}\n    RFin terminal\nEnd terminal allow=unreachable_state"
        )
    };
    assert_findings(&regions("- done > End", ""), &[STAYS]);
    assert_findings(&regions("- done > End", "- Go > B"), &[STAYS]);
    assert_findings(&regions("- done > End", "- Go > End"), &[]);
    assert_findings(&regions("", "- Go > B"), &[]);
}
