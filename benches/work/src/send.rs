//! Random events for the `send` rows.

use std::hint::black_box;

use cpu_time::ProcessTime;

use crate::{report, setting};

/// Sends `events` random events to each of `passes` new machines, and reports the nanoseconds of
/// CPU for one event.
///
/// The machine is in memory between two events, as it is in a program that does anything else.
pub fn measure<M, E: Copy>(
    kinds: [E; 4],
    start: impl Fn() -> M,
    send: impl Fn(&mut M, E),
    result: impl Fn(&M) -> String,
) {
    let events: Vec<E> = random().take(setting("events")).map(|n| kinds[n]).collect();
    let pass = || {
        let mut machine = start();
        for &event in &events {
            send(black_box(&mut machine), event);
        }
        result(&machine)
    };

    let first = pass();
    let passes: usize = setting("passes");
    let clock = ProcessTime::now();
    for _ in 0..passes {
        assert_eq!(pass(), first);
    }
    let nanoseconds = clock.elapsed().as_secs_f64() * 1e9;
    report(nanoseconds / (passes * events.len()) as f64, first);
}

/// Numbers below four from xorshift32, which the XState side repeats.
fn random() -> impl Iterator<Item = usize> {
    let mut x = 0x2545_f491_u32;
    std::iter::repeat_with(move || {
        x ^= x << 13;
        x ^= x >> 17;
        x ^= x << 5;
        (x >> 30) as usize
    })
}

/// The order in which entry and exit actions ran, as a hash.
#[derive(Clone, Copy, Default)]
pub struct Trail(pub u32);

impl Trail {
    /// Adds the action with this number.
    #[inline]
    pub fn mark(&mut self, action: u32) {
        self.0 = self.0.wrapping_mul(31).wrapping_add(action);
    }
}
