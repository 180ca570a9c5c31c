//! The same trials on PostgreSQL, and what that store does beyond the contract of every store.
//!
//! `.ci/postgres` starts the server, and runs these one at a time since some restart it.

use std::env::var;
use std::net::SocketAddr;
use std::time::Duration;

use agent_core::postgres::PostgresStore;
use agent_core::postgres::deadpool_postgres::tokio_postgres::NoTls;
use agent_core::postgres::deadpool_postgres::{Manager, Pool};
use agent_core::run::store::*;
use futures::future::join_all;

use crate::fleet::Database;
use crate::proxy::{Cut, Proxy};
use crate::trial;

const PASSWORD: &str = "correct-horse";

fn setting(name: &str) -> String {
    var(name).unwrap_or_else(|_| panic!("{name} is not set; run this through .ci/postgres"))
}

fn address() -> SocketAddr {
    let port = setting("TEST_POSTGRES_PORT").parse().unwrap();
    ([127, 0, 0, 1], port).into()
}

fn url_at(address: SocketAddr) -> String {
    format!("postgres://tests:{PASSWORD}@{address}/postgres")
}

pub fn url() -> String {
    url_at(address())
}

pub async fn proxied() -> (String, Proxy) {
    let proxy = Proxy::to(address()).await;
    (url_at(proxy.address), proxy)
}

pub fn new_schema() -> String {
    format!("test_{:x}", fastrand::u64(..))
}

/// As after a crash: the server writes nothing more, and recovers from its log.
pub async fn restart() {
    let mut shell = tokio::process::Command::new("bash");
    let status = shell
        .args(["-c", &setting("TEST_POSTGRES_RESTART")])
        .status();
    assert!(status.await.unwrap().success());
}

fn pool(url: &str, size: usize) -> Pool {
    let manager = Manager::new(url.parse().unwrap(), NoTls);
    Pool::builder(manager).max_size(size).build().unwrap()
}

async fn execute(sql: &str) {
    let client = pool(&url(), 1).get().await.unwrap();
    client.batch_execute(sql).await.unwrap();
}

async fn number(sql: &str) -> i64 {
    let client = pool(&url(), 1).get().await.unwrap();
    client.query_one(sql, &[]).await.unwrap().get(0)
}

async fn open(url: &str, schema: &str) -> PostgresStore {
    PostgresStore::connect(url).schema(schema).await.unwrap()
}

fn commit(id: &str, position: u64, text: &str) -> Commit {
    let mut run = Summary::default();
    (run.id, run.length) = (id.into(), position + 1);
    let mut commit = Commit::new(run);
    commit.entries = vec![text.into()];
    commit
}

async fn read(store: &PostgresStore, id: &str) -> Stored {
    store.read(id, Part::Latest).await.unwrap().unwrap()
}

#[tokio::test]
#[ignore = "needs a server"]
async fn with_no_fault_no_effect_is_doubled_and_no_caller_sees_an_error() {
    trial::calm(Database::Postgres).await;
}

#[tokio::test]
#[ignore = "needs a server"]
async fn faults_lose_nothing_repeat_no_finished_call_and_strand_no_run() {
    trial::faulty(Database::Postgres).await;
}

#[tokio::test]
#[ignore = "needs a server"]
async fn it_conforms_by_url_by_polling_and_on_a_pool_of_one() {
    let strict = format!(
        "{}?options=-cdefault_transaction_isolation%3Dserializable",
        url()
    );
    for store in [
        PostgresStore::connect(url()),
        PostgresStore::connect(strict).polling_only(),
        PostgresStore::with_pool(pool(&url(), 1)),
    ] {
        let store = store.schema(&new_schema()).await.unwrap();
        conformance(&store).await.unwrap();
    }
}

#[tokio::test]
#[ignore = "needs a server"]
async fn tls_is_used_only_with_a_certificate_that_is_trusted_for_the_host() {
    let trusting = format!("{}?sslrootcert={}", url(), setting("TEST_POSTGRES_CA"));
    let store = open(
        &format!("{trusting}&application_name=secure"),
        &new_schema(),
    )
    .await;
    conformance(&store).await.unwrap();
    let sessions = "SELECT count(*) FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) \
                    WHERE application_name = 'secure'";
    assert!(number(sessions).await > 0);
    assert_eq!(number(&format!("{sessions} AND NOT ssl")).await, 0);

    let of_another_name = trusting.replace("127.0.0.1", "localhost") + "&hostaddr=127.0.0.1";
    for url in [of_another_name, format!("{}?sslmode=require", url())] {
        let error = PostgresStore::connect(url).await.unwrap_err().to_string();
        assert!(error.contains("certificate"), "{error}");
    }
}

#[tokio::test]
#[ignore = "needs a server"]
async fn an_error_names_its_cause_and_never_the_password() {
    let url = url();
    for (url, cause) in [
        (
            url.replace("horse", "horses"),
            "password authentication failed",
        ),
        (url.replace("correct", "@correct"), "%40"),
        (url.replace("correct", "?correct"), "%3F"),
        (url.replace("postgres:", "mysql:"), "must start with"),
        (url.replace('@', "/"), "port"),
        (format!("{url}_missing"), "does not exist"),
        (format!("{url}?sslmode=maybe"), "sslmode"),
        (format!("{url}?sslrootcert=missing.pem"), "missing.pem"),
    ] {
        let connect = PostgresStore::connect(url);
        let shown = format!("{connect:?}");
        let shown = format!("{shown} {:?}", connect.await.unwrap_err());
        assert!(shown.contains(cause) && !shown.contains("horse"), "{shown}");
    }
}

#[tokio::test]
#[ignore = "needs a server"]
async fn many_can_set_up_one_schema_at_once() {
    for is_there in [false, true] {
        let (url, schema) = (url(), new_schema());
        if is_there {
            execute(&format!("CREATE SCHEMA {schema}")).await;
        }
        let stores = join_all((0..8).map(|_| open(&url, &schema))).await;
        stores[0].commit(commit("a", 0, "0")).await.unwrap();
        assert_eq!(read(&stores[7], "a").await.entries, ["0"]);
    }
}

#[tokio::test]
#[ignore = "needs a server"]
async fn a_schema_that_is_not_a_store_or_is_newer_is_refused() {
    let (foreign, newer) = (new_schema(), new_schema());
    let refusal = async |schema| {
        PostgresStore::connect(url())
            .schema(schema)
            .await
            .unwrap_err()
    };
    execute(&format!(
        "CREATE SCHEMA {foreign} CREATE TABLE miles (run int)"
    ))
    .await;
    assert!(matches!(
        refusal(&foreign).await,
        StoreError::NotAStore { .. }
    ));
    open(&url(), &newer).await;
    execute(&format!("UPDATE {newer}.store_format SET format = 3")).await;
    assert!(matches!(
        refusal(&newer).await,
        StoreError::NewerFormat { found: 3, .. }
    ));
    assert!(
        refusal("a\"b")
            .await
            .to_string()
            .contains("letters, digits")
    );
}

#[tokio::test]
#[ignore = "needs a server"]
async fn text_with_a_nul_is_stored_whole() {
    let (store, text) = (open(&url(), &new_schema()).await, "a\0b");
    let mut first = commit("a", 0, text);
    (first.checkpoint, first.tags) = (Some(text.into()), vec![(0, 1)]);
    store.commit(first).await.unwrap();
    store.label("a", text, Some(text)).await.unwrap();
    let stored = read(&store, "a").await;
    assert_eq!(
        (&*stored.checkpoint.unwrap(), &*stored.tagged[0]),
        (text, text)
    );
    let labelled = Filter {
        label: Some((text.into(), text.into())),
        after: Some("\0".into()),
        ..Filter::default()
    };
    assert_eq!(store.list(&labelled).await.unwrap()[0].labels[text], text);
}

#[tokio::test]
#[ignore = "needs a server"]
async fn commits_share_a_transaction_and_a_bad_one_fails_alone() {
    let schema = new_schema();
    let store = open(&url(), &schema).await;
    let all = |prefix: &str| Vec::from_iter((0..200).map(|it| format!("{prefix}{it}")));
    let write = |ids: Vec<String>| {
        join_all(
            ids.iter()
                .map(|id| store.commit(commit(id, 0, "0")))
                .collect::<Vec<_>>(),
        )
    };
    assert!(write(all("a")).await.iter().all(Result::is_ok));
    let transactions = format!("SELECT count(DISTINCT xmin::text) FROM {schema}.entries");
    assert!(number(&transactions).await < 10);

    let mut ids = all("b");
    ids[77].push('\0');
    let failed = write(ids)
        .await
        .into_iter()
        .enumerate()
        .filter(|it| it.1.is_err());
    assert_eq!(Vec::from_iter(failed.map(|it| it.0)), [77]);
}

#[tokio::test]
#[ignore = "needs a server"]
async fn writes_to_one_run_that_are_sent_together_keep_their_order() {
    let store = open(&url(), &new_schema()).await;
    let first = commit("a", 0, "0");
    let mark = first.summary.mark();
    let writes = [
        store.post(&mark, vec!["too soon".into()]),
        store.commit(first),
        store.post(&mark, vec!["in time".into()]),
        store.commit(commit("a", 1, "1")),
        store.commit(commit("a", 1, "a rival")),
    ];
    let made = join_all(writes).await.into_iter().map(|it| it.is_ok());
    assert_eq!(Vec::from_iter(made), [false, true, true, true, false]);
    let run = read(&store, "a").await;
    assert_eq!(run.entries, ["0", "1"]);
    assert_eq!(run.summary.due, Some(run.inbox[0].at));
}

#[tokio::test]
#[ignore = "needs a server"]
async fn a_commit_that_has_waited_for_a_post_sees_its_letter() {
    let schema = new_schema();
    let (store, poster) = (open(&url(), &schema).await, pool(&url(), 1));
    let poster = poster.get().await.unwrap();
    let posted_at = std::time::UNIX_EPOCH + Duration::from_nanos(5);
    for (id, timer) in [
        ("step", None),
        ("timer", Some(std::time::SystemTime::now())),
    ] {
        store.commit(commit(id, 0, "0")).await.unwrap();
        let post = format!(
            "BEGIN; UPDATE {schema}.runs SET letters = 1, due = 5 WHERE id = '{id}'; \
             INSERT INTO {schema}.inbox SELECT number, 1, 5, 'a' FROM {schema}.runs WHERE id = '{id}'"
        );
        poster.batch_execute(&post).await.unwrap();
        let finish_posting = async {
            while number("SELECT count(*) FROM pg_locks WHERE NOT granted").await == 0 {}
            poster.batch_execute("COMMIT").await.unwrap();
        };
        let mut next = commit(id, 1, "1");
        next.timer = timer;
        let (committed, ()) = tokio::join!(store.commit(next), finish_posting);
        assert_eq!(committed.is_ok(), timer.is_none(), "{id}: {committed:?}");
        assert_eq!(read(&store, id).await.summary.due, Some(posted_at), "{id}");
    }
}

#[tokio::test]
#[ignore = "needs a server"]
async fn what_was_acknowledged_outlasts_a_crash_even_if_the_server_would_not_wait_for_the_disk() {
    let hasty = format!("{}?options=-csynchronous_commit%3Doff", url());
    let store = open(&hasty, &new_schema()).await;
    for position in 0..20 {
        store.commit(commit("a", position, "0")).await.unwrap();
    }
    restart().await;
    assert_eq!(read(&store, "a").await.entries.len(), 20);
    store.commit(commit("a", 20, "0")).await.unwrap();
}

#[tokio::test]
#[ignore = "needs a server"]
async fn a_commit_whose_reply_is_lost_is_not_reported_as_refused() {
    let (url, proxy) = proxied().await;
    let store = PostgresStore::with_pool(pool(&url, 1)).schema(&new_schema());
    let store = store.await.unwrap();
    proxy.cut(Cut::AtTheReply);
    tokio::task::yield_now().await;
    let lost = store.commit(commit("a", 0, "0")).await;
    assert!(matches!(lost, Err(StoreError::Backend(_))), "{lost:?}");
    assert_eq!(read(&store, "a").await.entries, ["0"]);
}

#[tokio::test]
#[ignore = "needs a server"]
async fn polling_alone_notices_what_another_process_writes_or_deletes() {
    let schema = new_schema();
    let watcher = PostgresStore::connect(url()).schema(&schema).polling_only();
    let (watcher, writer) = (watcher.await.unwrap(), open(&url(), &schema).await);
    writer.commit(commit("a", 0, "0")).await.unwrap();
    for deletes in [false, true] {
        let mark = read(&watcher, "a").await.summary.mark();
        let mut changed = watcher.changed(&mark);
        let early = tokio::time::timeout(Duration::from_millis(300), &mut changed).await;
        assert!(early.is_err(), "it ended with no change");
        match deletes {
            true => assert!(writer.delete("a").await.unwrap()),
            false => writer.commit(commit("a", 1, "1")).await.unwrap(),
        }
        changed.await;
    }
}

#[tokio::test]
#[ignore = "needs a server"]
async fn leases_and_letters_go_by_the_clock_of_the_database() {
    let (schema, hour) = (new_schema(), Duration::from_secs(3600));
    let store = open(&url(), &schema).await;
    let mut taking = commit("a", 0, "0");
    (taking.summary.lease, taking.writer, taking.lease_time) = (Lease::Held(7), 7, hour);
    store.commit(taking).await.unwrap();
    execute(&format!(
        "CREATE OR REPLACE FUNCTION {schema}.clock() RETURNS bigint LANGUAGE sql \
         AS 'SELECT (extract(epoch FROM clock_timestamp()) * 1e9 + 3 * 3600e9)::bigint'"
    ))
    .await;
    let run = read(&store, "a").await.summary;
    assert_eq!(run.lease, Lease::Lapsed);
    store.post(&run.mark(), vec!["a".into()]).await.unwrap();
    let now = std::time::SystemTime::now();
    for time in [store.time_at(now), read(&store, "a").await.inbox[0].at] {
        assert!(now + 2 * hour < time && time < now + 4 * hour);
    }
}
