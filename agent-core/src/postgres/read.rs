//! Reading one run, and listing runs. Each is one statement, and so sees a single moment.

use deadpool_postgres::tokio_postgres::Row;
use deadpool_postgres::tokio_postgres::types::{FromSql, ToSql, Type};

use super::server::{LONG_PATIENCE, Server};
use crate::run::clock::{nanos, time};
use crate::run::store::{Filter, Lease, Letter, Part, Status, StoreError, Stored, Summary};

const SUMMARY: &str = "id, machine, version, status, states, deadline, created, updated, length, \
    stop, requests, due, epoch, letters, owner, lease_ends > $schema.clock() AS is_held, \
    ARRAY(SELECT unnest(ARRAY[name, value]) FROM $schema.labels WHERE run = runs.number) AS labels";

const READ: &str = "SELECT (stored).*, is_held, labels, covers, checkpoint, tagged, entries, \
    numbers, stamps, texts FROM $schema.read($1, $2)";
/// In nanoseconds.
const HOUR: i64 = 3_600_000_000_000;

pub(super) async fn read(
    server: &Server,
    id: &str,
    part: Part,
) -> Result<Option<Stored>, StoreError> {
    if id.contains('\0') {
        return Ok(None);
    }
    let from = match part {
        Part::Latest => None,
        Part::Journal => Some(0),
        Part::From(position) => Some(position.try_into().unwrap_or(i64::MAX)),
    };
    let parameters = [(&id as _, Type::TEXT), (&from as _, Type::INT8)];
    let rows = server.query(READ, &parameters, LONG_PATIENCE).await?;
    let damaged = || StoreError::Damaged {
        what: format!("in run `{id}`, a row is missing or does not parse"),
    };
    (rows
        .first()
        .map(|row| stored(row, from).ok_or_else(damaged)))
    .transpose()
}

fn get<'a, T: FromSql<'a>>(row: &'a Row, column: &str) -> Option<T> {
    row.try_get(column).ok()
}

/// A column of UTF-8 in `bytea`, or an array of those, either of which may be null.
fn texts(row: &Row, column: &str) -> Option<Vec<String>> {
    let many = get::<Option<Vec<Vec<u8>>>>(row, column).map(Option::unwrap_or_default);
    let all = many.or_else(|| get::<Option<Vec<u8>>>(row, column).map(Vec::from_iter))?;
    (all.into_iter().map(|it| String::from_utf8(it).ok())).collect()
}

fn stored(row: &Row, from: Option<i64>) -> Option<Stored> {
    let (summary, entries) = (summary(row)?, texts(row, "entries")?);
    let first = from.or(get(row, "covers")?).unwrap_or(0) as u64;
    if entries.len() as u64 != summary.length.saturating_sub(first) {
        return None;
    }
    let numbers = |column| get::<Option<Vec<i64>>>(row, column).map(Option::unwrap_or_default);
    let letters = numbers("numbers")?.into_iter().zip(numbers("stamps")?);
    let letter = |((number, at), text)| Letter::new(number as u64, time(at), text);
    let mut inbox = Vec::from_iter(letters.zip(texts(row, "texts")?).map(letter));
    inbox.sort_by_key(|letter| letter.number);
    Some(Stored {
        summary,
        checkpoint: texts(row, "checkpoint")?.pop(),
        tagged: texts(row, "tagged")?,
        entries,
        inbox,
    })
}

fn summary(row: &Row) -> Option<Summary> {
    let count = |column| get::<i64>(row, column).map(|it| it as u64);
    let moment = |column| get::<Option<i64>>(row, column).map(|it| it.map(time));
    let status: &str = get(row, "status")?;
    let (requests, labels) = (texts(row, "requests")?.pop(), texts(row, "labels")?);
    Some(Summary {
        id: get(row, "id")?,
        machine: get(row, "machine")?,
        version: count("version")?.try_into().ok()?,
        status: *Status::ALL.iter().find(|it| it.name() == status)?,
        states: get(row, "states")?,
        deadline: moment("deadline")?,
        created: moment("created")??,
        updated: moment("updated")??,
        length: count("length")?,
        stop: texts(row, "stop")?.pop(),
        requests: serde_json::from_str(requests.as_deref().unwrap_or("[]")).ok()?,
        due: moment("due")?,
        lease: match (count("owner"), get(row, "is_held")?) {
            (_, None) => Lease::Free,
            (Some(owner), Some(true)) => Lease::Held(owner),
            _ => Lease::Lapsed,
        },
        epoch: count("epoch")?,
        letters: count("letters")?,
        labels: (labels.as_chunks().0.iter().cloned())
            .map(|[name, value]| (name, value))
            .collect(),
    })
}

/// A statement that is being put together.
struct Select {
    sql: String,
    values: Vec<(Box<dyn ToSql + Send + Sync>, Type)>,
}

impl Select {
    /// Adds `sql` if there is a value for its `?`.
    fn add(&mut self, sql: &str, value: Option<impl ToSql + Send + Sync + 'static>, kind: Type) {
        if let Some(value) = value {
            self.values.push((Box::new(value), kind));
            self.sql += &sql.replace('?', &format!("${}", self.values.len()));
        }
    }
}

pub(super) async fn list(server: &Server, filter: &Filter) -> Result<Vec<Summary>, StoreError> {
    // No name or id that is stored holds a NUL, and the server takes no text that does.
    let names = [&filter.machine, &filter.state, &filter.prefix];
    if names.into_iter().flatten().any(|it| it.contains('\0')) {
        return Ok(Vec::new());
    }
    let after = (filter.after.as_ref()).and_then(|it| it.split('\0').next());
    let pattern = (filter.prefix.as_ref())
        .map(|it| it.replace('!', "!!").replace('%', "!%").replace('_', "!_") + "%");
    let mut select = Select {
        sql: format!("SELECT {SUMMARY} FROM $schema.runs WHERE true"),
        values: Vec::new(),
    };
    for (test, text) in [
        (" AND machine = ?", filter.machine.as_deref()),
        (" AND status = ?", filter.status.map(Status::name)),
        (" AND ? = ANY (states)", filter.state.as_deref()),
        (" AND id LIKE ? ESCAPE '!'", pattern.as_deref()),
        (" AND id > ?", after),
    ] {
        select.add(test, text.map(str::to_owned), Type::TEXT);
    }
    for (test, time) in [
        (" AND deadline <= ?", filter.due_by),
        (" AND created < ?", filter.created_before),
        (" AND updated < ?", filter.updated_before),
        (
            " AND due <= ? AND coalesce(lease_ends <= $schema.clock(), true)",
            filter.queued_by,
        ),
    ] {
        select.add(test, time.map(nanos), Type::INT8);
    }
    let hour = filter.updated_before.map(|it| nanos(it) / HOUR);
    select.add(" AND updated_hour <= ?", hour, Type::INT8);
    let label = (filter.label.clone()).map(|it| (it.0.into_bytes(), it.1.into_bytes()));
    let (name, value) = label.unzip();
    let has_label = " AND number IN (SELECT run FROM $schema.labels WHERE name = ?";
    select.add(has_label, name, Type::BYTEA);
    select.add(" AND value = ?)", value, Type::BYTEA);
    if filter.has_requests {
        select.sql += " AND requests IS NOT NULL";
    }
    select.sql += " ORDER BY id";
    let limit = filter.limit.map(|it| it.try_into().unwrap_or(i64::MAX));
    select.add(" LIMIT ?", limit, Type::INT8);

    let values = select.values.iter();
    let parameters = Vec::from_iter(values.map(|(it, kind)| (&**it as _, kind.clone())));
    let rows = (server.query(&select.sql, &parameters, LONG_PATIENCE)).await?;
    // A row that does not parse is listed as a run with work to do, so that whoever loads it is told.
    let unreadable = |row| Summary {
        id: get(row, "id").unwrap_or_default(),
        machine: get(row, "machine").unwrap_or_default(),
        ..Summary::default()
    };
    let listed = |row| summary(row).unwrap_or_else(|| unreadable(row));
    Ok(rows.iter().map(listed).collect())
}
