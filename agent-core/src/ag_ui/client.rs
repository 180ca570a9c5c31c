//! What one client is sent, given views of the machine and pieces of the reply. It does no I/O.

use serde_json::{Value, json};

use super::Shown;
use super::endpoint::View;
use super::mirror::Mirror;
use super::problem::Problem;
use crate::invocation::Progress;
use crate::machine::WorkId;
use crate::machine::agent::speaker::Speaker;
use crate::model::{Message, Role, ToolCall};

pub(super) struct Client {
    /// The thread's and the run's, as the client gave them.
    ids: Value,
    shown: Shown,
    mirror: Mirror,
    /// The last view's.
    messages: Vec<Message>,
    state: Option<Value>,
    draft: Option<Draft>,
    /// A turn of which some pieces may have been missed. Its text waits until it is committed.
    missed: Option<WorkId>,
    pub has_ended: bool,
}

/// The turn under way.
struct Draft {
    turn: WorkId,
    /// Where it will go among the messages.
    at: usize,
    text: String,
}

impl Client {
    pub fn new(ids: Value, shown: Shown) -> Self {
        let mut started = ids.clone();
        (started["type"], started["protocolVersion"]) = ("RUN_STARTED".into(), "1.0".into());
        let mut mirror = Mirror::new(shown);
        mirror.events.push(started);
        Client {
            ids,
            shown,
            mirror,
            messages: Vec::new(),
            state: None,
            draft: None,
            missed: None,
            has_ended: false,
        }
    }

    /// Notes what the model was already doing when the client began to listen, or last fell behind.
    pub fn join(&mut self, speaker: Speaker) {
        if let Speaker::Speaking(turn) = speaker {
            self.missed = Some(turn);
        }
    }

    pub fn show(&mut self, view: View) {
        let is_drafting =
            (self.draft.as_ref()).map(|it| Speaker::Speaking(it.turn)) == Some(view.speaker);
        self.note_draft();
        self.messages = view.messages;
        if !is_drafting {
            self.draft = match view.speaker {
                Speaker::Speaking(turn) => Some(Draft {
                    turn,
                    at: self.messages.len(),
                    text: String::new(),
                }),
                Speaker::Silent | Speaker::Busy => None,
            };
        }
        self.show_messages();
        if !is_drafting {
            self.mirror.close();
        }
        if view.state != self.state {
            let event = json!({"type": "STATE_SNAPSHOT", "snapshot": view.state});
            self.mirror.events.push(event);
            self.state = view.state;
        }
    }

    /// Whether `work` is the turn of the conversation that is shown.
    pub fn is_drafting(&self, work: WorkId) -> bool {
        self.draft.as_ref().is_some_and(|it| it.turn == work)
    }

    /// Takes a piece of the turn that is [being drafted](Self::is_drafting).
    pub fn add(&mut self, piece: &Progress) {
        let Some(draft) = &mut self.draft else {
            return;
        };
        match piece {
            Progress::Void => self.drop_text(),
            _ if self.missed == Some(draft.turn) => {}
            Progress::Text { text, .. } if !text.is_empty() => {
                let (at, is_first) = (draft.at, draft.text.is_empty());
                draft.text.push_str(text);
                match is_first {
                    true => self.show_messages(),
                    false => self.mirror.text(at, Role::Assistant, text),
                }
            }
            Progress::Reasoning { text, .. } if self.shown.reasoning && !text.is_empty() => {
                self.mirror.reasoning(text);
            }
            _ => {}
        }
    }

    pub fn open_calls(&self) -> Vec<(String, &ToolCall)> {
        self.mirror.open_calls()
    }

    pub fn finish(&mut self, outcome: Value) {
        let mut finished = self.ids.clone();
        (finished["type"], finished["outcome"]) = ("RUN_FINISHED".into(), outcome);
        self.end(finished);
    }

    pub fn fail(&mut self, problem: Problem) {
        self.end(problem.into_event());
    }

    pub fn take_events(&mut self) -> Vec<Value> {
        std::mem::take(&mut self.mirror.events)
    }

    fn end(&mut self, last: Value) {
        self.drop_text();
        self.mirror.close();
        self.mirror.events.push(last);
        self.has_ended = true;
    }

    /// Takes back what was streamed and will not be committed.
    fn drop_text(&mut self) {
        self.note_draft();
        if let Some(draft) = self.draft.as_mut().filter(|it| !it.text.is_empty()) {
            draft.text.clear();
            self.show_messages();
        }
    }

    fn note_draft(&mut self) {
        if let Some(draft) = self.draft.as_ref().filter(|it| !it.text.is_empty()) {
            self.mirror.note_streamed(draft.at, &draft.text);
        }
    }

    fn show_messages(&mut self) {
        let mut messages = self.messages.clone();
        if let Some(draft) = self.draft.as_mut().filter(|it| !it.text.is_empty()) {
            draft.at = draft.at.min(messages.len());
            messages.insert(draft.at, Message::assistant(&*draft.text));
        }
        self.mirror.show(messages);
    }
}
