//! One file that every process appends to, which puts all that happened in one order.

use std::fs::{self, File, OpenOptions};
use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

#[derive(Debug, Serialize, Deserialize)]
pub enum Line {
    /// An actor had its effect. It returns the `receipt`, if it gets that far.
    Effect {
        process: u32,
        run: String,
        name: String,
        receipt: String,
    },
    /// The store acknowledged a commit.
    Committed(Committed),
    /// The store refused a commit of a process that believed that it held the lease.
    Fenced,
    /// A process that was paused is about to go on.
    Resumed { process: u32 },
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Committed {
    pub process: u32,
    pub run: String,
    /// The ledger's length when the commit was sent.
    pub sent_at: u64,
    /// The epoch that the writer knew, and the one that it left.
    pub epochs: (u64, u64),
    pub position: u64,
    pub entries: Vec<String>,
}

#[derive(Clone)]
pub struct Ledger(Arc<File>);

impl Ledger {
    pub fn open(path: &Path) -> Self {
        let file = OpenOptions::new().create(true).append(true).open(path);
        Ledger(file.unwrap().into())
    }

    /// The newline comes first, so that a write which a kill cuts short spoils no other line.
    pub fn add(&self, line: Line) {
        let text = format!("\n{}", serde_json::to_string(&line).unwrap());
        (&*self.0).write_all(text.as_bytes()).unwrap();
    }

    pub fn length(&self) -> u64 {
        self.0.metadata().unwrap().len()
    }
}

/// Each whole line, with the ledger's length once it was written.
pub fn read(path: &Path) -> Vec<(u64, Line)> {
    let (bytes, mut start) = (fs::read(path).unwrap(), 0);
    let lines = bytes.split(|&byte| byte == b'\n').filter_map(|line| {
        start += line.len() as u64 + 1;
        match serde_json::from_slice(line) {
            Ok(line) => Some((start - 1, line)),
            Err(error) if error.is_eof() => None,
            Err(error) => panic!("the ledger is damaged: {error}"),
        }
    });
    lines.collect()
}
