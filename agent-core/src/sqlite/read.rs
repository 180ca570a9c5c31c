//! Reading one run, and checking that it is what was written.

use rusqlite::{Connection, Row};

use super::error::Error;
use super::presence::Leases;
use super::tables::checksum;
use crate::run::clock::time;
use crate::run::store::{Letter, Part, Status, Stored, Summary};

pub(super) const SELECT_RUNS: &str = "SELECT owner, holder, lease_ends, number, head, id, machine, \
    version, status, states, deadline, created, updated, length, stop, requests, due, epoch, \
    letters, EXISTS (SELECT * FROM labels WHERE run = number) FROM runs";

pub(super) fn read(
    connection: &mut Connection,
    leases: &mut Leases,
    id: &str,
    part: Part,
) -> Result<Option<Stored>, Error> {
    let moment = connection.transaction()?;
    let mut find = moment.prepare_cached(&format!("{SELECT_RUNS} WHERE id = ?"))?;
    let mut found = find.query([id])?;
    let Some(row) = found.next()? else {
        return Ok(None);
    };
    let (number, summary): (i64, _) = (row.get(3)?, summary(&moment, leases, row)?);
    let mut key: Option<i64> = row.get(4)?;

    let (mut covers, mut checkpoint) = (0, None);
    if let Part::From(position) = part {
        covers = position.min(summary.length) as u32;
    } else if part == Part::Latest {
        let sql = "SELECT covers, checksum, checkpoint FROM checkpoints WHERE run = ?";
        if let Some(row) = moment.prepare_cached(sql)?.query([number])?.next()? {
            covers = row.get(0).unwrap_or_default();
            let fails = || Error::damaged(id, "the checkpoint fails its checksum");
            checkpoint = Some(checked_text(row, covers).ok_or_else(fails)?);
        }
    }

    let mut tagged = Vec::new();
    if checkpoint.is_some() {
        let sql = "SELECT tags.position, checksum, entries.entry FROM tags \
                   LEFT JOIN entries ON key = tags.entry AND entries.run = tags.run \
                   WHERE tags.run = ? AND tags.position < ?";
        let mut select = moment.prepare_cached(sql)?;
        let mut rows = select.query((number, covers))?;
        while let Some(row) = rows.next()? {
            let position: u32 = row.get(0)?;
            let fails = || Error::damaged(id, format!("entry {position} fails its checksum"));
            tagged.push((position, checked_text(row, position).ok_or_else(fails)?));
        }
        tagged.sort_by_key(|(position, _)| *position);
    }

    let sql = "SELECT previous, checksum, entry FROM entries \
               WHERE key = ? AND run = ? AND position = ?";
    let mut select = moment.prepare_cached(sql)?;
    let length = summary.length as u32;
    let mut entries = Vec::new();
    // The last entry is read even if the checkpoint covers it, since that checks the length.
    for position in (covers.min(length.saturating_sub(1))..length).rev() {
        let mut rows = select.query((key, number, position))?;
        let fails = |how| Error::damaged(id, format!("entry {position} {how}"));
        let row = rows.next()?.ok_or_else(|| fails("is missing"))?;
        entries.push(checked_text(row, position).ok_or_else(|| fails("fails its checksum"))?);
        key = row.get(0)?;
    }
    entries.truncate(length.saturating_sub(covers) as usize);
    entries.reverse();
    Ok(Some(Stored {
        inbox: inbox(&moment, number, &summary)?,
        summary,
        checkpoint,
        tagged: tagged.into_iter().map(|(_, entry)| entry).collect(),
        entries,
    }))
}

fn inbox(connection: &Connection, number: i64, run: &Summary) -> Result<Vec<Letter>, Error> {
    if run.letters == 0 {
        return Ok(Vec::new());
    }
    let sql = "SELECT number, checksum, letter, at FROM inbox WHERE run = ? ORDER BY number";
    let mut select = connection.prepare_cached(sql)?;
    let letters = select.query_and_then([number], |row| {
        let number = row.get::<_, i64>(0)? as u64;
        let fails = || Error::damaged(&run.id, format!("letter {number} fails its checksum"));
        let text = checked_text(row, number as u32).ok_or_else(fails)?;
        Ok(Letter::new(number, time(row.get(3)?), text))
    })?;
    letters.collect()
}

/// The text in the third column, if it has the checksum in the second.
fn checked_text(row: &Row, position: u32) -> Option<String> {
    let text: String = row.get(2).ok()?;
    (row.get(1).ok() == Some(checksum(position, &text))).then_some(text)
}

/// A row of [`SELECT_RUNS`].
pub(super) fn summary(
    connection: &Connection,
    leases: &mut Leases,
    row: &Row,
) -> Result<Summary, Error> {
    let id: String = row.get(5)?;
    let text = |column| row.get_ref(column).ok()?.as_str_or_null().ok();
    let moment = |column| Some(row.get::<_, Option<i64>>(column).ok()?.map(time));
    let mut parse = || {
        let status = text(8)??;
        Some(Summary {
            id: id.clone(),
            machine: row.get(6).ok()?,
            version: row.get(7).ok()?,
            status: Status::ALL.iter().copied().find(|s| s.name() == status)?,
            states: serde_json::from_str(text(9)??).ok()?,
            deadline: moment(10)?,
            created: moment(11)??,
            updated: moment(12)??,
            length: row.get::<_, u32>(13).ok()?.into(),
            stop: row.get(14).ok()?,
            requests: serde_json::from_str(text(15)?.unwrap_or("[]")).ok()?,
            due: moment(16)?,
            lease: leases.of(row).ok()?.0,
            epoch: row.get::<_, i64>(17).ok()? as u64,
            letters: row.get::<_, i64>(18).ok()? as u64,
            labels: Default::default(),
        })
    };
    let fails = || Error::damaged(&id, "its row in `runs` does not parse");
    let mut run = parse().ok_or_else(fails)?;
    if row.get(19)? {
        let mut select =
            connection.prepare_cached("SELECT name, value FROM labels WHERE run = ?")?;
        let labels = select.query_map([row.get::<_, i64>(3)?], |row| row.try_into())?;
        run.labels = labels.collect::<Result<_, _>>()?;
    }
    Ok(run)
}
