//! A shop's help desk: a chat page for customers, a page for staff, and a durable run for each chat.
//! Stop it at any time, and it carries on.
//!
//! ```text
//! STAFF_TOKEN=secret cargo run --example service -- chats.db [PORT]
//! ```
//!
//! Chat at <http://localhost:3000>, and ask for a refund of order 1042. Approve it at
//! <http://localhost:3000/staff>, with any name and the token as the password.
//!
//! With `WEBHOOK_TOKEN` set, other systems can post news to a chat, by the id on the staff page:
//!
//! ```text
//! curl localhost:3000/news/delivery-1/CHAT -H 'Authorization: Bearer TOKEN' -d 'It ships today.'
//! cargo run --example service -- chats.db CHAT --inspect chat.html
//! ```
//!
//! In place of a SQLite file it takes a `postgres://` URL, with `--features postgres`. Any number of
//! processes can serve the same one.
//!
//! Set `OPENAI_API_KEY` or `OPENAI_BASE_URL` to use a real model.

mod customer;
pub mod machine;
mod offline;
mod pages;
mod staff;
mod webhook;

use std::sync::Arc;
use std::time::Duration;

use agent_core::model::SharedModel;
use agent_core::run::store::Store;
use agent_core::run::{Error, SendError, Service};
use agent_core::sqlite::SqliteStore;
use agent_core::{OpenAi, Run, inspect};
use axum::Router;
use axum::http::StatusCode;
use machine::{Chat, ChatEvent};

const USAGE: &str =
    "usage: STAFF_TOKEN=TOKEN service FILE|URL [PORT], or service FILE|URL CHAT --inspect PAGE";

pub fn chats(store: impl Store, model: SharedModel) -> Service<Chat> {
    Service::new(store, move |_id, machine| {
        Run::new(machine, offline::Shop).model(model.clone())
    })
}

pub fn routes(
    chats: &Service<Chat>,
    store: Arc<dyn Store>,
    staff_token: &str,
    webhook_token: Option<&str>,
) -> Router {
    let webhook = webhook_token.map(|token| webhook::routes(chats.clone(), token));
    pages::routes()
        .nest("/chat", customer::routes(chats.clone()))
        .merge(staff::routes(chats.clone(), store, staff_token))
        .merge(webhook.unwrap_or_default())
}

type Reply<T> = Result<T, (StatusCode, String)>;

/// For staff and the shop's own systems, who may read an error's details.
fn status(error: impl Into<SendError<ChatEvent>>) -> (StatusCode, String) {
    let error = error.into();
    let status = match &error {
        SendError::Refused { .. }
        | SendError::Failed(Error::UnknownRequest(_) | Error::Cancelled) => StatusCode::CONFLICT,
        SendError::Failed(Error::NotFound(_)) => StatusCode::NOT_FOUND,
        SendError::Failed(Error::InvalidId(_) | Error::InvalidKey(_)) => StatusCode::BAD_REQUEST,
        SendError::Failed(_) => StatusCode::SERVICE_UNAVAILABLE,
    };
    (status, error.to_string())
}

fn token(variable: &str) -> Option<String> {
    let token = std::env::var(variable).ok()?;
    Some(token.trim().to_owned()).filter(|it| !it.is_empty())
}

fn is_url(place: &str) -> bool {
    place.contains("://")
}

async fn open(place: &str) -> Result<Arc<dyn Store>, Box<dyn std::error::Error>> {
    if !is_url(place) {
        return Ok(Arc::new(SqliteStore::open(place).await?));
    }
    cfg_select! {
        feature = "postgres" => Ok(Arc::new(agent_core::postgres::PostgresStore::connect(place).await?)),
        _ => Err("to use a PostgreSQL URL, run this with `--features postgres`".into()),
    }
}

/// Ctrl-C, or the signal that a deploy sends.
async fn asked_to_stop() -> std::io::Result<()> {
    cfg_select! {
        unix => {
            use tokio::signal::unix::{SignalKind, signal};
            let mut terminate = signal(SignalKind::terminate())?;
            tokio::select! {
                _ = terminate.recv() => Ok(()),
                pressed = tokio::signal::ctrl_c() => pressed,
            }
        }
        _ => tokio::signal::ctrl_c().await,
    }
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    tracing_subscriber::fmt().init();
    let mut arguments = pico_args::Arguments::from_env();
    let page: Option<String> = arguments.opt_value_from_str("--inspect")?;
    let place: String = arguments.opt_free_from_str()?.ok_or(USAGE)?;
    if let Some(page) = page {
        let id: String = arguments.opt_free_from_str()?.ok_or(USAGE)?;
        if !is_url(&place) {
            std::fs::metadata(&place).map_err(|error| format!("{place}: {error}"))?;
        }
        return Ok(inspect::save::<Chat>(&open(&place).await?, &id, page).await?);
    }
    let (staff_token, webhook_token) = (token("STAFF_TOKEN").ok_or(USAGE)?, token("WEBHOOK_TOKEN"));
    let port: u16 = arguments
        .opt_free_from_str()
        .or(Err(USAGE))?
        .unwrap_or(3000);
    if place.starts_with('-') || !arguments.finish().is_empty() {
        return Err(USAGE.into());
    }
    let store = open(&place).await?;
    let chats = chats(store.clone(), OpenAi::from_env_or(offline::model())?);
    let routes = routes(&chats, store, &staff_token, webhook_token.as_deref());
    let listener = tokio::net::TcpListener::bind(("127.0.0.1", port)).await?;
    println!("Listening on http://{}", listener.local_addr()?);
    tokio::select! {
        Err(error) = chats.serve() => Err(error.into()),
        served = axum::serve(listener, routes) => Ok(served?),
        asked = asked_to_stop() => {
            // Replies that are under way get this long to finish.
            chats.shutdown(Duration::from_secs(20)).await;
            Ok(asked?)
        }
    }
}
