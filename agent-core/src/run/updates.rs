//! What a journal's entries say to an observer, whichever process wrote them.

use super::clock;
use super::engine::{Transition, sent_event};
use super::journal::{Cursor, Entry, Source};
use super::observer::Update;
use crate::machine::{Definition, Event};

/// The updates for `entries`, which end at `end`, each followed by the cursor that comes after it.
pub(super) fn updates<M: Definition>(entries: &[String], end: Cursor) -> Vec<Update> {
    let (chart, mut updates) = (M::chart(), Vec::new());
    let first = end.position().saturating_sub(entries.len() as u64);
    for (text, after) in entries.iter().zip(first + 1..) {
        let count = updates.len();
        // One that does not parse is reported by whoever loads the run.
        match serde_json::from_str(text) {
            Ok(Entry::Base(base)) if base.ledger.steps == 0 => {
                updates.push(Update::Transition(Transition {
                    step: 0,
                    at: clock::time(base.ledger.at),
                    source: Source::Host,
                    event: None,
                    moves: base.moves(chart),
                    chart,
                }))
            }
            Ok(Entry::Step(step)) => {
                let moves = step.moves(chart);
                let event = M::Event::TYPES
                    .iter()
                    .find(|it| Some(**it) == step.event())
                    .copied();
                updates.push(Update::Transition(Transition {
                    step: step.number,
                    at: step.at,
                    source: step.source,
                    event: event.or_else(|| {
                        sent_event::<M>(&moves).filter(|_| step.source == Source::Model)
                    }),
                    moves,
                    chart,
                }));
            }
            Ok(Entry::Messages(batch)) => {
                let conversation = batch.log;
                let said = batch.into_said();
                updates.extend(said.map(|(number, message)| Update::Message {
                    conversation,
                    number,
                    message,
                }));
            }
            Ok(Entry::Progress(report)) => updates.push(Update::Progress(report)),
            Ok(Entry::Asked { request, .. }) => updates.push(Update::Request(request)),
            Ok(Entry::Stopped { stop, .. }) => updates.push(Update::Stopped(stop.into())),
            _ => {}
        }
        if updates.len() > count || after == end.position() {
            updates.push(Update::Committed(end.at(after)));
        }
    }
    updates
}
