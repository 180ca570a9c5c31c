//! The pages' files, which are built into the program.

use axum::Router;
use axum::http::header::{CONTENT_SECURITY_POLICY, CONTENT_TYPE};
use axum::routing::{MethodRouter, get};

const POLICY: &str = "default-src 'self'; img-src data:; frame-ancestors 'none'";

pub fn routes() -> Router {
    let script = |text| file("text/javascript", text);
    Router::new()
        .route("/", html(include_str!("pages/chat.html")))
        .route("/chat.js", script(include_str!("pages/chat.js")))
        .route("/staff.js", script(include_str!("pages/staff.js")))
        .route("/dom.js", script(include_str!("pages/dom.js")))
        .route(
            "/style.css",
            file("text/css", include_str!("pages/style.css")),
        )
}

pub fn html<S: Clone + Send + Sync + 'static>(text: &'static str) -> MethodRouter<S> {
    file("text/html", text)
}

fn file<S: Clone + Send + Sync + 'static>(
    kind: &'static str,
    text: &'static str,
) -> MethodRouter<S> {
    get((
        [(CONTENT_TYPE, kind), (CONTENT_SECURITY_POLICY, POLICY)],
        text,
    ))
}
