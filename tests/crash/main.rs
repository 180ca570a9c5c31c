//! Kills a real process again and again, and checks what the next one makes of its run.

mod agent;
mod victim;

use std::collections::{HashMap, HashSet};
use std::fs;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::UNIX_EPOCH;

use agent_core::run::History;
use agent_core::run::store::{Part, Store};
use agent_core::sqlite::SqliteStore;
use victim::{Order, POINT, RUN};

const TEST: &str = "a_run_survives_being_killed_at_any_point";
const KILLS: usize = 240;

/// Where in its life a process is killed.
#[derive(Clone, Copy, Debug)]
enum Kill {
    Never,
    /// It stops dead at this point and waits for the signal.
    At(usize),
    /// It runs on from this point while the signal is on its way, perhaps into a write.
    Past(usize),
}

/// Runs the victim of `test` once. Gives the number of points that it passed, or `None` if it was killed.
fn live(test: &str, folder: &Path, kill: Kill) -> Option<usize> {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command
        .args([test, "--exact", "--nocapture"])
        .env("VICTIM_FOLDER", folder);
    if let Kill::At(point) = kill {
        command.env("VICTIM_STOPS_AT", point.to_string());
    }
    let mut victim = command.stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(victim.stdout.take().unwrap()).lines();
    let mut points = 0;
    while let Some(Ok(line)) = lines.next() {
        points += usize::from(line.ends_with(POINT));
        if matches!(kill, Kill::At(point) | Kill::Past(point) if point == points) {
            // On Unix this is SIGKILL.
            victim.kill().unwrap();
            break;
        }
    }
    let status = victim.wait().unwrap();
    assert!(
        status.code() != Some(101),
        "the victim panicked, with {kill:?}"
    );
    status.success().then_some(points)
}

fn log(folder: &Path) -> Vec<String> {
    let log = fs::read_to_string(folder.join("log")).unwrap_or_default();
    log.lines().map(str::to_owned).collect()
}

/// Opens a copy, so that the next victim has to recover the files just as the last one left them.
async fn inspect(folder: &Path) -> (SqliteStore, tempfile::TempDir) {
    let copy = tempfile::tempdir().unwrap();
    for name in ["runs.db", "runs.db-wal", "runs.db-journal"] {
        if folder.join(name).exists() {
            fs::copy(folder.join(name), copy.path().join(name)).unwrap();
        }
    }
    (
        SqliteStore::open(copy.path().join("runs.db"))
            .await
            .unwrap(),
        copy,
    )
}

/// The entries that hold an input, an answer or a finished call.
async fn recorded(folder: &Path) -> String {
    let (store, _copy) = inspect(folder).await;
    let stored = store.read(RUN, Part::Journal).await.unwrap();
    let entries = stored.into_iter().flat_map(|stored| stored.entries);
    entries
        .filter(|entry| {
            matches!(
                entry.split('"').nth(1),
                Some("step" | "record" | "answered")
            )
        })
        .collect()
}

async fn ending(folder: &Path) -> (String, Vec<String>) {
    let (store, _copy) = inspect(folder).await;
    let machine = History::<Order>::read(&store, RUN)
        .await
        .unwrap()
        .verify()
        .unwrap();
    (machine.to_string(), machine.context().done.clone())
}

/// What every key of the run must start with.
async fn key_of_run(folder: &Path) -> String {
    let (store, _copy) = inspect(folder).await;
    let stored = store.read(RUN, Part::Latest).await.unwrap().unwrap();
    let created = stored.summary.created.duration_since(UNIX_EPOCH).unwrap();
    format!("{RUN}@{:x}/", created.as_nanos())
}

#[tokio::test]
async fn a_run_survives_being_killed_at_any_point() {
    if let Some(folder) = std::env::var_os("VICTIM_FOLDER") {
        return victim::main(Path::new(&folder)).await;
    }
    let undisturbed = tempfile::tempdir().unwrap();
    let points = live(TEST, undisturbed.path(), Kill::Never).unwrap();
    let expected = ending(undisturbed.path()).await;
    assert_eq!(expected.0, "Shipped");
    let all_calls: HashSet<_> = log(undisturbed.path())
        .into_iter()
        .filter(|line| line.starts_with("call"))
        .collect();
    let key_of_expected = key_of_run(undisturbed.path()).await;

    let mut random = fastrand::Rng::with_seed(9);
    let (mut kills, mut runs, mut repeats) = (0, 0, 0);
    while kills < KILLS || runs < points {
        let folder = tempfile::tempdir().unwrap();
        let folder = folder.path();
        // Each point of an undisturbed run is some run's first kill. Later ones hit its recovery.
        let mut kill = Kill::At(runs % points + 1);
        let (mut in_store, mut read) = (String::new(), 0);
        let mut calls = HashMap::<_, usize>::new();
        loop {
            let was_killed = live(TEST, folder, kill).is_none();
            let in_store_now = recorded(folder).await;
            let lines = log(folder);
            for line in &lines[read..] {
                match line.split(' ').collect::<Vec<_>>()[..] {
                    ["call", label, _key] => {
                        assert!(
                            !in_store.contains(label),
                            "{label} was recorded and ran again"
                        );
                        *calls.entry(line.clone()).or_default() += 1;
                    }
                    ["acknowledged", label] => {
                        assert!(in_store_now.contains(label), "{label} was lost")
                    }
                    _ => panic!("the log has the line {line:?}"),
                }
            }
            (in_store, read) = (in_store_now, lines.len());
            if !was_killed {
                break;
            }
            kills += 1;
            let point = random.usize(1..=points / 2);
            kill = if random.bool() {
                Kill::At(point)
            } else {
                Kill::Past(point)
            };
        }
        assert_eq!(ending(folder).await, expected);
        assert!(
            all_calls
                .iter()
                .all(|call| in_store.contains(call.split(' ').nth(1).unwrap()))
        );
        repeats += calls.values().sum::<usize>() - calls.len();
        let key = key_of_run(folder).await;
        let calls = calls
            .keys()
            .map(|call| call.replace(&key, &key_of_expected));
        assert_eq!(
            calls.collect::<HashSet<_>>(),
            all_calls,
            "a call changed its key"
        );
        runs += 1;
    }
    println!(
        "{kills} kills in {runs} runs of {points} points; {repeats} calls in flight ran again"
    );
    assert!(repeats > 0, "no kill landed in a call");
}
