//! Lets the optimiser turn the stepper's walks into straight code.

use super::definition::Definition;

/// Calls `walk` with `id`, which is below `count`.
///
/// In an optimised build of a small nested machine, each id gets its own copy of `walk`, where it
/// is a constant. The stepper's loops are bounded by the machine's depth so that they unroll
/// there, and every read of the table folds away.
#[inline(always)]
pub(super) fn as_constant<M: Definition, T>(
    id: usize,
    count: usize,
    walk: impl FnOnce(usize) -> T,
) -> T {
    macro_rules! each {
        ($($constant:literal)*) => {
            match id {
                $($constant if $constant < count => walk($constant),)*
                _ => unreachable!("the id is below the count"),
            }
        };
    }

    if const {
        let table = M::TABLE;
        let is_small = table.state_count() <= 48 && table.arm_count() <= 48;
        is_small && table.depth > 1 && !table.parallel && !cfg!(debug_assertions)
    } {
        each!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23
            24 25 26 27 28 29 30 31 32 33 34 35 36 37 38 39 40 41 42 43 44 45 46 47)
    } else {
        walk(id)
    }
}
