//! Offers a running machine's legal events to an MCP client.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
    ListToolsResult, PaginatedRequestParams, ProtocolVersion, ServerCapabilities, ServerConfig,
};
use rmcp::service::{NotificationContext, RequestContext, ServerInitializeError};
use rmcp::transport::async_rw::AsyncRwTransport;
use rmcp::{ErrorData, Peer, RoleServer, ServerHandler, ServiceExt};
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::{Mutex, watch};

use super::Error;
use super::legacy::WithoutDiscovery;
use super::overview::Overview;
use crate::chart::ROOT;
use crate::machine::{Event, Machine};
use crate::run::{RunHandle, Runnable};
use crate::schema::ToolDefinition;

/// How long a result waits for the actors that its event started. Clients commonly give up after a minute.
const SETTLE_LIMIT: Duration = Duration::from_secs(30);

type Describe<M> = dyn Fn(&Machine<M>) -> String + Send + Sync;

/// An MCP server whose tools are exactly the events that a model may send a run now.
///
/// `#[host]` events are neither listed nor accepted. The run must be kept going meanwhile.
///
/// ```no_run
/// use agent_core::{Run, machine, mcp};
///
/// machine!(
///     pub struct Review {
///         pub draft: String,
///     }
///
///     pub enum ReviewEvent {
///         /// The draft is ready.
///         Approve,
///     }
///
///     #[initial]
///     fn Judging() {
///         match event {
///             Approve => Approved,
///         }
///     }
///
///     #[terminal]
///     fn Approved();
/// );
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), mcp::Error> {
/// let run = Run::new(Review { draft: "Hello".into() }.start(), ());
/// let server = mcp::Server::new(run.handle()).describe(|machine| machine.context().draft.clone());
/// tokio::spawn(run.until_finished());
/// server.stdio().await
/// # }
/// ```
#[must_use]
pub struct Server<M: Runnable> {
    run: RunHandle<M>,
    describe: Arc<Describe<M>>,
}

impl<M: Runnable> Server<M> {
    /// A server for the run behind this handle.
    pub fn new(run: RunHandle<M>) -> Self {
        Self {
            run,
            describe: Arc::new(|_| String::new()),
        }
    }

    /// Adds your own words to the instructions and to each result. Without them a client sees none of the machine's data.
    pub fn describe(
        self,
        describe: impl Fn(&Machine<M>) -> String + Send + Sync + 'static,
    ) -> Self {
        Self {
            describe: Arc::new(describe),
            ..self
        }
    }

    /// Serves on standard input and output until the client leaves. Nothing else may write to standard output.
    pub async fn stdio(self) -> Result<(), Error> {
        self.pipe(tokio::io::join(tokio::io::stdin(), tokio::io::stdout()))
            .await
    }

    /// Serves on a socket or a pipe, as over stdio, until the client leaves.
    pub async fn pipe(
        self,
        stream: impl AsyncRead + AsyncWrite + Send + 'static,
    ) -> Result<(), Error> {
        let changes = watch::Sender::new(0);
        let watching = self.run.wait_for(count_changes(changes.clone()));
        let instructions = format!(
            "{}\n\nAt the start:\n{}",
            M::chart().states[ROOT].doc,
            self.status().await?
        );
        let handler = Arc::new(Handler {
            server: self,
            instructions,
            changes,
            subscriber: Mutex::default(),
        });
        let (reader, writer) = tokio::io::split(stream);
        let transport = WithoutDiscovery(AsyncRwTransport::new_server(reader, writer));
        let service = match handler.clone().serve(transport).await {
            Ok(service) => service,
            Err(ServerInitializeError::ConnectionClosed(_)) => return Ok(()),
            Err(error) => return Err(Error::Serve(error.to_string())),
        };
        tokio::select! {
            ended = service.waiting() => ended.map(drop).map_err(|error| Error::Serve(error.to_string())),
            // The watch ends with the run, but the client may still have questions.
            _ = futures::future::join(watching, handler.announce_changes()) => unreachable!("the handler keeps the count alive"),
        }
    }

    async fn status(&self) -> Result<Overview, crate::run::Error> {
        let describe = self.describe.clone();
        self.run
            .read(move |machine| Overview::of(machine, describe(machine)))
            .await
    }

    /// Gives what to tell the client either way.
    async fn send(&self, call: CallToolRequestParams) -> Result<String, String> {
        let arguments = Value::Object(call.arguments.unwrap_or_default()).to_string();
        let event =
            M::Event::from_tool_call(&call.name, &arguments).map_err(|error| error.to_string())?;
        let name = event.type_name();
        self.run
            .send_as_client(event)
            .await
            .map_err(|error| error.to_string())?;
        Ok(
            match tokio::time::timeout(SETTLE_LIMIT, self.run.idle()).await {
                Ok(Err(error)) => format!("{name} was taken, and then the run stopped: {error}"),
                _ => format!("{name} was taken."),
            },
        )
    }
}

/// Counts the steps after which the states or the tools are not what they were. It never holds.
fn count_changes<M: Runnable>(
    changes: watch::Sender<u64>,
) -> impl FnMut(&Machine<M>) -> bool + Send + 'static {
    let mut last = None;
    move |machine| {
        let now = (machine.active(), machine.tools());
        if last.as_ref().is_some_and(|last| *last != now) {
            changes.send_modify(|count| *count += 1);
        }
        last = Some(now);
        false
    }
}

struct Handler<M: Runnable> {
    server: Server<M>,
    instructions: String,
    changes: watch::Sender<u64>,
    subscriber: Mutex<Subscriber>,
}

/// Who hears of changes, and how many it has heard of.
#[derive(Default)]
struct Subscriber {
    peer: Option<Peer<RoleServer>>,
    announced: u64,
}

impl<M: Runnable> Handler<M> {
    async fn announce_changes(&self) {
        let mut changes = self.changes.subscribe();
        loop {
            self.announce().await;
            if changes.changed().await.is_err() {
                return;
            }
        }
    }

    /// When this returns, the client has been sent word of every change so far. One that has gone needs none.
    async fn announce(&self) {
        let mut subscriber = self.subscriber.lock().await;
        let changes = *self.changes.borrow();
        if std::mem::replace(&mut subscriber.announced, changes) == changes {
            return;
        }
        if let Some(peer) = &subscriber.peer {
            let _ = peer.notify_tool_list_changed().await;
        }
    }
}

impl<M: Runnable> ServerHandler for Handler<M> {
    fn get_info(&self) -> ServerConfig {
        let chart = M::chart();
        ServerConfig::new(
            ServerCapabilities::builder()
                .enable_tools()
                .enable_tool_list_changed()
                .build(),
        )
        .with_server_info(Implementation::new(&chart.name, chart.version.to_string()))
        .with_instructions(self.instructions.trim_start())
    }

    async fn on_initialized(&self, context: NotificationContext<RoleServer>) {
        self.subscriber.lock().await.peer = Some(context.peer);
    }

    /// From 2026-07-28 on, a list of tools may not change as an effect of a call, and that is what this one is for.
    fn supported_protocol_versions(&self) -> Cow<'static, [ProtocolVersion]> {
        let known = ProtocolVersion::KNOWN_VERSIONS.iter();
        known.filter(|it| it.has_initialize()).cloned().collect()
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let tools = self
            .server
            .run
            .read(Machine::tools)
            .await
            .map_err(|error| ErrorData::internal_error(error.to_string(), None))?;
        Ok(ListToolsResult::with_all_items(
            tools.iter().map(listed).collect(),
        ))
    }

    /// A refusal is a result and not a protocol error, since only results reach the client's model.
    async fn call_tool(
        &self,
        call: CallToolRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let sent = self.server.send(call).await;
        let status = self.server.status().await;
        self.announce().await;

        let (Ok(message) | Err(message)) = &sent;
        let text = ContentBlock::text(format!(
            "{message}\n{}",
            status
                .as_ref()
                .map_or_else(ToString::to_string, ToString::to_string)
        ));
        let mut result = if sent.is_ok() {
            CallToolResult::success(vec![text])
        } else {
            CallToolResult::error(vec![text])
        };
        result.structured_content =
            Some(json!({"taken": sent.is_ok(), "message": message, "machine": status.ok()}));
        Ok(result.into())
    }
}

fn listed(tool: &ToolDefinition) -> rmcp::model::Tool {
    let schema = tool.parameters().as_object().cloned().unwrap_or_default();
    rmcp::model::Tool::new(
        tool.name().to_owned(),
        tool.description().to_owned(),
        schema,
    )
}

impl<M: Runnable> fmt::Debug for Server<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Server").field(&self.run).finish()
    }
}
