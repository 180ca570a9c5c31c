//! What the SQLite store does beyond the contract of every store.

use std::fs;
use std::path::Path;
use std::time::Duration;

use agent_core::run::Service;
use agent_core::run::store::*;
use agent_core::sqlite::SqliteStore;
#[cfg(unix)]
use futures::future::try_join_all;
use rusqlite::Connection;

use crate::errand::Log;
use crate::first_release::parent;

const HOUR: Duration = Duration::from_secs(3600);

/// The commit at `position` of a run that holds `text` wherever a commit can put it.
fn commit(id: &str, position: u64, text: &str) -> Commit {
    let mut run = Summary::default();
    (run.id, run.length, run.stop) = (id.into(), position + 1, Some(text.into()));
    let mut commit = Commit::new(run);
    (commit.entries, commit.checkpoint) = (vec![text.into()], Some(text.into()));
    commit.tags = vec![(0, 1)];
    commit
}

async fn summary(store: &SqliteStore, id: &str) -> Summary {
    let stored = store.read(id, Part::Latest).await.unwrap();
    stored.unwrap().summary
}

fn files(folder: &Path) -> impl Iterator<Item = fs::DirEntry> {
    fs::read_dir(folder).unwrap().map(Result::unwrap)
}

/// Asks another process, since closing the file in this one would drop SQLite's locks on it.
#[cfg(unix)]
fn holds(folder: &Path, text: &str) -> bool {
    let mut grep = std::process::Command::new("grep");
    let found = grep.arg("-rqaF").arg(text).arg(folder).status().unwrap();
    assert!(matches!(found.code(), Some(0 | 1)), "{found}");
    found.success()
}

#[cfg(unix)]
#[tokio::test]
async fn no_file_holds_any_text_of_a_deleted_run() {
    let (folder, mut random) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(4));
    let open = || SqliteStore::open(folder.path().join("runs.db"));
    let (store, _other) = (open().await.unwrap(), open().await.unwrap());
    let ids = Vec::from_iter((0..60).map(|number| format!("secret-{number:02}")));
    // Interleaved and of many sizes, so that rows share pages, overflow them and move between them.
    for position in 0..6 {
        for id in &ids {
            let most = [5, 60, 1500][random.usize(..3)];
            let text = id.repeat(random.usize(1..most));
            store.commit(commit(id, position, &text)).await.unwrap();
            let mark = summary(&store, id).await.mark();
            store.post(&mark, vec![text]).await.unwrap();
            store.label(id, "customer", Some(id)).await.unwrap();
        }
    }
    let mut order = ids.clone();
    random.shuffle(&mut order);
    for id in order {
        assert!(holds(folder.path(), &id));
        assert!(store.delete(&id).await.unwrap());
        assert!(!holds(folder.path(), &id), "{id} can still be read");
    }
}

/// SQLite moves small rows from page to page as their neighbours come and go.
#[cfg(unix)]
#[tokio::test]
async fn no_copy_is_left_of_rows_that_had_moved() {
    let (folder, mut random) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(5));
    let store = SqliteStore::open(folder.path().join("runs.db")).await;
    let store = store.unwrap();
    let id = |number: usize| format!("{number:04}-{}", ["kept", "secret", "secret"][number % 3]);
    let mut ids = Vec::from_iter((0..1500).map(id));
    for position in 0..6 {
        random.shuffle(&mut ids);
        let commits = (ids.iter())
            .map(|id| store.commit(commit(id, position, &id.repeat(random.usize(1..30)))));
        try_join_all(Vec::from_iter(commits)).await.unwrap();
    }
    ids.retain(|id| id.ends_with("secret"));
    try_join_all(ids.iter().map(|id| store.delete(id)))
        .await
        .unwrap();
    assert!(holds(folder.path(), "kept") && !holds(folder.path(), "secret"));
}

#[tokio::test]
async fn the_room_of_deleted_runs_is_used_again() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("runs.db");
    let (store, text) = (SqliteStore::open(&path).await.unwrap(), "x".repeat(20_000));
    let mut sizes = Vec::new();
    for round in 0..6 {
        let id = round.to_string();
        for position in 0..20 {
            store.commit(commit(&id, position, &text)).await.unwrap();
        }
        store.delete(&id).await.unwrap();
        sizes.push(fs::metadata(&path).unwrap().len());
    }
    assert!(sizes[5] < sizes[0] + 20_000, "{sizes:?}");
}

#[tokio::test]
#[ignore = "fills the file system of the empty folder that SMALL_DISK names, of 8 to 64 MB"]
async fn a_run_can_be_deleted_on_a_full_disk() {
    let folder = tempfile::tempdir_in(std::env::var("SMALL_DISK").unwrap()).unwrap();
    let open = || SqliteStore::open(folder.path().join("runs.db"));
    let (store, text) = (open().await.unwrap(), "x".repeat(20_000));
    let mut count = 0;
    let refused = loop {
        assert!(count < 4000, "SMALL_DISK is not small");
        let next = commit(&(count / 10).to_string(), count % 10, &text);
        match store.commit(next).await {
            Ok(()) => count += 1,
            Err(error) => break error,
        }
    };
    assert!(matches!(refused, StoreError::Full), "{refused}");
    let fill = |name| fs::write(folder.path().join(name), vec![1; 64 << 20]).unwrap_err();
    fill("first");
    assert!(store.delete("0").await.unwrap());
    drop(store);
    fill("second");
    let store = open().await.unwrap();
    for id in ["1", "2", "3"] {
        assert!(store.delete(id).await.unwrap());
    }
    assert_eq!(summary(&store, "4").await.length, 10);
    fs::remove_file(folder.path().join("first")).unwrap();
    store.commit(commit("new", 0, &text)).await.unwrap();
}

#[tokio::test]
async fn a_lease_lapses_as_soon_as_the_store_that_took_it_is_gone() {
    let folder = tempfile::tempdir().unwrap();
    let open = || SqliteStore::open(folder.path().join("runs.db"));
    let (owner, other) = (open().await.unwrap(), open().await.unwrap());
    let mut taking = commit("a", 0, "0");
    (taking.summary.lease, taking.writer, taking.lease_time) = (Lease::Held(7), 7, HOUR);
    owner.commit(taking).await.unwrap();
    let held = summary(&other, "a").await;
    assert_eq!(held.lease, Lease::Held(7));

    let mark = held.mark();
    tokio::join!(other.changed(&mark), async { drop(owner) });
    assert_eq!(summary(&other, "a").await.lease, Lease::Lapsed);
    drop(other);
    let names = Vec::from_iter(files(folder.path()).map(|it| it.file_name()));
    assert!(!format!("{names:?}").contains("-lock-"), "{names:?}");
}

#[tokio::test]
async fn a_wait_ends_when_another_store_writes_to_the_run() {
    let folder = tempfile::tempdir().unwrap();
    let open = || SqliteStore::open(folder.path().join("runs.db"));
    let (writer, watcher) = (open().await.unwrap(), open().await.unwrap());
    writer.commit(commit("a", 0, "0")).await.unwrap();
    let mark = summary(&watcher, "a").await.mark();
    let mut changed = watcher.changed(&mark);
    let early = tokio::time::timeout(Duration::from_millis(100), &mut changed).await;
    assert!(early.is_err(), "it ended with no change");
    writer.commit(commit("a", 1, "1")).await.unwrap();
    changed.await;
}

fn first_release_file(folder: &Path) -> std::path::PathBuf {
    let path = folder.join("runs.db");
    fs::write(&path, include_bytes!("format-1-cases.db")).unwrap();
    path
}

#[tokio::test]
async fn a_request_that_the_first_release_stored_is_listed_once_a_service_has_served() {
    let (folder, log) = (tempfile::tempdir().unwrap(), Log::default());
    let store = SqliteStore::open(first_release_file(folder.path())).await;
    let store = store.unwrap();
    for run in store.list(&Filter::default()).await.unwrap() {
        if run.id != "child" {
            store.delete(&run.id).await.unwrap();
        }
    }
    let service = Service::new(store, move |_, _| parent(&log));
    let asking = Filter {
        has_requests: true,
        ..Filter::default()
    };
    let listed = async {
        loop {
            match service.list(asking.clone()).await.unwrap().pop() {
                Some(run) => break run,
                None => tokio::time::sleep(Duration::from_millis(10)).await,
            }
        }
    };
    let run = tokio::select! {
        run = listed => run,
        failed = service.serve() => panic!("{failed:?}"),
    };
    assert_eq!((&*run.id, run.requests.len()), ("child", 1));
}

#[tokio::test]
async fn a_process_of_the_first_release_cannot_go_on_in_an_upgraded_file() {
    let folder = tempfile::tempdir().unwrap();
    let path = first_release_file(folder.path());
    let old = Connection::open(&path).unwrap();
    let find = || old.query_row("SELECT last_entry FROM runs", [], |_| Ok(()));
    find().unwrap();
    let _new = SqliteStore::open(&path).await.unwrap();
    find().unwrap_err();
}
