//! A model server on loopback that sends exactly the bytes that a test gives it.
//!
//! It uses real sockets, so a test that talks to it must not pause tokio's clock.

use std::sync::{Arc, Mutex};

use agent_core::{Anthropic, OpenAi};
use serde_json::{Value, json};
use tokio::io::{self, AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{JoinHandle, JoinSet};

/// A request that the server was sent.
#[derive(Clone, Debug)]
pub struct Received {
    /// The path with its query.
    pub target: String,
    /// Names are in lower case.
    pub headers: Vec<(String, String)>,
    pub body: Value,
    /// Which connection it came on, from 0.
    pub connection: usize,
}

impl Received {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers
            .iter()
            .find(|(own, _)| own == name)
            .map(|(_, value)| value.as_str())
    }

    /// The names of the tools on offer in a Chat Completions request.
    pub fn tool_names(&self) -> Vec<&str> {
        self.body["tools"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(|tool| tool["function"]["name"].as_str())
            .collect()
    }
}

/// What follows the body.
#[derive(Clone, Debug)]
pub enum Ending {
    Clean,
    /// The connection drops without the final HTTP chunk.
    Cut,
    /// The connection stays open and says nothing.
    Hang,
    /// These bytes, over and over.
    Repeat(Vec<u8>),
}

#[derive(Clone, Debug)]
pub struct Reply {
    /// With none, not even the headers are sent.
    pub status: Option<u16>,
    pub headers: Vec<(String, String)>,
    /// Each is one HTTP chunk.
    pub pieces: Vec<Vec<u8>>,
    pub ending: Ending,
}

impl Reply {
    pub fn new(status: u16, body: impl ToString) -> Self {
        Self {
            status: Some(status),
            headers: Vec::new(),
            pieces: vec![body.to_string().into()],
            ending: Ending::Clean,
        }
    }

    /// An error in OpenAI's shape that asks for no wait before a retry.
    pub fn error(status: u16, message: &str) -> Self {
        Self::new(status, json!({"error": {"message": message}})).header("retry-after-ms", "0")
    }

    /// An event stream of these data lines.
    pub fn events(events: impl IntoIterator<Item = impl ToString>) -> Self {
        let body: String = events
            .into_iter()
            .map(|event| format!("data: {}\n\n", event.to_string()))
            .collect();
        Self::new(200, body).header("content-type", "text/event-stream")
    }

    /// A Chat Completions stream of these deltas, with 10 tokens in and 5 out.
    pub fn deltas(deltas: impl IntoIterator<Item = Value>) -> Self {
        let end = json!({"choices": [{"delta": {}, "finish_reason": "stop"}], "usage": {"prompt_tokens": 10, "completion_tokens": 5}});
        let chunks = deltas
            .into_iter()
            .map(|delta| json!({"choices": [{"delta": delta}]}))
            .chain([end]);
        Self::events(
            chunks
                .map(|chunk| chunk.to_string())
                .chain(["[DONE]".into()]),
        )
    }

    /// A turn of text, a word at a time. The client reads it whether or not it asked for a stream.
    pub fn text(text: &str) -> Self {
        Self::deltas(
            text.split_inclusive(' ')
                .map(|word| json!({"content": word})),
        )
    }

    /// A turn that calls one tool.
    pub fn call(name: &str, arguments: impl ToString) -> Self {
        let function = json!({"name": name, "arguments": arguments.to_string()});
        Self::deltas([json!({"tool_calls": [{"index": 0, "id": "call_1", "function": function}]})])
    }

    /// A whole reply of the Messages API, with these blocks.
    pub fn blocks(content: Value) -> Self {
        let usage = json!({"input_tokens": 10, "output_tokens": 5});
        Self::new(
            200,
            json!({"content": content, "stop_reason": "end_turn", "usage": usage}),
        )
    }

    /// Takes the request and never answers.
    pub fn silence() -> Self {
        Self {
            status: None,
            ..Self::new(200, "").ending(Ending::Hang)
        }
    }

    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    pub fn ending(self, ending: Ending) -> Self {
        Self { ending, ..self }
    }

    /// Sends the body in pieces of the sizes that `size` gives.
    pub fn split(self, mut size: impl FnMut() -> usize) -> Self {
        let body = self.pieces.concat();
        let (mut rest, mut pieces) = (&body[..], Vec::new());
        while !rest.is_empty() {
            let (piece, later) = rest.split_at(size().clamp(1, rest.len()));
            pieces.push(piece.to_vec());
            rest = later;
        }
        Self { pieces, ..self }
    }
}

type Answer = dyn Fn(usize, &Received) -> Reply + Send + Sync;

/// Stops when it is dropped.
pub struct Server {
    url: String,
    received: Arc<Mutex<Vec<Received>>>,
    task: JoinHandle<()>,
}

impl Server {
    /// Gives these replies in order, and repeats the last.
    pub async fn replying(replies: impl IntoIterator<Item = Reply>) -> Self {
        let replies: Vec<_> = replies.into_iter().collect();
        Self::start(Arc::new(move |number, _| {
            replies[number.min(replies.len() - 1)].clone()
        }))
        .await
    }

    /// Works out each reply from the request.
    pub async fn answering(answer: impl Fn(&Received) -> Reply + Send + Sync + 'static) -> Self {
        Self::start(Arc::new(move |_, request| answer(request))).await
    }

    async fn start(answer: Arc<Answer>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/v1", listener.local_addr().unwrap());
        let received = Arc::new(Mutex::new(Vec::new()));
        let record = received.clone();
        let task = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((socket, _)) = listener.accept().await {
                connections.spawn(serve(
                    socket,
                    connections.len(),
                    answer.clone(),
                    record.clone(),
                ));
            }
        });
        Self {
            url,
            received,
            task,
        }
    }

    /// The base URL, for `OPENAI_BASE_URL`.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// A model on this server, whatever the environment holds.
    pub fn model(&self) -> OpenAi {
        OpenAi::new("mock").base_url(&self.url)
    }

    /// The same on the Messages API.
    pub fn anthropic(&self) -> Anthropic {
        Anthropic::new("mock").base_url(&self.url)
    }

    pub fn requests(&self) -> Vec<Received> {
        self.received.lock().unwrap().clone()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn serve(
    socket: TcpStream,
    connection: usize,
    answer: Arc<Answer>,
    record: Arc<Mutex<Vec<Received>>>,
) -> io::Result<()> {
    socket.set_nodelay(true)?;
    let mut socket = BufReader::new(socket);
    while let Some(request) = read_request(&mut socket, connection).await? {
        let number = {
            let mut record = record.lock().unwrap();
            record.push(request.clone());
            record.len() - 1
        };
        let reply = answer(number, &request);
        let mut bytes = Vec::new();
        if let Some(status) = reply.status {
            let headers: String = reply
                .headers
                .iter()
                .map(|(name, value)| format!("{name}: {value}\r\n"))
                .collect();
            bytes.extend(
                format!("HTTP/1.1 {status} Status\r\n{headers}transfer-encoding: chunked\r\n\r\n")
                    .bytes(),
            );
            bytes.extend(
                reply
                    .pieces
                    .iter()
                    .filter(|piece| !piece.is_empty())
                    .flat_map(|piece| chunk(piece)),
            );
        }
        socket.write_all(&bytes).await?;
        match reply.ending {
            Ending::Clean => socket.write_all(&chunk(&[])).await?,
            Ending::Cut => break,
            Ending::Hang => std::future::pending().await,
            Ending::Repeat(piece) => loop {
                socket.write_all(&chunk(&piece)).await?;
            },
        }
    }
    Ok(())
}

fn chunk(piece: &[u8]) -> Vec<u8> {
    [format!("{:x}\r\n", piece.len()).as_bytes(), piece, b"\r\n"].concat()
}

async fn read_request(
    socket: &mut BufReader<TcpStream>,
    connection: usize,
) -> io::Result<Option<Received>> {
    let mut lines = (&mut *socket).lines();
    let Some(first) = lines.next_line().await? else {
        return Ok(None);
    };
    let target = first.split(' ').nth(1).unwrap_or_default().into();
    let mut request = Received {
        target,
        headers: Vec::new(),
        body: Value::Null,
        connection,
    };
    while let Some((name, value)) = lines
        .next_line()
        .await?
        .as_deref()
        .and_then(|line| line.split_once(':'))
    {
        request
            .headers
            .push((name.to_lowercase(), value.trim().into()));
    }
    let mut body = vec![
        0;
        request
            .header("content-length")
            .map_or(0, |length| length.parse().unwrap())
    ];
    socket.read_exact(&mut body).await?;
    request.body = serde_json::from_slice(&body)?;
    Ok(Some(request))
}
