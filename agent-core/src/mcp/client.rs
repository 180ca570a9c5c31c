//! How a connection to a server is set up.

use std::fmt;
use std::process::Command;
use std::time::Duration;

use rmcp::transport::TokioChildProcess;
use rmcp::transport::async_rw::AsyncRwTransport;
use tokio::io::{AsyncRead, AsyncWrite};

use super::session::{self, Rules};
use super::{Error, RemoteTool, web};
use crate::http::Secrets;
use crate::tool::{Tool, ToolSet};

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

/// Makes an MCP server's tools into tools of a loop.
///
/// Each is offered as `NAME_TOOL`, under the name that you give the server, so that servers do not clash.
///
/// ```no_run
/// use std::process::Command;
///
/// use agent_core::mcp::Client;
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), agent_core::mcp::Error> {
/// let files = Client::stdio("files", Command::new("mcp-server-filesystem").arg("."))
///     .filter(|remote| remote.name != "move_file")
///     .configure(|remote, tool| if remote.read_only { tool.parallel() } else { tool.needs_approval() })
///     .connect()
///     .await?;
/// # Ok(())
/// # }
/// ```
#[must_use]
pub struct Client {
    target: Target,
    headers: Vec<(String, String)>,
    rules: Rules,
}

enum Target {
    Child(Box<Command>),
    Http(String),
    Pipe(
        Box<dyn AsyncRead + Send + Unpin>,
        Box<dyn AsyncWrite + Send + Unpin>,
    ),
}

impl Client {
    /// A server to start as a child process. Takes `command`, and leaves an empty one.
    ///
    /// The child gets the variables set on `command`, and of ours only `PATH`, `HOME` and the like.
    pub fn stdio(name: impl Into<String>, command: &mut Command) -> Self {
        Self::new(
            name.into(),
            Target::Child(Box::new(std::mem::replace(command, Command::new("")))),
        )
    }

    /// A server that speaks streamable HTTP at `url`.
    pub fn http(name: impl Into<String>, url: impl Into<String>) -> Self {
        Self::new(name.into(), Target::Http(url.into()))
    }

    /// A server at the other end of a socket or a pipe, which speaks as over stdio.
    pub fn pipe(
        name: impl Into<String>,
        stream: impl AsyncRead + AsyncWrite + Send + 'static,
    ) -> Self {
        let (reader, writer) = tokio::io::split(stream);
        Self::new(
            name.into(),
            Target::Pipe(Box::new(reader), Box::new(writer)),
        )
    }

    fn new(name: String, target: Target) -> Self {
        let rules = Rules {
            server: name.trim().into(),
            filter: Box::new(|_| true),
            configure: Box::new(|_, tool| tool),
            timeout: Duration::from_secs(60),
            secrets: Secrets::default(),
        };
        Self {
            target,
            headers: Vec::new(),
            rules,
        }
    }

    /// A header for every HTTP request, such as `Authorization`. Its value stays out of errors.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// Keeps only the tools that this and every earlier filter keep, now and when the list changes.
    pub fn filter(mut self, keep: impl Fn(&RemoteTool) -> bool + Send + Sync + 'static) -> Self {
        let earlier = self.rules.filter;
        self.rules.filter = Box::new(move |remote| earlier(remote) && keep(remote));
        self
    }

    /// Sets each tool's approval, timeout, label and so on, now and when the list changes.
    pub fn configure(
        mut self,
        change: impl Fn(&RemoteTool, Tool) -> Tool + Send + Sync + 'static,
    ) -> Self {
        let earlier = self.rules.configure;
        self.rules.configure = Box::new(move |remote, tool| change(remote, earlier(remote, tool)));
        self
    }

    /// The longest wait to connect, for a list, and for a call. 60 seconds by default.
    pub fn timeout(mut self, limit: Duration) -> Self {
        self.rules.timeout = limit;
        self
    }

    /// Connects, and gives the tools as a set that follows the server's list.
    ///
    /// The connection closes, and a child stops, when the set and its tools are all dropped.
    pub async fn connect(self) -> Result<ToolSet, Error> {
        let Self {
            target,
            headers,
            mut rules,
        } = self;
        let server = rules.server.clone();
        let wrong = |message: &str| Error::Setting {
            server: server.clone(),
            message: message.into(),
        };
        match target {
            Target::Http(url) => {
                let transport = web::transport(&url, &headers, &mut rules.secrets)
                    .map_err(|message| wrong(&message))?;
                session::open(transport, rules).await
            }
            _ if !headers.is_empty() => Err(wrong(
                "only HTTP has headers; give a child its key with `Command::env`",
            )),
            Target::Child(command) => {
                session::open(start(*command, &mut rules.secrets)?, rules).await
            }
            Target::Pipe(reader, writer) => {
                session::open(AsyncRwTransport::new_client(reader, writer), rules).await
            }
        }
    }
}

fn start(mut command: Command, secrets: &mut Secrets) -> Result<TokioChildProcess, Error> {
    let own: Vec<_> = command
        .get_envs()
        .map(|(name, value)| (name.to_owned(), value.map(ToOwned::to_owned)))
        .collect();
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
    let program = command.get_program().display().to_string();
    let mut command = tokio::process::Command::from(command);
    // rmcp stops the child from a task, which never runs if the runtime is shutting down.
    command.kill_on_drop(true);
    TokioChildProcess::new(command).map_err(|cause| Error::Start { program, cause })
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Client").field(&self.rules.server).finish()
    }
}
