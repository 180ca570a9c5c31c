//! What a model is sent of a conversation.

use std::ops::Range;

use super::{Conversation, Kind, Line};
use crate::model::{Message, Role};
use crate::tool_loop::history;

/// Stands for the user where the assistant would speak first or twice in a row, as in a report. Gemini
/// and many chat templates refuse that.
const BRIDGE: &str = "[Go on.]";

impl Conversation {
    /// The instructions that the model was last given.
    pub(crate) fn instructions(&self) -> Option<&Message> {
        self.lines.last_instructions().map(|line| &line.message)
    }

    /// The latest summary, where it stands, and how many lines it stands for.
    fn summary(&self) -> Option<(&Message, usize, usize)> {
        let mut lines = self.lines.iter().enumerate().rev();
        lines.find_map(|(at, line)| match line.kind {
            Kind::Summary(covers) => Some((&line.message, at, at.min(covers as usize))),
            _ => None,
        })
    }

    /// The messages of a request, with any `new` instructions.
    ///
    /// Each prompt starts with the one before it, until there is a new summary. So the first
    /// instructions lead, and later ones stay where they were given.
    pub(crate) fn prompt(&self, new: Option<&Message>) -> Vec<Message> {
        let (summary, summary_at, start) = self
            .summary()
            .map_or((None, 0, 0), |it| (Some(it.0), it.1, it.2));
        let standing = self
            .lines
            .range(0..summary_at)
            .rev()
            .find_map(Line::instructions);
        let mut prompt = Vec::with_capacity(self.size() - start + 3);
        let mut lead = standing.cloned();
        prompt.extend(summary.cloned());
        let lines = (start..).zip(self.lines.range(start..self.size()));
        let lines = lines.filter_map(|(at, line)| match line.kind {
            Kind::Summary(_) => None,
            Kind::Instructions if at < summary_at => None,
            kind => Some((kind, &line.message)),
        });
        for (kind, message) in lines.chain(new.map(|new| (Kind::Instructions, new))) {
            match kind {
                Kind::Instructions if lead.is_none() => lead = Some(message.clone()),
                _ => prompt.push(message.clone()),
            }
        }
        prompt.splice(..0, lead);
        // A host can push anything, and a copy can have been made among a turn's calls.
        if !history::is_well_formed(&prompt) {
            history::repair(&mut prompt);
        }
        let (mut bridged, mut previous) = (Vec::with_capacity(prompt.len()), Role::Assistant);
        for message in prompt {
            if (previous, message.role()) == (Role::Assistant, Role::Assistant) {
                bridged.push(Message::user(BRIDGE));
            }
            if message.role() != Role::System {
                previous = message.role();
            }
            bridged.push(message);
        }
        bridged
    }

    /// The lines that no summary stands for, and the summary of those before them.
    pub(crate) fn unsummarised(&self) -> (Range<usize>, Option<&Message>) {
        let summary = self.summary();
        (
            summary.map_or(0, |it| it.2)..self.size(),
            summary.map(|it| it.0),
        )
    }

    /// The message of a line that a summary must account for.
    pub(crate) fn spoken(&self, at: usize) -> Option<&Message> {
        let line = self.lines.get(at)?;
        matches!(line.kind, Kind::Said | Kind::Aside).then_some(&line.message)
    }

    /// Whether a prompt can start at this line: not between a call and its answer.
    pub(crate) fn can_start_at(&self, at: usize) -> bool {
        at == self.size() || self.spoken(at).is_some_and(|it| it.role() != Role::Tool)
    }
}

impl Line {
    fn instructions(&self) -> Option<&Message> {
        (self.kind == Kind::Instructions).then_some(&self.message)
    }
}
