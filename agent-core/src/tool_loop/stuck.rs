//! Notices a model that repeats itself.

use std::collections::VecDeque;
use std::hash::{Hash, Hasher};

use serde::{Deserialize, Serialize};
use siphasher::sip::SipHasher13;

/// The longest cycle that is noticed, in rounds.
const LONGEST_CYCLE: usize = 32;
const TIMES: usize = 3;

/// Fingerprints of the latest rounds, newest first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Repeats(VecDeque<u32>);

impl Repeats {
    /// Adds a round, and says whether it ends the third pass of a cycle.
    ///
    /// `round` is the sum of its calls' fingerprints, so that their order makes no difference.
    pub(crate) fn is_stuck_after(&mut self, round: Option<u32>) -> bool {
        let Some(round) = round else {
            return false;
        };
        let rounds = &mut self.0;
        rounds.push_front(round);
        rounds.truncate(LONGEST_CYCLE * TIMES);
        (1..=rounds.len() / TIMES)
            .any(|cycle| (cycle..cycle * TIMES).all(|at| rounds[at] == rounds[at - cycle]))
    }

    /// A JSON object hashes the same whatever the order of its keys. 32 bits pass unharmed through any JSON store,
    /// and a false alarm needs two collisions in a row.
    pub(crate) fn fingerprint(call: impl Hash) -> u32 {
        let mut hasher = SipHasher13::new();
        call.hash(&mut hasher);
        hasher.finish() as u32
    }
}
