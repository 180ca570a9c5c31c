//! What a client is told when something goes wrong.

use axum::Json;
use axum::extract::rejection::JsonRejection;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use super::Shown;
use crate::run::{Error, SendError, Stop};

/// An HTTP error before the stream has begun, and a `RUN_ERROR` after.
pub(super) struct Problem {
    status: StatusCode,
    code: &'static str,
    message: String,
}

impl Problem {
    pub fn new(status: StatusCode, code: &'static str, message: impl Into<String>) -> Self {
        let message = message.into();
        Problem {
            status,
            code,
            message,
        }
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(StatusCode::UNPROCESSABLE_ENTITY, "invalid", message)
    }

    pub fn of_body(rejection: &JsonRejection, limit: usize) -> Self {
        match rejection.status() {
            status @ StatusCode::PAYLOAD_TOO_LARGE => {
                let message = format!("the request is over the limit of {limit} bytes");
                Self::new(status, "too_large", message)
            }
            status => Self::new(status, "invalid", rejection.body_text()),
        }
    }

    pub fn of_run(error: &Error, shown: Shown) -> Self {
        let (status, code, message) = match error {
            Error::NotFound(_) => (
                StatusCode::NOT_FOUND,
                "not_found",
                "There is no such conversation.",
            ),
            Error::Cancelled => (StatusCode::CONFLICT, "ended", "The conversation has ended."),
            Error::InvalidId(_) | Error::InvalidKey(_) => (
                StatusCode::UNPROCESSABLE_ENTITY,
                "invalid",
                "The thread's id or the message's id cannot be used.",
            ),
            _ if matches!(
                error,
                Error::Store(_) | Error::NotRunning | Error::Version { .. }
            ) || Stop::from(error.clone()).is_transient() =>
            {
                (
                    StatusCode::SERVICE_UNAVAILABLE,
                    "unavailable",
                    "The assistant is not available just now.",
                )
            }
            _ => (
                StatusCode::INTERNAL_SERVER_ERROR,
                "failed",
                "The assistant could not go on.",
            ),
        };
        if status.is_server_error() {
            // The message can quote a model's reply, and the run's summary has it.
            let cause = crate::Failure::from(error.clone()).code;
            tracing::warn!(cause, "an AG-UI request failed");
        }
        Self::new(status, code, message).or_details(error, shown)
    }

    pub fn of_send<E>(error: &SendError<E>, shown: Shown) -> Self {
        match error {
            SendError::Failed(error) => Self::of_run(error, shown),
            SendError::Refused { refusal, .. } => {
                let message = "The conversation does not take that message now.";
                Self::new(StatusCode::CONFLICT, "refused", message).or_details(refusal, shown)
            }
        }
    }

    fn or_details(mut self, details: &impl ToString, shown: Shown) -> Self {
        if shown.errors {
            self.message = details.to_string();
        }
        self
    }

    pub fn into_event(self) -> Value {
        json!({"type": "RUN_ERROR", "code": self.code, "message": self.message})
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let body = json!({"code": self.code, "message": self.message});
        (self.status, Json(body)).into_response()
    }
}
