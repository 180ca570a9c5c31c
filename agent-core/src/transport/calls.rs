//! Puts tool calls together from their fragments.

use serde_json::{Map, Value};

use super::failure::{Failure, protocol};
use crate::model::{Delta, MAX_CALLS, Message, ToolCall};

/// A call, or a piece of one. Empty text means that the field was missing.
#[derive(Default)]
pub(crate) struct Fragment<'a> {
    /// A label, not a position: servers leave it out, start it at 1, or give every call 0.
    pub index: Option<&'a str>,
    pub id: &'a str,
    pub name: &'a str,
    pub arguments: &'a str,
    pub extra_content: Option<Value>,
}

#[derive(Default)]
pub(crate) struct Calls(Vec<Draft>);

struct Draft {
    index: Option<String>,
    call: ToolCall,
    nesting: Nesting,
    /// Its name came again after its arguments were whole, which may have begun another call.
    named_again: bool,
    /// Where the latest fragment starts in the arguments, while each one has repeated all of the one before.
    repeat_starts: Option<usize>,
    /// How much of the arguments the caller has been shown.
    shown: usize,
    has_news: bool,
}

impl Calls {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Adds a call that is known to be a new one.
    pub fn begin(&mut self, fragment: Fragment<'_>) -> Result<(), Failure> {
        if self.0.len() == MAX_CALLS {
            return Err(protocol(format!(
                "it makes more than {MAX_CALLS} tool calls in one turn"
            )));
        }
        let call = ToolCall {
            id: String::new(),
            name: String::new(),
            arguments: String::new(),
            echo: Map::new(),
        };
        let mut draft = Draft {
            index: fragment.index.map(str::to_owned),
            call,
            nesting: Nesting::default(),
            named_again: false,
            repeat_starts: Some(0),
            shown: 0,
            has_news: true,
        };
        draft.extend(fragment);
        self.0.push(draft);
        Ok(())
    }

    /// Adds to the arguments of the call at `position`, in an API that says plainly which call a piece is of.
    pub fn append(&mut self, position: usize, piece: &str) {
        if let Some(draft) = self.0.get_mut(position) {
            draft.call.arguments.push_str(piece);
            draft.has_news |= !piece.is_empty();
        }
    }

    /// Gives the call at `position` its whole arguments.
    pub fn complete(&mut self, position: usize, arguments: &str) {
        if let Some(draft) = self.0.get_mut(position) {
            if !arguments.starts_with(&draft.call.arguments) {
                draft.clear_arguments();
            }
            let known = draft.call.arguments.len();
            self.append(position, &arguments[known..]);
        }
    }

    /// A piece that the caller has not been shown.
    pub(super) fn next_piece(&mut self) -> Option<Delta<'_>> {
        let mut drafts = self.0.iter_mut().enumerate();
        let (index, draft) = drafts.find(|(_, draft)| draft.has_news)?;
        let offset = std::mem::replace(&mut draft.shown, draft.call.arguments.len());
        draft.has_news = false;
        Some(Delta::Call {
            index,
            id: &draft.call.id,
            name: &draft.call.name,
            offset,
            arguments: &draft.call.arguments[offset..],
        })
    }

    /// Adds a fragment to the latest call that it matches, unless it names another.
    pub fn add(&mut self, fragment: Fragment<'_>) -> Result<(), Failure> {
        let Some(draft) = self
            .latest_match(&fragment)
            .map(|position| &mut self.0[position])
        else {
            let is_blank = [fragment.id, fragment.name, fragment.arguments]
                .iter()
                .all(|field| field.is_empty());
            return if is_blank {
                Ok(())
            } else {
                self.begin(fragment)
            };
        };
        let differs =
            |ours: &str, theirs: &str| !ours.is_empty() && !theirs.is_empty() && ours != theirs;
        let named = !fragment.name.is_empty() && !draft.call.name.is_empty();
        let opens = fragment.arguments.trim_start().starts_with('{');
        // Some servers make up a new id for every fragment.
        let carries_on = !fragment.arguments.is_empty() && !opens && draft.nesting.depth > 0;
        if differs(&draft.call.name, fragment.name)
            || (named && differs(&draft.call.id, fragment.id) && !carries_on)
        {
            return self.begin(fragment);
        }
        draft.named_again |= named && draft.nesting.is_closed();
        if opens && draft.nesting.is_closed() {
            // A placeholder that the real arguments follow, or the whole sent again as a summary.
            if draft.call.arguments.trim() == "{}" || draft.call.arguments == fragment.arguments {
                draft.clear_arguments();
            } else if draft.named_again {
                let name = draft.call.name.clone();
                return self.begin(Fragment {
                    name: &name,
                    ..fragment
                });
            } else if fragment.arguments == "{}" {
                return Ok(());
            }
        }
        draft.extend(fragment);
        Ok(())
    }

    fn latest_match(&self, fragment: &Fragment<'_>) -> Option<usize> {
        let by_index =
            |draft: &Draft| fragment.index.is_none() || draft.index.as_deref() == fragment.index;
        let by_id = |draft: &Draft| !fragment.id.is_empty() && draft.call.id == fragment.id;
        // Some servers count fragments where they should count calls.
        let unfinished = |draft: &Draft| {
            fragment.name.is_empty()
                && (by_id(draft) || fragment.id.is_empty())
                && !draft.nesting.is_closed()
        };
        let drafts = || self.0.iter();
        let by_both = drafts().rposition(|draft| by_index(draft) && by_id(draft));
        let Some(at) = by_both.or_else(|| drafts().rposition(by_index)) else {
            return drafts().rposition(unfinished);
        };
        // SGLang numbers a call by its tool and its fragments by their call, so they can point at one that is whole.
        let (whole, piece) = (self.0[at].call.arguments.trim(), fragment.arguments.trim());
        let is_misnumbered = by_both.is_none()
            && self.0[at].nesting.is_closed()
            && whole != "{}"
            && !["", "{}", whole].contains(&piece);
        let later = || drafts().rposition(unfinished).filter(|later| *later > at);
        is_misnumbered.then(later).flatten().or(Some(at))
    }

    /// The calls, each with an id that no other in the conversation has.
    pub fn finish(self, history: &[Message]) -> Vec<ToolCall> {
        let mut calls: Vec<ToolCall> = Vec::with_capacity(self.0.len());
        for Draft { mut call, .. } in self.0 {
            if call.arguments.trim().is_empty() {
                call.arguments = "{}".into();
            }
            let is_blank = call.name.is_empty() && call.arguments == "{}";
            // LocalAI sends one call under several indexes, and it must not run twice.
            let is_copy = !call.id.is_empty() && calls.contains(&call);
            if !is_blank && !is_copy {
                calls.push(call);
            }
        }
        for at in 0..calls.len() {
            let id = &calls[at].id;
            let mut earlier = calls[..at]
                .iter()
                .chain(history.iter().flat_map(Message::calls));
            if id.is_empty() || earlier.any(|other| other.id == *id) {
                calls[at].id = ToolCall::id_from(&mut fastrand::Rng::new());
            }
        }
        calls
    }
}

impl Draft {
    fn extend(&mut self, fragment: Fragment<'_>) {
        for (kept, given) in [
            (&mut self.call.id, fragment.id),
            (&mut self.call.name, fragment.name),
        ] {
            if kept.is_empty() && !given.is_empty() {
                kept.push_str(given);
                self.has_news = true;
            }
        }
        self.add_arguments(fragment.arguments);
        self.call.echo.extend(
            fragment
                .extra_content
                .map(|content| ("extra_content".into(), content)),
        );
    }

    /// Some servers send all the arguments so far in each fragment. That is assumed only where a nested object cannot be meant.
    fn add_arguments(&mut self, piece: &str) {
        if piece.is_empty() {
            return;
        }
        let so_far = &self.call.arguments;
        let repeats = self
            .repeat_starts
            .is_some_and(|start| piece.starts_with('{') && piece.starts_with(&so_far[start..]));
        if repeats && (self.nesting.in_string || !so_far.trim_end().ends_with([':', '[', ','])) {
            self.clear_arguments();
        }
        self.repeat_starts = repeats.then_some(self.call.arguments.len());
        self.call.arguments.push_str(piece);
        self.nesting.follow(piece);
        self.has_news = true;
    }

    fn clear_arguments(&mut self) {
        self.call.arguments.clear();
        self.nesting = Nesting::default();
        self.repeat_starts = Some(0);
        (self.shown, self.has_news) = (0, true);
    }
}

/// Tells when arguments are whole, without parsing them again for each fragment.
#[derive(Default)]
struct Nesting {
    opened: bool,
    depth: usize,
    in_string: bool,
    escaped: bool,
}

impl Nesting {
    fn follow(&mut self, json: &str) {
        for byte in json.bytes() {
            match byte {
                _ if self.escaped => self.escaped = false,
                b'\\' => self.escaped = true,
                b'"' => self.in_string = !self.in_string,
                b'{' if !self.in_string => (self.opened, self.depth) = (true, self.depth + 1),
                b'}' if !self.in_string => self.depth = self.depth.saturating_sub(1),
                _ => {}
            }
        }
    }

    fn is_closed(&self) -> bool {
        self.opened && self.depth == 0
    }
}
