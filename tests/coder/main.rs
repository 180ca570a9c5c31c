//! The example `coder` and the `Folder` that it works in, on real files and a real git.
#![cfg(unix)]

mod abilities;
mod folder;
mod killed;

#[allow(dead_code, reason = "its `main` is not called")]
#[path = "../../examples/coder/main.rs"]
mod example;

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use agent_tests::server;
use tempfile::TempDir;

/// Passes once the greeting is right.
const TESTS: &str = "grep -x hello greeting || { echo the greeting is wrong; exit 1; }";

/// A repository with one commit, and a secret beside it.
struct Repository {
    _around: TempDir,
    path: PathBuf,
}

impl Repository {
    fn new() -> Self {
        let around = tempfile::tempdir().unwrap();
        let path = around.path().join("project");
        fs::create_dir(&path).unwrap();
        fs::write(around.path().join("secret"), "hunter2").unwrap();
        let this = Repository {
            _around: around,
            path,
        };
        this.sh(
            "git init -q && git config user.name Test && git config user.email test@example.com",
        );
        this.sh("git config commit.gpgsign false && echo helo > greeting && git add . && git commit -qm Start");
        this
    }

    fn sh(&self, command: &str) -> String {
        let output = Command::new("sh")
            .args(["-c", command])
            .current_dir(&self.path)
            .output()
            .unwrap();
        assert!(output.status.success(), "{command}: {output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path.join(name)).unwrap_or_default()
    }

    /// Waits until a file has a whole line.
    async fn wait_for(&self, name: &str) {
        eventually(|| self.read(name).ends_with('\n')).await;
    }

    /// Waits for the end of the process whose id is in a file.
    async fn wait_for_the_end_of(&self, name: &str) {
        let state = format!("ps -o stat= -p {} || true", self.read(name).trim());
        eventually(|| matches!(self.sh(&state).trim().chars().next(), None | Some('Z'))).await;
    }
}

async fn eventually(holds: impl Fn() -> bool) {
    for _ in 0..6_000 {
        if holds() {
            return;
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    panic!("it did not happen in a minute");
}
