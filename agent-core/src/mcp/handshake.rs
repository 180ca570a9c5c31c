//! Opens a connection, in whichever version of the protocol the server speaks.

use std::sync::Arc;

use rmcp::RoleClient;
use rmcp::model::{ClientConfig, Implementation, ProtocolVersion};
use rmcp::service::{ClientInitializeError, ClientLifecycleMode, ClientServiceExt};
use rmcp::transport::Transport;
use tokio::time::timeout;

use super::Error;
use super::link::{Link, Notifications};
use super::session::{self, Rules};
use crate::tool::ToolSet;

/// What a server is sent first. If that fails, it gets the other on a new connection.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum FirstRequest {
    /// `server/discover`, and on the same connection `initialize` if that is unknown.
    Probe,
    Initialize,
}

/// `connect` gives a new connection each time, or `None` if there cannot be another.
pub(super) async fn open<T: Transport<RoleClient> + 'static>(
    mut connect: impl FnMut() -> Result<Option<T>, Error>,
    first: FirstRequest,
    rules: Rules,
) -> Result<ToolSet, Error> {
    let (server, limit, secrets) = (rules.server.clone(), rules.timeout, rules.secrets.clone());
    let failed = |mut message: String| {
        secrets.redact(&mut message);
        let server = server.clone();
        Error::Connect { server, message }
    };
    let probe = ClientLifecycleMode::Auto {
        preferred_versions: vec![ProtocolVersion::LATEST],
        legacy_version: Some(ProtocolVersion::LATEST_WITH_INITIALIZE),
    };
    let mut lifecycles = [probe, ClientLifecycleMode::Initialize];
    if first == FirstRequest::Initialize {
        lifecycles.reverse();
    }
    let opening = async {
        let mut why = String::new();
        for lifecycle in lifecycles {
            let Some(transport) = connect()? else { break };
            let notifications = Arc::new(Notifications::default());
            let link = Link {
                transport,
                notifications: notifications.clone(),
                secrets: secrets.clone(),
            };
            match identity().serve_with_lifecycle(link, lifecycle).await {
                Ok(service) => {
                    return session::begin(service, notifications, rules)
                        .await
                        .map_err(failed);
                }
                Err(error) if error.is_authorization_required() => {
                    why = "it wants credentials; give them with `Client::header`".into();
                    break;
                }
                Err(error) => why = why_no_handshake(error),
            }
        }
        Err(failed(why))
    };
    let opened = timeout(limit, opening).await;
    opened.unwrap_or_else(|_| Err(failed(format!("it did not answer within {limit:?}"))))
}

fn identity() -> ClientConfig {
    let mut identity = ClientConfig::default();
    identity.client_info = Implementation::new("agent-core", env!("CARGO_PKG_VERSION"));
    identity.protocol_version = ProtocolVersion::LATEST_WITH_INITIALIZE;
    identity
}

fn why_no_handshake(error: ClientInitializeError) -> String {
    match error {
        ClientInitializeError::LegacyFallbackFailed { fallback, .. } => why_no_handshake(*fallback),
        ClientInitializeError::ConnectionClosed(_) => {
            "it closed the connection; a child's stderr may say why".into()
        }
        ClientInitializeError::TransportError { error, .. } => with_causes(&*error.error),
        error => error.to_string(),
    }
}

pub(super) fn with_causes(error: &(dyn std::error::Error + 'static)) -> String {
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
