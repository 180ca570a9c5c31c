//! A conversation's lines, in a list whose copies share all but its end.

use std::ops::Range;
use std::sync::Arc;

use super::{Kind, Line};

const CHUNK: usize = 32;

/// Adding to a clone copies a few lines, however many there are. A journal, a turn and `explore`
/// each hold a clone of a conversation that goes on growing.
#[derive(Clone, Default)]
pub(super) struct Lines {
    /// Each has [`CHUNK`] lines.
    chunks: Option<Arc<Vec<Arc<[Line]>>>>,
    /// The lines after those.
    end: Arc<Vec<Line>>,
    /// Where the last instructions are, which every turn asks and which may be the first line.
    instructions_at: Option<u32>,
}

impl Lines {
    fn chunks(&self) -> &[Arc<[Line]>] {
        self.chunks.as_ref().map_or(&[], |it| it)
    }

    pub fn len(&self) -> usize {
        CHUNK * self.chunks().len() + self.end.len()
    }

    pub fn get(&self, at: usize) -> Option<&Line> {
        (at < self.len()).then(|| self.line(at))
    }

    pub fn last_instructions(&self) -> Option<&Line> {
        self.get(self.instructions_at? as usize)
    }

    fn line(&self, at: usize) -> &Line {
        let chunks = self.chunks();
        match chunks.get(at / CHUNK) {
            Some(chunk) => &chunk[at % CHUNK],
            None => &self.end[at - CHUNK * chunks.len()],
        }
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &Line> + ExactSizeIterator + Clone {
        self.range(0..self.len())
    }

    /// `range` must not end past the last line.
    pub fn range(
        &self,
        range: Range<usize>,
    ) -> impl DoubleEndedIterator<Item = &Line> + ExactSizeIterator + Clone {
        range.map(|at| self.line(at))
    }

    pub fn insert(&mut self, at: usize, line: Line) {
        match &mut self.instructions_at {
            Some(last) if *last as usize >= at => *last += 1,
            last if line.kind == Kind::Instructions => *last = Some(at as u32),
            _ => {}
        }
        if Arc::get_mut(&mut self.end).is_none() {
            let mut copy = Vec::with_capacity(self.end.len() + 1);
            copy.extend_from_slice(&self.end);
            self.end = Arc::new(copy);
        }
        let mut start = CHUNK * self.chunks().len();
        let end = Arc::make_mut(&mut self.end);
        if let Some(chunks) = self.chunks.as_mut().filter(|_| at < start) {
            end.splice(..0, Arc::make_mut(chunks).split_off(at / CHUNK).concat());
            start = at - at % CHUNK;
        }
        end.insert(at - start, line);
        // A few lines stay out of the chunks, since a turn's go ahead of those that came meanwhile.
        while end.len() >= CHUNK + CHUNK / 4 {
            Arc::make_mut(self.chunks.get_or_insert_default()).push(end.drain(..CHUNK).collect());
        }
    }
}

impl FromIterator<Line> for Lines {
    fn from_iter<I: IntoIterator<Item = Line>>(lines: I) -> Self {
        let mut all = Lines::default();
        (lines.into_iter()).for_each(|line| all.insert(all.len(), line));
        all
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Message;

    #[test]
    fn each_clone_keeps_its_own_order_wherever_lines_are_inserted() {
        for seed in 0..50 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut all = vec![(Lines::default(), Vec::new())];
            for arrival in 0..400 {
                if random.u8(..100) == 0 {
                    all.push(all[0].clone());
                }
                let nth = random.usize(..all.len());
                let (lines, expected) = &mut all[nth];
                let back = if random.bool() {
                    0
                } else {
                    random.usize(..150)
                };
                let at = lines.len().saturating_sub(back);
                let message = Message::user("");
                let kind = match random.u8(..30) {
                    0 => Kind::Instructions,
                    _ => Kind::Said,
                };
                lines.insert(
                    at,
                    Line {
                        message,
                        kind,
                        arrival,
                    },
                );
                expected.insert(at, arrival);
            }
            for (lines, expected) in all {
                assert!(
                    lines.iter().map(|it| it.arrival).eq(expected),
                    "seed {seed}"
                );
                assert!(lines.get(lines.len()).is_none());
                let last = lines.iter().rfind(|it| it.kind == Kind::Instructions);
                assert_eq!(
                    lines.last_instructions().map(|it| it.arrival),
                    last.map(|it| it.arrival)
                );
            }
        }
    }
}
