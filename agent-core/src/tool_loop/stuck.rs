//! Notices a model that goes round in circles.

use std::collections::VecDeque;
use std::hash::{Hash, Hasher};

use serde::{Deserialize, Serialize};
use siphasher::sip::SipHasher13;

use super::ExecutedCall;

/// The longest cycle that is noticed, in rounds.
const LONGEST_CYCLE: usize = 32;
const TIMES: usize = 3;

/// Fingerprints of the latest rounds, newest first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Repeats(VecDeque<u32>);

impl Repeats {
    /// Adds a round, and says whether it ends the third pass of a cycle.
    pub(super) fn is_stuck_after<'a>(
        &mut self,
        calls: impl Iterator<Item = &'a ExecutedCall>,
    ) -> bool {
        // A sum, so that the order of the calls in a round makes no difference.
        let Some(round) = calls.map(fingerprint).reduce(u32::wrapping_add) else {
            return false;
        };
        let rounds = &mut self.0;
        rounds.push_front(round);
        rounds.truncate(LONGEST_CYCLE * TIMES);
        (1..=rounds.len() / TIMES)
            .any(|cycle| (cycle..cycle * TIMES).all(|at| rounds[at] == rounds[at - cycle]))
    }
}

/// A JSON object hashes the same whatever the order of its keys. 32 bits pass unharmed through any JSON store,
/// and a false alarm needs two collisions in a row.
fn fingerprint(call: &ExecutedCall) -> u32 {
    let mut hasher = SipHasher13::new();
    (&call.name, &call.arguments, &call.outcome).hash(&mut hasher);
    hasher.finish() as u32
}
