//! Learning of other processes' writes. Each transaction adds a row to `changes`, which pollers read.

use std::collections::HashSet;
use std::sync::Weak;
use std::time::Duration;

use rusqlite::{Connection, OptionalExtension};
use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep};

use super::Database;
use super::presence::Leases;
use crate::database::lock;
use crate::database::watch::{Bucket, Changes, Found, Poller, bucket};
use crate::run::clock::time;
use crate::run::store::Mark;

const INTERVAL: Duration = Duration::from_millis(20);
/// How many rows `changes` keeps, at least. A poller that is further behind reads all its runs.
const KEPT: i64 = 256;

pub(super) fn record<'a>(
    transaction: &Connection,
    ids: impl IntoIterator<Item = &'a String>,
) -> rusqlite::Result<()> {
    let buckets = Vec::from_iter(ids.into_iter().flat_map(|id| bucket(id).to_le_bytes()));
    if buckets.is_empty() {
        return Ok(());
    }
    let sql = "INSERT INTO changes VALUES (NULL, ?)";
    let number = transaction.prepare_cached(sql)?.insert([buckets])?;
    if number % (KEPT / 8) == 0 {
        let sql = "DELETE FROM changes WHERE number <= ?";
        transaction.prepare_cached(sql)?.execute([number - KEPT])?;
    }
    Ok(())
}

/// What has changed since the row that was `last` read, which it moves on.
fn since(connection: &Connection, last: &mut Option<i64>) -> rusqlite::Result<Changes> {
    let Some(last) = last else {
        let sql = "SELECT coalesce(max(number), 0) FROM changes";
        *last = Some(
            connection
                .prepare_cached(sql)?
                .query_row([], |row| row.get(0))?,
        );
        return Ok(Changes::Anywhere);
    };
    let sql = "SELECT number, buckets FROM changes WHERE number > ? ORDER BY number";
    let mut select = connection.prepare_cached(sql)?;
    let mut rows = select.query([*last])?;
    let (mut buckets, mut has_gap) = (HashSet::new(), false);
    while let Some(row) = rows.next()? {
        let number = row.get(0)?;
        has_gap |= number != *last + 1;
        *last = number;
        let (pairs, _) = row.get_ref(1)?.as_blob()?.as_chunks();
        buckets.extend(pairs.iter().copied().map(Bucket::from_le_bytes));
    }
    Ok(if has_gap {
        Changes::Anywhere
    } else {
        Changes::In(buckets)
    })
}

fn marks(connection: &Connection, leases: &mut Leases, ids: &[String]) -> rusqlite::Result<Found> {
    let sql =
        "SELECT owner, holder, lease_ends, created, length, epoch, letters FROM runs WHERE id = ?";
    let (mut select, mut found) = (connection.prepare_cached(sql)?, Found::new());
    for id in ids {
        let run = select.query_row([id], |row| {
            let held = leases.of(row)?.1;
            let mark = Mark {
                id: id.clone(),
                created: time(row.get(3)?),
                length: row.get::<_, i64>(4)? as u64,
                epoch: row.get::<_, i64>(5)? as u64,
                is_held: held.is_some(),
                letters: row.get::<_, i64>(6)? as u64,
            };
            Ok((id.clone(), (mark, held)))
        });
        found.extend(run.optional()?);
    }
    Ok(found)
}

/// Ends the waits that are stale, and says whether there were any to check.
fn check(database: &Database, poller: &Poller, last: &mut Option<i64>) -> rusqlite::Result<bool> {
    let (mut connection, mut leases) = (lock(&database.lookout), database.leases());
    let changes = since(&connection, last)?;
    let look = poller.look(&changes, |held| leases.has_lapsed(held));
    if look.ids.is_empty() {
        return Ok(false);
    }
    let found = marks(&*connection.transaction()?, &mut leases, &look.ids)?;
    poller.settle(look, &found);
    Ok(true)
}

pub(super) async fn poll(database: Weak<Database>, mut poller: Poller) {
    let mut last = None;
    let mut quiet_since = (Instant::now(), std::time::Instant::now());
    loop {
        // A paused clock skips days at a time, which must not take a poll for each interval.
        let skipped = (quiet_since.0.elapsed()).saturating_sub(quiet_since.1.elapsed());
        poller.pause(INTERVAL, skipped / 32).await;
        if poller.try_finish() {
            return;
        }
        let Some(database) = database.upgrade() else {
            return;
        };
        let checking = spawn_blocking(move || (check(&database, &poller, &mut last), poller, last));
        let Ok(done) = checking.await else {
            return;
        };
        let checked;
        (checked, poller, last) = done;
        match checked {
            Ok(false) => {}
            Ok(true) => quiet_since = (Instant::now(), std::time::Instant::now()),
            // Every wait ends, and its caller's own read meets the error.
            Err(_) => return sleep(25 * INTERVAL).await,
        }
    }
}
