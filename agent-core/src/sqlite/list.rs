//! Listing runs by a filter, through whichever index leaves the fewest to look at.

use rusqlite::types::Value;
use rusqlite::{Connection, Row, params_from_iter};

use super::error::Error;
use super::presence::Leases;
use super::read::{SELECT_RUNS, summary};
use crate::run::clock::nanos;
use crate::run::store::{Filter, Status, Summary};

/// Up to this many matches are taken from an index and sorted. With more, walking the runs in the
/// order of their ids soon fills a page, where sorting would take them all again for each page.
const FEW: u32 = 4000;

/// Every machine that has a due run, by one search of the index for each.
const MACHINES: &str = "WITH RECURSIVE machines(name) AS (
    SELECT min(machine) FROM runs WHERE due IS NOT NULL UNION ALL
    SELECT (SELECT min(machine) FROM runs WHERE due IS NOT NULL AND machine > name)
    FROM machines WHERE name IS NOT NULL) SELECT name FROM machines";

/// A test of a row of `runs`, which SQLite is kept from choosing an index by.
struct Condition {
    test: &'static str,
    values: Vec<Value>,
    /// Selects, from an index and by the same values, the numbers of the runs that can pass.
    candidates: Option<String>,
}

fn conditions(filter: &Filter) -> Vec<Condition> {
    let text = |text: &Option<String>| text.clone().map(|it| vec![it.into()]);
    let time = |time: Option<_>| time.map(|it| vec![nanos(it).into()]);
    let runs = |test: &str| Some(format!("SELECT number FROM runs WHERE {test}"));
    let label = (filter.label.clone()).map(|(name, value)| vec![name.into(), value.into()]);
    let status = filter.status.map(|status| status.name().to_owned());
    let all = [
        (
            "EXISTS (SELECT * FROM labels WHERE run = number AND name = ? AND +value = ?)",
            label,
            Some("SELECT run FROM labels WHERE name = ? AND value = ?".to_owned()),
        ),
        (
            "+due <= ?",
            time(filter.queued_by),
            runs(&format!("machine IN ({MACHINES}) AND due <= ?")),
        ),
        ("+deadline <= ?", time(filter.due_by), runs("deadline <= ?")),
        (
            "+created < ?",
            time(filter.created_before),
            runs("created < ?"),
        ),
        // An index would cost every commit a page.
        ("updated < ?", time(filter.updated_before), None),
        ("+machine = ?", text(&filter.machine), None),
        ("+status = ?", text(&status), None),
        (
            "? IN (SELECT value FROM json_each(iif(json_valid(states), states, '[]')))",
            text(&filter.state),
            None,
        ),
        // These have indexes in the order of the ids.
        (
            "status = 'stopped'",
            (filter.status == Some(Status::Stopped)).then(Vec::new),
            None,
        ),
        (
            "requests IS NOT NULL",
            filter.has_requests.then(Vec::new),
            None,
        ),
        // One lower bound, so that a later page does not start from the prefix again.
        (
            "id >= ?",
            text(&filter.prefix.clone().max(filter.after.clone())),
            None,
        ),
        ("id <> ?", text(&filter.after), None),
        // No UTF-8 has the byte 0xFF, so this is past every id with the prefix.
        ("id < ? || CAST(x'ff' AS TEXT)", text(&filter.prefix), None),
    ];
    let set = all.into_iter().filter_map(|(test, values, candidates)| {
        Some(Condition {
            test,
            values: values?,
            candidates,
        })
    });
    set.collect()
}

/// The first condition that few runs can pass, as its candidates and values.
fn narrow<'a>(
    connection: &Connection,
    conditions: &'a [Condition],
) -> rusqlite::Result<Option<(&'a str, &'a [Value])>> {
    for condition in conditions {
        if let Some(candidates) = &condition.candidates {
            let sql = format!("SELECT count(*) < {FEW} FROM ({candidates} LIMIT {FEW})");
            let values = params_from_iter(&condition.values);
            if (connection.prepare_cached(&sql)?).query_row(values, |row| row.get(0))? {
                return Ok(Some((candidates, &condition.values)));
            }
        }
    }
    Ok(None)
}

pub(super) fn list(
    connection: &mut Connection,
    leases: &mut Leases,
    filter: &Filter,
) -> Result<Vec<Summary>, Error> {
    let (moment, conditions) = (connection.transaction()?, conditions(filter));
    let (mut sql, mut values) = match narrow(&moment, &conditions)? {
        Some((few, values)) => (
            format!("{SELECT_RUNS} NOT INDEXED WHERE number IN ({few})"),
            values.to_vec(),
        ),
        None => (format!("{SELECT_RUNS} WHERE true"), Vec::new()),
    };
    for condition in conditions {
        sql = format!("{sql} AND {}", condition.test);
        values.extend(condition.values);
    }
    let mut select = moment.prepare_cached(&format!("{sql} ORDER BY id"))?;
    let runs = select.query_and_then(params_from_iter(values), |row| {
        summary(&moment, leases, row).or_else(|_| unreadable(row))
    })?;
    let is_excluded = |run: &Summary| filter.queued_by.is_some() && run.lease.owner().is_some();
    runs.filter(|run| !run.as_ref().is_ok_and(is_excluded))
        .take(filter.limit.unwrap_or(usize::MAX))
        .collect()
}

/// A row that does not parse is listed as a run with work to do, so that it hides no other run and
/// whoever loads it is told.
fn unreadable(row: &Row) -> Result<Summary, Error> {
    Ok(Summary {
        id: row.get(5)?,
        machine: row.get(6).unwrap_or_default(),
        ..Summary::default()
    })
}
