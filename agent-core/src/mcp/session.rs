//! A live connection to a server: its calls, and the upkeep of its list.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use rmcp::RoleClient;
use rmcp::model::{
    CallToolRequestParams, ClientConfig, ErrorCode, Implementation, JsonObject, ProtocolVersion,
    RequestMetaObject, SubscriptionFilter,
};
use rmcp::service::{
    ClientCacheConfig, ClientInitializeError, ClientLifecycleMode, ClientServiceExt,
    RunningService, ServiceError, Subscription,
};
use rmcp::transport::Transport;
use serde_json::Value;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::link::{Link, News};
use super::{Error, RemoteTool, remote};
use crate::http::Secrets;
use crate::schema::ToolDefinition;
use crate::tool::{Tool, ToolSet};
use crate::{Failure, Invocation};

/// How long a call that changed the list waits for the new one, so that the next turn has it.
const CATCH_UP: Duration = Duration::from_secs(2);

/// The least time between two listings, so that a server which announces without end cannot keep us busy.
const LISTING_GAP: Duration = Duration::from_millis(20);

/// The wait before a listing or a subscription that failed is tried again.
const RETRY_GAP: Duration = Duration::from_secs(5);

type Filter = dyn Fn(&RemoteTool) -> bool + Send + Sync;
type Configure = dyn Fn(&RemoteTool, Tool) -> Tool + Send + Sync;

/// What the host asked for.
pub(super) struct Rules {
    pub server: String,
    pub filter: Box<Filter>,
    pub configure: Box<Configure>,
    pub timeout: Duration,
    pub secrets: Secrets,
}

/// Each tool holds it, so the connection lasts as long as one can be called.
struct Session {
    service: RunningService<RoleClient, ClientConfig>,
    rules: Rules,
    news: Arc<News>,
    /// How many of the announced changes the tool set has caught up with.
    listed: watch::Sender<u64>,
}

pub(super) async fn open(
    transport: impl Transport<RoleClient> + 'static,
    rules: Rules,
) -> Result<ToolSet, Error> {
    let (server, limit, secrets) = (rules.server.clone(), rules.timeout, rules.secrets.clone());
    let opened = timeout(limit, shake_hands(transport, rules)).await;
    opened
        .unwrap_or_else(|_| Err(format!("it did not answer within {limit:?}")))
        .map_err(|mut message| {
            secrets.redact(&mut message);
            Error::Connect { server, message }
        })
}

async fn shake_hands(
    transport: impl Transport<RoleClient> + 'static,
    rules: Rules,
) -> Result<ToolSet, String> {
    let news = Arc::new(News::default());
    let mut identity = ClientConfig::default();
    identity.client_info = Implementation::new("agent-core", env!("CARGO_PKG_VERSION"));
    let lifecycle = ClientLifecycleMode::Auto {
        preferred_versions: vec![ProtocolVersion::LATEST],
        legacy_version: Some(ProtocolVersion::LATEST_WITH_INITIALIZE),
    };
    let link = Link {
        transport,
        news: news.clone(),
        secrets: rules.secrets.clone(),
    };
    let service = identity
        .serve_with_lifecycle(link, lifecycle)
        .await
        .map_err(why_no_handshake)?;
    // We list only when the server says that the list has changed.
    service
        .set_response_cache_config(ClientCacheConfig::disabled())
        .await;
    let session = Arc::new(Session {
        service,
        rules,
        news,
        listed: watch::Sender::default(),
    });

    // Before the first list, so that no change falls between the two.
    let subscription = session.subscribe().await;
    let tools = ToolSet::default();
    session
        .refresh(&tools)
        .await
        .map_err(|failure| failure.message)?;

    let stop = tokio_util::sync::CancellationToken::new();
    let fed = tools.fed_by(stop.clone().drop_guard());
    tokio::spawn(stop.run_until_cancelled_owned(async move {
        tokio::join!(
            session.follow_changes(&tools),
            session.stay_subscribed(subscription)
        );
    }));
    Ok(fed)
}

fn why_no_handshake(error: ClientInitializeError) -> String {
    match error {
        error if error.is_authorization_required() => {
            "it wants credentials; give them with `Client::header`".into()
        }
        ClientInitializeError::LegacyFallbackFailed { fallback, .. } => why_no_handshake(*fallback),
        ClientInitializeError::ConnectionClosed(_) => {
            "it closed the connection; a child's stderr may say why".into()
        }
        ClientInitializeError::TransportError { error, .. } => with_causes(&*error.error),
        error => error.to_string(),
    }
}

fn with_causes(error: &(dyn std::error::Error + 'static)) -> String {
    let causes =
        std::iter::successors(error.source(), |error| error.source()).map(ToString::to_string);
    causes.fold(error.to_string(), |text, cause| {
        if text.contains(&cause) {
            text
        } else {
            format!("{text}: {cause}")
        }
    })
}

impl Session {
    /// From protocol 2026-07-28 on, a server announces changes only to those who ask.
    fn needs_subscription(&self) -> bool {
        self.service.peer_info().is_some_and(|server| {
            let announces = server
                .capabilities
                .tools
                .as_ref()
                .is_some_and(|tools| tools.list_changed == Some(true));
            announces
                && !server.protocol_version.has_initialize()
                && !self.service.is_transport_closed()
        })
    }

    async fn subscribe(&self) -> Option<Subscription> {
        if !self.needs_subscription() {
            return None;
        }
        self.service
            .listen(SubscriptionFilter::builder().tools_list_changed().build())
            .await
            .ok()
    }

    async fn stay_subscribed(&self, mut subscription: Option<Subscription>) {
        while self.needs_subscription() {
            // The link has counted each notification already.
            while let Some(open) = &mut subscription
                && let Ok(Some(_)) = open.next().await
            {}
            sleep(RETRY_GAP).await;
            subscription = self.subscribe().await;
            if subscription.is_some() {
                // A change may have gone unheard meanwhile.
                self.news.changes.send_modify(|count| *count += 1);
            }
        }
    }

    async fn follow_changes(self: &Arc<Self>, tools: &ToolSet) {
        let mut changes = self.news.changes.subscribe();
        while changes
            .wait_for(|count| *count > *self.listed.borrow())
            .await
            .is_ok()
            && !self.service.is_transport_closed()
        {
            let refreshed = timeout(self.rules.timeout, self.refresh(tools)).await;
            if matches!(refreshed, Ok(Ok(()))) {
                sleep(LISTING_GAP).await;
            } else {
                tracing::warn!(
                    server = self.rules.server,
                    "the MCP server's new tools could not be listed, so the old ones stay"
                );
                sleep(RETRY_GAP).await;
            }
        }
    }

    async fn refresh(self: &Arc<Self>, tools: &ToolSet) -> Result<(), Failure> {
        let changes = *self.news.changes.borrow();
        let listed = self
            .service
            .list_all_tools()
            .await
            .map_err(|error| self.failure(error))?;
        let mut names = HashSet::new();
        tools.replace(listed.iter().filter_map(|tool| self.tool(tool, &mut names)));
        self.listed.send_replace(changes);
        Ok(())
    }

    /// One tool that cannot be offered does not cost the rest.
    fn tool(
        self: &Arc<Self>,
        listed: &rmcp::model::Tool,
        names: &mut HashSet<String>,
    ) -> Option<Tool> {
        let remote = Some(RemoteTool::of(listed)).filter(&self.rules.filter)?;
        let name = remote.offered_name(&self.rules.server);
        let schema = Value::Object((*listed.input_schema).clone());
        let Some(definition) = ToolDefinition::from_schema(&name, &remote.description, schema)
            .ok()
            .filter(|_| names.insert(name))
        else {
            tracing::warn!(server = self.rules.server, tool = ?remote.name, "an MCP tool is left out: it is listed twice, or does not take an object");
            return None;
        };
        let (session, name) = (self.clone(), remote.name.clone());
        let tool = Tool::from_definition(definition, move |arguments, call| {
            session.clone().call(name.clone(), arguments, call)
        });
        Some((self.rules.configure)(
            &remote,
            tool.timeout(self.rules.timeout),
        ))
    }

    /// Dropping the future tells the server to cancel.
    async fn call(
        self: Arc<Self>,
        name: String,
        arguments: JsonObject,
        call: Invocation,
    ) -> Result<Value, Failure> {
        let listening = self.news.listen(call);
        let mut request = CallToolRequestParams::new(name).with_arguments(arguments);
        request.meta = Some(RequestMetaObject::with_progress_token(
            listening.token.clone(),
        ));
        let before = *self.news.changes.borrow();
        let result = self
            .service
            .call_tool(request)
            .await
            .map_err(|error| self.failure(error))?;
        let after = *self.news.changes.borrow();
        if after > before {
            let _ = timeout(
                CATCH_UP,
                self.listed.subscribe().wait_for(|listed| *listed >= after),
            )
            .await;
        }
        remote::outcome(result).map_err(|failure| self.redacted(failure))
    }

    fn failure(&self, error: ServiceError) -> Failure {
        let server = &self.rules.server;
        self.redacted(match error {
            ServiceError::McpError(error) if error.code == ErrorCode::INVALID_PARAMS => {
                Failure::new("invalid_arguments", error.message)
            }
            ServiceError::McpError(error) => Failure::new("server_error", error.message),
            ServiceError::TransportClosed => Failure::new(
                "disconnected",
                format!("the MCP server `{server}` has stopped or closed the connection"),
            ),
            ServiceError::TransportSend(error) => Failure::new(
                "disconnected",
                format!(
                    "the MCP server `{server}` cannot be reached: {}",
                    with_causes(&*error.error)
                ),
            ),
            error => Failure::new("server_error", error),
        })
    }

    fn redacted(&self, mut failure: Failure) -> Failure {
        self.rules.secrets.redact(&mut failure.message);
        failure
    }
}
