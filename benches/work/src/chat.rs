//! Prompts and tool results for the model rows.

use std::sync::LazyLock;

use cpu_time::ProcessTime;

use crate::{NO_BYTES, hash, report, setting};

/// The model's name.
pub const MODEL: &str = "mock";
/// Not a secret: the mock takes any key.
pub const KEY: &str = "none";
/// The system prompt of every row.
pub const SYSTEM: &str = "You are a strict editor. Read what you need, then give your verdict.";
/// The user's message of every row.
pub const QUESTION: &str = "Is this blurb ready? \"Ledger closes your books in an afternoon: it \
    matches payments to invoices, flags what is missing, and writes the report.\"";
/// The model's last reply in each of a chat's earlier turns.
pub const VERDICT: &str = "Not yet: say who it is for, and cut the last clause.";

/// What `read_page` returns: `bytes` of prose, with the quotes and line ends that JSON escapes.
pub fn page(number: u32) -> String {
    static PROSE: LazyLock<String> = LazyLock::new(|| {
        let line = "The \"quarterly\" report lists each invoice, who paid it, and on what day.\n";
        line.chars().cycle().take(setting("bytes")).collect()
    });
    format!("Page {number}\n{}", *PROSE)
}

/// As `measure=` says: the microseconds of CPU that this process has used, or the bytes that it has
/// sent to the disk.
pub fn used() -> f64 {
    if setting::<String>("measure") == "cpu" {
        return ProcessTime::now().as_duration().as_secs_f64() * 1e6;
    }
    let counts = std::fs::read_to_string("/proc/self/io").expect("this row needs Linux");
    let bytes = (counts.lines()).find_map(|line| line.strip_prefix("write_bytes: ")?.parse().ok());
    bytes.expect("Linux counts the bytes written")
}

/// Holds `count` conversations of `turns` turns, one after another, and reports the microseconds
/// of this process's CPU, on all its threads, for one turn.
///
/// One conversation comes first and is not counted: it opens the connection and fills caches.
pub async fn measure<F: Future<Output = String>>(converse: impl Fn() -> F) {
    let (count, turns): (usize, usize) = (setting("count"), setting("turns"));
    let first = converse().await;
    let clock = ProcessTime::now();
    for _ in 0..count {
        assert_eq!(converse().await, first);
    }
    let microseconds = clock.elapsed().as_secs_f64() * 1e6;
    let result = format!("{first:.60} #{:x}", hash(NO_BYTES, first.as_bytes()));
    report(microseconds / (count * turns) as f64, result);
}
