//! The rules that let processes share a store: leases, fencing, claims and the inbox.

use std::time::Duration;

use futures::future::join_all;

use super::{Check, Checked, commit, owned, time};
use crate::run::clock;
use crate::run::store::{Claim, Commit, Filter, Lease, Part, StoreError, Stored, Summary};

const LONG: Duration = Duration::from_secs(3600);
const SHORT: Duration = Duration::from_millis(50);
/// How long a store may take to notice a change.
const PATIENCE: Duration = Duration::from_secs(10);

/// A commit of one entry by `writer`, which knows the `epochs.0` and leaves `epochs.1`.
fn by(writer: u64, id: &str, position: u64, epochs: (u64, u64), holds: Option<Duration>) -> Commit {
    let mut commit = commit(id, position, &["0"], None);
    (commit.writer, commit.epoch, commit.summary.epoch) = (writer, epochs.0, epochs.1);
    if let Some(time) = holds {
        (commit.summary.lease, commit.lease_time) = (Lease::Held(writer), time);
    }
    commit
}

impl Check<'_> {
    async fn stored(&self, id: &str) -> Checked<Stored> {
        let found = self.ok(self.store.read(id, Part::From(u64::MAX)).await)?;
        found.ok_or_else(|| self.broken(format!("the run {id} is missing")))
    }

    async fn summary(&self, id: &str) -> Checked<Summary> {
        Ok(self.stored(id).await?.summary)
    }

    /// Checks that a wait which began at `before`, and one that begins now, both end.
    async fn notices(&self, before: &Summary, change: impl Future<Output = Checked>) -> Checked {
        let mark = before.mark();
        let waits = async {
            let ((), changed) = futures::future::join(self.store.changed(&mark), change).await;
            self.store.changed(&mark).await;
            changed
        };
        let ended = tokio::time::timeout(PATIENCE, waits).await;
        ended.map_err(|_| self.broken("`changed` did not end".into()))?
    }
}

pub(super) async fn leases_exclude(check: Check<'_>) -> Checked {
    check
        .commits(&by(u64::MAX, "l", 0, (0, 1), Some(LONG)))
        .await?;
    check.same(check.summary("l").await?.lease, Lease::Held(u64::MAX))?;
    check.conflicts(by(2, "l", 1, (1, 2), Some(LONG))).await?;
    check.conflicts(by(2, "l", 1, (1, 2), None)).await?;
    check.commits(&by(u64::MAX, "l", 1, (1, 1), None)).await?;
    check.same(check.summary("l").await?.lease, Lease::Free)?;

    check.commits(&by(2, "l", 2, (1, 2), Some(SHORT))).await?;
    let mut renewal = Commit::new(by(2, "l", 2, (2, 2), Some(LONG)).summary);
    renewal.lease_time = LONG;
    check.commits(&renewal).await?;
    tokio::time::sleep(2 * SHORT).await;
    check.same(check.summary("l").await?.lease, Lease::Held(2))?;
    check.deletes("l").await
}

pub(super) async fn epochs_fence(check: Check<'_>) -> Checked {
    check.commits(&by(1, "f", 0, (0, 1), Some(SHORT))).await?;
    tokio::time::sleep(2 * SHORT).await;
    let mut run = check.summary("f").await?;
    check.same(run.lease, Lease::Lapsed)?;
    run.lease = Lease::Held(2);
    let mut takeover = Commit::new(run);
    (takeover.summary.epoch, takeover.lease_time) = (2, SHORT);
    check.commits(&takeover).await?;
    check.conflicts(by(1, "f", 1, (1, 1), Some(LONG))).await?;
    // Even with the journal as it was, and the new owner gone.
    tokio::time::sleep(2 * SHORT).await;
    check.conflicts(by(1, "f", 1, (1, 1), Some(LONG))).await?;
    check.commits(&by(1, "f", 1, (2, 3), None)).await?;
    check.deletes("f").await
}

pub(super) async fn letters_wait(check: Check<'_>) -> Checked {
    let inbox = async || -> Checked<Vec<_>> {
        let letters = check.stored("i").await?.inbox.into_iter();
        Ok(letters.map(|it| (it.number, it.text)).collect())
    };
    check.commits(&by(1, "i", 0, (0, 1), Some(LONG))).await?;
    let mut mark = check.summary("i").await?.mark();
    check.ok(check.store.post(&mark, owned(&["a\0", "b"])).await)?;
    check.ok(check.store.post(&mark, owned(&["c"])).await)?;
    check.same(
        inbox().await?,
        vec![(1, "a\0".into()), (2, "b".into()), (3, "c".into())],
    )?;
    let (last, now) = (
        check.stored("i").await?.inbox[2].at,
        check.store.time_at(clock::now()),
    );
    check.same(now - PATIENCE < last && last < now + PATIENCE, true)?;

    let mut early = by(1, "i", 1, (1, 1), None);
    (early.handled, early.timer) = (2, Some(last + SHORT));
    check.conflicts(early.clone()).await?;
    early.timer = Some(last);
    check.commits(&early).await?;
    check.same(inbox().await?, vec![(3, "c".into())])?;
    let run = check.summary("i").await?;
    check.same(
        (run.letters, run.due.is_some_and(|due| due <= last)),
        (3, true),
    )?;

    let mut all = by(1, "i", 2, (1, 2), None);
    (all.handled, all.timer) = (3, Some(last + LONG));
    check.commits(&all).await?;
    check.same(
        (inbox().await?, check.summary("i").await?.due),
        (vec![], None),
    )?;
    let posts = (0..8).map(|_| check.store.post(&mark, owned(&["d"])));
    join_all(posts)
        .await
        .into_iter()
        .try_for_each(|it| check.ok(it))?;
    check.same(
        inbox().await?,
        (4..12).map(|number| (number, "d".into())).collect(),
    )?;

    check.deletes("i").await?;
    check.commits(&by(1, "i", 0, (0, 1), None)).await?;
    mark.created = time(9);
    let refused = check.store.post(&mark, owned(&["e"])).await;
    check.same(matches!(refused, Err(StoreError::Conflict { .. })), true)?;
    check.same(
        (inbox().await?, check.summary("i").await?.letters),
        (vec![], 0),
    )?;
    check.deletes("i").await
}

pub(super) async fn claims_take_the_longest_due(check: Check<'_>) -> Checked {
    let now = check.store.time_at(clock::now());
    let ago = |seconds| Some(now - Duration::from_secs(seconds));
    let runs = [
        ("held", ago(90), 1, Some(LONG)),
        ("idle", None, 1, None),
        ("lapsed", ago(70), 1, Some(SHORT)),
        ("later", Some(now + LONG), 1, None),
        ("newer", ago(90), 3, None),
        ("oldest", ago(80), 2, None),
        ("other", ago(90), 1, None),
    ];
    let recent = Vec::from_iter((0..20).map(|number| format!("recent{number:02}")));
    let all = || {
        runs.into_iter()
            .chain(recent.iter().map(|id| (&**id, ago(60), 1, None)))
    };
    for (id, due, version, holds) in all() {
        let mut commit = by(1, id, 0, (0, 1), holds);
        (commit.summary.due, commit.summary.version) = (due, version);
        commit.summary.machine += if id == "other" { "Too" } else { "" };
        check.commits(&commit).await?;
    }
    tokio::time::sleep(2 * SHORT).await;
    let queued = Filter {
        queued_by: ago(70),
        ..Filter::default()
    };
    check
        .lists(queued, &["lapsed", "newer", "oldest", "other"])
        .await?;
    let claim = |owner, limit| Claim {
        machine: "Order".into(),
        version: 2,
        limit,
        owner,
        lease_time: LONG,
    };
    let mut first = check.ok(check.store.claim(&claim(7, 2)).await)?;
    first.ids.sort();
    check.same(
        (first.ids, first.taken_over),
        (owned(&["lapsed", "oldest"]), 1),
    )?;
    let run = check.summary("oldest").await?;
    check.same((run.lease, run.epoch, run.length), (Lease::Held(7), 2, 1))?;

    let claims = Vec::from_iter((10..14).map(|owner| claim(owner, 6)));
    let mut ids = Vec::new();
    for claimed in join_all(claims.iter().map(|it| check.store.claim(it))).await {
        ids.extend(check.ok(claimed)?.ids);
    }
    let last = check.ok(check.store.claim(&claim(8, 100)).await)?;
    check.same(last.next_due.is_none_or(|due| due == now + LONG), true)?;
    ids.extend(last.ids);
    ids.sort();
    check.same(&ids, &recent)?;
    for (id, ..) in all() {
        check.deletes(id).await?;
    }
    Ok(())
}

pub(super) async fn changes_are_noticed(check: Check<'_>) -> Checked {
    check.commits(&by(1, "w", 0, (0, 1), None)).await?;
    let run = check.summary("w").await?;
    check
        .notices(&run, check.commits(&by(1, "w", 1, (1, 2), Some(LONG))))
        .await?;
    let run = check.summary("w").await?;
    let post = async { check.ok(check.store.post(&run.mark(), owned(&["a"])).await) };
    check.notices(&run, post).await?;
    let run = check.summary("w").await?;
    let mut last_renewal = Commit::new(run.clone());
    last_renewal.lease_time = SHORT;
    check.notices(&run, check.commits(&last_renewal)).await?;
    tokio::time::sleep(2 * SHORT).await;
    check
        .notices(&check.summary("w").await?, check.deletes("w"))
        .await
}

pub(super) async fn operators_find_runs(check: Check<'_>) -> Checked {
    let mut asking = commit("asking", 0, &["0"], None);
    let request = r#"{"key": "k", "needs": "approval", "name": "pay", "label": "Pay\u0000", "arguments": {"b": 0.1, "a": "\u0000"}}"#;
    asking
        .summary
        .requests
        .extend(serde_json::from_str(request).ok());
    asking.summary.stop = Some("it broke\0".into());
    (asking.summary.created, asking.summary.updated) = (time(5), time(5));
    check.commits(&asking).await?;
    check.commits(&commit("plain", 0, &["0"], None)).await?;
    check.same(check.summary("asking").await?, asking.summary)?;

    let label = async |id, name, value| check.ok(check.store.label(id, name, value).await);
    for (id, name, value) in [
        ("plain", "customer", "bob"),
        ("plain", "customer", "a'da"),
        ("asking", "customer", "bob"),
        ("asking", "team", "a'da"),
    ] {
        check.same(label(id, name, Some(value)).await?, true)?;
    }
    check.same(label("missing", "team", Some("x")).await?, false)?;
    check.commits(&commit("plain", 1, &["1"], None)).await?;
    let labelled = |value: &str| Filter {
        label: Some(("customer".into(), value.into())),
        ..Filter::default()
    };
    check.lists(labelled("a'da"), &["plain"]).await?;
    check.lists(labelled("bob"), &["asking"]).await?;
    label("asking", "customer", None).await?;
    check.same(
        check.summary("asking").await?.labels,
        [("team".into(), "a'da".into())].into(),
    )?;
    check
        .lists(
            Filter {
                has_requests: true,
                ..Filter::default()
            },
            &["asking"],
        )
        .await?;
    check
        .lists(
            Filter {
                created_before: Some(time(5)),
                ..Filter::default()
            },
            &["plain"],
        )
        .await?;
    check
        .lists(
            Filter {
                updated_before: Some(time(1)),
                ..Filter::default()
            },
            &[],
        )
        .await?;
    check
        .lists(
            Filter {
                updated_before: Some(time(2)),
                ..Filter::default()
            },
            &["plain"],
        )
        .await?;
    check.deletes("plain").await?;
    check.commits(&commit("plain", 0, &["0"], None)).await?;
    check.lists(labelled("a'da"), &[]).await?;
    check.deletes("plain").await?;
    check.deletes("asking").await
}
