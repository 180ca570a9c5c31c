//! The staff's side, all behind a token: requests that wait, runs that have stopped, and the inspector.

use std::sync::Arc;

use agent_core::inspect;
use agent_core::invocation::Answer;
use agent_core::run::store::{Filter, Status, Store, Summary};
use agent_core::run::{History, Service};
use axum::extract::{Path, Query, Request, State};
use axum::http::{StatusCode, header::WWW_AUTHENTICATE};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Extension, Json, Router};
use headers::authorization::Basic;
use headers::{Authorization, HeaderMapExt};
use serde::Deserialize;
use subtle::ConstantTimeEq;

use super::machine::Chat;
use super::{Reply, pages, status};

pub fn routes(chats: Service<Chat>, store: Arc<dyn Store>, token: &str) -> Router {
    Router::new()
        .route("/staff", pages::html(include_str!("pages/staff.html")))
        .route("/staff/runs", get(list))
        .route("/staff/runs/{id}", get(show).with_state(store))
        .route("/staff/runs/{id}/actions", post(act))
        .route_layer(from_fn_with_state(token.to_owned(), sign_in))
        .with_state(chats)
}

#[derive(Clone)]
struct Name(String);

/// The browser asks for a name, which is kept with each answer, and for the token as the password.
async fn sign_in(State(token): State<String>, mut request: Request, next: Next) -> Response {
    let given = request.headers().typed_get::<Authorization<Basic>>();
    let is_right = |it: &Authorization<Basic>| {
        let password = it.password().trim().as_bytes();
        !it.username().trim().is_empty() && password.ct_eq(token.as_bytes()).into()
    };
    let Some(given) = given.filter(is_right) else {
        let challenge = [(WWW_AUTHENTICATE, r#"Basic realm="Staff", charset="UTF-8""#)];
        let help = "Give your name, and the staff token as the password.";
        return (StatusCode::UNAUTHORIZED, challenge, help).into_response();
    };
    let name = Name(given.username().trim().to_owned());
    request.extensions_mut().insert(name);
    next.run(request).await
}

#[derive(Deserialize)]
struct Listing {
    view: View,
    after: Option<String>,
    limit: u8,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
enum View {
    Waiting,
    Stopped,
    All,
}

async fn list(
    State(chats): State<Service<Chat>>,
    Query(listing): Query<Listing>,
) -> Reply<Json<Vec<Summary>>> {
    let filter = Filter {
        has_requests: listing.view == View::Waiting,
        status: (listing.view == View::Stopped).then_some(Status::Stopped),
        after: listing.after,
        limit: Some(listing.limit.into()),
        ..Filter::default()
    };
    chats.list(filter).await.map(Json).map_err(status)
}

async fn show(State(store): State<Arc<dyn Store>>, Path(id): Path<String>) -> Reply<Html<String>> {
    let history = History::<Chat>::read(&store, &id).await.map_err(status)?;
    Ok(Html(inspect::page(&history)))
}

#[derive(Deserialize)]
#[serde(tag = "action", rename_all = "snake_case")]
enum Action {
    Approve { key: String },
    Deny { key: String, reason: String },
    Retry,
}

/// It takes only JSON, which another site's form cannot send.
async fn act(
    State(chats): State<Service<Chat>>,
    Extension(Name(who)): Extension<Name>,
    Path(id): Path<String>,
    Json(action): Json<Action>,
) -> Reply<()> {
    let chat = chats.get(&id).await.map_err(status)?;
    let done = match action {
        Action::Approve { key } => chat.answer_as(&who, &key, Answer::Approve).await,
        Action::Deny { key, reason } => chat.answer_as(&who, &key, Answer::Deny(reason)).await,
        Action::Retry => chat.retry().await,
    };
    done.map_err(status)
}
