//! The far end of a connection, played by a test in raw JSON-RPC.

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, DuplexStream};

pub struct Line(BufReader<DuplexStream>);

impl Line {
    /// The test's end, and the product's.
    pub fn pair() -> (Self, DuplexStream) {
        let (ours, theirs) = tokio::io::duplex(1 << 16);
        (Self(BufReader::new(ours)), theirs)
    }

    pub async fn send(&mut self, mut message: Value) {
        message["jsonrpc"] = json!("2.0");
        self.send_bytes(message.to_string().as_bytes()).await;
    }

    pub async fn send_bytes(&mut self, line: &[u8]) {
        self.0.write_all(&[line, b"\n"].concat()).await.unwrap();
    }

    /// The next message, or none once the other end has closed.
    pub async fn receive(&mut self) -> Option<Value> {
        let line = (&mut self.0).lines().next_line().await.unwrap()?;
        Some(serde_json::from_str(&line).unwrap())
    }

    pub async fn expect(&mut self, method: &str) -> Value {
        let message = self.receive().await.unwrap();
        assert_eq!(message["method"], method, "{message}");
        message
    }

    pub async fn answer(&mut self, method: &str, result: Value) -> Value {
        let request = self.expect(method).await;
        self.send(json!({"id": request["id"], "result": result}))
            .await;
        request
    }
}
