//! Sending one statement at a time to the server, and keeping track of its clock.

use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::time::{Duration, SystemTime};

use deadpool_postgres::tokio_postgres::Row;
use deadpool_postgres::tokio_postgres::types::{ToSql, Type};
use deadpool_postgres::{Client, Pool};
use tokio::time::{Instant, timeout_at};

use super::error::Error;
use crate::run::clock::{self, nanos, time};

/// How long a small statement may take, with the wait for a connection.
pub(super) const PATIENCE: Duration = Duration::from_secs(10);
/// The same for one that reads or deletes any amount.
pub(super) const LONG_PATIENCE: Duration = Duration::from_secs(120);
const MOST_CLASHES: u32 = 8;

pub(super) type Parameter<'a> = (&'a (dyn ToSql + Sync), Type);

pub(super) struct Server {
    pool: Pool,
    /// Lower-case letters, digits and underscores.
    pub schema: String,
    /// How many nanoseconds its clock is ahead of this computer's.
    ahead: AtomicI64,
}

impl Server {
    pub fn new(pool: Pool, schema: String) -> Self {
        let ahead = AtomicI64::new(0);
        Server {
            pool,
            schema,
            ahead,
        }
    }

    /// Puts the schema's name in place of `$schema`.
    pub fn qualify(&self, sql: &str) -> String {
        sql.replace("$schema", &format!("\"{}\"", self.schema))
    }

    async fn client(&self) -> Result<Client, Error> {
        let client = timeout_at(Instant::now() + PATIENCE, self.pool.get()).await;
        Ok(client.map_err(|_| Error::Silent(PATIENCE))??)
    }

    /// Runs statements that take no parameters, as one transaction.
    pub async fn execute(&self, sql: &str) -> Result<(), Error> {
        let (client, sql) = (self.client().await?, self.qualify(sql));
        let done = timeout_at(Instant::now() + LONG_PATIENCE, client.batch_execute(&sql)).await;
        Ok(done.map_err(|_| Error::Silent(LONG_PATIENCE))??)
    }

    /// Runs a statement as its own transaction, in one round trip. It leaves nothing in the
    /// session, so a pooler may send the next one to another.
    pub async fn query(
        &self,
        sql: &str,
        parameters: &[Parameter<'_>],
        patience: Duration,
    ) -> Result<Vec<Row>, Error> {
        let (deadline, sql) = (Instant::now() + patience, self.qualify(sql));
        let (client, mut clashes) = (self.client().await?, 0);
        loop {
            let Ok(rows) = timeout_at(deadline, client.query_typed(&sql, parameters)).await else {
                // Whatever was sent next on this connection would wait too.
                drop(Client::take(client));
                return Err(Error::Silent(patience));
            };
            match rows.map_err(Error::from) {
                Err(error) if error.is_clash() && clashes < MOST_CLASHES => clashes += 1,
                rows => return rows,
            }
        }
    }

    /// Selects `columns` as one row, and notes the server's time.
    pub async fn select(
        &self,
        columns: &str,
        parameters: &[Parameter<'_>],
        patience: Duration,
    ) -> Result<Row, Error> {
        let sql = format!("SELECT $schema.clock() AS clock, {columns}");
        let sent = nanos(clock::now());
        let rows = self.query(&sql, parameters, patience).await?;
        let row = rows.into_iter().next().ok_or(Error::Silent(patience))?;
        let (shown, received): (i64, _) = (row.try_get("clock")?, nanos(clock::now()));
        // It showed that time at some point of the round trip. The estimate moves no more than it must.
        let fit = |ahead: i64| Some(ahead.min(shown - sent).max(shown - received));
        let _ = self.ahead.fetch_update(Relaxed, Relaxed, fit);
        Ok(row)
    }

    pub fn time_at(&self, local: SystemTime) -> SystemTime {
        time(nanos(local).saturating_add(self.ahead.load(Relaxed)))
    }
}
