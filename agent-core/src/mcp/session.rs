//! A live connection to a server: its calls, and the upkeep of its list.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use rmcp::RoleClient;
use rmcp::model::{
    CallToolRequestParams, ClientConfig, ErrorCode, JsonObject, RequestMetaObject,
    SubscriptionFilter,
};
use rmcp::service::{ClientCacheConfig, RunningService, ServiceError, Subscription};
use serde_json::Value;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::handshake::with_causes;
use super::link::Notifications;
use super::{RemoteTool, remote};
use crate::http::Secrets;
use crate::schema::ToolDefinition;
use crate::tool::{Feed, Tool, ToolSet};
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
    notifications: Arc<Notifications>,
    /// How many of the announced changes the tool set has caught up with.
    listed: watch::Sender<u64>,
    /// When the list was read and how long it lasts, if the server gave it a `ttlMs`.
    lifetime: watch::Sender<Option<(Instant, Duration)>>,
    in_use: Notify,
}

/// Ties the upkeep of a list to the tool set.
struct Refresher {
    session: Arc<Session>,
    _stop: DropGuard,
}

impl Feed for Refresher {
    fn touch(&self) {
        self.session.in_use.notify_one();
    }

    fn renew(&self) -> Option<BoxFuture<'_, ()>> {
        let session = &self.session;
        let (read, lifetime) = (*session.lifetime.borrow())?;
        if read.elapsed() < lifetime || session.service.is_transport_closed() {
            return None;
        }
        session
            .notifications
            .changes
            .send_modify(|count| *count += 1);
        Some(Box::pin(session.catch_up()))
    }
}

impl std::fmt::Debug for Refresher {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Mcp")
            .field(&self.session.rules.server)
            .finish()
    }
}

/// Lists the tools of a server that has been greeted, and keeps the list current from then on.
pub(super) async fn begin(
    service: RunningService<RoleClient, ClientConfig>,
    notifications: Arc<Notifications>,
    rules: Rules,
) -> Result<ToolSet, String> {
    // The tool set is the cache.
    service
        .set_response_cache_config(ClientCacheConfig::disabled())
        .await;
    let session = Arc::new(Session {
        service,
        rules,
        notifications,
        listed: watch::Sender::default(),
        lifetime: watch::Sender::default(),
        in_use: Notify::new(),
    });

    // Before the first list, so that no change falls between the two.
    let subscription = session.subscribe().await;
    let tools = ToolSet::default();
    session
        .refresh(&tools)
        .await
        .map_err(|failure| failure.message)?;

    let stop = CancellationToken::new();
    let fed = tools.fed_by(Refresher {
        session: session.clone(),
        _stop: stop.clone().drop_guard(),
    });
    tokio::spawn(stop.run_until_cancelled_owned(async move {
        tokio::join!(
            session.follow_changes(&tools),
            session.follow_expiry(),
            session.stay_subscribed(subscription)
        );
    }));
    Ok(fed)
}

impl Session {
    fn announces_changes(&self) -> bool {
        self.service.peer_info().is_some_and(|server| {
            let tools = server.capabilities.tools.as_ref();
            tools.is_some_and(|tools| tools.list_changed == Some(true))
        })
    }

    /// From protocol 2026-07-28 on, a server announces changes only to those who ask.
    fn needs_subscription(&self) -> bool {
        let server = self.service.peer_info();
        self.announces_changes()
            && server.is_some_and(|server| !server.protocol_version.has_initialize())
            && !self.service.is_transport_closed()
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
                self.notifications.changes.send_modify(|count| *count += 1);
            }
        }
    }

    /// Reads the list again when it expires, and from then on only if it has been used since. An idle set asks nothing.
    async fn follow_expiry(&self) {
        loop {
            let current = *self.lifetime.borrow();
            if let Some((read, lifetime)) = current {
                let lifetime = if lifetime.is_zero() {
                    RETRY_GAP
                } else {
                    lifetime
                };
                sleep(lifetime.saturating_sub(read.elapsed())).await;
                if *self.lifetime.borrow() != current {
                    continue;
                }
                self.notifications.changes.send_modify(|count| *count += 1);
            }
            self.in_use.notified().await;
        }
    }

    /// Waits a little for a list that has every change announced so far.
    async fn catch_up(&self) {
        let (changes, mut listed) = (
            *self.notifications.changes.borrow(),
            self.listed.subscribe(),
        );
        let _ = timeout(CATCH_UP, listed.wait_for(|listed| *listed >= changes)).await;
    }

    async fn follow_changes(self: &Arc<Self>, tools: &ToolSet) {
        let mut changes = self.notifications.changes.subscribe();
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
        let changes = *self.notifications.changes.borrow();
        let listed = self
            .service
            .list_all_tools_with_cache_hint()
            .await
            .map_err(|error| self.failure(error))?;
        let mut names = HashSet::new();
        tools.replace(
            listed
                .items
                .iter()
                .filter_map(|tool| self.tool(tool, &mut names)),
        );
        // Zero is what servers send by default. One that announces its changes need not be asked each time.
        let lifetime = listed
            .ttl_ms
            .filter(|ms| *ms > 0 || !self.announces_changes());
        (self.lifetime)
            .send_replace(lifetime.map(|ms| (Instant::now(), Duration::from_millis(ms))));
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
        let listening = self.notifications.listen(call);
        let mut request = CallToolRequestParams::new(name).with_arguments(arguments);
        request.meta = Some(RequestMetaObject::with_progress_token(
            listening.token.clone(),
        ));
        let before = *self.notifications.changes.borrow();
        let result = self
            .service
            .call_tool(request)
            .await
            .map_err(|error| self.failure(error))?;
        if *self.notifications.changes.borrow() > before {
            self.catch_up().await;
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
