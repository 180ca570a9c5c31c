//! What the user sees.

use std::fmt::Display;
use std::io::{Result, Write};

use crate::invocation::{HostRequest, Progress};
use crate::run::Update;

/// The most of a failure's message that is shown. The model reads the rest.
const MAX_FAILURE_CHARS: usize = 200;

pub(super) struct Screen<'a> {
    out: &'a mut (dyn Write + Send),
    /// Whether the terminal itself shows what is typed.
    echoes: bool,
    is_mid_line: bool,
    /// The prompt, while nothing has come after it.
    prompt: Option<String>,
}

impl<'a> Screen<'a> {
    pub fn new(out: &'a mut (dyn Write + Send), echoes: bool) -> Self {
        Screen {
            out,
            echoes,
            is_mid_line: false,
            prompt: None,
        }
    }

    pub fn show(&mut self, update: &Update) -> Result<()> {
        let report = match update {
            Update::Progress(report) => report,
            Update::Transition(step) if step.step > 0 => {
                return step
                    .entered()
                    .last()
                    .map_or(Ok(()), |state| self.note(&state));
            }
            Update::Missed(count) => {
                return self.note(&format_args!("{count} updates are left out"));
            }
            _ => return Ok(()),
        };
        match (&report.progress, &report.parent_call) {
            (Progress::Text { text, .. }, None) => {
                if self.prompt.is_some() {
                    self.end_line()?;
                }
                self.write(text)
            }
            (Progress::Turn { .. }, None) => self.end_line(),
            (Progress::Void, None) => self.note(&"that reply was dropped"),
            (Progress::Compacted { .. }, None) => {
                self.note(&"the earlier conversation was summarised")
            }
            (Progress::ToolCall { label, .. }, _) => self.note(label),
            (
                Progress::ToolResult {
                    label,
                    outcome: Err(failure),
                    ..
                },
                _,
            ) => self.note(&format_args!(
                "{label}: {:.MAX_FAILURE_CHARS$}",
                failure.to_string()
            )),
            (Progress::Note { message, .. }, _) => self.note(message),
            _ => Ok(()),
        }
    }

    /// Shows one line that is not the model's own words.
    pub fn note(&mut self, note: &dyn Display) -> Result<()> {
        self.end_line()?;
        self.write(&format!("[{}]\n", one_line(&note.to_string())))
    }

    pub fn prompt(&mut self, prompt: &str) -> Result<()> {
        if self.prompt.as_deref() != Some(prompt) {
            self.end_line()?;
            self.write(&format!("{prompt} "))?;
            self.prompt = Some(prompt.into());
        }
        Ok(())
    }

    pub fn typed(&mut self, line: &str) -> Result<()> {
        if !self.echoes {
            self.write(&format!("{}\n", line.trim()))?;
        }
        (self.is_mid_line, self.prompt) = (false, None);
        Ok(())
    }

    pub fn end_line(&mut self) -> Result<()> {
        self.write(if self.is_mid_line { "\n" } else { "" })
    }

    /// Nothing in `text` can move the cursor or hide other text.
    fn write(&mut self, text: &str) -> Result<()> {
        if text.is_empty() {
            return Ok(());
        }
        (self.is_mid_line, self.prompt) = (!text.ends_with('\n'), None);
        let mut safe = String::with_capacity(text.len());
        for letter in text.replace("\r\n", "\n").chars() {
            let reorders = matches!(letter, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
            match reorders || letter.is_control() && !matches!(letter, '\n' | '\t') {
                true => safe.extend(letter.escape_default()),
                false => safe.push(letter),
            }
        }
        self.out.write_all(safe.as_bytes())?;
        self.out.flush()
    }
}

/// A request's label, and its arguments if it has no label of its own.
pub(super) fn describe(request: &HostRequest) -> String {
    match request.label == request.name {
        true => format!("{} {}", request.name, request.arguments),
        false => one_line(&request.label),
    }
}

fn one_line(text: &str) -> String {
    text.replace('\n', "\\n")
}
