//! A [`Service`] as an [AG-UI](https://docs.ag-ui.com) 1.0 endpoint, for a chat page.
//!
//! Start with [`AgUi`]. Each request gets the stored conversation and then the rest of the reply,
//! from any replica. Of all that a client sends, only its last message and its answers are used.

mod access;
mod client;
mod endpoint;
mod input;
mod interrupts;
mod mirror;
mod problem;
mod reply;

use std::fmt;
use std::sync::Arc;

pub use access::Access;
use axum::Router;
use axum::extract::rejection::JsonRejection;
use axum::extract::{DefaultBodyLimit, FromRequestParts, Json};
use axum::response::IntoResponse;
use axum::routing::post;
use input::Input;
use problem::Problem;
use serde_json::Value;

use crate::machine::Persist;
use crate::run::{Runnable, Service};
use crate::{Conversation, Machine};

/// The largest request, in bytes, unless the host sets [another limit](AgUi::body_limit).
pub const DEFAULT_BODY_LIMIT: usize = 2 * 1024 * 1024;

/// Builds the AG-UI endpoint of a [`Service`].
///
/// Clients see the text and the tool calls of one conversation, and whether each call failed. They
/// see nothing else of a run unless a `show_` method adds it.
///
/// ```
/// use agent_core::ag_ui::{Access, AgUi};
/// use agent_core::model::Message;
/// use agent_core::run::Service;
/// use agent_core::{Conversation, machine};
/// use axum::{Extension, Router, http::StatusCode};
///
/// machine!(
///     #[derive(Default)]
///     struct Help {
///         chat: Conversation,
///     }
///
///     enum HelpEvent {
///         #[host]
///         Say { text: String },
///     }
///
///     #[initial]
///     #[allow(dead_end)]
///     fn Open() {
///         model!(ctx.chat, "Be brief.");
///         match event {
///             Say { text } => ctx.chat.push(Message::user(text)),
///         }
///     }
/// );
///
/// /// Your sign-in middleware adds this to the request.
/// #[derive(Clone)]
/// struct User(String);
///
/// fn routes(chats: Service<Help>) -> Router {
///     let endpoint = AgUi::new(chats, |help| &help.chat, |text| HelpEvent::Say { text });
///     let authorize = async |Extension(User(name)), _thread| {
///         Ok::<_, StatusCode>(Access::new(name).or_start(Help::default().start()))
///     };
///     Router::new().nest("/chat", endpoint.router(authorize))
/// }
/// ```
pub struct AgUi<M: Runnable> {
    service: Service<M>,
    conversation: fn(&M) -> &Conversation,
    say: Box<dyn Fn(String) -> M::Event + Send + Sync>,
    state: Option<Box<ShowState<M>>>,
    shown: Shown,
    body_limit: usize,
}

type ShowState<M> = dyn Fn(&Machine<M>) -> Value + Send + Sync;

/// What the host lets clients see, besides text and calls.
#[derive(Clone, Copy)]
struct Shown {
    results: fn(&str) -> bool,
    reasoning: bool,
    errors: bool,
}

impl<M: Runnable + Persist> AgUi<M> {
    /// An endpoint that shows one `conversation` of each run, and sends a user's message to the run
    /// as the event that `say` makes of it.
    pub fn new(
        service: Service<M>,
        conversation: fn(&M) -> &Conversation,
        say: impl Fn(String) -> M::Event + Send + Sync + 'static,
    ) -> Self {
        AgUi {
            service,
            conversation,
            say: Box::new(say),
            state: None,
            shown: Shown {
                results: |_| false,
                reasoning: false,
                errors: false,
            },
            body_limit: DEFAULT_BODY_LIMIT,
        }
    }

    /// Sends what `state` makes of the machine as the client's state, whenever that changes.
    #[must_use]
    pub fn show_state(
        mut self,
        state: impl Fn(&Machine<M>) -> Value + Send + Sync + 'static,
    ) -> Self {
        self.state = Some(Box::new(state));
        self
    }

    /// Sends the results of the tools whose names pass, as the model reads them. Any other is `{}`.
    #[must_use]
    pub fn show_results(mut self, of_tool: fn(&str) -> bool) -> Self {
        self.shown.results = of_tool;
        self
    }

    /// Streams the model's reasoning, which often quotes its instructions and tools' results.
    #[must_use]
    pub fn show_reasoning(mut self) -> Self {
        self.shown.reasoning = true;
        self
    }

    /// Sends the messages of errors, refusals and failed calls, and not only their codes.
    #[must_use]
    pub fn show_errors(mut self) -> Self {
        self.shown.errors = true;
        self
    }

    /// Refuses requests of over this many bytes, in place of [`DEFAULT_BODY_LIMIT`]. Most clients
    /// send their whole copy of the conversation each time.
    #[must_use]
    pub fn body_limit(mut self, bytes: usize) -> Self {
        self.body_limit = bytes;
        self
    }

    /// A router that takes `POST /`.
    ///
    /// `authorize` is given any axum extractor, such as the signed-in user or the headers, and the
    /// id of the thread that the client names. It gives that person's [`Access`], or the response
    /// that refuses them.
    pub fn router<S, Who, Denied, Checked>(
        self,
        authorize: impl Fn(Who, String) -> Checked + Send + Sync + 'static,
    ) -> Router<S>
    where
        S: Clone + Send + Sync + 'static,
        Who: FromRequestParts<S> + Send + 'static,
        Denied: IntoResponse,
        Checked: Future<Output = Result<Access<M>, Denied>> + Send + 'static,
    {
        let limit = self.body_limit;
        let (endpoint, authorize) = (Arc::new(self), Arc::new(authorize));
        let handler = move |who: Who, body: Result<Json<Input>, JsonRejection>| async move {
            let input = match body {
                Ok(Json(input)) => input,
                Err(rejection) => return Problem::of_body(&rejection, limit).into_response(),
            };
            let access = match authorize(who, input.thread_id.trim().to_owned()).await {
                Ok(access) => access,
                Err(denied) => return denied.into_response(),
            };
            endpoint.respond(access, input).await.into_response()
        };
        Router::new().route("/", post(handler).layer(DefaultBodyLimit::max(limit)))
    }
}

impl<M: Runnable> fmt::Debug for AgUi<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "AgUi<{}>", M::chart().name)
    }
}
