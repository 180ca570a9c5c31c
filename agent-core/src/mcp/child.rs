//! A server as a child process: its environment, its start and its end.

use std::ffi::OsStr;
use std::io;
use std::pin::Pin;
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use process_wrap::std::{ChildWrapper, CommandWrap};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::process::{ChildStdin, ChildStdout};

use super::Error;
use crate::http::Secrets;

/// How long a child has to exit once its input is closed, and again once it is asked to terminate.
const GRACE: Duration = Duration::from_secs(2);

/// What a program needs to run at all. Anything else in our environment may be a key.
const INHERITED: [&str; 22] = [
    "HOME",
    "LANG",
    "LC_ALL",
    "LOGNAME",
    "PATH",
    "SHELL",
    "TERM",
    "TMPDIR",
    "TZ",
    "USER",
    "APPDATA",
    "COMSPEC",
    "HOMEDRIVE",
    "HOMEPATH",
    "LOCALAPPDATA",
    "PATHEXT",
    "PROGRAMFILES",
    "SYSTEMDRIVE",
    "SYSTEMROOT",
    "TEMP",
    "USERNAME",
    "USERPROFILE",
];

/// Parts of the names of variables that hold keys. Others hold paths and modes, which errors need.
const KEY_NAMES: [&str; 5] = ["AUTH", "KEY", "PASS", "SECRET", "TOKEN"];

/// A server's program, which can be started more than once.
pub(super) struct Program {
    name: String,
    command: CommandWrap,
}

impl Program {
    /// Adds the keys among the command's variables to `secrets`.
    pub fn new(mut command: Command, secrets: &mut Secrets) -> Self {
        let name = command.get_program().display().to_string();
        let own: Vec<_> = command
            .get_envs()
            .map(|(name, value)| (name.to_owned(), value.map(ToOwned::to_owned)))
            .collect();
        // Windows finds only `.exe` files by their bare name, and `npx` is `npx.cmd`.
        if cfg!(windows)
            && let Some(script) = resolved(&command).filter(|it| !is_exe(it.get_program()))
        {
            command = script;
        }
        command.env_clear().envs(
            INHERITED
                .iter()
                .filter_map(|name| Some((name, std::env::var_os(name)?))),
        );
        for (name, value) in own {
            let capitals = name.to_string_lossy().to_uppercase();
            if let Some(value) = value
                .as_ref()
                .filter(|_| KEY_NAMES.iter().any(|part| capitals.contains(part)))
            {
                secrets.add(&value.to_string_lossy());
            }
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        // A launcher such as `npx` has the real server as its own child, which must stop too.
        let mut command = CommandWrap::from(command);
        #[cfg(unix)]
        command.wrap(process_wrap::std::ProcessGroup::leader());
        #[cfg(windows)]
        command.wrap(process_wrap::std::JobObject);
        Self { name, command }
    }

    /// The child is stopped when its output is dropped.
    pub fn start(&mut self) -> Result<(Output, Input), Error> {
        let mut start = || {
            let mut running = Running(self.command.spawn()?);
            let pipes = Option::zip(running.0.stdin().take(), running.0.stdout().take());
            let (stdin, stdout) = pipes.ok_or(io::ErrorKind::BrokenPipe)?;
            let input = Input(Arc::new(Some(ChildStdin::from_std(stdin)?).into()));
            let output = Output {
                child: Some((running, ChildStdout::from_std(stdout)?)),
                input: input.clone(),
            };
            Ok((output, input))
        };
        start().map_err(|cause| Error::Start {
            program: self.name.clone(),
            cause,
        })
    }
}

fn is_exe(program: &OsStr) -> bool {
    let extension = std::path::Path::new(program).extension();
    extension.is_some_and(|it| it.eq_ignore_ascii_case("exe"))
}

/// The same command with the whole path of its program, as a shell would find it, and none of its variables.
fn resolved(command: &Command) -> Option<Command> {
    let mut variables = command.get_envs();
    let path = match variables.find(|(name, _)| name.eq_ignore_ascii_case("PATH")) {
        Some((_, own)) => own.map(ToOwned::to_owned),
        None => std::env::var_os("PATH"),
    };
    let folder = std::path::absolute(command.get_current_dir().unwrap_or(".".as_ref())).ok()?;
    let mut found = Command::new(which::which_in(command.get_program(), path, &folder).ok()?);
    found.args(command.get_args()).current_dir(folder);
    Some(found)
}

/// What a child reads. It is shared so that it can be closed, whoever is writing.
#[derive(Clone)]
pub(super) struct Input(Arc<Mutex<Option<ChildStdin>>>);

impl Input {
    fn pipe(&self) -> MutexGuard<'_, Option<ChildStdin>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl AsyncWrite for Input {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(self.pipe().as_mut().ok_or(io::ErrorKind::BrokenPipe)?).poll_write(context, bytes)
    }

    fn poll_flush(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(self.pipe().as_mut().ok_or(io::ErrorKind::BrokenPipe)?).poll_flush(context)
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.pipe().take();
        Poll::Ready(Ok(()))
    }
}

/// What a child writes.
pub(super) struct Output {
    /// The pipe outlives the child, which would die of writing to a closed one.
    child: Option<(Running, ChildStdout)>,
    input: Input,
}

impl AsyncRead for Output {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let (_, pipe) = self.child.as_mut().ok_or(io::ErrorKind::BrokenPipe)?;
        Pin::new(pipe).poll_read(context, buffer)
    }
}

impl Drop for Output {
    /// A runtime that is shutting down waits for its blocking tasks, or drops them unrun, which stops the child too.
    fn drop(&mut self) {
        self.input.pipe().take();
        let child = self.child.take();
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            runtime.spawn_blocking(move || drop(child));
        }
    }
}

/// Dropping it blocks until the child has gone.
struct Running(Box<dyn ChildWrapper>);

impl Running {
    fn exits_in_time(&mut self) -> bool {
        let deadline = Instant::now() + GRACE;
        while self.is_alive() {
            if Instant::now() > deadline {
                return false;
            }
            std::thread::sleep(Duration::from_millis(10));
        }
        true
    }

    fn is_alive(&mut self) -> bool {
        let is_alive = matches!(self.0.try_wait(), Ok(None));
        // A harmless signal, which fails once nothing is left of the group.
        #[cfg(unix)]
        let is_alive = is_alive || self.0.signal(libc::SIGCONT).is_ok();
        is_alive
    }
}

impl Drop for Running {
    /// The protocol's order: the end of its input, a request to terminate, and only then a kill.
    fn drop(&mut self) {
        if self.exits_in_time() {
            return;
        }
        #[cfg(unix)]
        if self.0.signal(libc::SIGTERM).is_ok() && self.exits_in_time() {
            return;
        }
        if let Err(error) = self.0.kill() {
            tracing::warn!(%error, "an MCP server could not be stopped");
        }
    }
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn a_program_is_looked_for_on_the_commands_own_path() {
        let folder = tempfile::tempdir().unwrap();
        let launcher = folder.path().join("launcher");
        std::os::unix::fs::symlink(std::env::current_exe().unwrap(), &launcher).unwrap();
        let mut command = Command::new("launcher");
        assert!(resolved(&command).is_none());
        let found = resolved(command.env("PATH", folder.path()).arg("-y")).unwrap();
        assert_eq!(found.get_program(), launcher);
        assert!(found.get_args().eq(["-y"]));
    }
}
