//! Hears a server's notifications in the order that they were sent.
//!
//! rmcp hands each to a task of its own, so the result of a call could overtake the progress or the
//! change of list that came before it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rmcp::RoleClient;
use rmcp::model::{
    ClientJsonRpcMessage, ClientRequest, ErrorData, GetMeta, NumberOrString,
    ProgressNotificationParam, ProgressToken, ServerJsonRpcMessage, ServerNotification,
};
use rmcp::transport::Transport;
use rmcp::transport::async_rw::AsyncRwTransport;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::watch;

use crate::Invocation;
use crate::http::Secrets;

/// What the server has announced.
#[derive(Default)]
pub(super) struct Notifications {
    /// How often its list of tools has changed.
    pub changes: watch::Sender<u64>,
    listeners: Mutex<HashMap<ProgressToken, Invocation>>,
}

impl Notifications {
    /// Sends progress under a fresh token to `call`, until the guard is dropped.
    pub fn listen(&self, call: Invocation) -> Listening<'_> {
        let token = ProgressToken(NumberOrString::String(
            uuid::Uuid::new_v4().to_string().into(),
        ));
        self.listeners().insert(token.clone(), call);
        Listening {
            notifications: self,
            token,
        }
    }

    fn listeners(&self) -> MutexGuard<'_, HashMap<ProgressToken, Invocation>> {
        self.listeners
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }

    fn progress(&self, progress: &ProgressNotificationParam) {
        let Some(call) = self.listeners().get(&progress.progress_token).cloned() else {
            return;
        };
        call.note(match (&progress.message, progress.total) {
            (Some(message), _) => message.clone(),
            (None, Some(total)) => format!("{} of {total}", progress.progress),
            (None, None) => progress.progress.to_string(),
        });
    }
}

pub(super) struct Listening<'a> {
    notifications: &'a Notifications,
    pub token: ProgressToken,
}

impl Drop for Listening<'_> {
    fn drop(&mut self) {
        self.notifications.listeners().remove(&self.token);
    }
}

/// The transport of a server that speaks as over stdio.
pub(super) fn over_lines(
    reader: impl AsyncRead + Send + Unpin + 'static,
    writer: impl AsyncWrite + Send + Unpin + 'static,
) -> impl Transport<RoleClient> + 'static {
    AsyncRwTransport::new_client(super::repair::lines(reader), writer)
}

pub(super) struct Link<T> {
    pub transport: T,
    pub notifications: Arc<Notifications>,
    pub secrets: Secrets,
}

impl<T: Transport<RoleClient>> Transport<RoleClient> for Link<T> {
    type Error = T::Error;

    fn send(
        &mut self,
        mut message: ClientJsonRpcMessage,
    ) -> impl Future<Output = Result<(), T::Error>> + Send + 'static {
        // rmcp gives each request a token of its own, which the caller never learns.
        if let ClientJsonRpcMessage::Request(envelope) = &mut message
            && let ClientRequest::CallToolRequest(call) = &envelope.request
            && let Some(token) = call
                .params
                .meta
                .as_ref()
                .and_then(|meta| meta.get_progress_token())
        {
            envelope.request.get_meta_mut().set_progress_token(token);
        }
        self.transport.send(message)
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        let mut message = self.transport.receive().await?;
        // Before rmcp can log it.
        if let ServerJsonRpcMessage::Error(refusal) = &mut message {
            redact(&mut refusal.error, &self.secrets);
        }
        if let ServerJsonRpcMessage::Notification(envelope) = &message {
            match &envelope.notification {
                ServerNotification::ToolListChangedNotification(_) => {
                    self.notifications.changes.send_modify(|count| *count += 1)
                }
                ServerNotification::ProgressNotification(progress) => {
                    self.notifications.progress(&progress.params)
                }
                _ => {}
            }
        }
        Some(message)
    }

    fn close(&mut self) -> impl Future<Output = Result<(), T::Error>> + Send {
        self.transport.close()
    }
}

/// Takes the keys out of a server's refusal. Its `data` is free in form, and is dropped if it holds one.
pub(super) fn redact(refusal: &mut ErrorData, secrets: &Secrets) {
    secrets.redact(refusal.message.to_mut());
    refusal
        .data
        .take_if(|data| secrets.are_in(&data.to_string()));
}
