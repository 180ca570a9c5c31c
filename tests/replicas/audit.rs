//! Checks the ledger against itself, and against what the store ended with.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use agent_core::run::History;
use agent_core::run::store::{Filter, Part, Store};

use crate::ledger::{self, Committed, Line};
use crate::order::{AT_MOST_ONCE, EFFECTS, Order};
use crate::trial::NOTES;

/// What happened that breaks no rule.
#[derive(Debug, Default)]
pub struct Findings {
    pub effects: usize,
    /// The processes that had an effect.
    pub workers: usize,
    /// Effects that were had again, since their first result was never stored.
    pub repeated: usize,
    /// Charges whose outcome the machine was told is unknown.
    pub unknown: usize,
    pub commits: usize,
    /// Commits that were refused to a process which had held the lease.
    pub fenced: usize,
}

#[derive(Default)]
struct Trail {
    /// The receipts of each effect.
    receipts: HashMap<String, Vec<String>>,
    /// Each with the ledger's length once it was acknowledged.
    commits: Vec<(u64, Committed)>,
}

pub async fn audit(ledger: &Path, store: &dyn Store) -> Findings {
    let (mut found, mut trails) = (Findings::default(), HashMap::<_, Trail>::new());
    let (mut workers, mut just_resumed) = (HashSet::new(), HashSet::new());
    for (at, line) in ledger::read(ledger) {
        match line {
            Line::Effect {
                process,
                run,
                name,
                receipt,
            } => {
                let trail = trails.entry(run.clone()).or_default();
                let receipts = trail.receipts.entry(name.clone()).or_default();
                let mut entries = trail.commits.iter().flat_map(|(_, it)| &it.entries);
                let is_finished = entries.any(|it| receipts.iter().any(|r| it.contains(r)));
                // The pause may have come between the start of the call and its line.
                let was_under_way = just_resumed.remove(&process);
                assert!(
                    !is_finished || was_under_way,
                    "{run}: {name} had finished, and ran again"
                );
                found.effects += 1;
                found.repeated += usize::from(!receipts.is_empty());
                receipts.push(receipt);
                workers.insert(process);
            }
            Line::Committed(commit) => {
                just_resumed.remove(&commit.process);
                let earlier = &mut trails.entry(commit.run.clone()).or_default().commits;
                let is_stale = |(known_at, other): &(u64, Committed)| {
                    *known_at <= commit.sent_at && other.epochs.1 > commit.epochs.0
                };
                assert!(
                    !earlier.iter().any(is_stale),
                    "a stale owner wrote {commit:?}"
                );
                let is_rival = |(_, other): &(u64, Committed)| {
                    other.epochs.1 == commit.epochs.1 && other.process != commit.process
                };
                assert!(
                    !earlier.iter().any(is_rival),
                    "an epoch had two owners: {commit:?}"
                );
                earlier.push((at, commit));
                found.commits += 1;
            }
            Line::Fenced => found.fenced += 1,
            Line::Resumed { process } => drop(just_resumed.insert(process)),
        }
    }
    found.workers = workers.len();
    for run in store.list(&Filter::default()).await.unwrap() {
        found.unknown += check_ending(store, &run.id, &trails[&run.id]).await;
    }
    found
}

/// Gives the number of effects whose outcome is unknown.
async fn check_ending(store: &dyn Store, run: &str, trail: &Trail) -> usize {
    let stored = store.read(run, Part::Journal).await.unwrap().unwrap();
    for (_, commit) in &trail.commits {
        let kept = stored.entries.get(commit.position as usize..);
        let is_kept = kept.is_some_and(|it| it.starts_with(&commit.entries));
        assert!(is_kept, "an acknowledged commit was lost: {commit:?}");
    }
    let history = History::<Order>::read(store, run).await.unwrap();
    let machine = history.verify().unwrap();
    let (mut notes, kept) = (machine.context().notes.clone(), &machine.context().receipts);
    notes.sort();
    assert_eq!(notes, NOTES, "{run}");
    assert!(
        machine.is_finished() && kept.len() == EFFECTS.len(),
        "{run}: {kept:?}"
    );
    for (name, kept) in EFFECTS.into_iter().zip(kept) {
        let given = trail.receipts.get(name).map_or(&[][..], Vec::as_slice);
        let is_sound = match name {
            AT_MOST_ONCE => given.len() <= 1 && (kept == "unknown" || given.contains(kept)),
            _ => given.contains(kept),
        };
        assert!(is_sound, "{run} kept {kept} of {given:?}");
    }
    kept.iter().filter(|it| *it == "unknown").count()
}
