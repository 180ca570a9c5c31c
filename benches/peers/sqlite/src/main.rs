//! The floor of the durable rows: one small row in one synced commit for each step.

use std::time::Instant;

use bench_work::{report, setting};
use rusqlite::Connection;

fn main() -> rusqlite::Result<()> {
    let (runs, steps): (u32, u32) = (setting("runs"), setting("steps"));
    let database = Connection::open(setting::<String>("file"))?;
    database.execute_batch(
        "PRAGMA journal_mode = WAL;
         PRAGMA synchronous = FULL;
         CREATE TABLE steps (run INTEGER, count INTEGER);",
    )?;
    let mut insert = database.prepare("INSERT INTO steps VALUES (?1, ?2)")?;

    let clock = Instant::now();
    for count in 1..=steps {
        for run in 0..runs {
            insert.execute((run, count))?;
        }
    }
    let rate = f64::from(runs * steps) / clock.elapsed().as_secs_f64();

    let stored: u32 = database.query_row("SELECT count(*) FROM steps", (), |row| row.get(0))?;
    report(rate, format!("{stored} steps"));
    Ok(())
}
