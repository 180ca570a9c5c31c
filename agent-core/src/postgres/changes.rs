//! Learning of other processes' writes. Each transaction adds a row to `changes`, which pollers
//! read. A notification only has them look sooner, so none is needed and any may be lost.

use std::sync::{Arc, Weak};
use std::time::Duration;

use deadpool_postgres::tokio_postgres::AsyncMessage;
use deadpool_postgres::tokio_postgres::types::Type;
use futures::{TryStreamExt, future, stream};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, timeout};

use super::Database;
use super::error::Error;
use super::server::{PATIENCE, Server};
use super::url::Address;
use crate::database::watch::{Bucket, Changes, Found, Held, Poller, Watch};
use crate::run::clock::time;
use crate::run::store::{Mark, StoreError};

pub(super) const SHORTEST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(90);
/// Every run that is waited for is read this often, which is well within the time that `changes`
/// keeps a row. It also covers a standby that took over behind a pooler, with no error to show it.
const READ_ALL_EVERY: Duration = Duration::from_secs(30);
const RECONNECT_AFTER: Duration = Duration::from_secs(1);

/// The transactions that the last poll saw.
struct Seen {
    snapshot: String,
    read_all_at: Instant,
}

/// What has changed since the last poll, and the server's time.
async fn since(server: &Server, seen: &mut Option<Seen>) -> Result<(Changes, i64), Error> {
    let columns = "pg_current_snapshot()::text AS snapshot, ARRAY( \
        SELECT unnest(buckets) FROM $schema.changes \
        WHERE transaction >= pg_snapshot_xmax($1::pg_snapshot) \
            OR transaction = ANY (ARRAY(SELECT pg_snapshot_xip($1::pg_snapshot)))) AS buckets";
    let last = (seen.take()).filter(|it| it.read_all_at.elapsed() < READ_ALL_EVERY);
    let snapshot = last.as_ref().map(|it| &it.snapshot);
    let row = (server.select(columns, &[(&snapshot, Type::TEXT)], PATIENCE)).await?;
    *seen = Some(Seen {
        snapshot: row.try_get("snapshot")?,
        read_all_at: last.as_ref().map_or_else(Instant::now, |it| it.read_all_at),
    });
    let buckets: Vec<i32> = row.try_get("buckets")?;
    let changes = match last {
        Some(_) => Changes::In(buckets.into_iter().map(|it| it as Bucket).collect()),
        None => Changes::Anywhere,
    };
    Ok((changes, row.try_get("clock")?))
}

async fn marks(server: &Server, ids: &[String]) -> Result<Found, Error> {
    let sql = "SELECT id, created, length, epoch, letters, \
        CASE WHEN owner IS NOT NULL AND lease_ends > $schema.clock() THEN lease_ends END \
        FROM $schema.runs WHERE id = ANY ($1)";
    let mut found = Found::new();
    for row in (server.query(sql, &[(&ids, Type::TEXT_ARRAY)], PATIENCE)).await? {
        let count = |column: usize| row.try_get::<_, i64>(column).map(|it| it as u64);
        let ends: Option<i64> = row.try_get(5)?;
        let mark = Mark {
            id: row.try_get(0)?,
            created: time(row.try_get(1)?),
            length: count(2)?,
            epoch: count(3)?,
            is_held: ends.is_some(),
            letters: count(4)?,
        };
        let held = ends.map(|ends| Held {
            ends,
            #[cfg(feature = "sqlite")]
            holder: 0,
        });
        found.insert(mark.id.clone(), (mark, held));
    }
    Ok(found)
}

/// Ends the waits that are stale.
async fn check(server: &Server, poller: &Poller, seen: &mut Option<Seen>) -> Result<(), Error> {
    let (changes, now) = since(server, seen).await?;
    let look = poller.look(&changes, |held| held.ends <= now);
    if !look.ids.is_empty() {
        let found = marks(server, &look.ids).await?;
        poller.settle(look, &found);
    }
    Ok(())
}

pub(super) async fn poll(database: Weak<Database>, mut poller: Poller) {
    let mut seen = None;
    loop {
        poller.pause(SHORTEST_PAUSE, LONGEST_PAUSE).await;
        let Some(database) = database.upgrade().filter(|_| !poller.try_finish()) else {
            return;
        };
        if check(&database.server, &poller, &mut seen).await.is_err() {
            // Every wait ends, and its caller's own read meets the error.
            return sleep(5 * LONGEST_PAUSE).await;
        }
    }
}

/// Keeps a connection of its own open for notifications, until it is dropped.
pub(super) struct Listener(JoinHandle<()>);

impl Listener {
    pub fn start(address: Address, server: &Server, sender: &str, watch: &Arc<Watch>) -> Self {
        let (sql, sender) = (server.qualify("LISTEN $schema"), sender.to_owned());
        let watch = watch.clone();
        Listener(tokio::spawn(async move {
            loop {
                if let Err(error) = listen(&address, &sql, &sender, &watch).await {
                    let error = StoreError::from(error);
                    tracing::debug!(%error, "changes are found by polling alone for now");
                }
                sleep(RECONNECT_AFTER).await;
            }
        }))
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.0.abort();
    }
}

async fn listen(address: &Address, sql: &str, sender: &str, watch: &Watch) -> Result<(), Error> {
    let connected = timeout(PATIENCE, address.config.connect(address.tls.clone())).await;
    let (client, mut connection) = connected.map_err(|_| Error::Silent(PATIENCE))??;
    let messages = stream::poll_fn(move |cx| connection.poll_message(cx));
    let hearing = messages.try_for_each(|message| {
        if matches!(message, AsyncMessage::Notification(it) if it.payload() != sender) {
            watch.news.notify_one();
        }
        future::ok(())
    });
    future::try_join(hearing, client.batch_execute(sql)).await?;
    Ok(())
}
