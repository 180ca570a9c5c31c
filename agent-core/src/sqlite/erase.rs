//! Deleting runs, so that none of their text is left in the file or its log.
//!
//! A run is gone once its row has moved from `runs` to `deleted`. Its other rows are then erased a
//! step at a time, so that no transaction holds up other writers or needs much room in the log.
//! SQLite overwrites them with zeros. Last, the log is emptied, once for all the runs of a step.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use rusqlite::{Connection, OptionalExtension, TransactionBehavior};

use super::error::Error;
use super::file::{BUSY_TIMEOUT, empty_log};
use super::spare::Loan;
use super::write::{Done, Outcome};
use super::{Database, changes};
use crate::database::lock;
use crate::database::queue::Reply;
use crate::run::store::StoreError;

/// About how many pages a step writes. It is quartered after each failure, down to one row.
const STEP_PAGES: i64 = 4096;
/// How long other writers get between two attempts to empty the log.
const RESPITE: Duration = Duration::from_millis(50);

type Answers = Vec<(Reply<Done>, Outcome)>;

/// The deletions that one flusher has under way.
#[derive(Default)]
pub(super) struct Eraser {
    pending: VecDeque<Deletion>,
    /// Those that wait for the log to be emptied, and since when.
    erased: Vec<(Deletion, Instant)>,
    has_adopted: bool,
    failures: u32,
    blocked_at: Option<Instant>,
    loan: Option<Loan>,
}

struct Deletion {
    /// Until the run's row is removed.
    id: Option<String>,
    /// Its number from then on, if there was such a run.
    run: Option<i64>,
    reply: Option<Reply<Done>>,
}

/// Erases what a crash left of deleted runs. If that fails, the next deletion tries again.
pub(super) fn finish_interrupted(database: &Database) {
    let (mut eraser, mut writer) = (Eraser::default(), lock(&database.writer));
    eraser.adopt(&writer);
    while !eraser.pending.is_empty() {
        eraser.step(database, &mut writer);
    }
}

impl Eraser {
    pub fn add(&mut self, id: String, reply: Reply<Done>) {
        self.pending.push_back(Deletion {
            id: Some(id),
            run: None,
            reply: Some(reply),
        });
    }

    pub fn is_idle(&self) -> bool {
        self.pending.is_empty() && self.erased.is_empty()
    }

    /// Takes on the deletions that others have begun, since they may have failed or died.
    fn adopt(&mut self, writer: &Connection) {
        let begun = writer.prepare_cached("SELECT run FROM deleted");
        let begun: rusqlite::Result<Vec<i64>> =
            begun.and_then(|mut select| select.query_map([], |row| row.get(0))?.collect());
        for run in begun.unwrap_or_default() {
            self.pending.push_front(Deletion {
                id: None,
                run: Some(run),
                reply: None,
            });
        }
        self.has_adopted = true;
    }

    /// Does a bounded amount of work, and gives the outcomes of the deletions that have ended.
    pub fn step(&mut self, database: &Database, writer: &mut Connection) -> Answers {
        if !self.has_adopted {
            self.adopt(writer);
        }
        let mut answers = Answers::new();
        if let Err(error) = self.erase(database, writer) {
            let failed = if self.borrows_room(database, &error) {
                0
            } else if error.is_busy() {
                self.pending.len()
            } else if self.pages() > 0 {
                self.failures += 1;
                0
            } else {
                1
            };
            let error = error.at(&database.path);
            let replies = self.pending.drain(..failed).filter_map(|it| it.reply);
            answers.extend(replies.map(|reply| (reply, Err(error.clone()))));
        }
        self.wipe_log(database, writer, &mut answers);
        if self.is_idle() {
            *self = Eraser::default();
        }
        answers
    }

    fn pages(&self) -> i64 {
        STEP_PAGES >> (2 * self.failures)
    }

    /// Whether `error` was for lack of room, and there is more now.
    fn borrows_room(&mut self, database: &Database, error: &Error) -> bool {
        if !error.is_full() || self.loan.is_some() {
            return false;
        }
        self.loan = Loan::take(&database.path);
        self.loan.is_some()
    }

    fn erase(&mut self, database: &Database, writer: &mut Connection) -> Result<(), Error> {
        if self.pending.is_empty() {
            return Ok(());
        }
        if self.loan.is_some() || self.failures > 0 {
            let _ = empty_log(writer);
        }
        let transaction = writer.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let (mut pages, mut runs, mut finished) = (self.pages().max(1), Vec::new(), 0);
        for deletion in &self.pending {
            let run = match &deletion.id {
                Some(id) => remove(&transaction, id, &mut pages)?,
                None => deletion.run,
            };
            runs.push(run);
            if run.map_or(Ok(true), |run| erase_rows(&transaction, run, &mut pages))? {
                finished += 1;
            }
            if pages <= 0 {
                break;
            }
        }
        let removed =
            (self.pending.iter().zip(&runs)).filter_map(|(it, run)| run.and(it.id.as_ref()));
        changes::record(&transaction, removed)?;
        transaction.commit()?;
        for (deletion, run) in self.pending.iter_mut().zip(runs) {
            deletion.run = run;
            deletion.id.take().inspect(|id| database.watch.wake(id));
        }
        let now = Instant::now();
        (self.erased).extend(self.pending.drain(..finished).map(|it| (it, now)));
        Ok(())
    }

    fn wipe_log(&mut self, database: &Database, writer: &mut Connection, answers: &mut Answers) {
        if self.erased.is_empty() {
            return;
        }
        if self.blocked_at.is_some_and(|at| at.elapsed() < RESPITE) {
            return std::thread::sleep(Duration::from_millis(1));
        }
        let (ended, failure) = match empty_log(writer) {
            Ok(true) => (self.erased.len(), None),
            Ok(false) => {
                self.blocked_at = Some(Instant::now());
                let late = (self.erased).partition_point(|(_, at)| at.elapsed() > BUSY_TIMEOUT);
                (
                    late,
                    Some("another connection is still reading it".to_owned()),
                )
            }
            Err(error) if self.borrows_room(database, &error) => return,
            Err(error) if error.is_full() => (self.erased.len(), Some("the disk is full".into())),
            Err(error) => (
                self.erased.len(),
                Some(error.at(&database.path).to_string()),
            ),
        };
        for (deletion, _) in self.erased.drain(..ended) {
            let outcome = match &failure {
                Some(why) => Err(StoreError::backend(format!(
                    "the run is deleted, but its text may still be in {} or its log ({why}); delete it again",
                    database.path.display()
                ))),
                None => Ok(Done {
                    found_run: deletion.run.is_some(),
                    ..Done::default()
                }),
            };
            answers.extend(deletion.reply.map(|reply| (reply, outcome)));
        }
    }
}

/// Moves a run to `deleted`, and gives its number.
fn remove(transaction: &Connection, id: &str, pages: &mut i64) -> rusqlite::Result<Option<i64>> {
    let sql = "DELETE FROM runs WHERE id = ? RETURNING number, head, length";
    let removed = (transaction.prepare_cached(sql)?).query_row([id], |row| row.try_into());
    let Some::<(i64, Option<i64>, i64)>(run) = removed.optional()? else {
        return Ok(None);
    };
    let sql = "INSERT INTO deleted VALUES (?, ?, ?)";
    transaction.prepare_cached(sql)?.execute(run)?;
    *pages -= 4;
    Ok(Some(run.0))
}

/// Erases a deleted run's rows until `pages` is used up, and says whether they are all gone.
fn erase_rows(transaction: &Connection, run: i64, pages: &mut i64) -> rusqlite::Result<bool> {
    let sql = "SELECT head, length FROM deleted WHERE run = ?";
    let found = (transaction.prepare_cached(sql)?).query_row([run], |row| row.try_into());
    // Another process has finished the job.
    let Some::<(Option<i64>, i64)>((mut head, mut length)) = found.optional()? else {
        return Ok(true);
    };
    let cost = |bytes: i64| 1 + bytes / 4096;
    let sql =
        "DELETE FROM entries WHERE key = ? AND run = ? RETURNING previous, octet_length(entry)";
    let mut delete = transaction.prepare_cached(sql)?;
    while *pages > 0 && head.is_some() {
        let entry = delete
            .query_row((head, run), |row| row.try_into())
            .optional()?;
        let (previous, bytes) = entry.unwrap_or_default();
        (head, length) = (previous, length - i64::from(entry.is_some()));
        *pages -= cost(bytes);
    }
    // In a damaged run the chain may be broken, and only a scan finds the rest.
    if head.is_none() && length != 0 {
        transaction.execute("DELETE FROM entries WHERE run = ?", [run])?;
        length = 0;
    }
    for sql in [
        "DELETE FROM checkpoints WHERE run = ?1 RETURNING octet_length(checkpoint)",
        "DELETE FROM inbox WHERE run = ?1 AND number = (SELECT min(number) FROM inbox WHERE run = ?1) \
         RETURNING octet_length(letter)",
        "DELETE FROM labels WHERE run = ?1 AND name = (SELECT min(name) FROM labels WHERE run = ?1) \
         RETURNING 2 * octet_length(name || value)",
        "DELETE FROM tags WHERE run = ?1 AND (tag, position) IN \
         (SELECT tag, position FROM tags WHERE run = ?1 LIMIT 200) RETURNING 0",
    ] {
        let mut delete = transaction.prepare_cached(sql)?;
        while *pages > 0
            && let Some(bytes) = delete.query_row([run], |row| row.get(0)).optional()?
        {
            *pages -= cost(bytes);
        }
    }
    let is_erased = *pages > 0;
    if is_erased {
        let sql = "DELETE FROM deleted WHERE run = ?";
        transaction.prepare_cached(sql)?.execute([run])?;
    } else {
        let sql = "UPDATE deleted SET head = ?, length = ? WHERE run = ?";
        transaction
            .prepare_cached(sql)?
            .execute((head, length, run))?;
    }
    Ok(is_erased)
}
