//! System messages for servers that take only one.

use super::{Message, Role};

/// What the user is made to say where a server needs the user to speak, and only the host has.
pub(crate) const GO_ON: &str = "Go on, as the system message says.";

/// The conversation with one system message, at its start, for a server that takes no others.
///
/// That message holds the latest [`Message::instructions`], or the system messages that lead the conversation if it
/// has none, and then every other system message in order.
///
/// ```
/// use agent_core::model::{Message, fold_system_messages};
///
/// let chat = [Message::system("Find the customer."), Message::user("I am Ada."), Message::instructions("Serve Ada.")];
/// assert_eq!(fold_system_messages(&chat), [Message::system("Serve Ada."), Message::user("I am Ada.")]);
/// ```
pub fn fold_system_messages(messages: &[Message]) -> Vec<Message> {
    let (leading, rest) = messages.split_at(leading_count(messages));
    let (later, others): (Vec<_>, Vec<_>) = rest.iter().partition(|it| it.role() == Role::System);
    let standing = match later.iter().rfind(|message| message.is_instructions()) {
        Some(latest) => std::slice::from_ref(*latest),
        None => standing(leading),
    };
    let notes = later.iter().copied().filter(|it| !it.is_instructions());
    let system = join(standing.iter().chain(notes));
    // The model was to answer a system message, which is no longer last.
    let is_left_hanging = messages.last().is_some_and(|it| it.role() == Role::System)
        && others.last().is_none_or(|it| it.role() == Role::Assistant);
    system
        .into_iter()
        .chain(others.into_iter().cloned())
        .chain(is_left_hanging.then(|| Message::user(GO_ON)))
        .collect()
}

/// How many system messages the conversation starts with.
pub(crate) fn leading_count(messages: &[Message]) -> usize {
    let leading = messages.iter().take_while(|it| it.role() == Role::System);
    leading.count()
}

/// Makes one message of the system messages that the conversation starts with.
pub(crate) fn merge_leading(messages: &mut Vec<Message>) {
    let count = leading_count(messages);
    if count > 1 {
        let merged = join(standing(&messages[..count]).iter());
        messages.splice(..count, merged);
    }
}

/// Those of the leading system messages that have not been replaced.
fn standing(leading: &[Message]) -> &[Message] {
    let latest = leading.iter().rposition(Message::is_instructions);
    &leading[latest.unwrap_or(0)..]
}

fn join<'a>(messages: impl Iterator<Item = &'a Message>) -> Option<Message> {
    let texts: Vec<_> = messages.map(Message::text).collect();
    (!texts.is_empty()).then(|| Message::system(texts.join("\n\n")))
}
