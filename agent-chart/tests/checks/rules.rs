//! What the rules about calls, `Seen`, values and strangers say, and what they let pass.

use crate::outline::assert_findings;

const PAYMENT: &str = "
event Sign! unseen
actor pay only_after=Sign! idempotent
Deciding
  - Propose binds > Waiting
Waiting data
  - Sign! > Paying
Paying data only_after=Sign!
  Trying
    - ok:pay binds > Paid
    - err:pay > Pausing
  Pausing
    - after > Trying
Paid terminal";

#[test]
fn a_machine_that_asks_once_and_retries_inside_needs_no_seen() {
    assert_findings(PAYMENT, &[]);
}

#[test]
fn a_way_back_to_the_waiting_state_needs_a_seen() {
    let again = PAYMENT.replace("- Sign! > Paying", "- Sign! > Paying\n  - after > Deciding");
    assert_findings(
        &again,
        &["`Waiting --after--> Deciding --Propose--> Waiting` can enter `Waiting`"],
    );
    assert_findings(&again.replace(" unseen", ""), &[]);
}

#[test]
fn a_change_while_waiting_needs_a_seen_and_a_reminder_does_not() {
    let with = |arm| PAYMENT.replace("- Sign! > Paying", &format!("- Sign! > Paying\n  - {arm}"));
    assert_findings(
        &with("Amend x"),
        &["`Waiting --Amend--` can change the machine's data"],
    );
    assert_findings(&with("Remind!"), &[]);
}

#[test]
fn a_value_is_refused_before_the_guarded_call_and_allowed_by_its_name() {
    let converted = PAYMENT.replace("- after > Trying", "- any:convert binds > Trying");
    assert_findings(
        &converted,
        &["a result of `convert` can come in between `Sign` and the call of `pay`"],
    );
    assert_findings(&converted.replace("convert binds", "convert"), &[]);
    assert_findings(
        &format!("actor convert allow=value_after_approval{converted}"),
        &[],
    );
}

#[test]
fn a_guarded_actor_that_may_not_run_twice_has_an_unknown_arm() {
    let once = PAYMENT.replace(" idempotent", "");
    assert_findings(&once, &["a crash can make one `Sign` call `pay` twice"]);
    assert_findings(
        &once.replace("- err:pay", "- unknown:pay > Paid\n    - err:pay"),
        &[],
    );
}

const EDITOR: &str = "
tool edit only_after=Sign!
Planning
  - Sign! > Editing
Editing only_after=Sign! model
  - tool:edit
  - Note binds y
  - Done > Finished
Finished terminal";

#[test]
fn a_model_may_work_in_the_state_that_guards_its_tool() {
    assert_findings(EDITOR, &[]);
    let unmarked = EDITOR.replace("edit only_after=Sign!", "edit");
    assert_findings(&unmarked, &["put `#[only_after(Sign)]` on that tool"]);
}

#[test]
fn the_state_values_of_a_guarded_tool_are_those_that_were_approved() {
    let fixed = EDITOR.replace("tool edit", "tool edit state=x");
    assert_findings(&fixed, &[]);
    assert_findings(
        &fixed.replace("binds y", "binds x"),
        &["whose `#[state] x` can change"],
    );
}

const MAIL: &str = "
tool read read_only untrusted
Reading model
  - tool:read
  - Done > Replying
Replying model
  - tool:send
  - Done > Finished
Finished terminal";

#[test]
fn after_a_strangers_text_a_tool_asks_or_the_text_stays_in_a_quarantine() {
    assert_findings(
        MAIL,
        &[
            "`read` is `#[untrusted]` in `Reading`, then `Reading --Done--> Replying`, and `Replying` offers `send`",
        ],
    );
    assert_findings(&format!("tool send asks{MAIL}"), &[]);
    assert_findings(
        &MAIL.replace("Reading model", "Reading model quarantine"),
        &[],
    );
}

#[test]
fn an_actor_is_tainted_by_its_own_earlier_result_and_not_by_its_first() {
    let once = "actor fetch untrusted\nFetching\n  - any:fetch > Done\nDone terminal";
    assert_findings(once, &[]);
    let again = once.replace("- any:fetch", "- err:fetch > Fetching\n  - any:fetch");
    assert_findings(&again, &["can steer the call of `fetch`"]);
    assert_findings(
        &again.replace("Fetching\n  - err", "Fetching quarantine\n  - err"),
        &[],
    );
}
