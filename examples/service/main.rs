//! A chat service: one durable run for each conversation. Stop it at any time, and it carries on.
//!
//! ```text
//! WEBHOOK_TOKEN=secret cargo run --example service -- chats.db [PORT]
//! curl -N localhost:3000/chats/ada -d 'Where is my lamp?'
//! curl localhost:3000/chats/ada/news/delivery-1 -H 'Authorization: Bearer secret' -d 'It ships today.'
//! curl localhost:3000/chats/ada
//! cargo run --example service -- chats.db ada --inspect ada.html
//! ```
//!
//! In place of a SQLite file it takes a `postgres://` URL, with `--features postgres`. Any number of
//! processes can serve the same one.
//!
//! Set `OPENAI_API_KEY` or `OPENAI_BASE_URL` to use a real model.

pub mod machine;

use std::future::ready;
use std::sync::Arc;
use std::time::Duration;

use agent_core::invocation::Progress;
use agent_core::model::{Scripted, SharedModel, Turn};
use agent_core::run::store::Store;
use agent_core::run::{Error, SendError, Service, Update};
use agent_core::sqlite::SqliteStore;
use agent_core::{OpenAi, Run, inspect};
use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode, header::AUTHORIZATION};
use axum::response::{IntoResponse, Sse, sse};
use axum::routing::{get, post};
use axum::{Json, Router};
use futures::StreamExt;
use machine::{Chat, ChatEvent};
use serde_json::{Value, json};
use subtle::ConstantTimeEq;

const USAGE: &str =
    "usage: WEBHOOK_TOKEN=TOKEN service FILE|URL [PORT], or service FILE|URL CHAT --inspect PAGE";

pub fn chats(store: impl Store, model: SharedModel) -> Service<Chat> {
    Service::new(store, move |_id, machine| {
        Run::new(machine, ()).model(model.clone())
    })
}

pub fn routes(chats: Service<Chat>, token: &str) -> Router {
    let webhook = post(notify).with_state((chats.clone(), format!("Bearer {token}")));
    Router::new()
        .route("/chats/{id}", get(show).post(say).with_state(chats))
        .route("/chats/{id}/news/{key}", webhook)
}

type Reply<T> = Result<T, (StatusCode, String)>;

fn status(error: impl Into<SendError<ChatEvent>>) -> (StatusCode, String) {
    let error = error.into();
    let status = match &error {
        SendError::Refused { .. } => StatusCode::CONFLICT,
        SendError::Failed(Error::NotFound(_)) => StatusCode::NOT_FOUND,
        SendError::Failed(Error::InvalidId(_)) => StatusCode::BAD_REQUEST,
        SendError::Failed(_) => StatusCode::SERVICE_UNAVAILABLE,
    };
    (status, error.to_string())
}

/// Streams the reply. It is finished and stored even if the customer hangs up.
async fn say(
    State(chats): State<Service<Chat>>,
    Path(id): Path<String>,
    text: String,
) -> Reply<impl IntoResponse> {
    let chat = chats
        .start(&id, Chat::default().start())
        .await
        .map_err(status)?;
    let updates = chat.observe();
    chat.send(ChatEvent::Say { text }).await.map_err(status)?;
    let events = updates
        .skip_while(|update| {
            ready(!matches!(update, Update::Transition(step) if step.event == Some("Say")))
        })
        .take_while(|update| ready(!matches!(update, Update::Idle | Update::Stopped(_))))
        .filter_map(|update| ready(to_event(update)));
    Ok(Sse::new(events))
}

fn to_event(update: Update) -> Option<Result<sse::Event, axum::Error>> {
    let Update::Progress(report) = update else {
        return None;
    };
    let (name, data) = match report.progress {
        Progress::Text { text, .. } => ("text", text),
        Progress::Turn { failure, .. } => ("error", failure?.code),
        _ => return None,
    };
    Some(sse::Event::default().event(name).json_data(data))
}

async fn show(State(chats): State<Service<Chat>>, Path(id): Path<String>) -> Reply<Json<Value>> {
    let chat = chats.get(&id).await.map_err(status)?;
    let shown = chat.read(|chat| {
        let messages = Vec::from_iter(chat.context().messages.messages());
        json!({"state": chat.to_string(), "messages": messages})
    });
    shown.await.map(Json).map_err(status)
}

/// A sender may deliver twice. The key makes that count once.
async fn notify(
    State((chats, expected)): State<(Service<Chat>, String)>,
    Path((id, key)): Path<(String, String)>,
    headers: HeaderMap,
    news: String,
) -> Reply<&'static str> {
    let given = headers.get(AUTHORIZATION).map(|value| value.as_bytes());
    if given.unwrap_or_default().ct_ne(expected.as_bytes()).into() {
        return Err((
            StatusCode::UNAUTHORIZED,
            "the webhook needs its token".into(),
        ));
    }
    let chat = chats.get(&id).await.map_err(status)?;
    let is_new = chat
        .send_once(&key, ChatEvent::Notify { news })
        .await
        .map_err(status)?;
    Ok(if is_new { "taken" } else { "already taken" })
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
    let token = std::env::var("WEBHOOK_TOKEN").unwrap_or_default();
    let port: u16 = arguments
        .opt_free_from_str()
        .or(Err(USAGE))?
        .unwrap_or(3000);
    if token.trim().is_empty() || place.starts_with('-') || !arguments.finish().is_empty() {
        return Err(USAGE.into());
    }
    let model = OpenAi::from_env_or(Scripted::from_fn(|_| {
        Ok(Turn::text("Thank you. I will look into it."))
    }))?;
    let chats = chats(open(&place).await?, model);
    let listener = tokio::net::TcpListener::bind(("127.0.0.1", port)).await?;
    println!("Listening on http://{}", listener.local_addr()?);
    tokio::select! {
        Err(error) = chats.serve() => Err(error.into()),
        served = axum::serve(listener, routes(chats.clone(), token.trim())) => Ok(served?),
        asked = asked_to_stop() => {
            // Replies that are under way get this long to finish.
            chats.shutdown(Duration::from_secs(20)).await;
            Ok(asked?)
        }
    }
}
