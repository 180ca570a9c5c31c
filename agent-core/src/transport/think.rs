//! Tells a leading `<think>` block from the answer, as the text arrives.
//!
//! Servers with no reasoning parser leave the block in the text. Some chat templates write its opening tag into the
//! prompt, so that only the closing tag is in the reply.

use std::ops::Range;

const OPEN: &str = "<think>";
const CLOSE: &str = "</think>";

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Stage {
    /// Only space has come, or the start of the opening tag.
    #[default]
    Start,
    Thinking,
    /// There was no opening tag, and a closing one may yet show that this is reasoning.
    Unsure,
    /// The space between the block and the answer.
    Gap,
    Answer,
}

#[derive(Default)]
pub(super) struct Split {
    stage: Stage,
    /// While it is unsure, no text is handed out.
    pub expects_closing_tag: bool,
    /// Reasoning has come in a field of its own, so the server does parse it.
    pub has_other_reasoning: bool,
    /// A closing tag ended a block that no tag had opened.
    pub was_unopened: bool,
    pub thought: Range<usize>,
    pub answer_start: usize,
    handed_out: usize,
    scanned: usize,
    is_in_code: bool,
}

impl Split {
    /// The reasoning and the answer that are new in `text`, which is all that has come.
    pub fn advance<'a>(&mut self, text: &'a str, has_ended: bool) -> (&'a str, &'a str) {
        // What may be the start of a tag waits for the rest.
        let safe = if has_ended || self.stage == Stage::Answer {
            text.len()
        } else {
            let mut starts = text.len().saturating_sub(CLOSE.len() - 1)..text.len();
            let is_partial = |at: &usize| {
                let rest = &text.as_bytes()[*at..];
                rest[0] == b'<'
                    && (CLOSE.as_bytes().starts_with(rest)
                        || (rest.len() < OPEN.len() && OPEN.as_bytes().starts_with(rest)))
            };
            starts.find(is_partial).unwrap_or(text.len())
        };
        if self.stage == Stage::Start {
            self.start(text, safe, has_ended);
        }
        let mut reasoning = "";
        if matches!(self.stage, Stage::Thinking | Stage::Unsure) {
            let is_thinking = self.stage == Stage::Thinking;
            let closed = self.find_closing_tag(text, safe);
            if is_thinking || closed.is_some() {
                self.thought.end = closed.unwrap_or(safe).max(self.thought.start);
                reasoning = self.hand_out(text, self.thought.end);
                self.answer_start = self.thought.end;
            }
            if let Some(at) = closed {
                (self.stage, self.handed_out) = (Stage::Gap, at + CLOSE.len());
                self.was_unopened = !is_thinking && !self.has_other_reasoning;
            }
        }
        if self.stage == Stage::Gap {
            self.handed_out = text.len() - text[self.handed_out..].trim_start().len();
            self.answer_start = self.handed_out;
            if self.handed_out < text.len() {
                self.stage = Stage::Answer;
            }
        }
        let answer = match self.stage {
            Stage::Answer => self.hand_out(text, text.len()),
            Stage::Unsure if has_ended || !self.expects_closing_tag => self.hand_out(text, safe),
            _ => "",
        };
        (reasoning, answer)
    }

    /// Forgets the text from `length` on.
    pub fn truncate(&mut self, length: usize) {
        if length <= self.answer_start {
            *self = Self::default();
        }
        self.handed_out = self.handed_out.min(length);
        self.scanned = self.scanned.min(length);
    }

    fn start(&mut self, text: &str, safe: usize, has_ended: bool) {
        let rest = text[self.scanned..].trim_start();
        self.scanned = text.len() - rest.len();
        self.stage = if rest.starts_with(OPEN) {
            self.scanned += OPEN.len();
            (self.handed_out, self.thought.start) = (self.scanned, self.scanned);
            Stage::Thinking
        } else if self.scanned >= safe && !has_ended {
            Stage::Start
        } else if rest.starts_with(['{', '['])
            || (self.has_other_reasoning && !rest.starts_with(CLOSE))
        {
            Stage::Answer
        } else {
            Stage::Unsure
        };
    }

    fn find_closing_tag(&mut self, text: &str, safe: usize) -> Option<usize> {
        let from = self.scanned.min(safe);
        self.scanned = self.scanned.max(safe);
        for at in memchr::memchr2_iter(b'<', b'`', &text.as_bytes()[from..safe]) {
            let (before, rest) = text.split_at(from + at);
            self.is_in_code ^= rest.starts_with('`');
            if rest.starts_with(CLOSE)
                && (self.stage == Stage::Thinking || !(self.is_in_code || is_mention(before)))
            {
                return Some(before.len());
            }
            if self.stage == Stage::Unsure && rest.starts_with(OPEN) {
                self.stage = Stage::Answer;
                break;
            }
        }
        None
    }

    fn hand_out<'a>(&mut self, text: &'a str, end: usize) -> &'a str {
        let start = self.handed_out;
        self.handed_out = start.max(end);
        &text[start..self.handed_out]
    }
}

/// Whether a tag after `before` is quoted, or is a word in a sentence.
fn is_mention(before: &str) -> bool {
    let words = before.trim_end_matches(' ');
    let ends_a_sentence = words.is_empty() || words.ends_with(['.', '!', '?', '\n']);
    let is_quoted = (before.strip_suffix(['"', '\'', '“', '(']))
        .is_some_and(|rest| rest.is_empty() || rest.ends_with(char::is_whitespace));
    is_quoted || (words.len() < before.len() && !ends_a_sentence)
}
