use std::net::SocketAddr;
use std::path::Path;

use agent_core::model::{Model, Scripted, Turn};
use agent_core::run::store::MemoryStore;
use agent_core::sqlite::SqliteStore;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;

#[allow(dead_code, reason = "its main")]
#[path = "../../examples/service/main.rs"]
pub mod service;

use service::machine::{CLOSE_AFTER, Chat};

async fn start(file: &Path) -> (SocketAddr, JoinHandle<()>) {
    let counts =
        Scripted::from_fn(|request| Ok(Turn::text(format!("I read\n{}", request.messages.len()))));
    let chats = service::chats(SqliteStore::open(file).await.unwrap(), counts.shared());
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    let routes = service::routes(chats, "secret");
    (
        address,
        tokio::spawn(async { axum::serve(listener, routes).await.unwrap() }),
    )
}

async fn request(address: SocketAddr, line: &str, token: &str, body: &str) -> String {
    let mut stream = TcpStream::connect(address).await.unwrap();
    let length = body.len();
    let text = format!(
        "{line} HTTP/1.0\r\nAuthorization: Bearer {token}\r\nContent-Length: {length}\r\n\r\n{body}"
    );
    stream.write_all(text.as_bytes()).await.unwrap();
    let mut reply = String::new();
    stream.read_to_string(&mut reply).await.unwrap();
    format!(
        "{} {}",
        &reply[9..12],
        reply.split_once("\r\n\r\n").unwrap().1
    )
}

#[tokio::test(flavor = "multi_thread")]
async fn the_chat_service_streams_guards_its_webhook_and_carries_on_after_a_restart() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("chats.db");
    let (address, server) = start(&file).await;
    let said = request(address, "POST /chats/ada", "", "Hello").await;
    assert_eq!(
        said,
        "200 event: text\ndata: \"I \"\n\nevent: text\ndata: \"read\\n2\"\n\n"
    );
    let news = "POST /chats/ada/news/1";
    assert!(
        request(address, news, "wrong", "Forged")
            .await
            .starts_with("401")
    );
    assert_eq!(
        request(address, news, "secret", "Shipped").await,
        "200 taken"
    );
    assert!(
        request(address, "GET /chats/bob", "", "")
            .await
            .starts_with("404")
    );
    // The model passes the news on.
    while !(request(address, "GET /chats/ada", "", "").await).contains("read\\n6") {
        tokio::task::yield_now().await;
    }
    server.abort();

    let (address, _server) = start(&file).await;
    assert_eq!(
        request(address, news, "secret", "Shipped").await,
        "200 already taken"
    );
    assert!(
        request(address, "POST /chats/ada", "", "And now?")
            .await
            .contains("read\\n8")
    );
    let shown = request(address, "GET /chats/ada", "", "").await;
    assert!(
        shown.contains("Listening") && shown.contains("Shipped") && !shown.contains("Forged"),
        "{shown}"
    );
}

#[tokio::test(start_paused = true)]
async fn a_chat_that_is_left_alone_closes() {
    let store = MemoryStore::new();
    let chats = service::chats(store.clone(), Scripted::new([]).shared());
    chats.start("ada", Chat::default().start()).await.unwrap();
    let _ = tokio::time::timeout(CLOSE_AFTER.mul_f32(1.01), chats.serve()).await;
    assert_eq!(
        crate::spy::stored(&store, "ada").await.summary.states,
        ["Closed"]
    );
}
