//! Reads back the tool calls that a decision made in release 0.1.0, when decisions had tools.
//!
//! Those tools are gone, so each call is answered from the records alone, and none is run.

use super::call::Settled;
use super::turn::{Reply, Taken};
use super::{ExecutedCall, MAX_RESULT_BYTES, history};
use crate::invocation::{Answer, Record};
use crate::model::{Message, ToolCall};
use crate::{Failure, schema};

/// The records of the decision whose scope has this `key`.
pub(crate) struct OldDecision<'a> {
    pub key: &'a str,
    pub recall: &'a dyn Fn(&str) -> Option<Record>,
}

impl OldDecision<'_> {
    /// The key of the decision that the sub-step `key` may be part of.
    pub fn key_of(key: &str) -> Option<&str> {
        let start = key.find("/decide/").or_else(|| key.find("/decide#"))? + 1;
        Some(&key[..start + key[start..].find('/')?])
    }

    /// The answer to a request that can no longer be granted.
    pub fn withdrawal() -> Answer {
        let message = "the call was not run: its request for approval was withdrawn";
        Answer::Result(Err(Failure::new("interrupted", message)))
    }

    fn read<T: serde::de::DeserializeOwned>(&self, name: &str) -> Option<T> {
        serde_json::from_value((self.recall)(&format!("{}/{name}", self.key))?.output).ok()
    }

    /// A turn that was recorded in stored format 1.
    fn turn(&self, number: u32) -> Option<Reply> {
        let taken: Taken = self.read(&number.to_string())?;
        (!taken.setting.exact).then_some(taken.reply)
    }

    /// Whether release 0.1.0 began it.
    pub fn exists(&self) -> bool {
        self.turn(1).is_some()
    }

    /// Each turn that ran tools, with its answers. If the model `declined`, its last words follow.
    pub fn messages(&self, declined: bool) -> Vec<Message> {
        let (mut messages, mut last) = (Vec::new(), None);
        for (number, reply) in (1..).map_while(|number| Some((number, self.turn(number)?))) {
            let Reply::Whole(turn) = reply else { continue };
            if let Some(calls) = self.round(number, &turn.message, MAX_RESULT_BYTES) {
                messages.push(turn.message.clone());
                messages.extend(calls.into_iter().map(|(_, answer)| answer));
            }
            last = Some(turn.message);
        }
        messages.extend(last.filter(|it| declined && it.calls().is_empty()));
        messages
    }

    /// How each call of a turn ended, with its answer. `None` if the turn ran no tools.
    pub fn round(
        &self,
        turn: u32,
        reply: &Message,
        limit: usize,
    ) -> Option<Vec<(ExecutedCall, Message)>> {
        let records = |(at, call): (usize, &ToolCall)| -> (Option<Settled>, Option<Answer>) {
            let asked = format!("{turn}.{at}.ask/{}", call.name);
            (self.read(&format!("{turn}.{at}")), self.read(&asked))
        };
        let records = Vec::from_iter(reply.calls().iter().enumerate().map(records));
        let has_records = records.iter().any(|it| it.0.is_some() || it.1.is_some());
        // With no records, the calls were either rejected or are the last thing that happened.
        let may_have_begun = self.turn(turn + 1).is_none()
            && (reply.calls().iter()).any(|call| !call.name.starts_with("send_event_"));
        if !has_records && !may_have_begun {
            return None;
        }
        // A call that the host was asked about ran alone, so none after it has begun.
        let mut is_held_back = false;
        let each = reply.calls().iter().zip(records).map(|(call, records)| {
            let was_asked = matches!(records, (None, Some(_)));
            let (outcome, edited) = match records {
                (Some(settled), _) => (settled.outcome, settled.edited),
                (_, Some(Answer::Result(outcome))) => (outcome, None),
                (_, Some(Answer::Deny(reason))) => (Err(history::denied(&reason)), None),
                (_, Some(Answer::Edit(edited))) => (Err(history::unknown_outcome()), Some(edited)),
                (_, None) if is_held_back => (Err(history::never_begun()), None),
                _ => (Err(history::unknown_outcome()), None),
            };
            is_held_back |= was_asked;
            let notes = history::Notes {
                edited: edited.as_ref(),
                keeps_no_tail: true,
                rendered: None,
            };
            let answer = history::answer(&call.id, &outcome, notes, limit);
            let own = schema::arguments(&call.arguments);
            let call = ExecutedCall {
                id: call.id.clone(),
                name: call.name.clone(),
                label: call.name.clone(),
                arguments: edited.or(own.ok()).unwrap_or(call.arguments.clone().into()),
                outcome,
            };
            (call, answer)
        });
        Some(each.collect())
    }
}
