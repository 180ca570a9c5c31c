//! The customers' side: the AG-UI endpoint, and who may use it.

use agent_core::ag_ui::{Access, AgUi};
use agent_core::run::Service;
use axum::Router;
use axum::http::{HeaderMap, StatusCode};
use headers::authorization::Bearer;
use headers::{Authorization, HeaderMapExt};
use serde_json::json;
use sha2::{Digest, Sha256};

use super::machine::{Chat, ChatEvent};
use super::offline::ORDERS;

pub fn routes(chats: Service<Chat>) -> Router {
    AgUi::new(chats, |chat| &chat.messages, |text| ChatEvent::Say { text })
        .show_state(|chat| json!({"orders": chat.context().orders, "closed": chat.is_finished()}))
        .router(authorize)
}

/// Customers confirm their own cancellations. Any other request is for staff.
async fn authorize(headers: HeaderMap, _thread: String) -> Result<Access<Chat>, StatusCode> {
    let customer = guest(&headers).ok_or(StatusCode::UNAUTHORIZED)?;
    let chat = Chat {
        orders: ORDERS.into(),
        ..Chat::default()
    };
    Ok(Access::new(customer)
        .or_start(chat.start())
        .may_answer(|request| request.name == "cancel"))
}

/// Put your own sign-in here. This shop has only guests, each with a secret that their browser
/// made up. Their name is its hash, since staff and logs see the name.
fn guest(headers: &HeaderMap) -> Option<String> {
    let bearer = headers.typed_get::<Authorization<Bearer>>()?;
    let secret = Some(bearer.token()).filter(|it| it.len() >= 16)?;
    let hash = u128::from_be_bytes(*Sha256::digest(secret).first_chunk()?);
    Some(format!("guest-{hash:032x}"))
}
