//! Calls the host's `before_turn` hook, and records what it does to the history.
//!
//! A hook may have state, such as a queue that it drains, so a replay cannot make its changes again. They are the
//! sub-step `<turn>.before`, which is committed before the request is sent, and a finished turn is replayed without
//! the hook. Only calls that are still to run need it again, for their tools. What it adds then is the sub-step
//! `<turn>.added`, and follows their results.

use std::convert::Infallible;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::change::Change;
use super::engine::{Goal, Session};
use super::turn::Setting;
use super::{NextTurn, history};
use crate::invocation::Invocation;
use crate::model::Message;

/// A call of the hook that a replay has left out.
pub(super) struct Skipped {
    /// What it would have been given.
    history: Vec<Message>,
    /// What it added when the turn was taken.
    added: Vec<Message>,
}

impl<G: Goal, M> Session<'_, G, M> {
    /// Makes the history and the tools ready for the next turn, or for the calls that a pause left open.
    pub(super) async fn prepare(&mut self) -> Result<Option<Skipped>, String> {
        let is_paused = self.transcript.paused.is_some();
        // A loop that resumes among its calls needs the tools of the turn that made them.
        let number = self.transcript.turns + u32::from(!is_paused);
        if !self.scope.records() {
            self.settings.renew_tools().await;
            return self.call_hook(number).map(|()| None);
        }
        if is_paused {
            return self.skip_hook(None, None);
        }
        let (mut changes, next) = read_all(&self.scope, &format!("{number}.before")).await;
        let recorded: Option<Change> = changes.pop();
        if let Some(setting) = peek::<Setting>(&self.scope, &number.to_string())
            && setting.exact
        {
            return self.skip_hook(recorded, setting.tools);
        }
        self.settings.renew_tools().await;
        if self.settings.before_turn.is_none() && recorded.is_none() {
            return self.call_hook(number).map(|()| None);
        }
        let old = self.transcript.messages.clone();
        let ready = self.call_hook(number);
        let messages = &mut self.transcript.messages;
        let mut change = Change::between(&old, messages);
        let is_new = match recorded {
            None => old != *messages,
            // The turn was begun before, and did not finish.
            Some(earlier) => {
                change = earlier.clone().merge(change, old.len());
                *messages = change.apply(&old);
                history::repair(messages);
                change != earlier
            }
        };
        if is_new {
            write(next, change).await;
        }
        ready.map(|()| None)
    }

    fn call_hook(&mut self, number: u32) -> Result<(), String> {
        let messages = &mut self.transcript.messages;
        let endings = self.goal.endings();
        self.toolbox.refresh(self.settings, endings, |hook, tools| {
            hook(&mut NextTurn {
                number,
                messages,
                tools,
            });
            history::repair(messages);
        })
    }

    fn skip_hook(
        &mut self,
        change: Option<Change>,
        tools: Option<Vec<String>>,
    ) -> Result<Option<Skipped>, String> {
        (self.toolbox).replay(self.settings, self.goal.endings(), tools)?;
        let messages = &mut self.transcript.messages;
        let skipped = self.settings.before_turn.as_ref().map(|_| Skipped {
            history: messages.clone(),
            added: change.iter().flat_map(Change::additions).cloned().collect(),
        });
        if let Some(change) = change {
            *messages = change.apply(messages);
            history::repair(messages);
        }
        Ok(skipped)
    }

    /// The messages that follow the results of the last turn. With `skipped`, the hook is called after all.
    pub(super) async fn late_additions(
        &mut self,
        skipped: Option<Skipped>,
    ) -> Result<Vec<Message>, String> {
        if !self.scope.records() {
            return Ok(Vec::new());
        }
        let number = self.transcript.turns;
        let (batches, next) = read_all::<Vec<_>>(&self.scope, &format!("{number}.added")).await;
        let mut late = batches.concat();
        let Some(Skipped { history, added }) = skipped else {
            return Ok(late);
        };
        let current = std::mem::replace(&mut self.transcript.messages, history.clone());
        let ready = self.call_hook(number);
        let changed = std::mem::replace(&mut self.transcript.messages, current);
        let change = Change::between(&history, &changed);
        let is_new = |message: &&Message| !added.contains(message) && !late.contains(message);
        let new: Vec<_> = change.additions().filter(is_new).cloned().collect();
        if !new.is_empty() {
            late.extend_from_slice(&new);
            write(next, new).await;
        }
        ready.map(|()| late)
    }
}

/// Looks at the record of the first sub-step `name` of `scope`, without replaying it.
pub(super) fn peek<T: DeserializeOwned>(scope: &Invocation, name: &str) -> Option<T> {
    let backend = scope.backend().filter(|_| scope.records())?;
    let record = backend.recall(&format!("{}/{name}", scope.key()))?;
    serde_json::from_value(record.output).ok()
}

/// Replays each sub-step `name` of `scope` that is recorded, and gives the scope of the next.
async fn read_all<T>(scope: &Invocation, name: &str) -> (Vec<T>, Invocation)
where
    T: Serialize + DeserializeOwned,
{
    let mut outputs = Vec::new();
    loop {
        let step = scope.child(name);
        match step.clone().once(&(), |_| async { Err(()) }).await {
            Ok(output) => outputs.push(output),
            Err(()) => return (outputs, step),
        }
    }
}

async fn write<T: Serialize + DeserializeOwned>(step: Invocation, output: T) {
    let Ok(_) = (step.once(&(), |_| async { Ok::<_, Infallible>(output) })).await;
}
