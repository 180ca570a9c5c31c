//! The difference between two snapshots, as ranges of the older text and new text between them.
//!
//! It works on text and not on JSON, so one rule covers a list that grows or slides, a string that
//! is added to, and data that is moved or cloned to another field or to an actor's arguments.

use std::fmt;
use std::ops::Range;

use foldhash::HashMap;
use serde::de::value::SeqAccessDeserializer;
use serde::de::{SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

/// The older text is indexed in blocks of this size, so a shorter match may be missed.
const BLOCK: usize = 32;
/// A shorter range takes more room than its text.
const SHORTEST_COPY: usize = 16;
/// How far past the last copy to look for the next. The index keeps only a block's first place,
/// which is the wrong one in text that repeats itself.
const NEARBY: usize = 64;
/// A match of this length ends the search for a better one.
const GOOD_ENOUGH: usize = 4096;
/// After this much text with no match, the search takes strides of a block and a byte. Those still
/// meet a block of any match of a kilobyte or so, and go back to its start.
const LONG_MISS: usize = 4096;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(in crate::run) struct Patch(Vec<Piece>);

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
enum Piece {
    /// The first byte and the length of a range of the older text.
    Copy(usize, usize),
    Text(String),
}

// By hand, since the derived one writes an error message for each variant that it tries.
impl<'de> Deserialize<'de> for Piece {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        struct Either;

        impl<'de> Visitor<'de> for Either {
            type Value = Piece;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a range or a text")
            }

            fn visit_str<E>(self, text: &str) -> Result<Piece, E> {
                Ok(Piece::Text(text.to_owned()))
            }

            fn visit_seq<A: SeqAccess<'de>>(self, range: A) -> Result<Piece, A::Error> {
                let (from, length) = Deserialize::deserialize(SeqAccessDeserializer::new(range))?;
                Ok(Piece::Copy(from, length))
            }
        }

        from.deserialize_any(Either)
    }
}

/// Text that both snapshots have, and that was taken out of both before they were compared.
pub(super) struct Cut {
    /// Where it stood in what is left of the older text.
    pub old_at: usize,
    pub new_at: usize,
    pub length: usize,
    /// What the newer text has after it, which was taken out too.
    pub separator: &'static str,
}

impl Patch {
    /// As [`between`](Self::between), for texts that lack `cuts`. Those are in the order of the older text.
    pub(super) fn around(old: &str, new: &str, cuts: Vec<Cut>) -> Self {
        let patch = Patch::between(old, new);
        if cuts.is_empty() {
            return patch;
        }
        // Three edits: move the cuts to the end, change what is before them, and move them back.
        let (mut gathered, mut ends, mut moved) = (Vec::new(), Vec::new(), Vec::new());
        let (mut read, mut taken) = (0, 0);
        for cut in &cuts {
            gathered.push(Span::Copy(read + taken, cut.old_at - read));
            ends.push(Span::Copy(cut.old_at + taken, cut.length));
            moved.push((cut, Span::Copy(new.len() + taken, cut.length)));
            (read, taken) = (cut.old_at, taken + cut.length);
        }
        gathered.push(Span::Copy(read + taken, old.len() - read));
        gathered.extend(ends);
        let changed = patch.spans().chain([Span::Copy(old.len(), taken)]);
        moved.sort_by_key(|(cut, _)| cut.new_at);
        let (mut spread, mut read) = (Vec::new(), 0);
        for (cut, text) in moved {
            spread.extend([
                Span::Copy(read, cut.new_at - read),
                text,
                Span::Text(cut.separator),
            ]);
            read = cut.new_at;
        }
        spread.push(Span::Copy(read, new.len() - read));
        let spans = compose(&gathered, changed.collect()).and_then(|it| compose(&it, spread));
        Patch::of(spans.expect("each edit reads only what the one before it made"))
    }

    /// Joins the spans that go on from one another.
    fn of(spans: Vec<Span>) -> Self {
        let mut pieces = Vec::new();
        for span in spans.into_iter().filter(|it| it.len() > 0) {
            match (pieces.last_mut(), span) {
                (Some(Piece::Text(text)), Span::Text(more)) => text.push_str(more),
                (Some(Piece::Copy(from, length)), Span::Copy(next, more))
                    if *from + *length == next =>
                {
                    *length += more
                }
                (_, Span::Text(text)) => pieces.push(Piece::Text(text.to_owned())),
                (_, Span::Copy(from, length)) => pieces.push(Piece::Copy(from, length)),
            }
        }
        Patch(pieces)
    }

    fn spans(&self) -> impl Iterator<Item = Span<'_>> {
        self.0.iter().map(|piece| match piece {
            &Piece::Copy(from, length) => Span::Copy(from, length),
            Piece::Text(text) => Span::Text(text),
        })
    }

    /// What makes `new` of `old`.
    pub fn between(old: &str, new: &str) -> Self {
        let prefix = common_prefix(old.as_bytes(), new.as_bytes());
        let suffix = common_suffix(old.as_bytes(), &new.as_bytes()[prefix..]);
        let mut writer = Writer {
            new,
            pieces: Vec::new(),
            written: 0,
            read: 0,
        };
        writer.copy(0, 0..prefix);
        let end = new.len() - suffix;
        if end - prefix > 2 * BLOCK {
            writer.copy_matches(old.as_bytes(), end);
        }
        writer.copy(old.len() - suffix, end..new.len());
        writer.text_until(new.len());
        Patch(writer.pieces)
    }

    /// Applies `patches` in order. `None` if one reaches outside the text that it is for.
    ///
    /// They are first folded into one, so the work is linear in their size and not in their
    /// number times the size of the text.
    pub fn apply(patches: &[Patch], text: &str) -> Option<String> {
        let spans = compose(&[Span::Text(text)], fold(patches, text.len())?)?;
        let texts = spans.into_iter().map(|span| match span {
            Span::Text(text) => Some(text),
            Span::Copy(..) => None,
        });
        texts.collect()
    }
}

struct Writer<'a> {
    new: &'a str,
    pieces: Vec<Piece>,
    /// How much of `new` the pieces make.
    written: usize,
    /// Where the last copy ended in the older text.
    read: usize,
}

impl Writer<'_> {
    /// Copies the bytes at `from` in the older text to `to`, less what is already written. Says
    /// whether that was worth it.
    fn copy(&mut self, from: usize, to: Range<usize>) -> bool {
        let start = self.new.ceil_char_boundary(to.start.max(self.written));
        let end = self.new.floor_char_boundary(to.end);
        let is_worth_it = end >= start + SHORTEST_COPY;
        if is_worth_it {
            let from = from + (start - to.start);
            self.text_until(start);
            self.pieces.push(Piece::Copy(from, end - start));
            (self.written, self.read) = (end, from + end - start);
        }
        is_worth_it
    }

    fn text_until(&mut self, end: usize) {
        if self.written < end {
            let text = self.new[self.written..end].to_owned();
            self.pieces.push(Piece::Text(text));
        }
    }

    fn copy_matches(&mut self, old: &[u8], end: usize) {
        let blocks = old.as_chunks::<BLOCK>().0.iter().enumerate().rev();
        let index: HashMap<_, usize> = blocks.map(|(nth, it)| (key(it), nth * BLOCK)).collect();
        let (new, mut at) = (self.new.as_bytes(), self.written);
        while at + BLOCK <= end {
            if let Some(&indexed) = new[at..].first_chunk().and_then(|it| index.get(&key(it))) {
                let mut best = (0, indexed);
                let nearby = (self.read..old.len()).take(NEARBY);
                for from in nearby.filter(|&from| old[from] == new[at]).chain([indexed]) {
                    best = best.max((common_prefix(&old[from..], &new[at..]), from));
                    if best.0 >= GOOD_ENOUGH {
                        break;
                    }
                }
                let (length, from) = best;
                let back = common_suffix(&old[..from], &new[self.written.min(at)..at]);
                if self.copy(from - back, at - back..at + length) {
                    // Blocks that hold the byte which ended this match are the likeliest to be unique.
                    at = at.max(self.written.saturating_sub(BLOCK));
                }
            }
            let is_new_text = at > self.written + LONG_MISS;
            at += if is_new_text { BLOCK + 1 } else { 1 };
        }
    }
}

/// Far quicker to hash than the block. Two blocks that share it only make a match be missed.
fn key(block: &[u8; BLOCK]) -> u64 {
    let words = block.as_chunks().0.iter().copied().map(u64::from_le_bytes);
    words.fold(0, |key, word| {
        key.wrapping_mul(0x9E37_79B9_7F4A_7C15).rotate_left(29) ^ word
    })
}

fn common_prefix(one: &[u8], other: &[u8]) -> usize {
    let blocks = (one.as_chunks::<BLOCK>().0.iter()).zip(other.as_chunks::<BLOCK>().0);
    let same = blocks.take_while(|(one, other)| one == other).count() * BLOCK;
    let rest = one[same..].iter().zip(&other[same..]);
    same + rest.take_while(|(one, other)| one == other).count()
}

fn common_suffix(one: &[u8], other: &[u8]) -> usize {
    let blocks = one.rchunks_exact(BLOCK).zip(other.rchunks_exact(BLOCK));
    let same = blocks.take_while(|(one, other)| one == other).count() * BLOCK;
    let rest = (one.iter().rev().skip(same)).zip(other.iter().rev().skip(same));
    same + rest.take_while(|(one, other)| one == other).count()
}

/// A [`Piece`] that borrows its text.
#[derive(Clone, Copy)]
enum Span<'a> {
    Copy(usize, usize),
    Text(&'a str),
}

impl Span<'_> {
    fn len(self) -> usize {
        match self {
            Span::Copy(_, length) => length,
            Span::Text(text) => text.len(),
        }
    }
}

/// One patch that does what `patches` do to a text of this `length`.
fn fold(patches: &[Patch], length: usize) -> Option<Vec<Span<'_>>> {
    match patches {
        [] => Some(vec![Span::Copy(0, length)]),
        [only] => Some(only.spans().collect()),
        _ => {
            let (earlier, later) = patches.split_at(patches.len() / 2);
            compose(&fold(earlier, length)?, fold(later, length)?)
        }
    }
}

/// `later`, with each of its ranges replaced by the parts of `earlier` that make that range.
fn compose<'a>(earlier: &[Span<'a>], later: Vec<Span<'a>>) -> Option<Vec<Span<'a>>> {
    let mut end = 0_usize;
    let ends = earlier.iter().map(|span| {
        end = end.checked_add(span.len())?;
        Some(end)
    });
    let ends: Vec<usize> = ends.collect::<Option<_>>()?;
    let mut spans = Vec::with_capacity(earlier.len() + later.len());
    for span in later {
        let Span::Copy(mut from, mut left) = span else {
            spans.push(span);
            continue;
        };
        let mut nth = ends.partition_point(|&end| end <= from);
        while left > 0 {
            let source = *earlier.get(nth)?;
            let skip = source.len() - (ends[nth] - from);
            let length = left.min(source.len() - skip);
            spans.push(match source {
                Span::Copy(start, _) => Span::Copy(start.checked_add(skip)?, length),
                Span::Text(text) => Span::Text(text.get(skip..skip + length)?),
            });
            (from, left, nth) = (from + length, left - length, nth + 1);
        }
    }
    Some(spans)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn size(old: &str, new: &str) -> usize {
        let patch = Patch::between(old, new);
        let size = serde_json::to_string(&patch).unwrap().len();
        assert_eq!(Patch::apply(&[patch], old).as_deref(), Some(new));
        size
    }

    #[test]
    fn any_series_of_edits_is_made_again_exactly() {
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (mut text, mut patches) = (String::new(), Vec::new());
            for _ in 0..30 {
                let mut next = text.clone();
                for _ in 0..random.u8(..4) {
                    let mut range = |text: &str| {
                        let start = text.floor_char_boundary(random.usize(..=text.len()));
                        start..text.floor_char_boundary(start + random.usize(..300))
                    };
                    let (replaced, copied) = (range(&next), range(&text));
                    let letters =
                        (0..random.usize(..60)).map(|_| random.choice(['a', 'é', 'è', '長']));
                    let new: String = letters.flatten().collect();
                    next.replace_range(replaced, &(new + &text[copied]));
                }
                let written = serde_json::to_string(&Patch::between(&text, &next)).unwrap();
                patches.push(serde_json::from_str(&written).unwrap());
                text = next;
                assert_eq!(
                    Patch::apply(&patches, "").as_ref(),
                    Some(&text),
                    "seed {seed}"
                );
            }
        }
    }

    #[test]
    fn a_patch_does_not_grow_with_the_list_that_is_added_to_moved_or_cloned() {
        let items: [fn(usize) -> String; 4] = [
            |_| format!(r#"{{"role":"user","text":"{}"}},"#, "u".repeat(50)),
            |nth| format!(r#"{{"text":"{}{nth:05}"}},"#, "u".repeat(47)),
            |nth| format!("{},", nth * nth),
            |nth| format!("{},", fastrand::Rng::with_seed(nth as u64).bool()),
        ];
        for (kind, item) in items.into_iter().enumerate() {
            let list = |range: Range<usize>| range.map(item).collect::<String>();
            let old = format!("turn 9 [{}] step 99", list(0..10_000));
            let (grown, slid) = (list(0..10_001), list(1..10_001));
            for new in [
                format!("turn 10 [{grown}] step 100"),
                format!("turn 10 [{slid}] step 100"),
                format!("turn 10 [{grown}] argument [{grown}] step 100"),
            ] {
                let size = size(&old, &new);
                assert!(size < 600, "{size} bytes for items of kind {kind}");
            }
        }
    }

    #[test]
    fn old_text_is_found_after_any_length_of_new_text() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut text = |length| String::from_iter((0..length).map(|_| random.alphabetic()));
        let old = text(2_000);
        for length in 10_000..10_000 + 2 * BLOCK {
            let size = size(&old, &format!("{}{old}.", text(length)));
            assert!(size < length + 50, "{size} bytes for {length}");
        }
    }

    #[test]
    fn a_patch_for_another_text_is_refused() {
        let patch = Patch::between(&"é".repeat(100), &"é".repeat(101));
        assert_eq!(Patch::apply(&[patch], "too short"), None);
    }
}
