//! How a connection to a server is set up.

use std::fmt;
use std::process::Command;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite};

use super::child::Program;
use super::handshake::{self, FirstRequest};
use super::session::Rules;
use super::{Error, RemoteTool, link, web};
use crate::http::Secrets;
use crate::tool::{Tool, ToolSet};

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
                let web = web::Web::new(&url, &headers, &mut rules.secrets)
                    .map_err(|message| wrong(&message))?;
                handshake::open(|| Ok(Some(web.transport())), FirstRequest::Probe, rules).await
            }
            _ if !headers.is_empty() => Err(wrong(
                "only HTTP has headers; give a child its key with `Command::env`",
            )),
            Target::Child(command) => {
                let mut program = Program::new(*command, &mut rules.secrets);
                let start = || {
                    let (output, input) = program.start()?;
                    Ok(Some(link::over_lines(output, input)))
                };
                // Older Python servers hang and then die on a request that they do not know.
                handshake::open(start, FirstRequest::Initialize, rules).await
            }
            Target::Pipe(reader, writer) => {
                let mut transport = Some(link::over_lines(reader, writer));
                handshake::open(|| Ok(transport.take()), FirstRequest::Probe, rules).await
            }
        }
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Client").field(&self.rules.server).finish()
    }
}
