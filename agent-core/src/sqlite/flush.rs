//! The one thread at a time that writes a store's queue.

use std::sync::Arc;

use tokio::task::spawn_blocking;

use super::Database;
use super::erase::Eraser;
use super::write::{self, Write};
use crate::database::lock;

/// The most writes in one transaction, which other processes have to wait for.
const LARGEST_BATCH: usize = 1024;

pub(super) enum Job {
    Write(Write),
    Delete(String),
}

/// The duty to write the queue until it is empty.
pub(super) struct Flusher(Option<Arc<Database>>);

impl Flusher {
    pub fn start(database: Arc<Database>) {
        let flusher = Flusher(Some(database));
        spawn_blocking(move || flusher.flush());
    }

    /// Takes turns between a batch of writes and a step of the deletions, so that neither starves.
    fn flush(mut self) {
        let mut eraser = Eraser::default();
        while let Some(database) = &self.0 {
            let mut room = 0..LARGEST_BATCH;
            let (mut writes, mut replies) = (Vec::new(), Vec::new());
            for (job, reply) in database.queue.take(|_| room.next().is_some()) {
                match job {
                    Job::Delete(id) => eraser.add(id, reply),
                    Job::Write(write) => {
                        writes.push(write);
                        replies.push(reply);
                    }
                }
            }
            let mut writer = lock(&database.writer);
            let outcomes = write::write(database, &mut writer, &writes);
            let mut answers = Vec::from_iter(replies.into_iter().zip(outcomes));
            if !eraser.is_idle() {
                for (reply, outcome) in answers.drain(..) {
                    let _ = reply.send(outcome);
                }
                answers = eraser.step(database, &mut writer);
            }
            drop(writer);
            let is_done = eraser.is_idle() && database.queue.try_finish();
            // Let go before replying, so that a caller who then drops the store closes the file.
            self.0.take_if(|_| is_done);
            for (reply, outcome) in answers {
                let _ = reply.send(outcome);
            }
        }
    }
}

impl Drop for Flusher {
    fn drop(&mut self) {
        if let Some(database) = &self.0 {
            database.queue.abort();
        }
    }
}
