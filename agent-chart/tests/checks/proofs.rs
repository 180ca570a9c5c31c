//! `#[only_after]` on the machines that people write, and on the ways round an approval.

use crate::outline::assert_findings;

const REFUND: &str = "
Checking parallel
  - done > Deciding
  Order
    Fetching
      - ok > Fetched
      - err > Declined
    Fetched terminal
  Fraud
    Scoring
      - any > Scored
    Scored terminal
Deciding
  - Propose if > Waiting
  - Decline > Declined
Waiting
  - Amend > Deciding
  - SignOff! > Paying
  - after > Declined
Paying only_after=SignOff!
  - done > Refunded
  Trying
    - ok > Paid
    - err if > Backoff
    - err > Declined
  Backoff
    - after > Trying
  Paid terminal
Refunded terminal
Declined terminal";

#[test]
fn a_refund_with_a_retry_loop_inside_is_proved() {
    assert_findings(REFUND, &[]);
    let again = REFUND.replace("done > Refunded", "done if > Checking\n  - done > Refunded");
    assert_findings(&again, &[]);
}

#[test]
fn a_path_round_the_approval_is_spelled_out() {
    assert_findings(
        &REFUND.replace("Decline > Declined", "Propose > Paying"),
        &["`Checking --done--> Deciding --Propose--> Paying`"],
    );
    assert_findings(
        &REFUND.replace("after > Declined", "after > Trying"),
        &["--after--> Trying`\nnote: entering `Trying` enters `Paying`"],
    );
    assert_findings(
        "Paying only_after=Sign!\n  - Sign! > Paying",
        &["starts in it"],
    );
}

#[test]
fn a_retry_that_enters_the_state_again_is_sent_to_a_parent() {
    let outline = REFUND.replace(" only_after=SignOff!", "");
    assert_findings(
        &outline.replace("\n  Trying", "\n  Trying only_after=SignOff!"),
        &["`Trying --call: Err--> Backoff --after--> Trying`\nhelp: if this is a retry"],
    );
}

#[test]
fn history_does_not_restore_an_approval() {
    let outline = "
Flow
  - Pause! > Paused
  Waiting
    - Sign! > Paying
  Paying only_after=Sign!
  Was history=Waiting
Paused
  - Resume! > Was";
    assert_findings(outline, &["the history state `Was` can lead into `Paying`"]);
    assert_findings(&outline.replace("Resume!", "Sign!"), &[]);
}

#[test]
fn a_model_may_not_act_between_the_approval_and_the_exit() {
    let inside = REFUND.replace("- after > Trying", "- Hurry > Trying");
    assert_findings(&inside, &["send `Hurry` while `Paying` is active"]);
    assert_findings(&inside.replace("Hurry", "Hurry!"), &[]);
    assert_findings(
        &inside.replace("=SignOff!", "=SignOff! allow=model_after_approval"),
        &[],
    );

    let between = "
Waiting
  - Sign! > Cooling
Cooling
  - Edit
  - after > Paying
Paying terminal only_after=Sign!";
    assert_findings(
        between,
        &["`Cooling --Edit--`, then `Cooling --after--> Paying`"],
    );
    assert_findings(&between.replace("- Edit", "- Edit > Waiting"), &[]);
}

#[test]
fn a_model_cannot_act_while_a_step_settles() {
    assert_findings(
        "
Review
  - Edit
  - done > Routing
  Waiting
    - Sign! > Signed
  Signed terminal
Routing
  - always if > Review
  - always > Paying
Paying only_after=Sign!
  - any > Review",
        &[],
    );
}

const REGIONS: &str = "
Open parallel
  - done > Closed
  Money
    Deciding
      - Propose > Waiting
    Waiting
      - Sign! > Paying
    Paying only_after=Sign!
      - any > Paid
    Paid terminal
  Mail
    Sending
      - Poke!
      - after > Sending
      - ok > Sent
    Sent terminal
Closed terminal only_after=Sign!";

#[test]
fn one_region_can_hold_the_approval_while_the_others_go_on() {
    assert_findings(REGIONS, &[]);
}

#[test]
fn a_models_event_in_another_region_counts_unless_the_approval_ends_it() {
    let chatty = REGIONS.replace("Poke!", "Edit");
    assert_findings(
        &chatty,
        &["while `Paying` is active", "between `Sign` and `Closed`"],
    );
    assert_findings(&chatty.replace("- ok > Sent", "- Sign! > Sent"), &[]);
}

#[test]
fn a_completion_that_is_still_queued_is_not_a_new_approval() {
    // An eventless arm can run while a completion is queued, so the proof cannot tie the two.
    let outline = "
Review
  - done > Paying
  Waiting
    - Sign! > Inner
  Inner
    - always > Signed
  Signed terminal
Paying only_after=Sign!
  - always > Review";
    assert_findings(outline, &[]);
    let twice = outline.replace("  - done", "  - always if > Review\n  - done");
    assert_findings(&twice, &["may still be queued"]);
}
