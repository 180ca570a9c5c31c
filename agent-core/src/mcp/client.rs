//! How a connection to a server is set up.

use std::collections::HashMap;
use std::fmt;
use std::process::Command;
use std::time::Duration;

use reqwest::Url;
use reqwest::header::{HeaderName, HeaderValue};
use rmcp::transport::async_rw::AsyncRwTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::transport::{StreamableHttpClientTransport, TokioChildProcess};
use tokio::io::{AsyncRead, AsyncWrite};

use super::session::{self, Rules};
use super::{Error, RemoteTool};
use crate::secret::Secrets;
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
                let config = http_config(&url, &headers, &mut rules.secrets).map_err(wrong)?;
                session::open(StreamableHttpClientTransport::from_config(config), rules).await
            }
            _ if !headers.is_empty() => Err(wrong(
                "only HTTP has headers; give a child its key with `Command::env`",
            )),
            Target::Child(command) => session::open(start(*command)?, rules).await,
            Target::Pipe(reader, writer) => {
                session::open(AsyncRwTransport::new_client(reader, writer), rules).await
            }
        }
    }
}

fn start(mut command: Command) -> Result<TokioChildProcess, Error> {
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

fn http_config(
    url: &str,
    headers: &[(String, String)],
    secrets: &mut Secrets,
) -> Result<StreamableHttpClientTransportConfig, &'static str> {
    let url = Url::parse(url.trim())
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https"))
        .ok_or("its URL must be an http or https address, such as http://localhost:3001/mcp")?;
    // Hosted servers often take their key as a part of the address.
    secrets.add(url.as_str());
    url.query_pairs().for_each(|(_, value)| secrets.add(&value));
    let mut custom = HashMap::new();
    for (name, value) in headers {
        let name = HeaderName::try_from(name.trim())
            .map_err(|_| "a header's name may hold only letters, digits and dashes")?;
        secrets.add(value.trim());
        let mut value = HeaderValue::try_from(value.trim())
            .map_err(|_| "a header's value holds a line break or another control character")?;
        value.set_sensitive(true);
        custom.insert(name, value);
    }
    Ok(StreamableHttpClientTransportConfig::with_uri(url.as_str()).custom_headers(custom))
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Client").field(&self.rules.server).finish()
    }
}
