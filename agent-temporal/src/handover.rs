//! What a history leaves to its result, or to the next history.

use agent_core::machine::SnapshotError;
use agent_core::run::engine::Ledger;

use crate::protocol::{LARGEST_PAYLOAD, LARGEST_VALUE, View, size_of};
use crate::shell::Shell;

/// The run, with as many of its event keys as a payload has room for.
pub(crate) fn save(shell: &Shell) -> Result<(View, Ledger), SnapshotError> {
    let view = shell.engine.view()?;
    let mut ledger = shell.ledger_to_go_on();
    let mut keys = std::mem::take(&mut ledger.keys);
    // Where the rest cannot fit either, the ledger is fetched and takes no room.
    let (machine, rest) = (size_of(&view.machine), size_of(&ledger));
    let used = Some(machine + rest).filter(|&used| used <= LARGEST_VALUE);
    // The last 1,000 bytes are for the names of fields.
    keys.fit_into((LARGEST_PAYLOAD - 1_000).saturating_sub(used.unwrap_or(machine)));
    Ok((view, Ledger { keys, ..ledger }))
}

/// `text` in parts that each fit a payload, however much of them JSON escapes.
pub(crate) fn split(mut text: &str) -> Vec<String> {
    let mut parts = Vec::new();
    while !text.is_empty() {
        let (part, rest) = text.split_at(text.floor_char_boundary(LARGEST_VALUE / 2));
        parts.push(part.to_owned());
        text = rest;
    }
    parts
}
