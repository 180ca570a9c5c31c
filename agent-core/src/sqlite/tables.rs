//! The tables of each format. `docs/stored-format.md` describes their columns.

/// Entries lie in the order that they were committed, each linked to its run's previous one. So a
/// sync that many runs share writes a few pages, where an index by run would write one for each.
pub(super) const TABLES: &str = "
CREATE TABLE runs (
    number INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    machine TEXT NOT NULL,
    version INTEGER NOT NULL,
    status TEXT NOT NULL,
    states TEXT NOT NULL,
    deadline INTEGER,
    created INTEGER NOT NULL,
    updated INTEGER NOT NULL,
    length INTEGER NOT NULL,
    last_entry INTEGER
) STRICT;
CREATE INDEX runs_by_deadline ON runs (deadline) WHERE deadline IS NOT NULL;
CREATE TABLE entries (
    key INTEGER PRIMARY KEY,
    run INTEGER NOT NULL,
    position INTEGER NOT NULL,
    previous INTEGER,
    checksum INTEGER NOT NULL,
    entry TEXT NOT NULL
) STRICT;
CREATE TABLE checkpoints (
    run INTEGER PRIMARY KEY,
    covers INTEGER NOT NULL,
    checksum INTEGER NOT NULL,
    checkpoint TEXT NOT NULL
) STRICT;
";

/// What format 2 adds to [`TABLES`].
///
/// A process of the first release may still have the file open, and knows nothing of leases. Each
/// of its operations begins by naming `last_entry`, so renaming that column fails them all.
///
/// A run is due at once if it may have work to do, or requests that its summary does not list.
pub(super) const ADDITIONS: &str = r#"
ALTER TABLE runs RENAME COLUMN last_entry TO head;
ALTER TABLE runs ADD COLUMN stop TEXT;
ALTER TABLE runs ADD COLUMN requests TEXT;
ALTER TABLE runs ADD COLUMN due INTEGER;
ALTER TABLE runs ADD COLUMN epoch INTEGER NOT NULL DEFAULT 0;
ALTER TABLE runs ADD COLUMN letters INTEGER NOT NULL DEFAULT 0;
ALTER TABLE runs ADD COLUMN owner INTEGER;
ALTER TABLE runs ADD COLUMN holder INTEGER;
ALTER TABLE runs ADD COLUMN lease_ends INTEGER;
UPDATE runs SET due = deadline WHERE deadline IS NOT NULL;
UPDATE runs SET due = min(coalesce(due, updated), updated, unixepoch() * 1000000000)
WHERE status <> 'finished' AND (
    status <> 'waiting' OR number IN (SELECT run FROM entries WHERE entry GLOB '{"asked"*')
);
CREATE INDEX runs_by_due ON runs (machine, due) WHERE due IS NOT NULL;
CREATE INDEX runs_by_created ON runs (created);
CREATE INDEX runs_stopped ON runs (id) WHERE status = 'stopped';
CREATE INDEX runs_asking ON runs (id) WHERE requests IS NOT NULL;
CREATE TABLE tags (
    run INTEGER NOT NULL,
    tag INTEGER NOT NULL,
    position INTEGER NOT NULL,
    entry INTEGER NOT NULL,
    PRIMARY KEY (run, tag, position)
) STRICT, WITHOUT ROWID;
CREATE TABLE inbox (
    run INTEGER NOT NULL,
    number INTEGER NOT NULL,
    at INTEGER NOT NULL,
    checksum INTEGER NOT NULL,
    letter TEXT NOT NULL,
    PRIMARY KEY (run, number)
) STRICT, WITHOUT ROWID;
CREATE TABLE labels (
    run INTEGER NOT NULL,
    name TEXT NOT NULL,
    value TEXT NOT NULL,
    PRIMARY KEY (run, name)
) STRICT, WITHOUT ROWID;
CREATE INDEX labels_by_value ON labels (name, value);
CREATE TABLE changes (
    number INTEGER PRIMARY KEY,
    buckets BLOB NOT NULL
) STRICT;
CREATE TABLE deleted (
    run INTEGER PRIMARY KEY,
    head INTEGER,
    length INTEGER NOT NULL
) STRICT;
"#;

/// Seeded with the row's position, so that a row in the wrong place fails too.
pub(super) fn checksum(position: u32, text: &str) -> u32 {
    let mut hasher = crc32fast::Hasher::new_with_initial(position);
    hasher.update(text.as_bytes());
    hasher.finalize()
}
