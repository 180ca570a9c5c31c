//! The work that every side of a row is given, and how it is timed.
//!
//! A side is a program. It is called as `PROGRAM TASK name=value...`, takes one sample, and prints
//! the figure and the result of the work on one line. `benches/run` compares the results.

pub mod chat;
pub mod send;

use std::fmt::Display;
use std::str::FromStr;

/// The task that this process was asked for.
pub fn task() -> String {
    let task = std::env::args().nth(1);
    task.expect("no task was named; benches/run calls this program")
}

/// The value of the argument `name=value`.
pub fn setting<T: FromStr>(name: &str) -> T {
    std::env::args()
        .find_map(|argument| argument.strip_prefix(name)?.strip_prefix('=')?.parse().ok())
        .unwrap_or_else(|| panic!("this task needs a valid {name}=VALUE"))
}

/// Prints the sample.
pub fn report(figure: f64, result: impl Display) {
    println!("{figure} {result}");
}

/// Folds `bytes` into a running FNV-1a hash, which starts at [`NO_BYTES`].
pub fn hash(start: u64, bytes: &[u8]) -> u64 {
    let fold = |hash: u64, &byte: &u8| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    bytes.iter().fold(start, fold)
}

/// The hash of nothing.
pub const NO_BYTES: u64 = 0xcbf2_9ce4_8422_2325;
