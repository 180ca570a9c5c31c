use std::fs;
use std::path::{Path, PathBuf};

use agent_core::run::store::*;
use agent_core::run::{Error, History};
use agent_core::sqlite::SqliteStore;
use rusqlite::Connection;
use tempfile::TempDir;

use crate::errand::*;
use crate::spy::copy_of;

fn place() -> (TempDir, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("runs.db");
    (folder, path)
}

/// A closed file with the runs `a` and `b`, after `sql` has been run on it.
pub async fn tampered(sql: &str) -> (TempDir, PathBuf) {
    let (folder, path) = place();
    let store = SqliteStore::open(&path).await.unwrap();
    for id in ["a", "b"] {
        let mut run = quick().durable(store.clone(), id).await.unwrap().resume();
        // Long enough for a checkpoint.
        run.send(note(&"100 dollars ".repeat(400))).await.unwrap();
    }
    drop(store);
    Connection::open(&path).unwrap().execute_batch(sql).unwrap();
    (folder, path)
}

async fn refusal_to_open(path: &Path) -> StoreError {
    let before = fs::read(path).unwrap();
    let error = SqliteStore::open(path).await.unwrap_err();
    assert!(fs::read(path).unwrap() == before, "the file changed");
    error
}

#[tokio::test]
async fn both_stores_conform() {
    conformance(&MemoryStore::new()).await.unwrap();
    let (_folder, path) = place();
    conformance(&SqliteStore::open(path).await.unwrap())
        .await
        .unwrap();
}

#[tokio::test]
async fn the_suite_catches_a_store_that_hides_conflicts() {
    struct Careless(MemoryStore);
    impl Store for Careless {
        fn commit(&self, commit: Commit) -> BoxFuture<'_, Result<(), StoreError>> {
            Box::pin(async { self.0.commit(commit).await.or(Ok(())) })
        }
        fn read<'a>(
            &'a self,
            id: &'a str,
            part: Part,
        ) -> BoxFuture<'a, Result<Option<Stored>, StoreError>> {
            self.0.read(id, part)
        }
        fn list<'a>(
            &'a self,
            filter: &'a Filter,
        ) -> BoxFuture<'a, Result<Vec<Summary>, StoreError>> {
            self.0.list(filter)
        }
        fn delete<'a>(&'a self, id: &'a str) -> BoxFuture<'a, Result<bool, StoreError>> {
            self.0.delete(id)
        }
    }
    let violation = conformance(&Careless(MemoryStore::new()))
        .await
        .unwrap_err();
    assert!(
        violation.found.contains("expected a conflict"),
        "{violation}"
    );
}

#[cfg(unix)]
#[tokio::test]
async fn new_files_are_private_to_their_owner() {
    use std::os::unix::fs::PermissionsExt;
    let (folder, path) = place();
    let _open = quick()
        .durable(SqliteStore::open(path).await.unwrap(), "a")
        .await
        .unwrap();
    let mode = |file: std::io::Result<fs::DirEntry>| {
        file.unwrap().metadata().unwrap().permissions().mode() & 0o777
    };
    let modes: Vec<_> = fs::read_dir(folder.path()).unwrap().map(mode).collect();
    assert_eq!(
        modes, [0o600; 5],
        "the database, its log, the log's index, the lock and the spare room"
    );
}

#[tokio::test]
async fn a_file_that_is_not_a_store_is_refused_and_left_alone() {
    let (_folder, path) = place();
    for text in [
        "\n".to_owned(),
        "notes".to_owned(),
        "a line of notes\n".repeat(500),
    ] {
        fs::write(&path, text).unwrap();
        assert!(matches!(
            refusal_to_open(&path).await,
            StoreError::NotAStore { .. }
        ));
    }
    fs::remove_file(&path).unwrap();
    Connection::open(&path)
        .unwrap()
        .execute_batch("CREATE TABLE runs (miles)")
        .unwrap();
    assert!(matches!(
        refusal_to_open(&path).await,
        StoreError::NotAStore { .. }
    ));
}

#[tokio::test]
async fn a_path_that_cannot_be_opened_is_named() {
    let (folder, _) = place();
    for path in [
        folder.path().to_owned(),
        folder.path().join("missing/runs.db"),
    ] {
        let error = SqliteStore::open(&path).await.unwrap_err().to_string();
        assert!(error.contains(path.to_str().unwrap()), "{error}");
    }
}

#[tokio::test]
async fn a_newer_format_is_refused_and_left_alone() {
    let (_folder, path) = tampered("PRAGMA user_version = 3").await;
    assert!(matches!(
        refusal_to_open(&path).await,
        StoreError::NewerFormat {
            found: 3,
            supported: 2
        }
    ));

    let store = MemoryStore::new();
    quick().durable(store.clone(), "a").await.unwrap();
    let newer = |entry: &String| entry.replace(r#""format":2,"snapshot""#, r#""format":3,"other""#);
    let stopped = quick()
        .durable(copy_of(&store, "a", newer).await, "a")
        .await
        .unwrap_err();
    assert!(matches!(
        stopped.error(),
        Error::Store(StoreError::NewerFormat { found: 3, .. })
    ));
}

#[tokio::test]
async fn a_truncated_file_is_damaged() {
    let (_folder, path) = tampered("").await;
    fs::write(&path, &fs::read(&path).unwrap()[..5000]).unwrap();
    let error = refusal_to_open(&path).await;
    assert!(matches!(error, StoreError::Damaged { .. }), "{error}");
}

#[tokio::test]
async fn a_damaged_row_is_named_and_spoils_no_other_run() {
    let cases = [
        (
            "UPDATE entries SET entry = replace(entry, '100 ', '900 ') WHERE run = 1",
            "entry 2 fails",
        ),
        (
            "DELETE FROM entries WHERE run = 1 AND position = 1",
            "entry 1 is missing",
        ),
        (
            "DELETE FROM entries WHERE run = 1 AND position = 2",
            "entry 2 is missing",
        ),
        (
            "UPDATE checkpoints SET checkpoint = replace(checkpoint, '100 ', '900 ') WHERE run = 1",
            "checkpoint fails",
        ),
        (
            "UPDATE checkpoints SET covers = 2 WHERE run = 1",
            "checkpoint fails",
        ),
        (
            "UPDATE runs SET status = 'lost' WHERE id = 'a'",
            "does not parse",
        ),
    ];
    for (sql, expected) in cases {
        let (_folder, path) = tampered(sql).await;
        let before = fs::read(&path).unwrap();
        let store = SqliteStore::open(&path).await.unwrap();
        let resumed = quick()
            .durable(store.clone(), "a")
            .await
            .map(drop)
            .map_err(Error::from);
        let error = resumed
            .and(History::<Errand>::read(&store, "a").await.map(drop))
            .unwrap_err();
        assert!(
            matches!(error, Error::Store(StoreError::Damaged { .. })),
            "{sql}: {error}"
        );
        assert!(
            error.to_string().contains("run `a`") && error.to_string().contains(expected),
            "{error}"
        );
        assert_eq!(
            quick()
                .durable(store, "b")
                .await
                .unwrap()
                .context()
                .notes
                .len(),
            2
        );
        assert!(fs::read(&path).unwrap() == before, "{sql} changed the file");
    }
}

#[tokio::test]
async fn deleting_a_run_removes_all_its_rows_even_if_it_is_damaged() {
    let (_folder, path) = tampered("DELETE FROM entries WHERE run = 1 AND position = 1").await;
    let store = SqliteStore::open(&path).await.unwrap();
    let file = Connection::open(&path).unwrap();
    for (id, rows_left) in [("a", 4), ("b", 0)] {
        assert!(store.delete(id).await.unwrap());
        let sql = "SELECT (SELECT count(*) FROM entries) + count(*) FROM checkpoints";
        assert_eq!(
            file.query_row(sql, [], |row| row.get::<_, u32>(0)).unwrap(),
            rows_left
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn many_can_create_one_file_at_once() {
    let (_folder, path) = place();
    let open = |_| tokio::spawn(SqliteStore::open(path.clone()));
    for opened in futures::future::join_all((0..8).map(open)).await {
        assert!(
            opened
                .unwrap()
                .unwrap()
                .list(&Filter::default())
                .await
                .unwrap()
                .is_empty()
        );
    }
}

/// SQLite would leave read-only side files, and they would fail every write once it was writable.
#[tokio::test]
async fn a_read_only_file_is_refused_and_gets_no_side_files() {
    let (folder, path) = tampered("").await;
    let mut permissions = fs::metadata(&path).unwrap().permissions();
    permissions.set_readonly(true);
    fs::set_permissions(&path, permissions).unwrap();
    let files = || fs::read_dir(folder.path()).unwrap().count();
    let before = files();
    let error = refusal_to_open(&path).await;
    assert!(error.to_string().contains("is read-only"), "{error}");
    assert_eq!(files(), before);
}

#[tokio::test]
async fn an_inspector_page_replaces_a_page_and_never_a_store() {
    let (folder, path) = tampered("").await;
    let store = SqliteStore::open(&path).await.unwrap();
    let save = |file| agent_core::inspect::save::<Errand>(&store, "a", file);
    for _ in 0..2 {
        save(folder.path().join("a.HTML")).await.unwrap();
    }
    assert!(save(path.clone()).await.is_err());
    assert!(fs::read(path).unwrap().starts_with(b"SQLite"));
}
