//! Against the protocol's reference server and client.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use agent_core::Invocation;
use agent_core::mcp::Client;
use agent_core::tool::ToolSet;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::{call, find};

const EVERYTHING: &str = "node_modules/@modelcontextprotocol/server-everything/dist/index.js";

fn node() -> Command {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/mcp");
    assert!(
        folder.join(EVERYTHING).exists(),
        "run `npm ci` in tests/mcp first"
    );
    let mut node = Command::new("node");
    node.current_dir(folder);
    node
}

async fn everything_works(tools: &ToolSet) {
    assert_eq!(
        call(tools, "all_echo", json!({"message": "héllo"}))
            .await
            .unwrap(),
        "Echo: héllo"
    );
    assert_eq!(
        call(tools, "all_get-sum", json!({"a": 2, "b": 3}))
            .await
            .unwrap(),
        "The sum of 2 and 3 is 5."
    );
    assert_eq!(
        call(tools, "all_get-sum", json!({"a": "two"}))
            .await
            .unwrap_err()
            .code,
        "tool_error"
    );
    let picture = call(tools, "all_get-tiny-image", json!({})).await.unwrap();
    let picture = agent_core::tool::Content::from_result(&picture).unwrap();
    assert!(
        picture.images[0]
            .url()
            .starts_with("data:image/png;base64,iVBOR")
    );
    assert!(
        tools
            .current()
            .iter()
            .all(|tool| tool.definition().parameters().get("$schema").is_none())
    );

    let progress = Arc::new(Mutex::new(String::new()));
    let heard = progress.clone();
    let invocation = Invocation::new()
        .with_observer(move |note| heard.lock().unwrap().push_str(&format!("{note:?}")));
    let slow = find(tools, "all_trigger-long-running-operation");
    slow.call(&json!({"duration": 0.1, "steps": 2}), &invocation)
        .await
        .unwrap();
    let progress = progress.lock().unwrap();
    assert!(
        progress.contains("1 of 2") && progress.contains("2 of 2"),
        "{progress}"
    );
}

#[tokio::test]
#[ignore = "needs Node"]
async fn our_client_uses_the_reference_server_over_stdio() {
    let tools = Client::stdio(
        "all",
        node().args([EVERYTHING, "stdio"]).env("GIVEN", "yes"),
    )
    .connect()
    .await
    .unwrap();
    everything_works(&tools).await;
    let environment = call(&tools, "all_get-env", json!({})).await.unwrap();
    let environment: Value = serde_json::from_str(environment.as_str().unwrap()).unwrap();
    assert_eq!(
        (
            environment.get("GIVEN"),
            environment.get("CARGO_MANIFEST_DIR")
        ),
        (Some(&json!("yes")), None)
    );
}

#[tokio::test]
#[ignore = "needs Node"]
async fn our_client_uses_the_reference_server_over_http_and_survives_its_death() {
    let mut command = tokio::process::Command::from(node());
    command
        .args(["--import", "./loopback.js", EVERYTHING, "streamableHttp"])
        .stdout(Stdio::piped())
        .kill_on_drop(true);
    let mut child = command.spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    let url = loop {
        match lines
            .next_line()
            .await
            .unwrap()
            .expect("the server prints its address")
        {
            line if line.starts_with("http://127.0.0.1:") => break line,
            _ => {}
        }
    };
    let tools = Client::http("all", url).connect().await.unwrap();
    everything_works(&tools).await;

    // A broken stream may yet be resumed, so a call in flight waits out its timeout.
    let slow = find(&tools, "all_trigger-long-running-operation").timeout(Duration::from_secs(2));
    let (arguments, invocation) = (json!({"duration": 600, "steps": 1}), Invocation::new());
    let in_flight = slow.call(&arguments, &invocation);
    let kill = async {
        call(&tools, "all_echo", json!({"message": "still here"}))
            .await
            .unwrap();
        child.kill().await.unwrap();
    };
    assert_eq!(tokio::join!(in_flight, kill).0.unwrap_err().code, "timeout");
    assert_eq!(
        call(&tools, "all_echo", json!({"message": "gone"}))
            .await
            .unwrap_err()
            .code,
        "disconnected"
    );
}

fn built_example() -> PathBuf {
    let build = Command::new(env!("CARGO"))
        .args(["build", "--example", "mcp_server", "--message-format=json"])
        .output()
        .unwrap();
    assert!(
        build.status.success(),
        "{}",
        String::from_utf8_lossy(&build.stderr)
    );
    let mut messages = serde_json::Deserializer::from_slice(&build.stdout).into_iter::<Value>();
    messages
        .find_map(|message| message.unwrap()["executable"].as_str().map(PathBuf::from))
        .unwrap()
}

#[test]
#[ignore = "needs Node"]
fn the_reference_client_drives_the_example_to_its_end() {
    let run = node()
        .arg("drive.js")
        .arg(built_example())
        .output()
        .unwrap();
    assert!(
        run.status.success(),
        "{}",
        String::from_utf8_lossy(&run.stderr)
    );
    assert_eq!(String::from_utf8_lossy(&run.stdout).trim(), "Refunded");
}

#[cfg(unix)]
#[tokio::test]
#[ignore = "needs Node"]
async fn a_child_stops_when_its_tools_are_dropped() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let report = "data:text/javascript,import fs from 'node:fs'; fs.writeFileSync(process.env.REPORT, `${process.pid}`)";
    let client = Client::stdio(
        "all",
        node()
            .args(["--import", report, EVERYTHING, "stdio"])
            .env("REPORT", file.path()),
    );
    let tools = client.connect().await.unwrap();
    let pid = std::fs::read_to_string(file.path()).unwrap();
    let is_running = || {
        Command::new("sh")
            .args(["-c", "kill -0 $0", &pid])
            .output()
            .unwrap()
            .status
            .success()
    };
    assert!(is_running());
    drop(tools);
    let stopped = async {
        while is_running() {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), stopped)
        .await
        .unwrap();
}
