//! Opening a store: making its pool, and setting up its schema or recognising it.

use std::fmt;
use std::sync::Arc;

use deadpool_postgres::tokio_postgres::types::Type;
use deadpool_postgres::{Manager, Pool};
use tokio::sync::Semaphore;

use super::changes::Listener;
use super::error::Error;
use super::server::{PATIENCE, Server};
use super::{Database, PostgresStore, url};
use crate::database::queue::Queue;
use crate::run::store::{BoxFuture, StoreError};

const SCHEMA: &str = include_str!("schema.sql");
/// The layout of the tables and functions, as [`SCHEMA`] records it.
const FORMAT: u32 = 2;
const OLDEST_SERVER: i32 = 13;
const CONNECTIONS: usize = 8;
/// The connections that reads leave free: for writes, claims and polls.
const KEPT_FROM_READERS: usize = 3;

pub(super) enum Source {
    Url(String),
    Pool(Pool),
}

/// A [`PostgresStore`] that is yet to be opened. Await it.
///
/// The first process to connect creates the schema and its tables, however many start together.
/// A schema that holds anything else, or a newer format, is an error and is left as it is.
#[must_use = "it connects only when it is awaited"]
pub struct Connect {
    source: Source,
    schema: String,
    listens: bool,
}

impl Connect {
    pub(super) fn new(source: Source) -> Self {
        Connect {
            source,
            schema: "agent_core".into(),
            listens: true,
        }
    }

    /// Keeps the runs in this schema, in place of `agent_core`. As in SQL, letter case does not count.
    pub fn schema(mut self, name: &str) -> Self {
        self.schema = name.trim().to_ascii_lowercase();
        self
    }

    /// Uses neither `LISTEN` nor `NOTIFY`, which a pooler such as PgBouncer does not pass on.
    /// Other processes' writes are then noticed within a tenth of a second.
    pub fn polling_only(mut self) -> Self {
        self.listens = false;
        self
    }

    async fn open(self) -> Result<PostgresStore, StoreError> {
        let is_plain = |it: char| it.is_ascii_alphanumeric() || it == '_';
        if !(1..=63).contains(&self.schema.len()) || !self.schema.chars().all(is_plain) {
            let why = "a schema's name is 1 to 63 letters, digits and underscores";
            return Err(StoreError::backend(why));
        }
        let (pool, address) = match self.source {
            Source::Pool(pool) => (pool, None),
            Source::Url(url) => {
                let unusable = |why| format!("the PostgreSQL URL cannot be used: {why}");
                let address = url::parse(&url).map_err(|why| StoreError::backend(unusable(why)))?;
                let manager = Manager::new(address.config.clone(), address.tls.clone());
                let pool = Pool::builder(manager).max_size(CONNECTIONS).build();
                (pool.map_err(StoreError::backend)?, Some(address))
            }
        };
        let readers = pool.status().max_size.saturating_sub(KEPT_FROM_READERS);
        let server = Server::new(pool, self.schema);
        set_up(&server).await?;

        let (watch, sender) = (Arc::default(), uuid::Uuid::new_v4().to_string());
        let listener = (address.filter(|_| self.listens))
            .map(|address| Listener::start(address, &server, &sender, &watch));
        Ok(PostgresStore(Arc::new(Database {
            server,
            sender: listener.is_some().then_some(sender),
            notified_at: Default::default(),
            writes: Default::default(),
            deletions: Queue::default(),
            readers: Semaphore::new(readers.max(1)),
            watch,
            _listener: listener,
        })))
    }
}

impl IntoFuture for Connect {
    type Output = Result<PostgresStore, StoreError>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.open())
    }
}

impl fmt::Debug for Connect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Connect({:?})", self.schema)
    }
}

/// What there is under the schema's name.
#[derive(PartialEq)]
enum Found {
    Nothing,
    EmptySchema,
    Store,
}

/// It needs no right to create anything that is there already.
async fn set_up(server: &Server) -> Result<(), StoreError> {
    let created = match inspect(server).await? {
        Found::Nothing => (server.execute(&format!("CREATE SCHEMA $schema; {SCHEMA}"))).await,
        Found::EmptySchema => server.execute(SCHEMA).await,
        Found::Store => Ok(()),
    };
    // Of processes that start together, the others wait for the first and then fail here.
    if let Err(error) = created
        && inspect(server).await? != Found::Store
    {
        return Err(error.into());
    }
    let columns = "(SELECT max(format) FROM $schema.store_format) AS format";
    let row = server.select(columns, &[], PATIENCE).await?;
    match row.try_get::<_, i32>("format").map(u32::try_from) {
        Ok(Ok(FORMAT)) => Ok(()),
        Ok(Ok(found)) if found > FORMAT => Err(StoreError::NewerFormat {
            found,
            supported: FORMAT,
        }),
        _ => Err(not_a_store(server)),
    }
}

async fn inspect(server: &Server) -> Result<Found, StoreError> {
    let sql = "SELECT current_setting('server_version_num')::integer / 10000, \
        current_setting('server_encoding'), \
        EXISTS (SELECT FROM pg_namespace WHERE nspname = $1), \
        (SELECT bool_or(relname = 'store_format') FROM pg_class \
         JOIN pg_namespace ON pg_namespace.oid = relnamespace WHERE nspname = $1)";
    let rows = (server.query(sql, &[(&server.schema, Type::TEXT)], PATIENCE)).await?;
    let row = rows.first().ok_or_else(|| not_a_store(server))?;
    let read = || -> Result<(i32, String, bool, Option<bool>), Error> {
        let (version, encoding) = (row.try_get(0)?, row.try_get(1)?);
        Ok((version, encoding, row.try_get(2)?, row.try_get(3)?))
    };
    match read()? {
        (version @ ..OLDEST_SERVER, ..) => Err(StoreError::backend(format!(
            "this is PostgreSQL {version}, and runs need {OLDEST_SERVER} or later"
        ))),
        (_, encoding, ..) if encoding != "UTF8" && encoding != "SQL_ASCII" => {
            Err(StoreError::backend(format!(
                "the database's encoding is {encoding}, and runs need UTF8"
            )))
        }
        (_, _, false, _) => Ok(Found::Nothing),
        (.., None) => Ok(Found::EmptySchema),
        (.., Some(true)) => Ok(Found::Store),
        (.., Some(false)) => Err(not_a_store(server)),
    }
}

fn not_a_store(server: &Server) -> StoreError {
    let place = format!("the schema `{}`", server.schema);
    StoreError::NotAStore { place }
}
