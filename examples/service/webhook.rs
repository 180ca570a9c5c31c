//! News from the shop's own systems, which the model passes on.

use agent_core::run::Service;
use axum::Router;
use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode};
use axum::routing::post;
use headers::authorization::Bearer;
use headers::{Authorization, HeaderMapExt};
use subtle::ConstantTimeEq;

use super::machine::{Chat, ChatEvent};
use super::{Reply, status};

pub fn routes(chats: Service<Chat>, token: &str) -> Router {
    let notify = post(notify).with_state((chats, token.to_owned()));
    Router::new().route("/news/{key}/{*chat}", notify)
}

/// A sender may deliver twice. The key makes that count once.
async fn notify(
    State((chats, token)): State<(Service<Chat>, String)>,
    Path((key, id)): Path<(String, String)>,
    headers: HeaderMap,
    news: String,
) -> Reply<&'static str> {
    let given = headers.typed_get::<Authorization<Bearer>>();
    if !given.is_some_and(|it| it.token().as_bytes().ct_eq(token.as_bytes()).into()) {
        let help = "the webhook needs its token".into();
        return Err((StatusCode::UNAUTHORIZED, help));
    }
    let chat = chats.get(&id).await.map_err(status)?;
    let sent = chat.send_once(&key, ChatEvent::Notify { news }).await;
    let is_new = sent.map_err(status)?;
    Ok(if is_new { "taken" } else { "already taken" })
}
