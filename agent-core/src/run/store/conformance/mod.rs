//! The rules that every store must keep, as checks.

mod sharing;

use std::fmt::Debug;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use futures::future::join_all;

use super::{Commit, Filter, Part, Status, Store, StoreError, Stored, Summary};

/// A rule of [`Store`] that a store broke.
#[derive(Clone, Debug, thiserror::Error)]
#[error("the store breaks the rule that {rule}: {found}")]
#[non_exhaustive]
pub struct Violation {
    /// The rule.
    pub rule: &'static str,
    /// What the store did.
    pub found: String,
}

/// Checks that an empty `store` keeps the contract of [`Store`], and leaves it empty if it does.
///
/// It cannot check that a commit survives a power cut.
///
/// ```
/// use agent_core::run::store::{MemoryStore, conformance};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// conformance(&MemoryStore::new()).await.unwrap();
/// # }
/// ```
pub async fn conformance(store: &dyn Store) -> Result<(), Violation> {
    let check = |rule| Check { store, rule };
    let empty = check("it is empty when the checks start");
    empty.lists(Filter::default(), &[]).await?;
    text_is_kept(check("text comes back exactly and in order")).await?;
    checkpoints_cover(check("a checkpoint stands for the entries before it")).await?;
    tags_outlast_checkpoints(check("tagged entries are read with a checkpoint")).await?;
    conflicts_change_nothing(check("a commit that does not follow changes nothing")).await?;
    races_have_one_winner(check("of racing commits exactly one wins")).await?;
    deletion_is_whole(check("a deleted run leaves nothing behind")).await?;
    filters_select(check("a list holds the matching runs in order")).await?;
    sharing::operators_find_runs(check("runs are found by label, request and age")).await?;
    sharing::leases_exclude(check("only its holder writes under a lease")).await?;
    sharing::epochs_fence(check("an earlier owner cannot write")).await?;
    sharing::letters_wait(check("letters wait in order until they are handled")).await?;
    sharing::claims_take_the_longest_due(check("each run that is due is claimed once")).await?;
    sharing::changes_are_noticed(check("a wait ends when its run changes")).await
}

struct Check<'a> {
    store: &'a dyn Store,
    rule: &'static str,
}

type Checked<T = ()> = Result<T, Violation>;

impl Check<'_> {
    fn broken(&self, found: String) -> Violation {
        let rule = self.rule;
        Violation { rule, found }
    }

    fn ok<T>(&self, result: Result<T, StoreError>) -> Checked<T> {
        result.map_err(|error| self.broken(error.to_string()))
    }

    fn same<T: Debug + PartialEq>(&self, found: T, expected: T) -> Checked {
        if found == expected {
            return Ok(());
        }
        Err(self.broken(format!("expected {expected:.200?}, found {found:.200?}")))
    }

    async fn commits(&self, commit: &Commit) -> Checked {
        self.ok(self.store.commit(commit.clone()).await)
    }

    async fn conflicts(&self, commit: Commit) -> Checked {
        match self.store.commit(commit).await {
            Err(StoreError::Conflict { .. }) => Ok(()),
            other => Err(self.broken(format!("expected a conflict, found {other:?}"))),
        }
    }

    async fn reads(
        &self,
        last: &Commit,
        part: Part,
        checkpoint: Option<&str>,
        entries: &[&str],
    ) -> Checked {
        let expected = Stored {
            summary: last.summary.clone(),
            checkpoint: checkpoint.map(str::to_owned),
            tagged: Vec::new(),
            entries: owned(entries),
            inbox: Vec::new(),
        };
        let found = self.ok(self.store.read(&last.summary.id, part).await)?;
        self.same(found, Some(expected))
    }

    async fn lists(&self, filter: Filter, ids: &[&str]) -> Checked {
        let found = self.ok(self.store.list(&filter).await)?;
        self.same(found.into_iter().map(|run| run.id).collect(), owned(ids))
    }

    async fn deletes(&self, id: &str) -> Checked {
        self.same(self.ok(self.store.delete(id).await)?, true)
    }
}

fn owned(texts: &[&str]) -> Vec<String> {
    texts.iter().map(|&text| text.to_owned()).collect()
}

fn time(seconds: u64) -> SystemTime {
    UNIX_EPOCH + Duration::new(1_800_000_000 + seconds, 123_456_700)
}

fn commit(id: &str, position: u64, entries: &[&str], checkpoint: Option<&str>) -> Commit {
    let summary = Summary {
        id: id.to_owned(),
        machine: "Order".to_owned(),
        version: 1,
        status: Status::Waiting,
        states: owned(&["Open", "Packing"]),
        created: time(0),
        updated: time(position),
        length: position + entries.len() as u64,
        ..Summary::default()
    };
    Commit {
        entries: owned(entries),
        checkpoint: checkpoint.map(str::to_owned),
        ..Commit::new(summary)
    }
}

async fn tags_outlast_checkpoints(check: Check<'_>) -> Checked {
    let reads = async |part, tagged: &[&str], entries: &[&str]| {
        let found = check.ok(check.store.read("t", part).await)?;
        check.same(
            found.map(|it| (it.tagged, it.entries)),
            Some((owned(tagged), owned(entries))),
        )
    };
    let tagged = |commit, tags: &[(usize, u64)]| Commit {
        tags: tags.into(),
        ..commit
    };
    let first = commit("t", 0, &["0", "1", "2", "3"], None);
    check
        .commits(&tagged(first, &[(0, 7), (2, 0), (3, 7)]))
        .await?;
    reads(Part::Latest, &[], &["0", "1", "2", "3"]).await?;
    check
        .commits(&tagged(commit("t", 4, &["4"], Some("a")), &[(0, 0)]))
        .await?;
    check
        .commits(&tagged(commit("t", 5, &["5"], None), &[(0, 7)]))
        .await?;
    reads(Part::Latest, &["0", "2", "3", "4"], &["5"]).await?;
    reads(Part::From(5), &[], &["5"]).await?;
    let mut last = tagged(commit("t", 6, &["6"], Some("b")), &[(0, 7)]);
    last.untag = vec![7, 8];
    check.commits(&last).await?;
    reads(Part::Latest, &["2", "4"], &[]).await?;
    reads(Part::Journal, &[], &["0", "1", "2", "3", "4", "5", "6"]).await?;
    check.deletes("t").await?;
    check
        .commits(&commit("t", 0, &["0", "1", "2", "3", "4"], Some("c")))
        .await?;
    reads(Part::Latest, &[], &[]).await?;
    check.deletes("t").await
}

async fn text_is_kept(check: Check<'_>) -> Checked {
    let id = "it's \"Ünïcode\"/%_;--";
    let large = format!("\"{}\"", "長".repeat(400_000));
    let mut entries = vec![r#"{"b": 1.0,  "a": "'\u0000\\"}"#, &large];
    check.commits(&commit(id, 0, &entries, None)).await?;
    // Past ten, positions that are sorted as text go wrong.
    let numbers: Vec<_> = (0..12).map(|number| number.to_string()).collect();
    entries.extend(numbers.iter().map(String::as_str));
    let mut last = commit(id, 2, &entries[2..], None);
    last.summary.version = 2;
    last.summary.status = Status::Running;
    last.summary.states = owned(&["Übergabe"]);
    last.summary.deadline = Some(time(60));
    check.commits(&last).await?;
    check.reads(&last, Part::Journal, None, &entries).await?;
    check.reads(&last, Part::Latest, None, &entries).await?;
    check.deletes(id).await
}

async fn checkpoints_cover(check: Check<'_>) -> Checked {
    let first = commit("a", 0, &["0", "1"], Some("10"));
    check.commits(&first).await?;
    check.reads(&first, Part::Latest, Some("10"), &[]).await?;
    let next = commit("a", 2, &["2"], None);
    check.commits(&next).await?;
    check.reads(&next, Part::Latest, Some("10"), &["2"]).await?;
    let alone = commit("a", 3, &[], Some("11"));
    check.commits(&alone).await?;
    check.reads(&alone, Part::Latest, Some("11"), &[]).await?;
    let all = ["0", "1", "2"];
    check.reads(&alone, Part::Journal, None, &all).await?;
    check.reads(&alone, Part::From(1), None, &all[1..]).await?;
    check.reads(&alone, Part::From(9), None, &[]).await?;
    check.deletes("a").await
}

async fn conflicts_change_nothing(check: Check<'_>) -> Checked {
    check.conflicts(commit("a", 1, &["9"], None)).await?;
    let first = commit("a", 0, &["0", "1"], None);
    check.commits(&first).await?;
    for position in [0, 1, 3] {
        let stray = commit("a", position, &["9", "9"], Some("9"));
        check.conflicts(stray).await?;
    }
    check.conflicts(commit("a", 1, &[], Some("9"))).await?;
    let mut of_an_earlier_run = commit("a", 2, &["9"], None);
    of_an_earlier_run.summary.created = time(1);
    check.conflicts(of_an_earlier_run).await?;
    check.reads(&first, Part::Latest, None, &["0", "1"]).await?;
    check.deletes("a").await
}

async fn races_have_one_winner(check: Check<'_>) -> Checked {
    let names = ["0", "1", "2", "3", "4", "5", "6", "7"];
    let mut winners = Vec::new();
    for position in 0..10 {
        let racers = names.map(|name| check.store.commit(commit("a", position, &[name], None)));
        for (name, result) in names.into_iter().zip(join_all(racers).await) {
            if !matches!(result, Err(StoreError::Conflict { .. })) {
                check.ok(result)?;
                winners.push(name);
            }
        }
        check.same(winners.len() as u64, position + 1)?;
    }
    let last = commit("a", 9, &winners[9..], None);
    check.reads(&last, Part::Journal, None, &winners).await?;
    check.deletes("a").await
}

async fn deletion_is_whole(check: Check<'_>) -> Checked {
    let neighbour = commit("ab", 0, &["5"], None);
    check.commits(&neighbour).await?;
    let doomed = commit("a", 0, &["0", "1"], Some("9"));
    check.commits(&doomed).await?;
    check.deletes("a").await?;
    check.same(check.ok(check.store.delete("a").await)?, false)?;
    check.same(check.ok(check.store.read("a", Part::Latest).await)?, None)?;
    check.conflicts(commit("a", 2, &["2"], None)).await?;
    let again = commit("a", 0, &["7"], None);
    check.commits(&again).await?;
    check.reads(&again, Part::Latest, None, &["7"]).await?;
    check.reads(&neighbour, Part::Latest, None, &["5"]).await?;
    check.deletes("a").await?;
    check.deletes("ab").await
}

async fn filters_select(check: Check<'_>) -> Checked {
    let ids = ["A-1", "a%", "a-1", "a-2", "a\u{10FFFF}x", "b"];
    for id in ids.into_iter().rev() {
        let mut run = commit(id, 0, &["0"], None);
        match id {
            "A-1" => run.summary.machine = "Invoice".to_owned(),
            "a-1" => run.summary.deadline = Some(time(10)),
            "a-2" => run.summary.deadline = Some(time(20)),
            "b" => run.summary.status = Status::Finished,
            _ => run.summary.states = owned(&["Open", "Pack"]),
        }
        check.commits(&run).await?;
    }
    type Case<'a> = (fn(&mut Filter), &'a [&'a str]);
    let cases: [Case; 12] = [
        (|_| {}, &ids),
        (|f| f.machine = Some("Invoice".into()), &["A-1"]),
        (|f| f.status = Some(Status::Finished), &["b"]),
        (|f| f.state = Some("Open".into()), &ids),
        (|f| f.state = Some("Pack".into()), &[ids[1], ids[4]]),
        (|f| f.prefix = Some("a".into()), &ids[1..5]),
        (|f| f.prefix = Some("a%".into()), &["a%"]),
        (|f| f.due_by = Some(time(10)), &["a-1"]),
        (|f| f.after = Some("a-2".into()), &ids[4..]),
        (|f| f.limit = Some(2), &ids[..2]),
        (
            |f| (f.due_by, f.limit) = (Some(time(30)), Some(1)),
            &["a-1"],
        ),
        (
            |f| (f.prefix, f.after) = (Some("a-".into()), Some("a-1".into())),
            &["a-2"],
        ),
    ];
    for (narrow, expected) in cases {
        let mut filter = Filter::default();
        narrow(&mut filter);
        check.lists(filter, expected).await?;
    }
    for id in ids {
        check.deletes(id).await?;
    }
    check.lists(Filter::default(), &[]).await
}
