//! A server that is a child process: how it starts and how it ends.

use std::process::Command;

use agent_core::mcp::Client;

use crate::names;

/// Answers `initialize` and `tools/list`, and dies of the probe, as older Python servers do.
const OLD_SERVER: &str = r#"
answer() { id=${line#*\"id\":}; echo "{\"jsonrpc\":\"2.0\",\"id\":${id%%,*},\"result\":$1}"; }
while read -r line; do
  case $line in
    *'"initialize"'*) answer '{"protocolVersion":"2024-11-05","capabilities":{"tools":{}},"serverInfo":{"name":"old","version":"1"}}' ;;
    *tools/list*) answer '{"tools":[{"name":"read","inputSchema":{"type":"object"}}]}' ;;
    *server/discover*) echo probed >> $REPORT; exit 1 ;;
  esac
done
"#;

/// Connects and ends as a program's `main` does, and gives what the child wrote to `$REPORT` by then.
fn report_after(epilogue: &str) -> String {
    let report = tempfile::NamedTempFile::new().unwrap();
    let mut command = Command::new("sh");
    command
        .args(["-c", &[OLD_SERVER, epilogue].concat()])
        .env("REPORT", report.path());
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let tools = Client::stdio("db", &mut command).connect().await.unwrap();
        assert_eq!(names(&tools), ["db_read"]);
    });
    std::fs::read_to_string(report.path()).unwrap()
}

#[test]
fn an_old_server_is_not_probed_and_may_finish_when_its_input_ends() {
    assert_eq!(
        report_after("sleep 0.2; echo bye; echo saved >> $REPORT"),
        "saved\n"
    );
}

#[test]
fn one_that_stays_is_asked_to_terminate() {
    let epilogue = "trap 'echo terminated > $REPORT; exit' TERM; sleep 60 & wait";
    assert_eq!(report_after(epilogue), "terminated\n");
}

#[test]
fn one_that_will_not_is_killed() {
    let id = report_after("trap '' TERM; echo $$ > $REPORT; sleep 60; echo survived > $REPORT");
    let id: u32 = id.trim().parse().unwrap();
    let probe = Command::new("sh")
        .args(["-c", &format!("kill -0 {id}")])
        .output();
    assert!(!probe.unwrap().status.success());
}

#[tokio::test]
async fn a_server_that_speaks_only_the_new_protocol_is_started_again_and_probed() {
    let discovered = r#"answer '{"resultType":"complete","supportedVersions":["2026-07-28"],"capabilities":{"tools":{}},"ttlMs":0,"cacheScope":"private"}'"#;
    let script = OLD_SERVER
        .replace("echo probed >> $REPORT; exit 1", discovered)
        .replace(r#"*'"initialize"'*)"#, r#"*'"initialize"'*) exit 1;"#);
    let tools = Client::stdio("db", Command::new("sh").args(["-c", &script]))
        .connect()
        .await;
    assert_eq!(names(&tools.unwrap()), ["db_read"]);
}
