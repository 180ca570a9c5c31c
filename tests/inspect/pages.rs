//! The pages that `.ci/browser` opens.

use std::path::PathBuf;
use std::{env, fs};

use agent_core::run::store::MemoryStore;
use serde_json::json;

use crate::chat::{Chat, contexts, random_events, recorded, say};
use crate::desk::{Desk, HOSTILE, ID, approved, desk, finished, pay};
use crate::reader::page;
use crate::steps::{counted_to_three, stricter};

#[tokio::test]
#[ignore = "writes pages into the folder $PAGES for the browser test"]
async fn write_pages() {
    let folder = PathBuf::from(env::var_os("PAGES").expect("PAGES names a folder"));
    let write = |name: &str, text: String| fs::write(folder.join(name), text).unwrap();
    write("desk.html", page::<Desk>(&finished().await, ID).await);

    let store = MemoryStore::new();
    let run = approved(desk(&store, [pay(500), pay(600)])).await;
    run.await.unwrap_err();
    write("failed.html", page::<Desk>(&store, ID).await);

    let store = counted_to_three().await;
    write(
        "diverged.html",
        page::<stricter::Counter>(&store, "n").await,
    );

    let store = recorded((1..=10_000).map(say)).await;
    write("long.html", page::<Chat>(&store, "chat").await);

    let store = recorded((0..3).flat_map(random_events)).await;
    write("random.html", page::<Chat>(&store, "chat").await);
    let contexts = contexts((0..3).flat_map(random_events).collect());
    let expected = json!({"hostile": HOSTILE, "id": ID, "contexts": contexts});
    write("expected.json", expected.to_string());
}
