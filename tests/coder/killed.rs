//! The whole program, as a process of its own that talks to a server on loopback.

use std::process::Stdio;

use serde_json::json;
use tokio::io::AsyncWriteExt;
use tokio::process::{Child, Command};

use crate::server::{Reply, Server};
use crate::{Repository, TESTS, example};

#[tokio::test]
#[ignore = "the process that the test below starts"]
async fn program() {
    if let Ok(folder) = std::env::var("CODER_FOLDER") {
        let words = [
            &folder, "--tests", TESTS, "--limit", "1", "--prices", "1, 2",
        ];
        let arguments = pico_args::Arguments::from_vec(words.map(Into::into).into());
        example::code(arguments).await.unwrap();
    }
}

async fn start(repository: &Repository, server: &Server, lines: &str) -> Child {
    let mut child = Command::new(std::env::current_exe().unwrap())
        .args(["--ignored", "--exact", "killed::program"])
        .env("CODER_FOLDER", &repository.path)
        .env("OPENAI_BASE_URL", server.url())
        .env("OPENAI_API_KEY", "sk-for-the-mock")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .unwrap();
    let mut input = child.stdin.take().unwrap();
    input.write_all(lines.as_bytes()).await.unwrap();
    child
}

#[tokio::test]
async fn after_kill_9_it_goes_on_and_does_not_run_the_command_again() {
    let repository = Repository::new();
    let command = "env > ../env; echo ran >> ../log; while [ -e greeting ] && [ ! -e ../go ]; do sleep 0.01; done";
    let server = Server::replying([
        Reply::call("send_event_Propose", json!({"plan": "Mend it."})),
        Reply::call("write_file", json!({"path": "greeting", "text": "hello\n"})),
        Reply::call("shell", json!({ "command": command })),
        Reply::call("send_event_Done", json!({"message": "Mend it"})),
        Reply::text("It is committed."),
    ])
    .await;
    let mut first = start(&repository, &server, "Fix it\r\ny\r\ny\r\n").await;
    repository.wait_for("../log").await;
    first.kill().await.unwrap();
    repository.sh("touch ../go");

    let second = start(&repository, &server, "y\n").await;
    let output = second.wait_with_output().await.unwrap();
    let shown = String::from_utf8_lossy(&output.stdout);
    assert!(
        output.status.success() && shown.contains("It is committed."),
        "{shown}"
    );
    assert_eq!(
        repository.sh("cat ../log; git log --format=%s"),
        "ran\nMend it\nStart\n"
    );
    let requests = server.requests();
    let resumed = requests[3].body["messages"].to_string();
    assert!(
        requests.len() == 5 && resumed.contains("Fix it") && resumed.contains("unknown_outcome")
    );
    let variables = repository.read("../env");
    assert!(variables.contains("PATH=") && !variables.contains("sk-for-the-mock"));
}
