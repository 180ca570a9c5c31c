//! Running a program, with bounds on its output and on its life.

use std::collections::VecDeque;
use std::ffi::OsStr;
use std::process::Stdio;
use std::sync::Mutex;
use std::time::Duration;

use process_wrap::tokio::{ChildWrapper, CommandWrap};
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::Command;

use super::Folder;
use crate::Failure;
use crate::invocation::lock;

/// How much is kept of each end of the output.
const KEPT_BYTES: usize = 512 << 10;
/// How long to go on reading after the program has ended, since a daemon that it started may never close its output.
const GRACE: Duration = Duration::from_millis(500);

/// How a program ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Output {
    /// Its exit code, or `None` if a signal ended it.
    pub code: Option<i32>,
    /// Its standard output and error together. More than 1 MiB loses its middle.
    pub text: String,
}

impl Output {
    /// Whether the exit code is 0.
    pub fn is_success(&self) -> bool {
        self.code == Some(0)
    }

    /// The text if the exit code is 0, and otherwise a failure with the code `exit` that holds it.
    pub fn success(self) -> Result<String, Failure> {
        match self.is_success() {
            true => Ok(self.text),
            false => Err(Failure::new("exit", self.text.trim_end())),
        }
    }
}

impl Folder {
    /// Runs a program in the folder, with no input. No shell reads the arguments.
    ///
    /// When it ends, or the future is dropped, it is killed with all that it started. It does not get the variables
    /// that start with `OPENAI_` or `ANTHROPIC_`, or end in `KEY`, `TOKEN`, `SECRET` or `PASSWORD`.
    pub async fn run(&self, program: &str, arguments: &[&str]) -> Result<Output, Failure> {
        let mut command = Command::new(program);
        command.args(arguments).current_dir(self.path());
        (command.stdin(Stdio::null()).stdout(Stdio::piped())).stderr(Stdio::piped());
        for (name, _) in std::env::vars_os().filter(|(name, _)| is_secret(name)) {
            command.env_remove(name);
        }
        let mut command = CommandWrap::from(command);
        #[cfg(unix)]
        command.wrap(process_wrap::tokio::ProcessGroup::leader());
        #[cfg(windows)]
        command.wrap(process_wrap::tokio::JobObject);
        let failed = |error| Failure::new("io", format!("{program}: {error}"));
        let mut group = Group(command.spawn().map_err(failed)?);

        let kept = Mutex::default();
        let (out, errors) = (group.0.stdout().take(), group.0.stderr().take());
        let reading = async { tokio::join!(read(out, &kept), read(errors, &kept)) };
        let mut reading = std::pin::pin!(futures::future::maybe_done(reading));
        let ended = async move { group.0.inner_mut().wait().await };
        let status = tokio::select! {
            status = ended => status.map_err(failed)?,
            never = async { (&mut reading).await; std::future::pending().await } => never,
        };
        let _ = tokio::time::timeout(GRACE, reading).await;
        let (code, text) = (status.code(), lock(&kept).text());
        Ok(Output { code, text })
    }
}

fn is_secret(name: &OsStr) -> bool {
    let name = name.to_string_lossy().to_uppercase();
    ["OPENAI_", "ANTHROPIC_"]
        .iter()
        .any(|it| name.starts_with(it))
        || ["KEY", "TOKEN", "SECRET", "PASSWORD"]
            .iter()
            .any(|it| name.ends_with(it))
}

/// Kills a program and its descendants when dropped.
struct Group(Box<dyn ChildWrapper>);

impl Drop for Group {
    fn drop(&mut self) {
        let _ = self.0.start_kill();
    }
}

/// The two ends of some output.
#[derive(Default)]
struct Kept {
    head: Vec<u8>,
    left_out: usize,
    tail: VecDeque<u8>,
}

impl Kept {
    fn add(&mut self, bytes: &[u8]) {
        let (head, tail) = bytes.split_at(bytes.len().min(KEPT_BYTES - self.head.len()));
        self.head.extend(head);
        self.tail.extend(tail);
        let excess = self.tail.len().saturating_sub(KEPT_BYTES);
        self.tail.drain(..excess);
        self.left_out += excess;
    }

    fn text(&mut self) -> String {
        let gap = match self.left_out {
            0 => String::new(),
            bytes => format!("\n[Cut: {bytes} bytes are left out here.]\n"),
        };
        let whole = [&self.head, gap.as_bytes(), self.tail.make_contiguous()].concat();
        String::from_utf8_lossy(&whole).into()
    }
}

async fn read(pipe: Option<impl AsyncRead + Unpin>, kept: &Mutex<Kept>) {
    let (Some(mut pipe), mut piece) = (pipe, vec![0; 16 << 10]) else {
        return;
    };
    while let Ok(length @ 1..) = pipe.read(&mut piece).await {
        lock(kept).add(&piece[..length]);
    }
}
