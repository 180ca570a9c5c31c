//! Shows that a long search is making progress.

use std::io::Write;
use std::time::{Duration, Instant};

const FIRST_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

pub(super) struct Progress {
    due: Instant,
    pause: Duration,
}

impl Progress {
    pub fn start() -> Self {
        Progress {
            due: Instant::now() + FIRST_PAUSE,
            pause: FIRST_PAUSE,
        }
    }

    pub fn show_if_due(&mut self, status: impl FnOnce() -> String) {
        let now = Instant::now();
        if now < self.due {
            return;
        }
        let mut line = status() + "\n";
        if self.pause == FIRST_PAUSE {
            line += "if the context holds a log or a list of messages, leave it out with `context_key`\n";
        }
        // `cargo test` would hold `eprintln!` back until the test has ended. A closed pipe is no
        // reason to stop the search.
        let _ = std::io::stderr().write_all(line.as_bytes());
        self.pause = LONGEST_PAUSE.min(self.pause * 2);
        self.due = now + self.pause;
    }
}
