use agent_core::Run;
use agent_core::folder::Folder;
use agent_core::model::{Model, Prices, Scripted, Turn};
use serde_json::json;

use crate::example::machine::{Coder, CoderEvent, MAX_FIXES};
use crate::example::project::Project;
use crate::{Repository, TESTS, example};

/// Each turn costs 1.
fn script(turns: impl IntoIterator<Item = Turn>) -> Scripted {
    let turns = turns.into_iter().map(|turn| turn.with_usage(1_000_000, 0));
    Scripted::new(turns).with_prices(Prices::per_million(1.0, 0.0))
}

async fn open(repository: &Repository, model: &Scripted, limit: f64) -> Run<Coder> {
    let project = Project {
        folder: Folder::open(&repository.path).unwrap(),
        tests: TESTS.into(),
        model: model.clone().shared(),
    };
    example::open(project, "main", limit).await.unwrap()
}

async fn chat(repository: &Repository, model: &Scripted, lines: &str) -> String {
    let run = open(repository, model, 100.0).await;
    example::terminal().play(run, lines).await.unwrap()
}

/// All that the model was last sent.
fn heard(model: &Scripted) -> String {
    let messages = model.requests().pop().unwrap().messages;
    Vec::from_iter(messages.iter().map(|it| it.text())).join("\n")
}

fn propose() -> Turn {
    Turn::call("send_event_Propose", json!({"plan": "Mend the greeting."}))
}

fn write(path: &str, text: &str) -> Turn {
    Turn::call("write_file", json!({"path": path, "text": text}))
}

fn shell(command: &str) -> Turn {
    Turn::call("shell", json!({ "command": command }))
}

fn done() -> Turn {
    Turn::call(
        "send_event_Done",
        json!({"message": "--amend the greeting"}),
    )
}

#[tokio::test]
async fn it_only_reads_until_a_plan_is_approved() {
    let repository = Repository::new();
    let reads = Turn::call("list_files", "{}")
        .and_call("read_file", json!({"path": "greeting"}))
        .and_call("grep", json!({"pattern": "-?hel+o"}));
    let model = script([
        reads,
        write("greeting", "early"),
        shell("touch early"),
        propose(),
        propose(),
    ]);
    let shown = chat(&repository, &model, "Fix it\nBe brief").await;
    assert_eq!(shown.matches("Mend the greeting.\nGo ahead?").count(), 2);
    let heard = heard(&model);
    assert!(
        heard.contains("greeting\n\nhelo\n") && heard.contains("greeting:1:helo"),
        "{heard}"
    );
    assert_eq!(heard.matches("propose a plan first").count(), 2);
    assert_eq!(repository.sh("git status --short"), "");
}

#[tokio::test]
async fn it_edits_tests_and_commits_only_what_was_signed_off() {
    let repository = Repository::new();
    let edit = |old| {
        Turn::call(
            "edit_file",
            json!({"path": "greeting", "old": old, "new": "ll"}),
        )
    };
    let model = script([
        propose(),
        edit("x"),
        edit("l"),
        done(),
        write("notes/a", "b\n"),
        done(),
    ]);
    let shown = chat(&repository, &model, "Fix it\ny\nAdd a note").await;
    assert!(
        shown.contains("`old` is in greeting 0 times") && shown.contains("-helo\n+hello\n"),
        "{shown}"
    );
    assert!(
        shown.ends_with("+b\n\nCommit as \"--amend the greeting\"? [y, or say why not] \n"),
        "{shown}"
    );
    assert_eq!(repository.sh("git log --format=%s"), "Start\n");

    let model = script([
        Turn::text("Committed."),
        write("greeting", "unplanned"),
        Turn::text("No."),
    ]);
    chat(&repository, &model, "yes\nOne more thing").await;
    let log =
        repository.sh("git log --format=%s; git show --format= --name-only; git status --short");
    assert_eq!(log, "--amend the greeting\nStart\ngreeting\nnotes/a\n");
}

#[tokio::test]
async fn it_asks_before_a_command_and_remembers_always_for_that_command_alone() {
    let repository = Repository::new();
    let [a, b] = ["echo a >> log", "echo a >> log; echo b >> log"].map(shell);
    let model = script([
        propose(),
        a.clone(),
        a.clone(),
        a.clone(),
        b,
        Turn::text("So."),
    ]);
    let shown = chat(&repository, &model, "Go\ny\nn\ny\nalways\nno").await;
    assert_eq!(
        (shown.matches("Approve:").count(), &*repository.read("log")),
        (4, "a\na\n"),
        "{shown}"
    );
    let shown = chat(&repository, &script([a, Turn::text("So.")]), "Again").await;
    assert_eq!(
        (shown.matches("Approve:").count(), &*repository.read("log")),
        (0, "a\na\na\n")
    );
}

#[tokio::test]
async fn the_fix_loop_is_bounded_and_the_user_can_start_it_again() {
    let repository = Repository::new();
    let tries = MAX_FIXES as usize + 1;
    let model = script([propose()].into_iter().chain(vec![done(); tries]));
    let shown = chat(&repository, &model, "Go\ny").await;
    assert!(shown.ends_with("[TestsStillFail]\n> \n"), "{shown}");
    assert_eq!(model.requests().len(), 1 + tries);

    let model = script([done(), write("greeting", "hello\n"), done()]);
    assert!(
        chat(&repository, &model, "Try again")
            .await
            .contains("Commit as")
    );
    assert_eq!(
        heard(&model).matches("the greeting is wrong").count(),
        tries + 1
    );
}

#[tokio::test]
async fn a_message_in_mid_turn_holds_back_the_edits_that_had_not_seen_it() {
    let repository = Repository::new();
    let slow = "echo > begun; until [ -e go ]; do sleep 0.01; done";
    let turn = shell(slow).and_call("write_file", json!({"path": "greeting", "text": "hi"}));
    let model = script([propose(), turn, Turn::text("I will leave it.")]);
    let run = open(&repository, &model, 100.0).await;
    let handle = run.handle();
    let steer = async {
        repository.wait_for("begun").await;
        let text = "Leave the greeting".into();
        handle.send(CoderEvent::Say { text }).await.unwrap();
        repository.sh("touch go");
    };
    let (shown, ()) = tokio::join!(example::terminal().play(run, "Go\ny\ny"), steer);
    assert!(shown.unwrap().contains("I will leave it."));
    assert!(heard(&model).ends_with("decide again\"}}\nLeave the greeting"));
    assert_eq!(repository.read("greeting"), "helo\n");
}

#[tokio::test]
async fn an_interrupt_kills_the_command_with_its_children_and_the_model_hears_of_it() {
    let repository = Repository::new();
    let model = script([
        propose(),
        shell("sleep 600 & echo $! > pid; wait"),
        Turn::text("Stopped."),
    ]);
    let run = open(&repository, &model, 100.0).await;
    let handle = run.handle();
    let interrupt = async {
        repository.wait_for("pid").await;
        handle.send(CoderEvent::Interrupt).await.unwrap();
        repository.wait_for_the_end_of("pid").await;
    };
    let (shown, ()) = tokio::join!(example::terminal().play(run, "Go\ny\ny\nWhy?"), interrupt);
    assert!(shown.unwrap().contains("[Paused]"));
    assert!(heard(&model).contains("may have taken effect"));
}

#[tokio::test]
async fn the_search_sub_agent_reads_and_only_its_answer_comes_back() {
    let repository = Repository::new();
    let model = script([
        Turn::call("search", json!({"question": "Where is the typo?"})),
        write("greeting", "x").and_call("read_file", json!({"path": "greeting"})),
        Turn::text("In greeting, line 1."),
        Turn::text("Found it."),
    ]);
    let shown = chat(&repository, &model, "Look").await;
    assert!(
        shown.contains("[Read greeting]") && !shown.contains("line 1"),
        "{shown}"
    );
    assert!(heard(&model).contains("line 1") && !heard(&model).contains("helo"));
    assert_eq!(repository.read("greeting"), "helo\n");
}

#[tokio::test]
async fn the_cost_limit_counts_the_sub_agent_and_holds_over_a_restart_until_it_is_raised() {
    let repository = Repository::new();
    let search = Turn::call("search", json!({"question": "Where?"}));
    let model = script([search, Turn::text("Here."), Turn::text("Found it.")]);
    for lines in ["Look", ""] {
        let run = open(&repository, &model, 2.0).await;
        let failure = example::terminal().play(run, lines).await.unwrap_err();
        assert!(
            failure.message.contains("2 was spent of a budget of 2"),
            "{failure}"
        );
    }
    assert_eq!(model.requests().len(), 2);
    assert!(chat(&repository, &model, "").await.contains("Found it."));
}

#[tokio::test]
async fn no_file_tool_reaches_outside_its_folder() {
    let repository = Repository::new();
    repository.sh(
        "mkdir dir; echo > dir/secret; git add dir; rm -r dir; ln -s .. dir; ln -s ../secret link",
    );
    let reach = |turn: Turn, path: &str| {
        let edit = json!({"path": path, "old": "hunter", "new": "x"});
        let turn = turn
            .and_call("read_file", json!({ "path": path }))
            .and_call("edit_file", edit);
        turn.and_call("write_file", json!({"path": path, "text": "x"}))
    };
    let grep = Turn::call("grep", json!({"pattern": "hunter"}));
    let turn = ["../secret", "link", "dir/secret", ".git/coder.db"]
        .into_iter()
        .fold(grep, reach);
    let model = script([propose(), turn, Turn::text("No.")]);
    chat(&repository, &model, "Go\ny").await;
    assert_eq!(heard(&model).matches(r#""code":"outside""#).count(), 12);
    assert!(!heard(&model).contains("hunter2") && repository.read("../secret") == "hunter2");
}

#[test]
fn it_is_under_400_lines() {
    let files = std::fs::read_dir("examples/coder").unwrap();
    let texts = files.map(|file| std::fs::read_to_string(file.unwrap().path()).unwrap());
    assert!(texts.map(|text| text.lines().count()).sum::<usize>() < 400);
}
