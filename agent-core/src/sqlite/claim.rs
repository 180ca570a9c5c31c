//! Finding the runs that are due, and taking their leases.

use rusqlite::Connection;

use super::error::Error;
use super::presence::Leases;
use crate::database::span_nanos;
use crate::run::clock::time;
use crate::run::store::{Claim, Claimed, Lease};

/// The first `limit` runs that `claim` could take, with their numbers.
fn find(
    connection: &Connection,
    leases: &mut Leases,
    claim: &Claim,
    limit: usize,
) -> Result<(Claimed, Vec<i64>), Error> {
    let sql = "SELECT owner, holder, lease_ends, number, id, due FROM runs INDEXED BY runs_by_due \
               WHERE machine = ? AND due >= ? AND version <= ? ORDER BY due";
    let mut select = connection.prepare_cached(sql)?;
    let (mut claimed, mut numbers) = (Claimed::default(), Vec::new());
    let mut rows = select.query((&claim.machine, i64::MIN, claim.version))?;
    while let Some(row) = rows.next()? {
        let (lease, due): (_, i64) = (leases.of(row)?.0, row.get(5)?);
        if lease.owner().is_some() {
            continue;
        } else if due > leases.now {
            claimed.next_due = Some(time(due));
            break;
        } else if numbers.len() < limit {
            numbers.push(row.get(3)?);
            claimed.ids.push(row.get(4)?);
            claimed.taken_over += usize::from(lease == Lease::Lapsed);
        } else {
            // Skip the rest of the backlog.
            drop(rows);
            rows = select.query((&claim.machine, leases.now.saturating_add(1), claim.version))?;
        }
    }
    Ok((claimed, numbers))
}

/// What the claim gets, if that is no run at all.
pub(super) fn peek(
    connection: &Connection,
    leases: &mut Leases,
    claim: &Claim,
) -> Result<Option<Claimed>, Error> {
    let (claimed, _) = find(connection, leases, claim, claim.limit.min(1))?;
    Ok(claimed.ids.is_empty().then_some(claimed))
}

pub(super) fn take(
    transaction: &Connection,
    leases: &mut Leases,
    holder: i64,
    claim: &Claim,
) -> Result<Claimed, Error> {
    let (claimed, numbers) = find(transaction, leases, claim, claim.limit)?;
    let sql =
        "UPDATE runs SET epoch = epoch + 1, owner = ?, holder = ?, lease_ends = ? WHERE number = ?";
    let mut update = transaction.prepare_cached(sql)?;
    let ends = leases.now.saturating_add(span_nanos(claim.lease_time));
    for number in numbers {
        update.execute((claim.owner as i64, holder, ends, number))?;
    }
    Ok(claimed)
}
