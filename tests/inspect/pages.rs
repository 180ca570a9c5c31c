//! The pages that `.ci/browser` opens.

use std::path::PathBuf;
use std::{env, fs};

use agent_core::run::store::MemoryStore;
use serde_json::json;

use crate::chat::{Chat, contexts, random_events, recorded, say};
use crate::desk::{Desk, HOSTILE, ID, approved, desk, finished, pay};
use crate::reader::page;
use crate::shop::Shop;
use crate::steps::{counted_to_three, stricter};
use crate::stories::{backing_off, format_1, in_words, shop};
use crate::talks::{Style, Talk, talk};

#[allow(dead_code, reason = "its `main` is not called")]
#[path = "../../examples/tic_tac_toe.rs"]
mod game;

#[tokio::test(start_paused = true)]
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

    let store = MemoryStore::new();
    let till = shop(&store).await;
    write("shop.html", page::<Shop>(&store, "chat").await);
    till.run.cancel().await.unwrap();
    write("cancelled.html", page::<Shop>(&store, "chat").await);
    write("backoff.html", backing_off().await);
    write("words.html", in_words().await);
    write("format-1.html", format_1().await);

    let (store, moves) = (MemoryStore::new(), "5\n3\n7\n".as_bytes());
    game::play(game::scripted(), store.clone(), moves, &mut Vec::new())
        .await
        .unwrap();
    write("game.html", page::<game::Game>(&store, "game").await);

    let mut sent = serde_json::Map::new();
    for style in Style::ALL {
        let (store, model) = (MemoryStore::new(), style.model());
        talk(style, 12, &store, &model).await;
        write(
            &format!("{style:?}.html"),
            page::<Talk>(&store, "talk").await,
        );
        let requests = model.requests().into_iter();
        sent.insert(
            format!("{style:?}"),
            requests.map(|it| json!(it.messages)).collect(),
        );
    }
    let store = MemoryStore::new();
    talk(Style::Declared, 300, &store, &Style::Declared.model()).await;
    write("long-talk.html", page::<Talk>(&store, "talk").await);

    let store = recorded((0..3).flat_map(random_events)).await;
    write("random.html", page::<Chat>(&store, "chat").await);
    let contexts = contexts((0..3).flat_map(random_events).collect());
    let expected = json!({"hostile": HOSTILE, "id": ID, "contexts": contexts, "sent": sent});
    write("expected.json", expected.to_string());
}
