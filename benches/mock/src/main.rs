//! A Chat Completions server on loopback. It prints its port, and serves until its input closes.
//!
//! The base URL chooses what it answers: see [`replies::Script`].

mod replies;

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::thread;

use replies::{Reply, Script};

fn main() -> io::Result<()> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    println!("{}", listener.local_addr()?.port());
    thread::spawn(move || {
        for connection in listener.incoming().flatten() {
            thread::spawn(move || {
                if let Err(error) = serve(&connection) {
                    eprintln!("mock: {error}");
                }
            });
        }
    });
    io::copy(&mut io::stdin(), &mut io::sink()).map(drop)
}

fn serve(mut connection: &TcpStream) -> io::Result<()> {
    connection.set_nodelay(true)?;
    let mut reader = BufReader::new(connection);
    while let Some((path, body)) = read_request(&mut reader)? {
        let script = Script::of(&path).ok_or_else(|| io::Error::other(format!("no {path}")))?;
        match script.reply(&body)? {
            Reply::Whole(json) => {
                let length = format!("content-length: {}", json.len());
                connection.write_all((head("application/json", &length) + &json).as_bytes())?;
            }
            Reply::Events { events, pause } => {
                let mut unsent = head("text/event-stream", "transfer-encoding: chunked");
                for event in events {
                    if !pause.is_zero() {
                        connection.write_all(std::mem::take(&mut unsent).as_bytes())?;
                        thread::sleep(pause);
                    }
                    // As from a real server, each event is an HTTP chunk of its own.
                    let event = format!("data: {event}\n\n");
                    unsent += &format!("{:x}\r\n{event}\r\n", event.len());
                }
                connection.write_all((unsent + "0\r\n\r\n").as_bytes())?;
            }
        }
    }
    Ok(())
}

fn head(content_type: &str, framing: &str) -> String {
    format!("HTTP/1.1 200 OK\r\ncontent-type: {content_type}\r\n{framing}\r\n\r\n")
}

/// The path and body of the next request, or `None` once the client has left.
fn read_request(reader: &mut impl BufRead) -> io::Result<Option<(String, Vec<u8>)>> {
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        if !matches!(reader.read_until(b'\n', &mut head), Ok(1..)) {
            return Ok(None);
        }
    }
    let mut headers = [httparse::EMPTY_HEADER; 32];
    let mut request = httparse::Request::new(&mut headers);
    request.parse(&head).map_err(io::Error::other)?;
    let length = (request.headers.iter())
        .find(|header| header.name.eq_ignore_ascii_case("content-length"))
        .and_then(|header| str::from_utf8(header.value).ok()?.parse().ok())
        .ok_or_else(|| io::Error::other("a request has no content-length"))?;
    let mut body = Vec::with_capacity(length);
    reader.take(length as u64).read_to_end(&mut body)?;
    Ok(Some((request.path.unwrap_or_default().to_owned(), body)))
}
