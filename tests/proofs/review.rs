//! What the page and the diagram of a machine tell a security review.

use agent_core::Machine;
use agent_core::machine::Definition;

use crate::exploring::Editor;
use crate::inbox::example::machine::Inbox;

#[track_caller]
fn assert_has(page: &str, lines: &[&str]) {
    for line in lines {
        assert!(page.contains(line), "{line}\n{page}");
    }
}

#[test]
fn the_table_has_each_call_with_its_guard_its_approval_its_exposure_and_its_allow() {
    assert_has(
        &Machine::<Editor>::markdown(),
        &[
            "| `read` | tool, untrusted | no | `Planning` | `path != \"secret\"` | none | yes |  |",
            "| `edit` | tool | yes | `Editing` | `ctx.edits < 2` | after `Approve` | yes | `tainted_action` (it edits what it reads) |",
            "| `shell` | tool | yes | `Editing` |  | after `Approve`, each call | yes |  |",
        ],
    );
    assert_has(
        &Machine::<Inbox>::markdown(),
        &[
            "| `send_mail` | tool | yes | `Replying` | each call | yes |",
            "| `file` | actor | yes | `Filing` | none | no |",
        ],
    );
}

#[test]
fn the_page_and_both_diagrams_show_instructions_tools_taint_and_quarantines() {
    let row =
        "| `Sorting` | its own | Read the mail, and say what kind it is. | `read_mail` | `Is` |";
    assert_has(&Machine::<Inbox>::markdown(), &[row]);
    for draw in [
        agent_core::chart::Chart::to_svg,
        agent_core::chart::Chart::to_mermaid,
    ] {
        let (inbox, editor) = (draw(Inbox::chart()), draw(Editor::chart()));
        assert_has(&inbox, &[">quarantine", "Read the mail", "(asks)"]);
        assert_has(&editor, &[">tainted", "Plan.", "shell"]);
        assert!(
            !inbox.contains(">tainted") && !editor.contains(">quarantine"),
            "{inbox}{editor}"
        );
    }
}
