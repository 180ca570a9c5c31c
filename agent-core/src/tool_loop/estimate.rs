//! The tokens of a turn that was cut before its server said how many it took.

use crate::model::{ErrorKind, Message, ModelError, Request, Usage};

/// The usual rule of thumb for English text and JSON.
const BYTES_PER_TOKEN: usize = 4;
/// Servers scale an image down, so its bytes say little about its tokens.
const TOKENS_PER_IMAGE: usize = 1000;
/// For the role and the markers around a message.
const TOKENS_PER_MESSAGE: usize = 4;

/// The whole of `request`, and the `received` bytes of its reply.
pub(crate) fn usage(request: &Request<'_>, received: usize) -> Usage {
    let definitions = request.tools.iter().chain(request.output);
    let definitions: usize = definitions.map(|it| it.json().get().len()).sum();
    let messages: usize = request.messages.iter().map(tokens).sum();
    Usage {
        input: (messages + definitions.div_ceil(BYTES_PER_TOKEN)) as u64,
        output: received.div_ceil(BYTES_PER_TOKEN) as u64,
        ..Usage::default()
    }
}

pub(crate) fn tokens(message: &Message) -> usize {
    let calls = message.calls().iter();
    let calls: usize = calls.map(|it| it.name.len() + it.arguments.len()).sum();
    TOKENS_PER_MESSAGE
        + (message.text().len() + calls).div_ceil(BYTES_PER_TOKEN)
        + message.images().len() * TOKENS_PER_IMAGE
}

/// Whether the model may have been at work before this error. A request that was refused, or that never
/// arrived, costs nothing.
pub(super) fn may_be_billed(error: &ModelError) -> bool {
    match error.kind {
        ErrorKind::Truncated | ErrorKind::Timeout => true,
        ErrorKind::Server | ErrorKind::ContentFilter | ErrorKind::Protocol => {
            error.status == Some(200)
        }
        _ => error.is_bad_reply(),
    }
}
